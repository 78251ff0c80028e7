//! The log of Ruby's gc_tracer: a header, then a row for each event, with a tab after every field.

use std::{
    fmt::Display,
    io::Write,
    time::{SystemTime, UNIX_EPOCH},
};

use crate::{
    event::{Moment, Name, Reading, Snapshot, Usage},
    target::{monotonic_ns, read_counter},
};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Tick {
    /// Microseconds since 1970
    Time,
    /// Nanoseconds of the monotonic clock
    NanoTime,
    /// The processor's time stamp counter
    HwCounter,
    /// Microseconds of the process's CPU time in user mode
    UserTime,
    /// The same in the kernel
    SystemTime,
    /// Zero
    None,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "For --format tsv")]
#[group(id = "tsv")]
pub struct TsvOptions {
    /// The events that get a row
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "start,end_mark,end_sweep",
        requires = "format"
    )]
    pub events: Vec<Moment>,

    /// The clock of the tick column
    #[arg(long, default_value = "time", requires = "format")]
    tick: Tick,

    /// Leave out the columns of GC.stat
    #[arg(long)]
    no_gc_stat: bool,

    /// Leave out the columns of GC.latest_gc_info
    #[arg(long)]
    no_gc_latest_gc_info: bool,

    /// Add the columns of getrusage
    #[arg(long)]
    rusage: bool,

    /// Add a last column with the process id, to tell forked processes apart
    #[arg(long)]
    pub pid_column: bool,
}

impl TsvOptions {
    pub fn needs_usage(&self) -> bool {
        self.rusage || matches!(self.tick, Tick::UserTime | Tick::SystemTime)
    }
}

pub struct Tsv {
    options: TsvOptions,
    /// The runtime's keys in the last header. Another version of it in the same run gets a new one.
    keys: Option<Vec<Name>>,
    epoch_ns: u64,
    /// The counter and the time at the start, and its counts a nanosecond since then.
    counter: (u64, u64),
    counter_rate: Option<f64>,
}

impl Tsv {
    pub fn new(options: TsvOptions) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let epoch_ns = (now.as_nanos() as u64).wrapping_sub(monotonic_ns());
        Self { options, keys: None, epoch_ns, counter: read_counter(), counter_rate: None }
    }

    pub fn write(&mut self, output: &mut Vec<u8>, pid: i32, snapshot: &Snapshot) {
        let TsvOptions { no_gc_stat, no_gc_latest_gc_info, rusage, pid_column, .. } = self.options;
        let usage = snapshot.usage.unwrap_or_default();
        let heap = snapshot.heap.iter().filter(|_| !no_gc_stat);
        let own = heap.chain(snapshot.collection.iter().filter(|_| !no_gc_latest_gc_info));
        let resources = resources(usage).into_iter().filter(|_| rusage);
        let others = resources.chain(pid_column.then_some(("pid", pid as u64)));
        let keys = own.clone().map(|(key, _)| key);
        if self.keys.as_ref().is_none_or(|known| !known.iter().eq(keys.clone())) {
            self.keys = Some(keys.clone().cloned().collect());
            let names = keys.map(|key| &**key).chain(others.clone().map(|(name, _)| name));
            ["type", "tick"].into_iter().chain(names).for_each(|name| field(output, name));
            output.push(b'\n');
        }
        field(output, snapshot.moment.name());
        field(output, self.tick(snapshot.time_ns, usage));
        for (_, reading) in own {
            match reading {
                Reading::Number(number) => field(output, number),
                Reading::Word(word) => field(output, word),
            }
        }
        others.for_each(|(_, number)| field(output, number));
        output.push(b'\n');
    }

    fn tick(&mut self, time_ns: u64, usage: Usage) -> u64 {
        match self.options.tick {
            Tick::Time => time_ns.wrapping_add(self.epoch_ns) / 1000,
            Tick::NanoTime => time_ns,
            Tick::HwCounter => {
                let (first, first_ns) = self.counter;
                let rate = *self.counter_rate.get_or_insert_with(|| {
                    let (now, now_ns) = read_counter();
                    now.wrapping_sub(first) as f64 / (now_ns - first_ns).max(1) as f64
                });
                first.wrapping_add((time_ns.saturating_sub(first_ns) as f64 * rate) as u64)
            }
            Tick::UserTime => usage.user_us,
            Tick::SystemTime => usage.system_us,
            Tick::None => 0,
        }
    }
}

fn field(output: &mut Vec<u8>, value: impl Display) {
    // Writing to memory cannot fail.
    let _ = write!(output, "{value}\t");
}

/// Linux gives zeros for those that it does not keep.
fn resources(usage: Usage) -> [(&'static str, u64); 16] {
    [
        ("ru_utime", usage.user_us),
        ("ru_stime", usage.system_us),
        ("ru_maxrss", usage.most_resident_kib),
        ("ru_ixrss", 0),
        ("ru_idrss", 0),
        ("ru_isrss", 0),
        ("ru_minflt", usage.minor_faults),
        ("ru_majflt", usage.major_faults),
        ("ru_nswap", 0),
        ("ru_inblock", usage.blocks_read),
        ("ru_oublock", usage.blocks_written),
        ("ru_msgsnd", 0),
        ("ru_msgrcv", 0),
        ("ru_nsignals", 0),
        ("ru_nvcsw", usage.voluntary_switches),
        ("ru_nivcsw", usage.involuntary_switches),
    ]
}
