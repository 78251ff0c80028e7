//! Java frames, walked and named from the JVM's own structures.

mod code_cache;
mod compressed;
mod instructions_x86_64;
mod lookahead_x86_64;
mod methods;
mod scopes;
mod sites;
mod spelling;
mod stubs;
mod tenants;
mod walker_x86_64;

use std::sync::Arc;

use anyhow::{Context, Result};

use self::walker_x86_64::JavaWalker;
use super::{build::HotSpot, memory::Memory, structs::VmStructs};
use crate::{runtime::Walker, target::Process};

/// `None` while the JVM is starting.
pub fn walker(jvm: &HotSpot, process: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>> {
    let memory = Memory::new(process.clone());
    let Some(structs) = VmStructs::read(&jvm.exports, &memory, bias)? else { return Ok(None) };
    let release = jvm.feature_release().context("it does not tell its version")?;
    let stub_list = jvm.stub_list.map(|address| address.wrapping_add(bias));
    Ok(JavaWalker::new(&structs, memory, release, stub_list)?.map(|walker| Box::new(walker) as _))
}
