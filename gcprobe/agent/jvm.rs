//! The few functions of JNI and JVMTI that the agent calls, by their places in the specified tables.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr::null_mut,
    sync::atomic::{AtomicPtr, Ordering::SeqCst},
};

use crate::Result;

/// A `JavaVM*`, `JNIEnv*` or `jvmtiEnv*`.
pub type Interface = *mut *const *const c_void;
/// A class or a field.
pub type Handle = *mut c_void;
pub type LoadHook = unsafe extern "C" fn(
    Interface,
    Interface,
    Handle,
    Handle,
    *const c_char,
    Handle,
    i32,
    *const u8,
    *mut i32,
    *mut *mut u8,
);

const GET_ENV: usize = 6;
const JNI_1_6: i32 = 0x0001_0006;
const JVMTI_1_2: i32 = 0x3001_0200;

const PUSH_LOCAL_FRAME: usize = 19;
const POP_LOCAL_FRAME: usize = 20;
/// Those for `long`, `float` and `double` follow.
const GET_STATIC_INT_FIELD: usize = 150;
const SET_STATIC_INT_FIELD: usize = 159;

// JVMTI numbers its functions from one.
const SET_EVENT_NOTIFICATION_MODE: usize = 2 - 1;
const ALLOCATE: usize = 46 - 1;
const DEALLOCATE: usize = 47 - 1;
const GET_CLASS_SIGNATURE: usize = 48 - 1;
const GET_CLASS_STATUS: usize = 49 - 1;
const GET_CLASS_FIELDS: usize = 53 - 1;
const GET_FIELD_NAME: usize = 60 - 1;
const GET_FIELD_MODIFIERS: usize = 62 - 1;
const GET_LOADED_CLASSES: usize = 78 - 1;
const SET_EVENT_CALLBACKS: usize = 122 - 1;
const ADD_CAPABILITIES: usize = 142 - 1;
const RETRANSFORM_CLASSES: usize = 152 - 1;

const CLASS_FILE_LOAD_HOOK: i32 = 54;
const CAN_RETRANSFORM_CLASSES: u128 = 1 << 37;
const INITIALISED: i32 = 4;

/// Each `GetEnv` makes a new environment, and only the first has the hook.
static JVMTI: AtomicPtr<*const *const c_void> = AtomicPtr::new(null_mut());

macro_rules! call {
    ($interface:expr, $index:expr, ($($value:expr => $kind:ty),*) -> $result:ty) => {{
        let interface: Interface = $interface;
        // SAFETY: the interface is live, and each use gives the signature that the specification has there.
        unsafe {
            let function = (*interface).add($index).cast::<unsafe extern "C" fn(Interface, $($kind),*) -> $result>();
            (*function)(interface, $($value),*)
        }
    }};
}

fn check(code: i32, action: &str) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(format!("the JVM would not {action} (error {code})")) }
}

/// Handles are valid until it is dropped.
pub struct Jvm {
    jni: Interface,
    jvmti: Interface,
}

pub struct Field {
    class: Handle,
    id: Handle,
    pub signature: String,
    pub modifiers: i32,
}

/// A type of static field, with its place among JNI's accessors.
pub trait Primitive: Copy {
    const PLACE: usize;
}

impl Primitive for i32 {
    const PLACE: usize = 0;
}

impl Primitive for i64 {
    const PLACE: usize = 1;
}

impl Primitive for f32 {
    const PLACE: usize = 2;
}

impl Primitive for f64 {
    const PLACE: usize = 3;
}

impl Jvm {
    /// # Safety
    /// `vm` is a `JavaVM*`, and the thread is attached to it.
    pub unsafe fn enter(vm: Interface) -> Result<Self> {
        let environment = |version: i32| {
            let mut found: Interface = null_mut();
            let code = call!(vm, GET_ENV, (&raw mut found => *mut Interface, version => i32) -> i32);
            check(code, "give its interface").map(|()| found)
        };
        if JVMTI.load(SeqCst).is_null() {
            JVMTI.store(environment(JVMTI_1_2)?, SeqCst);
        }
        let jni = environment(JNI_1_6)?;
        check(call!(jni, PUSH_LOCAL_FRAME, (16 => i32) -> i32), "make room for references")?;
        Ok(Self { jni, jvmti: JVMTI.load(SeqCst) })
    }

    /// Copies and frees what JVMTI has allocated.
    fn take<T: Copy>(&self, start: *mut T, length: usize) -> Vec<T> {
        if start.is_null() {
            return Vec::new();
        }
        // SAFETY: the call that gave the pointer has succeeded, and gave the length too.
        let copy = unsafe { std::slice::from_raw_parts(start, length) }.to_vec();
        call!(self.jvmti, DEALLOCATE, (start => *mut T) -> i32);
        copy
    }

    fn take_text(&self, text: *mut u8) -> String {
        // SAFETY: JVMTI's strings end with a NUL.
        let length = if text.is_null() { 0 } else { unsafe { CStr::from_ptr(text.cast()) }.count_bytes() };
        String::from_utf8_lossy(&self.take(text, length)).into_owned()
    }

