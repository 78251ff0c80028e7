//! The allocator functions that one file defines.
//!
//! Every file that defines some is probed. Those that the process does not use cost nothing, and a call
//! that passes through several counts once, so gcprobe need not repeat the loader's choice among them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use super::names::{self, Meaning, SIGNATURES};
use crate::{
    binary::{Binary, Code, Symbol, SymbolKind},
    event::{Name, Operation},
    runtime::{Ending, TimedFunction},
};

/// A function with more is only counted.
const MOST_RETURNS: usize = 64;
/// A file can repeat a symbol at will.
const MOST_FUNCTIONS: usize = 512;

pub struct Allocator {
    pub binary: Arc<Binary>,
    /// `None` for a file that has only C++'s operators, and leaves the work to another.
    pub name: Option<Name>,
    pub functions: Vec<TimedFunction>,
    /// Sorted by start. A stack with a frame here is inside the allocator.
    code: Vec<Range<u64>>,
}

impl Allocator {
    /// `None` if there is nothing to probe.
    pub fn new(
        binary: &Arc<Binary>,
        name: Option<Name>,
        functions: Vec<TimedFunction>,
        code: Vec<Range<u64>>,
    ) -> Option<Self> {
        (!functions.is_empty()).then(|| Self { binary: binary.clone(), name, functions, code: merged(code) })
    }

    pub fn contains(&self, address: u64) -> bool {
        lies_in(&self.code, address)
    }
}

/// Collects the symbols of one file.
#[derive(Default)]
pub struct Exports {
    functions: Vec<(Meaning, Symbol)>,
    signatures: BTreeSet<usize>,
    pub indirect: Vec<String>,
}

impl Exports {
    pub fn consider(&mut self, name: &[u8], symbol: Symbol) {
        match (symbol.kind, names::meaning(name)) {
            (SymbolKind::Imported, _) => return,
            _ if self.functions.len() + self.indirect.len() >= MOST_FUNCTIONS => {}
            (SymbolKind::Function, Some(meaning)) => self.functions.push((meaning, symbol)),
            (SymbolKind::Indirect, Some(_)) => self.indirect.push(String::from_utf8_lossy(name).into_owned()),
            _ => {}
        }
        self.signatures.extend(SIGNATURES.iter().position(|signature| signature.symbol.as_bytes() == name));
    }

    pub fn allocator(self, binary: &Arc<Binary>) -> Option<Allocator> {
        let defines_malloc = self.functions.iter().any(|(meaning, _)| meaning.operation == Operation::Malloc);
        let by_address = self.by_address();
        let signature = self.signatures.first().map(|&index| &SIGNATURES[index]);
        let is_vouched_for =
            |name| signature.is_some_and(|signature| signature.vouches_for(name, binary.is_program));
        let known: BTreeSet<u64> = self
            .functions
            .iter()
            .filter(|(name, _)| is_vouched_for(name))
            .map(|(_, symbol)| symbol.address)
            .collect();
        let bodies = by_address.values().map(|&(meaning, symbol)| {
            let body = Code::of(binary, symbol);
            (meaning, symbol, body.extent_with_tails(binary), body)
        });
        let bodies: Vec<_> = bodies.collect();
        let known_code = bodies.iter().filter(|(_, symbol, ..)| known.contains(&symbol.address));
        let known_code = merged(known_code.flat_map(|(_, _, extent, _)| extent.clone()).collect());
        let (mut functions, mut code) = (Vec::new(), Vec::new());
        for (meaning, symbol, extent, body) in bodies {
            // A probe on a mere jump would only make the call trap twice.
            let is_redundant = body.thunk_target().is_some_and(|target| match by_address.get(&target) {
                Some((next, _)) => next.operation == meaning.operation,
                None => meaning.is_operator && !defines_malloc,
            });
            if !is_redundant {
                // `new` may throw. Nobody knows what an allocator of the program's own does.
                let ending = match meaning.operation {
                    Operation::New => Ending::Unseen,
                    _ if known.contains(&symbol.address) => Ending::ReturnProbe,
                    _ => at_instructions(binary, symbol, &extent, &known_code),
                };
                functions.extend(TimedFunction::at(
                    binary,
                    symbol,
                    &body,
                    meaning.operation,
                    meaning.size_arguments,
                    ending,
                ));
            }
            code.extend(extent);
        }
        if !binary.is_program && defines_malloc && binary.name.contains("malloc") {
            code.push(0..u64::MAX);
        }
        let name =
            defines_malloc.then(|| signature.map_or(&*binary.name, |signature| signature.family).into());
        Allocator::new(binary, name, functions, code)
    }

    /// Of several names for one function, `new` wins, since it decides what is safe; then the usual one.
    fn by_address(&self) -> BTreeMap<u64, (Meaning, Symbol)> {
        // Other libraries use these prefixes too.
        let is_allocators = |prefix| {
            let offers = |(other, _): &(Meaning, Symbol)| {
                other.prefix == prefix && other.operation == Operation::Malloc
            };
            str::is_empty(prefix) || self.functions.iter().any(offers)
        };
        let mut functions: Vec<_> =
            self.functions.iter().filter(|(meaning, _)| is_allocators(meaning.prefix)).collect();
        functions.sort_by_key(|(meaning, _)| {
            (meaning.operation != Operation::New, meaning.operation, meaning.is_operator)
        });
        functions.into_iter().rev().map(|&(meaning, symbol)| (symbol.address, (meaning, symbol))).collect()
    }
}

/// A jump into `known_code` needs no probe here: the return probe there sees the call end.
fn at_instructions(
    binary: &Binary,
    function: Symbol,
    extent: &[Range<u64>],
    known_code: &[Range<u64>],
) -> Ending {
    let returns_in = |range: &Range<u64>| {
        let piece = Symbol { address: range.start, size: range.end.saturating_sub(range.start), ..function };
        Code::of(binary, piece).returns().map(|spot| spot.address).collect::<Vec<_>>()
    };
    let returns: BTreeSet<u64> =
        extent.iter().flat_map(returns_in).filter(|&address| !lies_in(known_code, address)).collect();
    // Two probes on one instruction fire in no set order.
    if returns.len() > MOST_RETURNS || returns.contains(&function.address) {
        return Ending::Unseen;
    }
    Ending::Instructions(returns.into_iter().filter_map(|address| binary.file_offset(address)).collect())
}

fn lies_in(sorted: &[Range<u64>], address: u64) -> bool {
    let before = sorted.partition_point(|range| range.start <= address);
    sorted[..before].last().is_some_and(|range| range.contains(&address))
}

fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}
