//! What gcprobe needs of the machine. Each failure names its remedy.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use procfs::KernelVersion;
use rustix::thread::{CapabilitySet, capabilities};

use super::{btf, perf};

pub fn all() -> Result<()> {
    kernel_version(current_kernel()?)?;
    privilege()?;
    kernel_types()?;
    uprobes().map(drop)
}

pub fn current_kernel() -> Result<KernelVersion> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    release
        .parse()
        .map_err(anyhow::Error::msg)
        .with_context(|| format!("cannot read the kernel release {release:?}"))
}

pub fn kernel_version(version: KernelVersion) -> Result<()> {
    ensure!(
        version >= KernelVersion::new(5, 15, 0),
        "the kernel is too old: this is Linux {}.{}, and gcprobe needs 5.15 or newer; boot a newer kernel",
        version.major,
        version.minor
    );
    Ok(())
}

pub fn privilege() -> Result<()> {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_PTRACE;
    ensure!(
        capabilities(None)?.effective.contains(needed),
        "no privilege to load eBPF programs (CAP_SYS_ADMIN and CAP_SYS_PTRACE); run gcprobe as root, with sudo"
    );
    Ok(())
}

pub fn kernel_types() -> Result<()> {
    ensure!(
        Path::new(btf::PATH).exists(),
        "{} is missing; mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF",
        btf::PATH
    );
    Ok(())
}

pub fn uprobes() -> Result<u32> {
    perf::uprobe_event_type().context("the kernel has no uprobes; boot one built with CONFIG_UPROBE_EVENTS")
}

/// On these kernels a return probe makes a system call that a seccomp filter may answer by killing the
/// target. A process can install a filter at any moment, so none is safe there.
pub fn return_probes() -> Result<()> {
    return_probes_on(current_kernel()?)
}

fn return_probes_on(version: KernelVersion) -> Result<()> {
    let between = |from: (u8, u16), to: (u8, u16)| {
        (KernelVersion::new(6, from.0, from.1)..KernelVersion::new(6, to.0, to.1)).contains(&version)
    };
    ensure!(
        !between((11, 0), (12, 14)) && !between((13, 0), (13, 3)),
        "on this kernel a return probe can kill a sandboxed process; boot Linux 6.12.14, 6.13.3 or newer"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_kernel_is_named_with_the_remedy() {
        let message = kernel_version(KernelVersion::new(5, 10, 200)).unwrap_err().to_string();
        assert!(message.contains("Linux 5.10") && message.contains("5.15 or newer"), "{message}");
        assert!(kernel_version(KernelVersion::new(5, 15, 0)).is_ok());
    }

    #[test]
    fn return_probes_are_refused_only_where_seccomp_sees_them() {
        let safe = |minor, patch| return_probes_on(KernelVersion::new(6, minor, patch)).is_ok();
        assert!(safe(10, 14) && safe(12, 14) && safe(13, 3) && safe(14, 0));
        assert!(!safe(11, 0) && !safe(12, 13) && !safe(13, 2));
    }
}