    /// Never loads or initialises one. The name has slashes.
    pub fn class(&self, name: &str) -> Result<Handle> {
        let (mut count, mut all) = (0, null_mut());
        let code = call!(self.jvmti, GET_LOADED_CLASSES, (&raw mut count => *mut i32, &raw mut all => *mut *mut Handle) -> i32);
        check(code, "list its classes")?;
        let wanted = format!("L{name};");
        let is_wanted = |&class: &Handle| {
            let (mut signature, mut status) = (null_mut(), 0);
            call!(self.jvmti, GET_CLASS_SIGNATURE, (class => Handle, &raw mut signature => *mut *mut u8, null_mut() => Handle) -> i32);
            call!(self.jvmti, GET_CLASS_STATUS, (class => Handle, &raw mut status => *mut i32) -> i32);
            self.take_text(signature) == wanted && status & INITIALISED != 0
        };
        match self.take(all, count as usize).into_iter().filter(is_wanted).collect::<Vec<_>>()[..] {
            [class] => Ok(class),
            [] => {
                Err("the JVM has initialised no such class; check its name, or wait for it with until="
                    .into())
            }
            _ => Err("several class loaders have a class of that name, and they cannot be told apart".into()),
        }
    }

    pub fn field(&self, class: Handle, wanted: &str) -> Result<Field> {
        let (mut count, mut all) = (0, null_mut());
        let code = call!(self.jvmti, GET_CLASS_FIELDS, (class => Handle, &raw mut count => *mut i32, &raw mut all => *mut *mut Handle) -> i32);
        check(code, "list the fields")?;
        for id in self.take(all, count as usize) {
            let (mut name, mut signature, mut modifiers) = (null_mut(), null_mut(), 0);
            call!(self.jvmti, GET_FIELD_NAME, (class => Handle, id => Handle, &raw mut name => *mut *mut u8, &raw mut signature => *mut *mut u8, null_mut() => Handle) -> i32);
            call!(self.jvmti, GET_FIELD_MODIFIERS, (class => Handle, id => Handle, &raw mut modifiers => *mut i32) -> i32);
            let signature = self.take_text(signature);
            if self.take_text(name) == wanted {
                return Ok(Field { class, id, signature, modifiers });
            }
        }
        Err("the class declares no such field; `javap -p` lists those it has".into())
    }

    /// Sets the field if there is a value, and reads it.
    ///
    /// # Safety
    /// The field is static, and of the type `T`.
    pub unsafe fn access<T: Primitive>(&self, &Field { class, id, .. }: &Field, value: Option<T>) -> T {
        if let Some(value) = value {
            call!(self.jni, SET_STATIC_INT_FIELD + T::PLACE, (class => Handle, id => Handle, value => T) -> ());
        }
        call!(self.jni, GET_STATIC_INT_FIELD + T::PLACE, (class => Handle, id => Handle) -> T)
    }

    pub fn install(&self, hook: LoadHook) -> Result<()> {
        let code = call!(self.jvmti, ADD_CAPABILITIES, (&CAN_RETRANSFORM_CLASSES => &u128) -> i32);
        check(code, "allow classes to be retransformed")?;
        // Those for the starts and ends of the JVM and of threads come first.
        let callbacks = [None, None, None, None, Some(hook)];
        let size = size_of_val(&callbacks) as i32;
        let code = call!(self.jvmti, SET_EVENT_CALLBACKS, (callbacks.as_ptr() => *const Option<LoadHook>, size => i32) -> i32);
        check(code, "take a hook")?;
        self.enable_hook(true)
    }

    pub fn enable_hook(&self, is_on: bool) -> Result<()> {
        type SetMode = unsafe extern "C" fn(Interface, i32, i32, Handle, ...) -> i32;
        // SAFETY: the interface is live, and this is the function's signature. Null means all threads.
        let code = unsafe {
            let set_mode = *(*self.jvmti).add(SET_EVENT_NOTIFICATION_MODE).cast::<SetMode>();
            set_mode(self.jvmti, is_on.into(), CLASS_FILE_LOAD_HOOK, null_mut())
        };
        check(code, "switch the hook")
    }

    pub fn retransform(&self, class: Handle) -> Result<()> {
        check(
            call!(self.jvmti, RETRANSFORM_CLASSES, (1 => i32, &class => &Handle) -> i32),
            "retransform the class",
        )
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        call!(self.jni, POP_LOCAL_FRAME, (null_mut() => Handle) -> Handle);
    }
}

/// A copy that the JVM is to free.
pub fn hand_over(bytes: &[u8]) -> Result<*mut u8> {
    let (length, mut copy) = (bytes.len() as i64, null_mut());
    check(
        call!(JVMTI.load(SeqCst), ALLOCATE, (length => i64, &raw mut copy => *mut *mut u8) -> i32),
        "allocate",
    )?;
    // SAFETY: that many bytes have just been allocated.
    unsafe { copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    Ok(copy)
}
