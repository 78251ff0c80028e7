//! Where javac has put the values of three of the JDK's constants, and what to put there instead.
//!
//! No instruction moves, so jumps, stack maps and line numbers all stay right.

use crate::{
    Result,
    class_file::{ClassFile, Constant},
};

const NOP: u8 = 0x00;
const ICONST_0: u8 = 0x03;
const BIPUSH: u8 = 0x10;
const LDC: u8 = 0x12;
const ILOAD: u8 = 0x15;
const ILOAD_1: u8 = 0x1b;
const ISTORE: u8 = 0x36;
const IFNE: u8 = 0x9a;
const IF_ICMPLE: u8 = 0xa4;
const INVOKESTATIC: u8 = 0xb8;

#[derive(Clone, Copy, PartialEq)]
pub enum Recipe {
    MapCapacity,
    LoadFactor,
    ListCapacity,
}

impl Recipe {
    pub const ALL: [Self; 3] = [Self::MapCapacity, Self::LoadFactor, Self::ListCapacity];

    pub fn constant(self) -> (&'static str, &'static str) {
        match self {
            Self::MapCapacity => ("java/util/HashMap", "DEFAULT_INITIAL_CAPACITY"),
            Self::LoadFactor => ("java/util/HashMap", "DEFAULT_LOAD_FACTOR"),
            Self::ListCapacity => ("java/util/ArrayList", "DEFAULT_CAPACITY"),
        }
    }

    pub fn original(self) -> f64 {
        match self {
            Self::MapCapacity => 16.0,
            Self::LoadFactor => 0.75,
            Self::ListCapacity => 10.0,
        }
    }

    /// Refuses a value with which the class would not work.
    pub fn check(self, value: f64) -> Result<()> {
        let works = match self {
            Self::MapCapacity => value >= 1.0 && (value as i32).count_ones() == 1,
            Self::LoadFactor => value > 0.0,
            Self::ListCapacity => value >= 1.0,
        };
        if works { Ok(()) } else { Err(format!("the class would not work with {value}")) }
    }
}

/// `None` unless the class is in every point as expected.
pub fn apply(original: &[u8], values: &[(Recipe, f64)]) -> Option<Vec<u8>> {
    let value = |wanted: Recipe| values.iter().find(|(recipe, _)| *recipe == wanted).map(|&(_, value)| value);
    let mut class = ClassFile::parse(original)?;
    if let Some(capacity) = value(Recipe::ListCapacity) {
        let capacity = class.add_constant(Constant::Integer(capacity as i32))?;
        // JDK 11 has it in the first of these methods, later ones in the second.
        class.replace(&["newCapacity", "grow"], &[BIPUSH, 10, ILOAD_1, INVOKESTATIC], &[LDC, capacity], 1)?;
        let test = [ILOAD_1, BIPUSH, 10, IF_ICMPLE];
        class.replace(&["ensureCapacity"], &test, &[ILOAD_1, LDC, capacity], 1)?;
        return Some(class.bytes());
    }
    if let Some(factor) = value(Recipe::LoadFactor) {
        let old = class.find_constant(Constant::Float(Recipe::LoadFactor.original() as f32))?;
        let new = class.add_constant(Constant::Float(factor as f32))?;
        class.replace(&["<init>"], &[LDC, old], &[LDC, new], 3)?;
    }
    // The first table's threshold, 12, was folded from both constants. Left at zero, it is worked out from the
    // map's own load factor by the code that follows.
    let capacity = value(Recipe::MapCapacity).unwrap_or(Recipe::MapCapacity.original());
    let capacity = class.add_constant(Constant::Integer(capacity as i32))?;
    let first_table = [BIPUSH, 16, ISTORE, 4, BIPUSH, 12, ISTORE, 5, ILOAD, 5, IFNE];
    class.replace(&["resize"], &first_table, &[LDC, capacity, ISTORE, 4, ICONST_0, ISTORE, 5, NOP], 1)?;
    Some(class.bytes())
}
