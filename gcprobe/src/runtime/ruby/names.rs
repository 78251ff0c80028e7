//! The names of classes and methods, as Ruby's own backtraces give them.

use super::{
    calls::Calls,
    values::{T_CLASS, T_MODULE, Values},
};
use crate::{event::Name, runtime::cache::Cache};

const MOST_NAMES: usize = 1 << 14;
/// In a method entry, and in its definition.
const DEFINITION: u64 = 16;
const OWNER: u64 = 32;
const ORIGINAL_NAME: u64 = 32;

pub struct Names {
    calls: Calls,
    /// A name that is in use is never given another meaning.
    by_id: Cache<u64, Name>,
    /// With the times when they were read.
    by_class: Cache<u64, (Option<Name>, u64)>,
}

impl Names {
    pub fn new(calls: Calls) -> Self {
        Self { calls, by_id: Cache::new(MOST_NAMES), by_class: Cache::new(MOST_NAMES) }
    }

    fn ask(&mut self, values: &Values, function: &str, argument: u64) -> Option<u64> {
        self.calls.call(function, &[argument], &mut |address| values.memory.read(address)).result
    }

    /// `None` for anything but a class or a module that has a name.
    fn module(&mut self, values: &Values, module: u64) -> Option<Name> {
        let known = self.by_class.get(&module);
        if let Some((name, _)) = known.clone().filter(|&(_, stamp)| values.memory.is_recent(stamp)) {
            return name;
        }
        values.type_of(module).filter(|found| [T_CLASS, T_MODULE].contains(found))?;
        let name =
            self.ask(values, "rb_mod_name", module).and_then(|name| values.string(name)).map(Name::from);
        self.by_class.insert(module, (name.clone(), values.memory.stamp()));
        name
    }

    /// That of an object, given its own, which may be a singleton class.
    pub fn class(&mut self, values: &Values, class: u64) -> Option<Name> {
        self.module(values, class).or_else(|| {
            let real = self.ask(values, "rb_class_real", class)?;
            Some(self.module(values, real).unwrap_or_else(|| "[anonymous class]".into()))
        })
    }

    pub fn method(&mut self, values: &Values, entry: u64) -> Option<Name> {
        let id = values.word(values.word(entry, DEFINITION)?, ORIGINAL_NAME)?;
        self.by_id.get(&id).or_else(|| {
            let name = Name::from(values.string(self.ask(values, "rb_id2str", id)?)?);
            self.by_id.insert(id, name.clone());
            Some(name)
        })
    }

    /// Such as `Array#` or `File.`; empty where the method's owner has no name.
    pub fn qualifier(&mut self, values: &Values, entry: u64, receiver: u64) -> String {
        let Some(owner) = values.word(entry, OWNER) else { return String::new() };
        if let Some(name) = self.module(values, owner) {
            return format!("{name}#");
        }
        // Ruby 3.1 has no such accessor, and the receiver is the same class or inherits from it.
        let attached = self.ask(values, "rb_class_attached_object", owner).unwrap_or(receiver);
        self.module(values, attached).map(|name| format!("{name}.")).unwrap_or_default()
    }
}
