//! From the linker's names to the program's.

/// `camlStdlib__List.map_123` gives `Stdlib.List.map`. Anonymous functions keep their number, as nothing else
/// tells them apart.
pub fn demangle(symbol: &str) -> Option<String> {
    let name = symbol
        .strip_prefix("caml")
        .filter(|name| name.starts_with(|first: char| first.is_ascii_uppercase()))?;
    let is_stamp = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_anonymous = |name: &str| name.ends_with("__fun") || name.ends_with(".fun");
    let stamped = name.rsplit_once('_').filter(|&(name, stamp)| is_stamp(stamp) && !is_anonymous(name));
    Some(unescape(&dotted(stamped.map_or(name, |(name, _)| name))))
}

/// Two underscores follow the name of a library or, before 5.1, of a module. Dune puts programs in `Dune__exe`.
pub fn dotted(name: &str) -> String {
    let mut path = String::new();
    let mut rest = name;
    while let Some((module, inner)) = rest.split_once("__")
        && module.rsplit('.').next().is_some_and(|last| last.starts_with(char::is_uppercase) || last == "exe")
    {
        path.extend([module, "."]);
        rest = inner;
    }
    path + rest
}

/// An operator's characters are written as `$2b`.
fn unescape(name: &str) -> String {
    let mut pieces = name.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let escaped =
            piece.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (byte, rest) = escaped.filter(|(byte, _)| byte.is_ascii_graphic()).unwrap_or((b'$', piece));
        text.push(byte.into());
        text.push_str(rest);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn names_are_as_in_the_source() {
        for (symbol, name) in [
            ("camlStdlib__List__map_236", "Stdlib.List.map"),
            ("camlStdlib__List.map_236", "Stdlib.List.map"),
            ("camlDune__exe__Main.two__words_9", "Dune.exe.Main.two__words"),
            ("camlFoo__entry", "Foo.entry"),
            ("camlFoo__fun_81", "Foo.fun_81"),
            ("camlStdlib.$40_196", "Stdlib.@"),
        ] {
            assert_eq!(demangle(symbol).as_deref(), Some(name));
        }
        assert_eq!(["caml_call_gc", "camlzip_deflate", "main"].map(demangle), [None, None, None]);
    }

    #[test]
    fn fuzz_ocamls_names() {
        fuzz::run("OCaml's names", 20_000, |random| {
            let symbol = fuzz::garbled(random, "camlDune__exe__\u{c9}.$40$2b__fun_196".as_bytes());
            let symbol = String::from_utf8_lossy(&symbol);
            demangle(&symbol).inspect(|name| assert!(name.len() < symbol.len())).is_some()
        });
    }
}
