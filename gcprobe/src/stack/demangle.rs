//! From the linker's names to those of Rust and C++.

use std::fmt::{self, Write};

use crate::event::Name;

/// Each part of a mangled name can refer to earlier ones, so a short one can stand for gigabytes.
const LONGEST_NAME: usize = 16 << 10;

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

/// A name that is not mangled, or would grow too long, stays as it is.
pub fn demangle(symbol: &[u8]) -> Name {
    let (symbol, mut name) = (String::from_utf8_lossy(symbol), Bounded::default());
    let written = match rustc_demangle::try_demangle(&symbol) {
        Ok(rust) => write!(name, "{rust:#}"),
        Err(_) if !symbol.starts_with("_Z") => Err(fmt::Error),
        Err(_) => cpp_demangle::Symbol::new(&*symbol)
            .map_or(Err(fmt::Error), |cpp| cpp.structured_demangle(&mut name, &Default::default())),
    };
    if written.is_ok() { name.0.into() } else { symbol.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    const NAMES: [(&str, &str); 4] = [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
        ("_ZN4Heap5PagesIiE3addERKS1_Pc", "Heap::Pages<int>::add(Heap::Pages<int> const&, char*)"),
        ("f", "f"),
    ];

    #[test]
    fn names_are_as_in_the_source() {
        NAMES.iter().for_each(|(symbol, name)| assert_eq!(&*demangle(symbol.as_bytes()), *name));
    }

    #[test]
    fn a_name_that_doubles_with_each_parameter_stays_mangled() {
        let parameters = ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E"));
        let symbol = |count| format!("_Z1f1AIiE{}", parameters.clone().take(count).collect::<String>());
        assert_eq!(&*demangle(symbol(1).as_bytes()), "f(A<int>, A<A<int>, A<int> >)");
        assert_eq!(*demangle(symbol(36).as_bytes()), symbol(36));
    }

    #[test]
    fn fuzz_mangled_names() {
        fuzz::run("mangled names", 5000, |random| {
            let (whole, _) = random.choice(NAMES).unwrap();
            let symbol = fuzz::garbled(random, whole.as_bytes());
            let name = demangle(&symbol);
            assert!(name.len() <= LONGEST_NAME);
            name.contains("::")
        });
    }
}
