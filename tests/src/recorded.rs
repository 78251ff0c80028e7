//! One recorded run, from which every format can be made and compared.

use std::{ffi::OsStr, fs};

use crate::{Gcprobe, Jdk, Report, Running, Scratch, gcprobe};

pub struct Recorded {
    pub report: Report,
    scratch: Scratch,
}

impl Recorded {
    /// Launches a workload for one round.
    pub fn new(scratch: Scratch, options: &[&str], words: &[impl AsRef<OsStr>]) -> Self {
        let report = Gcprobe::launch(&[options, &["--record", &scratch.path("recording")]].concat(), words);
        Self { report, scratch }
    }

    /// A JVM that is stopped at least so many times, in quick succession.
    pub fn with_pauses(pauses: u64) -> Self {
        let scratch = Scratch::default();
        let options = ["-XX:+UseSerialGC", "-Xmn1m", "-Xmx16m", "-XX:MaxTenuringThreshold=0"];
        // Now and then one pause holds two collections.
        let collections = (pauses + pauses / 50).to_string();
        let words = [scratch.java(&Jdk::system(), "Hiccups", &options), vec![collections]].concat();
        Self::new(scratch, &[], &words)
    }

    /// Returns the path of the file.
    pub fn write(&self, format: &str, options: &[&str]) -> String {
        let (recording, path) =
            (self.scratch.path("recording"), self.scratch.path(&format!("report.{format}")));
        let words = ["report", &recording, "--format", format, "--output", &path];
        let ended = Running::spawn(gcprobe().args(words).args(options)).finish();
        assert_eq!(ended.status, 0, "{}", ended.errors);
        path
    }

    pub fn text(&self, format: &str, options: &[&str]) -> String {
        fs::read_to_string(self.write(format, options)).expect("a text")
    }
}
