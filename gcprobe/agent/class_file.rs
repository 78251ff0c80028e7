//! Enough of the class file format (JVMS chapter 4) to change a constant in a method's code.

use std::ops::Range;

const UTF8: u8 = 1;
const FIELD_REFERENCE: u8 = 9;
const METHOD_HANDLE: u8 = 15;
/// `getstatic`, `putstatic`, `getfield` and `putfield`.
const FIELD_INSTRUCTIONS: Range<u8> = 0xb2..0xb6;
/// The magic number and the version.
const HEADER: usize = 8;

pub enum Constant {
    Integer(i32),
    Float(f32),
}

impl Constant {
    fn entry(self) -> Vec<u8> {
        match self {
            Self::Integer(value) => [&[3], &value.to_be_bytes()[..]].concat(),
            Self::Float(value) => [&[4], &value.to_be_bytes()[..]].concat(),
        }
    }
}

pub struct ClassFile {
    header: Vec<u8>,
    /// By index. The first, and the one after a `long` or `double`, are empty.
    pool: Vec<Vec<u8>>,
    /// All that follows the pool.
    body: Vec<u8>,
    /// Each instruction's place in the body, with the index of its method's name.
    instructions: Vec<(usize, usize)>,
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..)?.get(..length)?;
        self.at += length;
        Some(taken)
    }

    fn number(&mut self, length: usize) -> Option<usize> {
        Some(self.take(length)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn pool(&mut self) -> Option<Vec<Vec<u8>>> {
        let (count, mut pool) = (self.number(2)?, vec![Vec::new()]);
        while pool.len() < count {
            let start = self.at;
            let (length, slots) = match self.number(1)? {
                1 => (self.number(2)?, 1),
                7 | 8 | 16 | 19 | 20 => (2, 1),
                15 => (3, 1),
                3 | 4 | 9..=12 | 17 | 18 => (4, 1),
                5 | 6 => (8, 2),
                _ => return None,
            };
            self.take(length)?;
            pool.push(self.bytes[start..self.at].to_vec());
            pool.resize(pool.len() + slots - 1, Vec::new());
        }
        (pool.len() == count).then_some(pool)
    }

    /// Passes over one instruction, in code that begins at the start of the bytes.
    fn instruction(&mut self) -> Option<()> {
        let operands = match self.number(1)? {
            0x10 | 0x12 | 0x15..=0x19 | 0x36..=0x3a | 0xa9 | 0xbc => 1,
            0x11
            | 0x13
            | 0x14
            | 0x84
            | 0x99..=0xa8
            | 0xb2..=0xb8
            | 0xbb
            | 0xbd
            | 0xc0
            | 0xc1
            | 0xc6
            | 0xc7 => 2,
            0xc5 => 3,
            0xb9 | 0xba | 0xc8 | 0xc9 => 4,
            // `wide`, which is longer with `iinc`.
            0xc4 => 2 + 2 * usize::from(self.number(1)? == 0x84),
            // A switch has padding and a default, then a range of cases or a number of pairs.
            switch @ (0xaa | 0xab) => {
                self.at = self.at.next_multiple_of(4) + 4;
                let first = self.number(4)?;
                match switch {
                    0xaa => 4 * ((self.number(4)? as u32).wrapping_sub(first as u32) as usize + 1),
                    _ => 8 * first,
                }
            }
            0xca.. => return None,
            _ => 0,
        };
        self.take(operands).map(drop)
    }
}

impl ClassFile {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader { bytes, at: 0 };
        let (header, pool) = (reader.take(HEADER)?.to_vec(), reader.pool()?);
        let mut class = Self { header, pool, body: bytes[reader.at..].to_vec(), instructions: Vec::new() };
        // The flags, the class and its superclass come before the interfaces.
        let mut body = Reader { bytes: &bytes[reader.at..], at: 6 };
        let interfaces = body.number(2)?;
        body.take(2 * interfaces)?;
        for _fields_then_methods in 0..2 {
            for _ in 0..body.number(2)? {
                let (_flags, name, _descriptor) = (body.number(2)?, body.number(2)?, body.number(2)?);
                for _ in 0..body.number(2)? {
                    let (kind, length) = (body.number(2)?, body.number(4)?);
                    let (start, attribute) = (body.at, body.take(length)?);
                    if class.is_text(kind, "Code") {
                        class.add_code(name, start, attribute)?;
                    }
                }
            }
        }
        Some(class)
    }

    fn add_code(&mut self, method: usize, start: usize, attribute: &[u8]) -> Option<()> {
        // The sizes of the stack and of the locals come first.
        let mut attribute = Reader { bytes: attribute, at: 4 };
        let length = attribute.number(4)?;
        let (start, mut code) = (start + attribute.at, Reader { bytes: attribute.take(length)?, at: 0 });
        while code.at < length {
            self.instructions.push((start + code.at, method));
            code.instruction()?;
        }
        Some(())
    }

    fn is_text(&self, index: usize, text: &str) -> bool {
        matches!(self.pool.get(index).map(Vec::as_slice), Some([UTF8, _, _, bytes @ ..]) if bytes == text.as_bytes())
    }

    pub fn find_constant(&self, constant: Constant) -> Option<u8> {
        let entry = constant.entry();
        self.pool.iter().position(|known| *known == entry)?.try_into().ok()
    }

    /// Only `ldc` is as short as the `bipush` that it replaces, and it reaches only the first 256 entries. So the
    /// constant takes the place of a field reference, which moves to the end.
    pub fn add_constant(&mut self, constant: Constant) -> Option<u8> {
        let index =
            u8::try_from(self.pool.iter().position(|entry| entry.first() == Some(&FIELD_REFERENCE))?).ok()?;
        let end = u16::try_from(self.pool.len()).ok().filter(|&end| end < u16::MAX)?;
        let moved = std::mem::replace(&mut self.pool[usize::from(index)], constant.entry());
        self.pool.push(moved);
        let repoint = |operand: &mut [u8]| {
            if operand == [0, index] {
                operand.copy_from_slice(&end.to_be_bytes());
            }
        };
        for &(at, _) in &self.instructions {
            if FIELD_INSTRUCTIONS.contains(&self.body[at]) {
                repoint(&mut self.body[at + 1..at + 3]);
            }
        }
        let handles = self.pool.iter_mut().filter(|entry| entry.first() == Some(&METHOD_HANDLE));
        handles.for_each(|handle| repoint(&mut handle[2..]));
        Some(index)
    }

    /// Overwrites the start of `old`, if the methods of these names have it exactly so many times.
    pub fn replace(&mut self, methods: &[&str], old: &[u8], new: &[u8], times: usize) -> Option<()> {
        let is_site = |&&(at, method): &&(usize, usize)| {
            self.body[at..].starts_with(old) && methods.iter().any(|name| self.is_text(method, name))
        };
        let sites: Vec<usize> = self.instructions.iter().filter(is_site).map(|&(at, _)| at).collect();
        (sites.len() == times)
            .then(|| sites.iter().for_each(|&at| self.body[at..at + new.len()].copy_from_slice(new)))
    }

    pub fn bytes(&self) -> Vec<u8> {
        [&self.header[..], &(self.pool.len() as u16).to_be_bytes(), &self.pool.concat(), &self.body].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    /// A field reference at index 1, and a method `m` with this code.
    fn class(code: &[u8]) -> Vec<u8> {
        let pool = b"\x00\x04\x09\0\0\0\0\x01\x00\x04Code\x01\x00\x01m";
        let length = code.len() as u8;
        let method = [0, 1, 0, 0, 0, 3, 0, 0, 0, 1, 0, 2, 0, 0, 0, 8 + length, 0, 0, 0, 0, 0, 0, 0, length];
        [&[0; HEADER][..], pool, &[0; 10], &method, code].concat()
    }

    #[test]
    fn only_whole_instructions_change() {
        let switch = [0xaa, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 7, 0xb4, 0, 1, 0];
        let code = |field, load: [u8; 2]| [&switch[..], &[0x11, 0x10, 10, 0xb4, 0, field], &load].concat();
        let mut parsed = ClassFile::parse(&class(&code(1, [0x10, 10]))).unwrap();
        assert_eq!(parsed.add_constant(Constant::Integer(640)), Some(1));
        assert_eq!(parsed.replace(&["m"], &[0x10, 10], &[0x12, 1], 2), None);
        assert_eq!(parsed.replace(&["m"], &[0x10, 10], &[0x12, 1], 1), Some(()));
        let again = ClassFile::parse(&parsed.bytes()).unwrap();
        assert!(again.body.ends_with(&code(4, [0x12, 1])));
        assert_eq!(
            (again.find_constant(Constant::Integer(640)), again.pool[4][0]),
            (Some(1), FIELD_REFERENCE)
        );
    }

    #[test]
    fn fuzz_class_files() {
        let whole = class(&[0xb4, 0, 1, 0x10, 10, 0xc4, 0x84, 0, 0, 0, 0]);
        assert!((0..whole.len()).all(|length| ClassFile::parse(&whole[..length]).is_none()));
        fuzz::run("class files", 20_000, |random| {
            let bytes = fuzz::garbled(random, &whole);
            let Some(mut class) = ClassFile::parse(&bytes) else { return false };
            assert_eq!(class.bytes(), bytes);
            class.add_constant(Constant::Float(0.5));
            class.replace(&["m"], &[0x10, 10], &[0x12, 1], 1).is_some()
        });
    }
}
