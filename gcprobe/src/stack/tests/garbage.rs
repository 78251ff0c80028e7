//! Stacks and hits that are damaged copies of a specimen's.

use fastrand::Rng;
use gcprobe_common::{Header, Hit, Plan};

use super::specimen_x86_64::Specimen;
use crate::{
    binary::Table,
    fuzz,
    runtime::{CopiedStack, Copies, Observation},
    target::monotonic_ns,
};

pub struct Garbage<'a> {
    pub specimen: &'a Specimen,
    /// The values that HotSpot's decoder knows its objects by.
    known_values: Vec<u64>,
}

impl<'a> Garbage<'a> {
    pub fn of(specimen: &'a Specimen) -> Self {
        let mut known_values = vec![0];
        specimen.binary.for_each_symbol(Table::Full, |name, symbol| {
            let (name, address) = (String::from_utf8_lossy(name), symbol.address + specimen.subject.bias);
            if name.starts_with("_ZTV") && (name.contains("VM_") || name.ends_with("Tracer")) {
                known_values.push(address + 16);
            }
            known_values.extend(name.ends_with("Stall").then_some(address));
        });
        Self { specimen, known_values }
    }

    /// Half of them strike somewhere else, in the runtime's file or in what it has generated.
    pub fn stack(&self, random: &mut Rng) -> CopiedStack {
        let mut stack = random.choice(&self.specimen.stacks).unwrap().clone();
        let spacing = 1 << random.u32(4..14);
        fuzz::mutate(random, &mut stack.bytes, spacing);
        stack.copies = damaged(random, &stack.copies);
        stack.sample.registers = stack.sample.registers.map(|_| fuzz::number(random));
        stack.sample.time_ns = monotonic_ns();
        if random.bool() {
            let mappings = self.specimen.subject.process.executable_mappings().unwrap();
            let is_its_own = |name: &str| name.is_empty() || name == self.specimen.binary.name;
            let code: Vec<_> = mappings.into_iter().filter(|mapping| is_its_own(&mapping.name)).collect();
            let range = &random.choice(&code).unwrap().range;
            // A code cache fills from its start.
            stack.sample.ip = range.start + (random.u64(..range.end - range.start) >> random.u32(..4));
        }
        stack
    }

    pub fn hit(&self, random: &mut Rng, id: u8, plan: &Plan) -> Observation {
        let (values, copies) = self.specimen.read(plan);
        let value = |real| match random.u8(..4) {
            0 => real,
            1 => *random.choice(&self.known_values).unwrap(),
            _ => fuzz::number(random),
        };
        let values = values.map(value);
        let (thread, window, scale) = (random.u32(1..4), random.u32(..3), random.u64(..1 << 16));
        let header = Header { id, ..Header::default() };
        Observation {
            hit: Hit { header, time_ns: monotonic_ns(), thread, window, scale, cost_ns: scale, values },
            copies: damaged(random, &copies),
            stack: (random.u8(..16) == 0).then(|| self.stack(random)),
        }
    }
}

fn damaged(random: &mut Rng, whole: &Copies) -> Copies {
    let mut copies = Copies::default();
    for (index, (address, bytes)) in whole.blocks().into_iter().enumerate() {
        copies.set(index, address, &if random.bool() { fuzz::garbled(random, bytes) } else { bytes.into() });
    }
    copies
}
