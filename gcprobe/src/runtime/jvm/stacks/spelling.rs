//! From the JVM's spelling of a class to Java's.

/// `[Ljava/util/HashMap$Node;` is `java.util.HashMap$Node[]`.
pub fn class(internal: &str) -> String {
    let element = internal.trim_start_matches('[');
    let dimensions = internal.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        _ => element.strip_prefix('L').and_then(|name| name.strip_suffix(';')).unwrap_or(element),
    };
    without_address(element).replace('/', ".") + &"[]".repeat(dimensions)
}

/// A hidden class has an address after its name, which would differ from run to run.
fn without_address(name: &str) -> &str {
    let is_address = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    name.rsplit_once("+0x").filter(|(_, digits)| is_address(digits)).map_or(name, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_spelled_as_in_java() {
        assert_eq!(class("java/lang/String"), "java.lang.String");
        assert_eq!(["[B", "[[J", "B", "[LLink;"].map(class), ["byte[]", "long[][]", "B", "Link[]"]);
        assert_eq!(class("[Ljava/util/HashMap$Node;"), "java.util.HashMap$Node[]");
        assert_eq!(class("a/Main$$Lambda$14+0x0000000800c03000"), "a.Main$$Lambda$14");
    }
}
