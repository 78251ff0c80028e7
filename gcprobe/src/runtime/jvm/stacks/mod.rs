//! Java frames, walked and named from the JVM's own structures.

mod code_cache;
mod compressed;
mod entries;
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

use anyhow::{Context, Result, ensure};

use self::{
    code_cache::CodeCache, compressed::Encoding, entries::Entries, methods::Methods, scopes::Scopes,
    sites::Sites, stubs::Stubs, walker_x86_64::JavaWalker,
};
use super::{build::HotSpot, memory::Memory, structs::VmStructs};
use crate::{runtime::Walker, target::Process};

/// `None` while the JVM is starting.
pub fn walker(jvm: &HotSpot, process: &Arc<Process>, bias: u64) -> Result<Option<Box<dyn Walker>>> {
    let memory = Memory::new(process.clone());
    let Some(structs) = VmStructs::read(&jvm.exports, &memory, bias)? else { return Ok(None) };
    let release = jvm.feature_release().context("it does not tell its version")?;
    let Some(entries) = Entries::new(&structs, &memory)? else { return Ok(None) };
    let code_cache = CodeCache::new(&structs, &memory)?;
    ensure!(code_cache.find(&memory, entries.call_stub_return).is_some(), "its code cache makes no sense");
    let encoding = Encoding::of(release);
    let (scopes, methods) = (Scopes::new(&structs, encoding)?, Methods::new(&structs, encoding)?);
    let stubs = Stubs::new(jvm.stub_list.map(|address| address.wrapping_add(bias)));
    let sites = Sites::new(entries, code_cache, scopes, methods, stubs);
    Ok(Some(Box::new(JavaWalker::new(memory, sites, release))))
}
