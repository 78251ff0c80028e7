//! The time line in the JSON form of the Trace Event Format, which Perfetto and `chrome://tracing` open.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    notes,
    text::{headline, title},
    words::{frame, printable},
};
use crate::{
    event::Span,
    profile::{Details, History, Owner, Rate, Reading, Report, Role, Stop, Target, label},
};

/// Tracks that are not a thread's own get ids above the kernel's highest.
const FIRST_SPARE_ID: u32 = 1 << 22;

/// Times are in microseconds.
#[derive(Default, Serialize)]
struct TraceEvent<'a> {
    ph: char,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: i32,
    tid: u32,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

struct Trace<'a, Output> {
    output: &'a mut Output,
    separator: &'static str,
    next_spare_id: u32,
    pid: i32,
}

pub fn write(output: &mut impl Write, report: &Report, details: &Details) -> io::Result<()> {
    let about = json!({ "run": headline(report), "notes": notes(report).collect::<Vec<_>>() });
    write!(output, r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#)?;
    let mut trace = Trace { output, separator: "\n", next_spare_id: FIRST_SPARE_ID, pid: 0 };
    for (process, history) in report.processes.iter().zip(&details.histories) {
        trace.process(&process.target, history)?;
    }
    writeln!(output, "\n]}}")
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

fn arguments(Stop { pause, trigger }: &Stop) -> Value {
    let all = [
        ("thread", Some(json!(pause.thread))),
        ("heap_before", pause.heap.map(|heap| json!(heap.before))),
        ("heap_after", pause.heap.map(|heap| json!(heap.after))),
        ("set_off_by", trigger.as_ref().map(|site| json!(frame(site)))),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

impl<Output: Write> Trace<'_, Output> {
    fn process(&mut self, target: &Target, history: &History) -> io::Result<()> {
        self.pid = target.pid;
        self.name("process_name", target.pid as u32, &title(target))?;
        if !history.pauses.is_empty() {
            let tid = self.track(None, "GC pauses")?;
            for stop @ Stop { pause, .. } in &history.pauses {
                self.slice(
                    tid,
                    "pause",
                    &label(&pause.kind, pause.cause.as_ref()),
                    pause.span,
                    arguments(stop),
                )?;
            }
        }
        let mut previous = None;
        for track in &history.tracks {
            let tid = match track.owner {
                Owner::Thread(thread) if previous != Some(track.owner) => {
                    self.track(Some(thread), &track.name)?
                }
                _ => self.track(None, &track.name)?,
            };
            previous = Some(track.owner);
            for slice in &track.slices {
                let category = match slice.role {
                    Role::Cycle => "cycle",
                    Role::OtherStop => "other_stop",
                    Role::Stall => "stall",
                    Role::DomainPause => "domain_pause",
                    Role::Phase => "phase",
                };
                let args = slice.remark.as_ref().map(|remark| json!({ "remark": printable(remark) }));
                self.slice(tid, category, &slice.name, slice.span, args.unwrap_or_default())?;
            }
        }
        for counted in &history.counters {
            let name = printable(&counted.name);
            counted
                .totals
                .iter()
                .try_for_each(|&(ns, total)| self.counter(&name, ns, json!({ "total": total })))?;
        }
        let name = if history.rates_are_estimated { "Estimated allocation" } else { "Allocation" };
        for Rate { span, per_second } in &history.rates {
            self.counter(name, span.start_ns, json!({ "bytes/s": per_second }))?;
        }
        for Reading { span, heap } in &history.heap {
            self.counter("Heap", span.start_ns, json!({ "bytes": heap.before }))?;
            self.counter("Heap", span.end_ns(), json!({ "bytes": heap.after }))?;
        }
        Ok(())
    }

    /// Returns its id.
    fn track(&mut self, thread: Option<u32>, name: &str) -> io::Result<u32> {
        self.next_spare_id += 1;
        let tid = thread.unwrap_or(self.next_spare_id);
        self.name("thread_name", tid, &printable(name)).map(|()| tid)
    }

    fn name(&mut self, of: &str, tid: u32, name: &str) -> io::Result<()> {
        self.event(TraceEvent { ph: 'M', name: of, tid, args: json!({ "name": name }), ..Default::default() })
    }

    fn slice(&mut self, tid: u32, cat: &str, name: &str, span: Span, args: Value) -> io::Result<()> {
        let (ts, dur) = (microseconds(span.start_ns), Some(microseconds(span.duration_ns)));
        self.event(TraceEvent {
            ph: 'X',
            name: &printable(name),
            cat,
            tid,
            ts,
            dur,
            args,
            ..Default::default()
        })
    }

    fn counter(&mut self, name: &str, time_ns: u64, args: Value) -> io::Result<()> {
        let (tid, ts) = (self.pid as u32, microseconds(time_ns));
        self.event(TraceEvent { ph: 'C', name, tid, ts, args, ..Default::default() })
    }

    fn event(&mut self, event: TraceEvent) -> io::Result<()> {
        self.output.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut *self.output, &TraceEvent { pid: self.pid, ..event })?)
    }
}
