//! Notices that the JVM has put something else at an address.
//!
//! Memory is read after the sample. If it has changed hands since it was last read, either tenant may be the
//! one that was sampled, and no name is better than a wrong one.

use crate::runtime::jvm::{cache::Cache, memory::Memory};

const MOST_ADDRESSES: usize = 7000;

#[derive(Clone)]
struct Tenancy<Tenant> {
    tenant: Tenant,
    seen_ns: u64,
    /// When it was first seen in another's place.
    changed_ns: Option<u64>,
}

pub struct Tenants<Tenant>(Cache<u64, Tenancy<Tenant>>);

impl<Tenant: Clone + PartialEq> Tenants<Tenant> {
    pub fn new() -> Self {
        Self(Cache::new(MOST_ADDRESSES))
    }

    /// Takes note of what has just been read, and says whether it can be believed for this sample.
    pub fn confirm(&mut self, memory: &Memory, address: u64, tenant: Tenant) -> bool {
        let changed_ns = match self.0.get(&address) {
            Some(last) if last.tenant == tenant => last.changed_ns,
            Some(last) if memory.is_recent(last.seen_ns) => Some(memory.stamp()),
            _ => None,
        };
        self.0.insert(address, Tenancy { tenant, seen_ns: memory.stamp(), changed_ns });
        changed_ns.is_none_or(|changed_ns| !memory.is_current(changed_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::monotonic_ns;

    #[test]
    fn a_newcomer_is_believed_only_for_samples_after_it_was_first_seen() {
        let (mut memory, mut tenants) = (Memory::own(), Tenants::new());
        let mut confirm = |sampled_ns, tenant| {
            memory.begin(sampled_ns);
            tenants.confirm(&memory, 0x1000, tenant)
        };
        let early_ns = monotonic_ns();
        assert_eq!(["old", "new", "new"].map(|tenant| confirm(early_ns, tenant)), [true, false, false]);
        assert!(confirm(monotonic_ns() + 1, "new"));
    }
}
