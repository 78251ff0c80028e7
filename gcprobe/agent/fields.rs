//! Static fields that are not final.

use std::str::FromStr;

use crate::{
    Result,
    jvm::{Field, Jvm, Primitive},
    parse,
};

const STATIC: i32 = 0x08;
const FINAL: i32 = 0x10;

pub fn access(jvm: &Jvm, class: &str, name: &str, kind: &str, value: Option<&str>) -> Result<String> {
    let field = jvm.field(jvm.class(class)?, name)?;
    if field.modifiers & STATIC == 0 {
        return Err("the field is not static, so each object has its own; choose a static one".into());
    }
    if field.modifiers & FINAL != 0 {
        return Err(
            "the field is final: javac copies a compile-time constant into the code that uses it, and the \
                    JIT does so with any static final, so setting it would have no effect; remove `final`"
                .into(),
        );
    }
    match field.signature.as_str() {
        actual if actual != kind => Err(format!("the field's type is {actual}, not {kind}")),
        "I" => access_as::<i32>(jvm, &field, value),
        "J" => access_as::<i64>(jvm, &field, value),
        "F" => access_as::<f32>(jvm, &field, value),
        "D" => access_as::<f64>(jvm, &field, value),
        _ => Err("the field is not a number".into()),
    }
}

fn access_as<T: Primitive + FromStr + ToString>(
    jvm: &Jvm,
    field: &Field,
    value: Option<&str>,
) -> Result<String> {
    let value = value.map(parse::<T>).transpose()?;
    // SAFETY: the only caller has checked that the field is static and of this type.
    Ok(unsafe { jvm.access(field, value) }.to_string())
}
