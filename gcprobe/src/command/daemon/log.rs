//! Messages on standard error, with their priority where that is the journal.

use std::{
    env,
    io::{self, Write},
};

use rustix::fs::fstat;

use crate::{command::say, view::printable};

pub fn info(message: &str) {
    write(libc::LOG_INFO, message);
}

pub fn warning(message: &str) {
    write(libc::LOG_WARNING, message);
}

pub fn error(message: &str) {
    write(libc::LOG_ERR, message);
}

fn write(priority: i32, message: &str) {
    let stream = fstat(io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    if stream.is_ok_and(|stream| env::var("JOURNAL_STREAM") == Ok(stream)) {
        let _ = io::stderr().write_all(format!("<{priority}>{}\n", printable(message)).as_bytes());
    } else {
        say(message);
    }
}
