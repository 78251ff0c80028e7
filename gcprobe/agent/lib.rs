//! The JVMTI agent of `gcprobe tune`. The JVM is asked to load it once for each request, and maps it once.
//!
//! A request is `REPLY_FILE CLASS FIELD TYPE [VALUE]`: it reads a static field, or sets it first. The reply is
//! `ok VALUE` or `no REASON`. A change to either needs a new `AGENT` name in `runtime/jvm/control.rs`.

mod class_file;
mod fields;
#[cfg(test)]
#[path = "../src/fuzz.rs"]
#[allow(dead_code, reason = "the agent reads no process")]
mod fuzz;
mod jvm;
mod recipes;
mod retransform;

use std::{
    ffi::{CStr, c_char, c_void},
    fs::OpenOptions,
    io::Write,
    panic::catch_unwind,
};

use crate::{
    jvm::{Interface, Jvm},
    recipes::Recipe,
};

type Result<T> = std::result::Result<T, String>;

/// # Safety
/// Only a JVM may call this, with its `JavaVM` and a C string or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Agent_OnAttach(vm: Interface, request: *const c_char, _: *mut c_void) -> i32 {
    if request.is_null() {
        return 0;
    }
    // SAFETY: the JVM keeps the string for the length of this call.
    let request = unsafe { CStr::from_ptr(request) }.to_string_lossy();
    let (path, request) = request.split_once(' ').unwrap_or_default();
    // Nothing is done that could not be told.
    if let Ok(mut file) = OpenOptions::new().write(true).open(path) {
        // SAFETY: `vm` is the JVM's, and this thread is one of its own.
        let outcome = catch_unwind(|| serve(&unsafe { Jvm::enter(vm) }?, request));
        let _ = match outcome.unwrap_or_else(|_| Err("the agent failed; please report it".into())) {
            Ok(value) => write!(file, "ok {value}"),
            Err(reason) => write!(file, "no {reason}"),
        };
    }
    0
}

fn serve(jvm: &Jvm, request: &str) -> Result<String> {
    let words: Vec<&str> = request.split(' ').collect();
    let (class, field, kind, value) = match words[..] {
        [class, field, kind] => (class, field, kind, None),
        [class, field, kind, value] => (class, field, kind, Some(value)),
        _ => return Err("the request is garbled".into()),
    };
    match Recipe::ALL.into_iter().find(|recipe| recipe.constant() == (class, field)) {
        Some(recipe) => retransform::access(jvm, recipe, value),
        None => fields::access(jvm, class, field, kind, value),
    }
}

fn parse<T: std::str::FromStr>(value: &str) -> Result<T> {
    value.parse().map_err(|_| format!("{value} does not fit its type"))
}
