//! `gcprobe doctor`: tries each thing that a run needs, and says how to get what is missing.

use std::{
    io::{self, Write},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};

use crate::{
    binary::{AddressSpace, Binaries},
    event::RuntimeIdentity,
    probe::{Calibration, Kernel, Loaded, Mechanism, breakpoints_work, requirements},
    runtime::{Runtime, Survey},
    target::{Process, TempDir},
    view::{describe_runtime, printable},
};

#[derive(Default)]
struct Findings {
    lines: Vec<String>,
    has_failure: bool,
}

impl Findings {
    /// gcprobe cannot run without this.
    fn need<T>(
        &mut self,
        subject: &str,
        result: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        self.has_failure |= result.is_err();
        self.add("FAILED", subject, result.as_ref().map(describe));
        result.ok()
    }

    /// Only a feature depends on this.
    fn want(&mut self, subject: &str, result: Result<String>) {
        self.add("missing", subject, result.as_ref().cloned());
    }

    fn add(&mut self, otherwise: &str, subject: &str, result: Result<String, &anyhow::Error>) {
        let (verdict, text) =
            result.map_or_else(|error| (otherwise, format!("{error:#}")), |text| ("ok", text));
        self.lines.push(format!("{verdict:<8}{subject:<17}{}", printable(&text)));
    }
}

/// Returns the exit status.
pub fn run(pid: Option<i32>) -> Result<u8> {
    let mut findings = Findings::default();
    examine_machine(&mut findings);
    if let Some(pid) = pid {
        examine_target(&mut findings, pid);
    }
    writeln!(io::stdout(), "{}", findings.lines.join("\n"))?;
    Ok(findings.has_failure.into())
}

fn examine_machine(findings: &mut Findings) -> Option<()> {
    let version = requirements::current_kernel()
        .and_then(|version| requirements::kernel_version(version).map(|()| version));
    findings.need("kernel", version, |version| {
        format!("Linux {}.{}.{}", version.major, version.minor, version.patch)
    });
    findings
        .need("privilege", requirements::privilege(), |()| "may load eBPF and read other processes".into());
    findings.need("kernel types", requirements::kernel_types(), |()| "BTF is there".into());
    findings.need("uprobes", requirements::uprobes(), |_| "built in".into());
    if findings.has_failure {
        return None;
    }
    let Loaded { kernel, mut events, .. } =
        findings.need("eBPF", Kernel::load(true), |_| "the programs load".into())?;
    findings.need(
        "probe cost",
        Calibration::measure(&kernel, &mut events, &mut Binaries::default()),
        |calibration| {
            let prices = calibration.prices;
            format!(
                "{} ns a hit, {} ns more with a return, {} ns more if single-stepped; resolution {} ns",
                prices.entry_ns, prices.return_ns, prices.step_ns, calibration.resolution_ns
            )
        },
    );
    findings.want(
        "CPU sampling",
        kernel
            .check_sampling()
            .context("perf events are refused; allow perf_event_open")
            .map(|()| "perf events work".into()),
    );
    findings.want("allocator times", requirements::return_probes().map(|()| "return probes are safe".into()));
    findings.want(
        "bursts",
        match kernel.mechanism {
            Mechanism::UprobeMulti => Ok("uprobe_multi lifts probes at once".into()),
            Mechanism::PerfEvents(_) => {
                Err(anyhow!("perf-event uprobes are slow to lift, so bursts are rare; Linux 6.10 and newer have uprobe_multi"))
            }
        },
    );
    let breakpoints = breakpoints_work()
        .context("no hardware breakpoints, so a call that outlasts its burst is counted as lost");
    findings.want("slow calls", breakpoints.map(|()| "hardware breakpoints wait for them".into()));
    Some(())
}

fn examine_target(findings: &mut Findings, pid: i32) -> Option<()> {
    let opened = Process::open(pid).and_then(|process| {
        requirements::privilege()?;
        Ok((AddressSpace::default().refreshed(&process, &mut Binaries::default())?, Arc::new(process)))
    });
    let (space, process) =
        findings.need("target", opened, |(_, process)| format!("{}, pid {pid}", process.command()))?;
    let surveys: Vec<(Survey, u64)> =
        space.binaries().map(|(binary, bias)| (Survey::of(binary), bias)).collect();
    let runtime = surveys.iter().find_map(|(survey, bias)| Some((survey.runtime.as_ref()?, *bias)));
    findings.want(
        "runtime",
        Ok(describe_runtime(&runtime.map_or(RuntimeIdentity::native(), |(runtime, _)| runtime.identity()))),
    );
    if let Some((runtime, _)) = runtime {
        findings.want("GC pauses", runtime.describe_gc_probes());
    }
    let allocators = surveys.iter().filter_map(|(survey, _)| survey.allocator.as_ref());
    let found: Vec<String> = allocators
        .filter_map(|found| Some(format!("{} in {}", found.name.as_ref()?, found.binary.name)))
        .collect();
    let allocator = Some(found.join(", ")).filter(|found| !found.is_empty());
    findings
        .want("allocator", allocator.context("none was found; if the program is static, keep its symbols"));
    let names = match runtime.map(|(runtime, bias)| runtime.walker(&process, bias)) {
        Some(Ok(Some(_))) => Ok("read from its memory, with inlined methods and lines".into()),
        _ if runtime.is_some_and(|(runtime, _)| runtime.perf_map_remedy().is_some()) => {
            perf_map_source(&process, runtime)
        }
        Some(Ok(None)) => Err(anyhow!("its runtime is still starting; try again")),
        Some(Err(reason)) => match perf_map_source(&process, runtime) {
            Ok(source) => Ok(format!("{source}, as {reason:#}")),
            Err(error) => Err(error.context(format!("{reason:#}"))),
        },
        None => perf_map_source(&process, None),
    };
    findings.want("JIT names", names);
    Some(())
}

fn perf_map_source(process: &Process, runtime: Option<(&Arc<dyn Runtime>, u64)>) -> Result<String> {
    let directory = TempDir::of(process)?;
    let name = directory.perf_map_name();
    match (directory.entry(&name).and_then(|entry| entry.open_regular_file()), runtime) {
        (Ok(_), _) => Ok(format!("from its /tmp/{name}")),
        (Err(error), _) if error.kind() != io::ErrorKind::NotFound => {
            bail!("/tmp/{name} cannot be used, as {error}; remove it")
        }
        (Err(_), Some((runtime, bias))) => (runtime.check_perf_map_request(process, bias, &directory))
            .map(|()| "it will be asked for a perf map".into())
            .context("there is no perf map"),
        (Err(_), None) => Ok(format!("none needed, unless it has a JIT, which must write /tmp/{name}")),
    }
}
