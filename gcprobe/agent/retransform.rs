//! Has the JVM pass a class through the recipes. It always hands over the class's original bytes.

use std::{
    ffi::{CStr, c_char},
    panic::catch_unwind,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{
    Result,
    jvm::{self, Handle, Interface, Jvm},
    parse,
    recipes::{self, Recipe},
};

struct State {
    /// Those that differ from the JDK's own.
    values: Vec<(Recipe, f64)>,
    /// Of the last time that the hook had work to do.
    outcome: Option<Result<()>>,
}

static STATE: Mutex<State> = Mutex::new(State { values: Vec::new(), outcome: None });

/// Not to be held across a call that runs the hook.
fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn access(jvm: &Jvm, recipe: Recipe, value: Option<&str>) -> Result<String> {
    let before = state().values.clone();
    let current =
        before.iter().find(|(known, _)| *known == recipe).map_or(recipe.original(), |&(_, value)| value);
    let value = value.map_or(Ok(current), parse)?;
    if value != current {
        recipe.check(value)?;
        let mut after: Vec<_> = before.iter().copied().filter(|(known, _)| *known != recipe).collect();
        after.extend((value != recipe.original()).then_some((recipe, value)));
        apply(jvm, recipe, after).inspect_err(|_| drop(apply(jvm, recipe, before)))?;
    }
    Ok(value.to_string())
}

fn apply(jvm: &Jvm, recipe: Recipe, values: Vec<(Recipe, f64)>) -> Result<()> {
    let (name, _) = recipe.constant();
    let (is_idle, is_patched) =
        (values.is_empty(), values.iter().any(|(other, _)| other.constant().0 == name));
    *state() = State { values, outcome: None };
    // The hook stays on while there are changes, since another agent may retransform the class.
    jvm.install(hook)?;
    let retransformed = jvm.class(name).and_then(|class| jvm.retransform(class));
    jvm.enable_hook(!is_idle).and(retransformed)?;
    match state().outcome.take() {
        None if is_patched => Err("the JVM did not show the class's bytecode".into()),
        outcome => outcome.unwrap_or(Ok(())),
    }
}

unsafe extern "C" fn hook(
    _jvmti: Interface,
    _jni: Interface,
    redefined: Handle,
    loader: Handle,
    name: *const c_char,
    _domain: Handle,
    length: i32,
    bytes: *const u8,
    new_length: *mut i32,
    new_bytes: *mut *mut u8,
) {
    if redefined.is_null() || !loader.is_null() || name.is_null() {
        return;
    }
    // SAFETY: the JVM keeps both for the length of this call.
    let (name, bytes) = unsafe { (CStr::from_ptr(name), std::slice::from_raw_parts(bytes, length as usize)) };
    let mut state = state();
    let is_for_class = |(recipe, _): &(Recipe, f64)| recipe.constant().0.as_bytes() == name.to_bytes();
    let values: Vec<_> = state.values.iter().copied().filter(is_for_class).collect();
    if values.is_empty() {
        return;
    }
    let patched = catch_unwind(|| recipes::apply(bytes, &values)).ok().flatten();
    let patched =
        patched.ok_or("the class's bytecode is not what the recipe expects, so it was left alone".into());
    state.outcome = Some(patched.and_then(|patched| {
        let copy = jvm::hand_over(&patched)?;
        // SAFETY: these are where the JVM takes a hook's result from.
        unsafe { (*new_length, *new_bytes) = (patched.len() as i32, copy) };
        Ok(())
    }));
}
