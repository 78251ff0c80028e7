//! The line that shows a run's progress on a terminal.

use std::{
    io::{self, Write},
    os::fd::AsFd,
    time::Duration,
};

use rustix::{
    process::getpgrp,
    termios::{tcgetpgrp, tcgetwinsize},
};

use super::words::{count, duration, percent};
use crate::profile::Totals;

const CLEAR_LINE: &str = "\r\x1b[K";

pub fn is_in_background(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).is_ok_and(|foreground| foreground != getpgrp())
}

#[derive(Default)]
pub struct Progress {
    shown: bool,
}

impl Progress {
    pub fn show(&mut self, elapsed: Duration, totals: &Totals, cost: f64) {
        let Ok(size) = tcgetwinsize(io::stderr()) else { return };
        if is_in_background(io::stderr()) {
            return;
        }
        let mut parts = vec![format!("{:.1} s", elapsed.as_secs_f64())];
        if totals.pauses > 0 {
            parts.push(format!("{} ({})", count(totals.pauses, "pause"), duration(totals.paused_ns)));
        }
        parts.extend([
            count(totals.samples, "sample"),
            count(totals.calls, "call"),
            format!("cost {}", percent(cost)),
        ]);
        let mut line = format!("gcprobe: {}", parts.join(", "));
        if size.ws_col > 0 {
            line.truncate(usize::from(size.ws_col) - 1);
        }
        self.shown |= io::stderr().write_all(format!("{CLEAR_LINE}{line}").as_bytes()).is_ok();
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.shown) {
            let _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}
