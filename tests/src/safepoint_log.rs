//! The JVM's own account of its stops and collections.

use std::fs;

use crate::Jdk;

/// The options that have a JVM write the log to `path`.
pub fn options(jdk: &Jdk, path: &str) -> Vec<String> {
    match jdk.release {
        8 => ["-XX:+PrintGCApplicationStoppedTime", "-XX:+PrintGCID", &format!("-Xloggc:{path}")]
            .map(String::from)
            .to_vec(),
        _ => vec![format!("-Xlog:safepoint,gc,gc+start:file={path}:none:filecount=0")],
    }
}

#[derive(Debug, Default)]
pub struct Log {
    /// The operation, which JDK 8 does not log, and the nanoseconds.
    pub stops: Vec<(String, f64)>,
    /// Since the JVM began. JDK 8 numbers a young collection that it gives up, and logs no line for it.
    pub collections: u64,
    pub text: String,
}

impl Log {
    /// Reads what follows the first `skipped` bytes.
    pub fn read(path: &str, skipped: usize) -> Self {
        let mut log = Self {
            text: fs::read_to_string(path).expect("the JVM's log").split_off(skipped),
            ..Self::default()
        };
        let mut operation = "";
        for line in log.text.lines() {
            let between = |before: &str, after: char| line.split_once(before)?.1.split(after).next();
            let number = |before| between(before, ' ')?.parse::<f64>().ok();
            if let Some(name) = between("Safepoint \"", '"').or(between("Entering safepoint region: ", '\n'))
            {
                operation = name;
            }
            if let Some(stopped_ns) =
                number("Total: ").or(number("threads were stopped: ").map(|seconds| seconds * 1e9))
            {
                log.stops.push((std::mem::take(&mut operation).to_owned(), stopped_ns));
            }
            let id = between("GC(", ')').or(between(": #", ':')).and_then(|id| id.parse::<u64>().ok());
            log.collections = log.collections.max(id.map_or(0, |id| id + 1));
        }
        log
    }

    pub fn gc_stops(&self) -> Vec<f64> {
        let is_gc = |name: &str| {
            ["Collect", "GC", "G1", "Shenandoah", "ZOperation", "ZMark", "ZRelocate", "XMark", "XRelocate"]
                .iter()
                .any(|part| name.contains(part))
        };
        self.stops.iter().filter(|(name, _)| is_gc(name)).map(|&(_, stopped_ns)| stopped_ns).collect()
    }
}
