//! Values as CBOR: a struct is a map from field numbers, an enum is a variant's number and such a map, and
//! names and stacks are written once and then referred to.

use std::sync::Arc;

use foldhash::HashMap;
use minicbor::{Decoder, Encoder, data::Type, decode::Error};

use super::Entry;
use crate::event::{Event, Name, Place, ProcessKey, Stack};

/// When the names and stacks take this much memory, they are forgotten and defined anew.
const MOST_DEFINED_BYTES: usize = 64 << 20;
/// Besides its text or its frames.
const BYTES_OF_A_DEFINITION: usize = 128;

pub type Output = Encoder<Vec<u8>>;
pub type Written = Result<(), minicbor::encode::Error<std::convert::Infallible>>;

pub trait Wire: Sized {
    fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written;

    fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error>;

    /// What a recording from before a field was added has in its place.
    fn absent() -> Self;

    /// For tests, so that they reach each field and variant without being told of it.
    #[cfg(test)]
    fn any(random: &mut fastrand::Rng) -> Self;
}

/// What a block is a sequence of.
#[derive(Debug, PartialEq)]
pub enum Item {
    Event(ProcessKey, Event),
    Clock(u64),
    End,
    Name(String),
    Stack(Stack),
    Forget,
}

/// The names and stacks that have been written, and the block that is being filled.
#[derive(Default)]
pub struct Dictionary {
    pub block: Vec<u8>,
    names: HashMap<Name, u32>,
    stacks: HashMap<Stack, u32>,
    defined_bytes: usize,
}

impl Dictionary {
    pub fn add(&mut self, entry: Entry) {
        if self.defined_bytes > MOST_DEFINED_BYTES {
            *self = Self { block: std::mem::take(&mut self.block), ..Self::default() };
            self.append(&Item::Forget);
        }
        self.append(&match entry {
            Entry::Event(key, event) => Item::Event(key, event),
            Entry::Clock(time_ns) => Item::Clock(time_ns),
            Entry::End => Item::End,
        });
    }

    /// The definitions that the item needs get there before it.
    fn append(&mut self, item: &Item) {
        let mut output = Encoder::new(Vec::with_capacity(128));
        // Writing to memory cannot fail.
        let _ = item.write(&mut output, self);
        self.defined_bytes += item.defined_bytes();
        self.block.extend_from_slice(output.writer());
    }
}

impl Item {
    fn defined_bytes(&self) -> usize {
        match self {
            Self::Name(name) => BYTES_OF_A_DEFINITION + name.len(),
            Self::Stack(stack) => BYTES_OF_A_DEFINITION + size_of_val(&stack.frames[..]),
            _ => 0,
        }
    }
}

/// The names and stacks that have been read.
#[derive(Default)]
pub struct Glossary {
    with_places: bool,
    names: Vec<Name>,
    stacks: Vec<Arc<Stack>>,
    defined_bytes: usize,
}

impl Glossary {
    pub fn new(with_places: bool) -> Self {
        Self { with_places, ..Self::default() }
    }

    /// Keeps a definition, and gives anything else back.
    pub fn take_in(&mut self, item: Item) -> Result<Option<Entry>, Error> {
        self.defined_bytes += item.defined_bytes();
        match item {
            Item::Event(key, event) => return Ok(Some(Entry::Event(key, event))),
            Item::Clock(time_ns) => return Ok(Some(Entry::Clock(time_ns))),
            Item::End => return Ok(Some(Entry::End)),
            // With room for frames to be larger here than in the version that wrote them.
            _ if self.defined_bytes > 8 * MOST_DEFINED_BYTES => {
                return Err(Error::message("too many names and stacks"));
            }
            Item::Name(name) => self.names.push(name.into()),
            Item::Stack(stack) => self.stacks.push(Arc::new(stack)),
            Item::Forget => *self = Self::new(self.with_places),
        }
        Ok(None)
    }
}

fn defined<'a, Value>(table: &'a [Value], input: &mut Decoder) -> Result<&'a Value, Error> {
    table.get(input.u32()? as usize).ok_or_else(|| Error::message("a name or stack is not defined"))
}

pub fn length(length: Option<u64>) -> Result<u64, Error> {
    length.ok_or_else(|| Error::message("a list has no length"))
}

pub fn pair(input: &mut Decoder) -> Result<(), Error> {
    if input.array()? == Some(2) { Ok(()) } else { Err(Error::message("a pair was expected")) }
}

