//! Builds the guest, and boots it for one script.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use gcprobe_tests::{Scratch, cache_directory, unpacked};

use crate::{
    apt,
    commands::{Run, as_root, is_on_path},
    workspace::root,
};

const QEMU: &str = "qemu-system-x86_64";
const QEMU_PACKAGE: &str = "qemu-system-x86";
const GUEST_PACKAGES: &str = "systemd-sysv,udev,dbus,curl,default-jre-headless,linux-image-amd64";
const BOOT_OPTIONS: &str = "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off \
    systemd.run=\"/bin/sh -c 'mount /dev/vdb /mnt && bash /mnt/script >/dev/ttyS1 2>&1'\" \
    systemd.run_success_action=poweroff-force systemd.run_failure_action=poweroff-force";
const PASSED: &str = "every check has passed";

/// The script is one of `xtask/guest`, and finds the payload's files in /mnt.
pub fn boot(script: &str, payload: &Scratch) -> Result<()> {
    let (home, scratch) = (cache_directory().join("guest"), Scratch::default());
    fs::create_dir_all(&home)?;
    make_system(&home)?;
    fs::copy(root().join("xtask/guest").join(script), payload.path("script"))?;
    make_disk(Command::new("env"), Path::new(&payload.path("")), Path::new(&scratch.path("disk")), "128M")?;

    let transcript = home.join("transcript");
    eprintln!("xtask: booting the guest, which writes to {}", transcript.display());
    qemu()?
        .args([
            "-accel",
            "tcg",
            "-m",
            "3072",
            "-smp",
            "2",
            "-nodefaults",
            "-nic",
            "none",
            "-display",
            "none",
            "-no-reboot",
        ])
        .args(["-kernel", "vmlinuz", "-initrd", "initrd.img", "-append", BOOT_OPTIONS])
        .args(["-drive", "file=system.img,format=raw,if=virtio,snapshot=on"])
        .args(["-drive", &format!("file={},format=raw,if=virtio", scratch.path("disk"))])
        .args(["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"])
        .args(["-serial", "file:console", "-serial", "file:transcript"])
        .current_dir(&home)
        .run()?;
    let transcript = String::from_utf8_lossy(&fs::read(transcript)?).into_owned();
    print!("{transcript}");
    ensure!(transcript.contains(PASSED), "a check has failed; see also {}", home.join("console").display());
    Ok(())
}

/// Of this machine's release, whose C library the packages are built against.
fn make_system(home: &Path) -> Result<()> {
    let (tree, image, contents) = (home.join("root"), home.join("system.img"), home.join("packages"));
    if fs::read_to_string(&contents).is_ok_and(|packages| packages == GUEST_PACKAGES) {
        return Ok(());
    }
    let description = fs::read_to_string("/etc/os-release")?;
    let release = description.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let release =
        release.filter(|_| description.contains("\nID=debian")).context("this task needs Debian")?;
    as_root()?.args(["rm", "-rf", "--one-file-system"]).args([&tree, &contents]).run()?;
    as_root()?
        .args(["mmdebstrap", "--variant=essential", "--include", GUEST_PACKAGES, release])
        .arg(&tree)
        .run()?;
    make_disk(as_root()?, &tree, &image, "4G")?;
    for name in ["initrd.img", "vmlinuz"] {
        as_root()?.args(["install", "--mode=644"]).args([tree.join(name), home.join(name)]).run()?;
    }
    as_root()?.args(["rm", "-rf", "--one-file-system"]).arg(tree).run()?;
    Ok(fs::write(contents, GUEST_PACKAGES)?)
}

fn make_disk(mut env: Command, contents: &Path, image: &Path, size: &str) -> Result<()> {
    env.args(["/sbin/mke2fs", "-qF", "-t", "ext4", "-d"]).args([contents, image]).arg(size).run()
}

/// With a limit on its time. Where it is not installed it is unpacked, as installing can remove other QEMU tools.
fn qemu() -> Result<Command> {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "30m"]);
    if is_on_path(QEMU) {
        command.arg(QEMU);
        return Ok(command);
    }
    let tree = cache_directory().join(QEMU_PACKAGE);
    let within = |path: &str| -> PathBuf { tree.join(path) };
    if !unpacked(QEMU_PACKAGE, QEMU).exists() {
        apt::unpack(QEMU_PACKAGE)?;
    }
    let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(within);
    command
        .env("QEMU_MODULE_DIR", libraries[0].join("qemu"))
        .env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
    command.arg(unpacked(QEMU_PACKAGE, QEMU));
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        command.arg("-L").arg(within(firmware));
    }
    Ok(command)
}
