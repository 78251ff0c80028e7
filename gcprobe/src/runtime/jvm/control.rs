//! Reads and changes a running JVM's flags and static fields, for `tune` alone.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Write},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use super::{attach::Attach, build::HotSpot};
use crate::{
    binary::{AddressSpace, Binaries},
    target::{Process, TempDir},
};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
/// The loader knows a library by its path, so every request, from any run, reaches the copy that has the state.
const AGENT: &str = ".gcprobe-agent-1";
/// A request may have to wait for a long collection.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_REPLY: u64 = 4096;
const INSTEAD: &str = "tune its options by relaunch, with `gcprobe tune --rules FILE -- CMD`";

pub struct Flag {
    pub value: String,
    pub is_manageable: bool,
}

/// From lines such as `uintx MinHeapFreeRatio = 40 {manageable} {default}`. Others are passed over.
pub fn parse_flags(listing: &str) -> HashMap<String, Flag> {
    let flag = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, name, "=" | ":=", value, ..] if line.ends_with('}') => {
            Some((name.into(), Flag { value: value.into(), is_manageable: line.contains("manageable}") }))
        }
        _ => None,
    };
    listing.lines().filter_map(flag).collect()
}

/// The live objects of one class.
#[derive(Clone, Copy, Default)]
pub struct Instances {
    pub count: u64,
    pub bytes: u64,
}

pub struct Control {
    jvm: HotSpot,
    bias: u64,
    temp_dir: TempDir,
    pub process: Process,
}

impl Control {
    /// Does nothing to the JVM.
    pub fn open(process: Process) -> Result<Self> {
        let space = AddressSpace::default().refreshed(&process, &mut Binaries::default())?;
        let (binary, bias) =
            space.binaries().find(|(binary, _)| binary.name == "libjvm.so").with_context(|| {
                format!(
                    "process {} runs no JVM, and only a JVM can be changed while it runs; {INSTEAD}",
                    process.pid()
                )
            })?;
        let control = Self { jvm: HotSpot::read(binary), bias, temp_dir: TempDir::of(&process)?, process };
        ensure!(
            control.jvm.hooks.is_some(),
            "this JVM is stripped or is not HotSpot, so its heap cannot be watched during a trial; {INSTEAD}"
        );
        control.attach().check().map(|()| control)
    }

    fn attach(&self) -> Attach<'_> {
        let Self { jvm, bias, temp_dir, process } = self;
        Attach { jvm, process, bias: *bias, temp_dir, instead: INSTEAD }
    }

    fn request(&self, operation: &str, arguments: [&str; 3]) -> Result<String> {
        Ok(self.attach().request(operation, arguments, PATIENCE)?.0)
    }

    pub fn flags(&self) -> Result<HashMap<String, Flag>> {
        Ok(parse_flags(&self.request("jcmd", ["VM.flags -all", "", ""])?))
    }

    pub fn set_flag(&self, name: &str, value: &str) -> Result<()> {
        let value = value.parse().map_or(value, |is_on: bool| if is_on { "1" } else { "0" });
        self.request("setflag", [name, value, ""]).map(drop)
    }

    /// By class. It costs the JVM a full collection.
    pub fn census(&self) -> Result<HashMap<String, Instances>> {
        let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, count, bytes, class, ..] => {
                Some((class.into(), Instances { count: count.parse().ok()?, bytes: bytes.parse().ok()? }))
            }
            _ => None,
        };
        let census: HashMap<_, _> =
            self.request("inspectheap", ["-live", "", ""])?.lines().filter_map(row).collect();
        ensure!(!census.is_empty(), "the JVM did not count its objects");
        Ok(census)
    }

    /// Sets a static field if there is a value, and reads it. This loads the agent.
    pub fn access_field(&self, class: &str, field: &str, kind: char, value: Option<&str>) -> Result<String> {
        let (library, mut reply) = (self.scratch_file("so")?, self.scratch_file("reply")?);
        (&library.file)
            .write_all(LIBRARY)
            .context("cannot write the agent to the JVM's /tmp; make room there")?;
        let class = class.replace('.', "/");
        let request = format!("/tmp/{} {class} {field} {kind} {}", reply.name, value.unwrap_or(""));
        let answer =
            match self.request("load", [&format!("/tmp/{}", library.name), "true", request.trim_end()]) {
                Err(error) if error.is::<io::Error>() => return Err(error),
                answer => answer,
            };
        let mut text = String::new();
        (&mut reply.file).take(LONGEST_REPLY).read_to_string(&mut text)?;
        match text.split_once(' ') {
            Some(("ok", value)) => Ok(value.into()),
            Some(("no", reason)) => bail!("{reason}"),
            _ => bail!(
                "the JVM did not run the agent ({}); it needs -XX:+EnableDynamicAgentLoading, a /tmp that is not \
                 noexec, and a C library as new as gcprobe's",
                answer.map_or_else(|error| format!("{error:#}"), |answer| answer.trim().into())
            ),
        }
    }

    fn scratch_file(&self, ending: &str) -> Result<ScratchFile<'_>> {
        let (directory, name) = (&self.temp_dir, format!("{AGENT}-{}.{ending}", self.temp_dir.inner_pid));
        // A run that was killed may have left one.
        let _ = directory.remove(&name);
        let file = directory.owner.act(|| directory.create_empty(&name));
        Ok(ScratchFile {
            directory,
            name,
            file: file.context("the JVM's /tmp cannot be written to; make it writable")?,
        })
    }
}

/// Belongs to the JVM's user, and is removed when dropped.
struct ScratchFile<'a> {
    directory: &'a TempDir,
    name: String,
    file: File,
}

impl Drop for ScratchFile<'_> {
    fn drop(&mut self) {
        let _ = self.directory.remove(&self.name);
    }
}
