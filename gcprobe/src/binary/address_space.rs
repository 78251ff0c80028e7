//! Which code is where in one process, at one moment.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;

use super::{Binary, BinaryId};
use crate::target::{Mapping, Process};

/// Each file is opened and parsed once, however many processes map it.
#[derive(Default)]
pub struct Binaries(HashMap<BinaryId, Arc<Binary>>);

impl Binaries {
    fn open(&mut self, process: &Process, mapping: &Mapping) -> Result<Arc<Binary>> {
        let file = process.open_mapped_file(mapping)?;
        let id = BinaryId::of(&file)?;
        if let Some(known) = self.0.get(&id) {
            return Ok(known.clone());
        }
        let binary = Arc::new(Binary::parse(file, mapping.name.clone())?);
        self.0.insert(id, binary.clone());
        Ok(binary)
    }

    pub fn close_unused(&mut self) {
        self.0.retain(|_, binary| Arc::strong_count(binary) > 1);
    }
}

/// An executable mapping. One with no binary holds generated code, or the kernel's.
#[derive(Clone)]
pub struct Region {
    pub mapping: Mapping,
    pub binary: Option<Arc<Binary>>,
    /// What was added to the binary's own addresses when it was loaded.
    pub bias: u64,
}

#[derive(Default)]
pub struct AddressSpace {
    regions: Vec<Region>,
}

impl AddressSpace {
    /// Reads the process's mappings as they are now, keeping what is unchanged.
    pub fn refreshed(&self, process: &Process, binaries: &mut Binaries) -> Result<Self> {
        let region = |mapping: Mapping| {
            if let Some(known) = self.region_at(mapping.range.start).filter(|known| known.mapping == mapping)
            {
                return known.clone();
            }
            let binary = mapping.file.and_then(|_| {
                let binary = binaries.open(process, &mapping);
                binary
                    .inspect_err(|error| tracing::debug!("no symbols from {:?}: {error}", mapping.name))
                    .ok()
            });
            match binary.and_then(|binary| Some((binary.mapped_address(mapping.file_offset)?, binary))) {
                Some((address, binary)) => {
                    Region { bias: mapping.range.start.wrapping_sub(address), binary: Some(binary), mapping }
                }
                None => Region { mapping, binary: None, bias: 0 },
            }
        };
        Ok(Self { regions: process.executable_mappings()?.into_iter().map(region).collect() })
    }

    pub fn region_at(&self, address: u64) -> Option<&Region> {
        let index = self.regions.partition_point(|region| region.mapping.range.end <= address);
        self.regions.get(index).filter(|region| region.mapping.range.contains(&address))
    }

    /// Each mapped binary with its bias.
    pub fn binaries(&self) -> impl Iterator<Item = (&Arc<Binary>, u64)> {
        self.regions.iter().filter_map(|region| Some((region.binary.as_ref()?, region.bias)))
    }
}
