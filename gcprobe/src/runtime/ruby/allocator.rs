//! Ruby's own layer over `malloc`, whose times include the collections that it sets off.

use super::build::CRuby;
use crate::{
    binary::Code,
    event::Operation,
    runtime::{Allocator, Ending, TimedFunction},
};

/// With a bit for each argument that is a factor of the size. Where there are two names, the first only
/// jumps to the second, and the one that is cheaper to probe is taken.
const FUNCTIONS: [(&[&str], Operation, u8); 8] = [
    (&["ruby_xmalloc"], Operation::Malloc, 0b1),
    (&["ruby_xmalloc2"], Operation::Malloc, 0b11),
    (&["ruby_xcalloc"], Operation::Calloc, 0b11),
    (&["ruby_xrealloc", "ruby_sized_xrealloc"], Operation::Realloc, 0b10),
    (&["ruby_xrealloc2", "ruby_sized_xrealloc2"], Operation::Realloc, 0b110),
    (&["ruby_xfree", "ruby_sized_xfree"], Operation::Free, 0),
    (&["rb_gc_register_address"], Operation::RegisterAddress, 0),
    (&["rb_gc_unregister_address"], Operation::UnregisterAddress, 0),
];

pub fn of(ruby: &CRuby) -> Option<Allocator> {
    let (binary, mut functions, mut code) = (&ruby.binary, Vec::new(), Vec::new());
    for (names, operation, size_arguments) in FUNCTIONS {
        let mut choices = Vec::new();
        for symbol in names.iter().filter_map(|name| ruby.function(name)) {
            let body = Code::of(binary, symbol);
            // Errors leave these by `longjmp`, which a return probe survives, and no fiber switches in them.
            choices.extend(TimedFunction::at(
                binary,
                symbol,
                &body,
                operation,
                size_arguments,
                Ending::ReturnProbe,
            ));
            code.extend(body.extent_with_tails(binary));
        }
        functions.extend(choices.into_iter().min_by_key(|choice| !choice.emulated));
    }
    Allocator::new(binary, Some("ruby_xmalloc".into()), functions, code)
}