impl Wire for Name {
    fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
        let index = dictionary.names.get(self).copied().unwrap_or_else(|| {
            dictionary.append(&Item::Name(self.to_string()));
            let index = dictionary.names.len() as u32;
            *dictionary.names.entry(self.clone()).or_insert(index)
        });
        output.u32(index)?.ok()
    }

    fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
        defined(&glossary.names, input).cloned()
    }

    fn absent() -> Self {
        Self::default()
    }

    #[cfg(test)]
    fn any(random: &mut fastrand::Rng) -> Self {
        String::any(random).into()
    }
}

/// Its place goes beside the reference, since it differs between samples of the same frames.
impl Wire for Arc<Stack> {
    fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
        let stack = Stack { place: Place::default(), ..Stack::clone(self) };
        let index = dictionary.stacks.get(&stack).copied().unwrap_or_else(|| {
            dictionary.append(&Item::Stack(stack.clone()));
            let index = dictionary.stacks.len() as u32;
            *dictionary.stacks.entry(stack).or_insert(index)
        });
        (index, self.place).write(output, dictionary)
    }

    fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
        pair(input)?;
        let (stack, place) = (defined(&glossary.stacks, input)?, Place::read(input, glossary)?);
        Ok(if glossary.with_places {
            Arc::new(Stack { place, ..Stack::clone(stack) })
        } else {
            stack.clone()
        })
    }

    fn absent() -> Self {
        Self::default()
    }

    #[cfg(test)]
    fn any(random: &mut fastrand::Rng) -> Self {
        Arc::new(Stack::any(random))
    }
}

/// For the types that CBOR has itself, each with a way to make one up.
macro_rules! plain {
    ($($type:ty: $any:expr),* $(,)?) => {$(
        impl Wire for $type {
            fn write(&self, output: &mut Output, _: &mut Dictionary) -> Written {
                output.encode(self)?.ok()
            }

            #[inline(always)]
            fn read(input: &mut Decoder, _: &Glossary) -> Result<Self, Error> {
                input.decode()
            }

            fn absent() -> Self {
                Self::default()
            }

            #[cfg(test)]
            fn any(random: &mut fastrand::Rng) -> Self {
                let any: fn(&mut fastrand::Rng) -> Self = $any;
                any(random)
            }
        }
    )*};
}

plain! {
    bool: |random| random.bool(),
    u8: |random| random.u8(..),
    u16: |random| random.u16(..),
    u32: |random| random.u32(..),
    i32: |random| random.i32(..),
    u64: |random| random.u64(..) >> random.u32(0..64),
    usize: |random| random.usize(0..3),
    f64: |random| random.f64() * 1e7,
    String: |random| (0..random.usize(0..3)).map(|_| random.char(..)).collect(),
}

impl<Value: Wire> Wire for Option<Value> {
    fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
        match self {
            Some(value) => value.write(output, dictionary),
            None => output.null()?.ok(),
        }
    }

    fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
        match input.datatype()? {
            Type::Null => input.null().map(|()| None),
            _ => Value::read(input, glossary).map(Some),
        }
    }

    fn absent() -> Self {
        None
    }

    #[cfg(test)]
    fn any(random: &mut fastrand::Rng) -> Self {
        random.bool().then(|| Value::any(random))
    }
}

impl<Value: Wire> Wire for Vec<Value> {
    fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
        output.array(self.len() as u64)?;
        self.iter().try_for_each(|value| value.write(output, dictionary))
    }

    fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
        const LONGEST_LIST: u64 = 1 << 20;
        let length = length(input.array()?.filter(|&length| length <= LONGEST_LIST))?;
        let mut values = Vec::with_capacity(length as usize);
        for _ in 0..length {
            values.push(Value::read(input, glossary)?);
        }
        Ok(values)
    }

    fn absent() -> Self {
        Vec::new()
    }

    #[cfg(test)]
    fn any(random: &mut fastrand::Rng) -> Self {
        (0..random.usize(0..4)).map(|_| Value::any(random)).collect()
    }
}

impl<First: Wire, Second: Wire> Wire for (First, Second) {
    fn write(&self, output: &mut Output, dictionary: &mut Dictionary) -> Written {
        output.array(2)?;
        self.0.write(output, dictionary)?;
        self.1.write(output, dictionary)
    }

    fn read(input: &mut Decoder, glossary: &Glossary) -> Result<Self, Error> {
        pair(input)?;
        Ok((First::read(input, glossary)?, Second::read(input, glossary)?))
    }

    fn absent() -> Self {
        (First::absent(), Second::absent())
    }

    #[cfg(test)]
    fn any(random: &mut fastrand::Rng) -> Self {
        (First::any(random), Second::any(random))
    }
}
