//! What is running at an address in the code cache, remembered for as long as the code stays.

use std::{cell::Cell, rc::Rc};

use super::{
    code_cache::{Blob, CodeCache, Compiled},
    entries::Entries,
    instructions_x86_64::Code,
    methods::Methods,
    scopes::{Scope, Scopes},
    stubs::Stubs,
    tenants::Tenants,
};
use crate::{
    event::Frame,
    runtime::jvm::{cache::Cache, memory::Memory},
};

/// Blobs share no segment of the code cache.
const SMALLEST_SEGMENT: u64 = 64;
const MOST_SITES: usize = 14_000;
/// Keeps what is remembered small even if a target makes up its debug information.
const MOST_FRAMES_REMEMBERED: usize = 32;

pub struct Site {
    pub blob: Blob,
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// The compiler described this very address.
    pub is_described: bool,
    stamp: Cell<u64>,
}

pub struct Sites {
    pub entries: Entries,
    pub code_cache: CodeCache,
    pub scopes: Scopes,
    pub methods: Methods,
    stubs: Stubs,
    known: Cache<u64, Rc<Site>>,
    /// The blob and its compilation, by segment.
    tenants: Tenants<(u64, Option<u64>)>,
}

impl Sites {
    pub fn new(
        entries: Entries,
        code_cache: CodeCache,
        scopes: Scopes,
        methods: Methods,
        stubs: Stubs,
    ) -> Self {
        Self {
            entries,
            code_cache,
            scopes,
            methods,
            stubs,
            known: Cache::new(MOST_SITES),
            tenants: Tenants::new(),
        }
    }

    pub fn at(&mut self, memory: &Memory, address: u64) -> Option<Rc<Site>> {
        let site = match self.known.get(&address) {
            Some(site) if memory.is_current(site.stamp.get()) => return Some(site),
            Some(site) if self.code_cache.still_holds(memory, &site.blob) => site,
            _ => Rc::new(self.read(memory, address)?),
        };
        let tenant = (site.blob.address, site.blob.compiled.as_ref().map(|compiled| compiled.id));
        if !self.tenants.confirm(memory, address / SMALLEST_SEGMENT, tenant) {
            return None;
        }
        site.stamp.set(memory.stamp());
        if site.frames.len() <= MOST_FRAMES_REMEMBERED {
            self.known.insert(address, site.clone());
        }
        Some(site)
    }

    /// Whether a Java method could return to this address.
    pub fn is_java_return(&mut self, memory: &Memory, address: u64) -> bool {
        self.entries.contain(address)
            || self
                .at(memory, address)
                .is_some_and(|site| site.is_described || site.blob.deoptimises_at(address))
    }

    fn read(&mut self, memory: &Memory, address: u64) -> Option<Site> {
        let blob = self.code_cache.find(memory, address)?;
        let described = self.scopes.at(memory, &blob, address);
        let frames = match &blob.compiled {
            None => vec![Frame::native(self.stubs.name(memory, &blob, address))],
            Some(compiled) if described.is_none() && address < compiled.prologue_end => {
                vec![self.methods.frame(memory, compiled.method, Some(0))?]
            }
            Some(compiled) => {
                let describe = |address| self.scopes.at(memory, &blob, address);
                let scope =
                    described.or_else(|| Code::new(memory, blob.code.clone()).nearest(address, describe));
                // The method that was compiled is certain, even where nothing more is.
                (scope.and_then(|scope| self.inlined(memory, compiled, scope)))
                    .or_else(|| Some(vec![self.methods.frame(memory, compiled.method, None)?]))?
            }
        };
        let stamp = memory.stamp().into();
        Some(Site { blob, frames, is_described: described.is_some(), stamp })
    }

    fn inlined(&mut self, memory: &Memory, compiled: &Compiled, scope: Scope) -> Option<Vec<Frame>> {
        let chain = self.scopes.chain(memory, compiled, scope)?;
        chain.into_iter().map(|(method, index)| self.methods.frame(memory, method, Some(index))).collect()
    }
}
