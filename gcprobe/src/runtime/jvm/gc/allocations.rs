//! Makes classes and sites of the hits of the allocation hooks.

use super::correction::Correction;
use crate::{
    event::Purpose,
    runtime::{Lookup, Observation, Output},
};

#[derive(Default)]
pub struct Allocations(Correction);

impl Allocations {
    pub fn decode(&mut self, Observation { hit, stack, .. }: Observation, output: &mut Output) {
        let times = self.0.times(&hit, hit.thread, hit.values[1], hit.values[2]);
        let bytes = (hit.values[1] as f64 * times) as u64;
        output.lookups.push(Lookup::Class {
            address: hit.values[0],
            bytes,
            time_ns: hit.time_ns,
            thread: hit.thread,
        });
        stack.into_iter().for_each(|stack| output.walk(stack, Purpose::Allocation, times));
    }
}
