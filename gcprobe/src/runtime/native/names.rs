//! The names under which allocators offer each operation.

use crate::event::Operation;

/// What jemalloc, Rust's build of it, tcmalloc and mimalloc put before their own names.
const PREFIXES: [&str; 4] = ["je_", "_rjem_", "tc_", "mi_"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Meaning {
    pub operation: Operation,
    pub prefix: &'static str,
    /// C++'s `new` or `delete`.
    pub is_operator: bool,
    /// A bit for each argument that is a factor of the size.
    pub size_arguments: u8,
}

pub fn meaning(name: &[u8]) -> Option<Meaning> {
    if let Some(operation) = operator(name) {
        let size_arguments = (operation == Operation::New).into();
        return Some(Meaning { operation, prefix: "", is_operator: true, size_arguments });
    }
    let prefix = PREFIXES.into_iter().find(|prefix| name.starts_with(prefix.as_bytes())).unwrap_or("");
    let operation = match (prefix, &name[prefix.len()..]) {
        (_, b"malloc" | b"mallocx") | ("mi_", b"malloc_small") => Operation::Malloc,
        (_, b"calloc") | ("mi_", b"zalloc" | b"zalloc_small" | b"zalloc_aligned" | b"calloc_aligned") => {
            Operation::Calloc
        }
        (_, b"realloc" | b"rallocx") | ("mi_", b"realloc_aligned" | b"reallocarray") => Operation::Realloc,
        (_, b"free" | b"free_sized" | b"free_aligned_sized" | b"dallocx" | b"sdallocx") => Operation::Free,
        (_, b"posix_memalign") => Operation::PosixMemalign,
        (_, b"aligned_alloc") | ("mi_", b"malloc_aligned") => Operation::AlignedAlloc,
        (_, b"memalign") => Operation::Memalign,
        (_, b"valloc") => Operation::Valloc,
        (_, b"pvalloc") => Operation::Pvalloc,
        ("mi_", b"new" | b"new_n" | b"new_nothrow" | b"new_aligned" | b"new_aligned_nothrow") => {
            Operation::New
        }
        _ => return None,
    };
    let size_arguments = match (operation, &name[prefix.len()..]) {
        (Operation::Free, _) => 0,
        (_, b"calloc" | b"calloc_aligned" | b"new_n") => 0b011,
        (_, b"reallocarray") => 0b110,
        (Operation::PosixMemalign, _) => 0b100,
        (Operation::Realloc | Operation::Memalign, _) | (_, b"aligned_alloc") => 0b010,
        _ => 0b001,
    };
    Some(Meaning { operation, prefix, is_operator: false, size_arguments })
}

/// The replaceable forms only: placement `new` allocates nothing.
fn operator(name: &[u8]) -> Option<Operation> {
    let (operation, mut rest) = match name {
        [b'_', b'Z', b'n', b'w' | b'a', b'm', rest @ ..] => (Operation::New, rest),
        [b'_', b'Z', b'd', b'l' | b'a', b'P', b'v', rest @ ..] => (Operation::Free, rest),
        _ => return None,
    };
    let size: &[u8] = if operation == Operation::Free { b"m" } else { b"" };
    for parameter in [size, b"St11align_val_t", b"RKSt9nothrow_t"] {
        rest = rest.strip_prefix(parameter).unwrap_or(rest);
    }
    rest.is_empty().then_some(operation)
}

/// A symbol that gives an allocator away.
pub struct Signature {
    pub symbol: &'static str,
    pub family: &'static str,
    /// Of the functions that are the family's own. `None` if a program that has the symbol may bring its own.
    prefix: Option<&'static str>,
}

const fn signature(symbol: &'static str, family: &'static str, prefix: Option<&'static str>) -> Signature {
    Signature { symbol, family, prefix }
}

/// The surest first: some imitate glibc's names.
pub const SIGNATURES: [Signature; 9] = [
    signature("mi_malloc", "mimalloc", Some("mi_")),
    signature("tc_malloc", "tcmalloc", Some("tc_")),
    signature("mallocx", "jemalloc", Some("")),
    signature("je_mallocx", "jemalloc", Some("je_")),
    signature("_rjem_mallocx", "jemalloc", Some("_rjem_")),
    signature("__libc_malloc_impl", "musl", Some("")),
    signature("_int_malloc", "glibc", Some("")),
    signature("__dls2b", "musl", None),
    signature("gnu_get_libc_version", "glibc", None),
];

impl Signature {
    /// Whether a function of this name, in the same file, is the family's code.
    pub fn vouches_for(&self, name: &Meaning, in_program: bool) -> bool {
        match name.is_operator {
            true => !matches!(self.family, "glibc" | "musl"),
            false => self.prefix.map_or(!in_program, |prefix| prefix == name.prefix),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operation(name: &str) -> Option<Operation> {
        meaning(name.as_bytes()).map(|meaning| meaning.operation)
    }

    #[test]
    fn knows_the_replaceable_operators_from_placement() {
        assert_eq!(operation("_Znwm"), Some(Operation::New));
        assert_eq!(operation("_ZnamSt11align_val_tRKSt9nothrow_t"), Some(Operation::New));
        assert_eq!(operation("_ZdlPvmSt11align_val_t"), Some(Operation::Free));
        assert_eq!([operation("_ZnwmPv"), operation("_ZdlPvS_"), operation("_Znwmm")], [None; 3]);
    }

    #[test]
    fn needs_the_whole_name() {
        assert_eq!(operation("_rjem_sdallocx"), Some(Operation::Free));
        assert_eq!([operation("malloc_trim"), operation("xmalloc"), operation("new")], [None; 3]);
    }
}
