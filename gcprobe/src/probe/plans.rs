//! The kernel's table of plans, handed out entry by entry.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use aya::maps::{Array, MapData};
use gcprobe_common::{PLANS, Plan};

type StoredPlan = [u64; size_of::<Plan>() / 8];

pub struct PlanTable(Arc<Mutex<Table>>);

struct Table {
    plans: Array<MapData, StoredPlan>,
    /// The longest unused first, since a probe that is being lifted may still fire.
    free: VecDeque<u16>,
}

/// The entry is free again when this is dropped.
pub struct PlanEntry {
    pub index: u16,
    table: Arc<Mutex<Table>>,
}

fn lock(table: &Mutex<Table>) -> MutexGuard<'_, Table> {
    table.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PlanTable {
    pub(super) fn new(plans: Array<MapData, StoredPlan>) -> Self {
        Self(Arc::new(Mutex::new(Table { plans, free: (1..PLANS as u16).collect() })))
    }

    pub fn add(&self, plan: &Plan) -> io::Result<PlanEntry> {
        let stored: StoredPlan = bytemuck::cast(*plan);
        let index = match stored.iter().all(|&word| word == 0) {
            true => Some(0),
            false => lock(&self.0).free.pop_front(),
        };
        let index =
            index.ok_or_else(|| io::Error::other("too many probes are in place; watch fewer processes"))?;
        let entry = PlanEntry { index, table: self.0.clone() };
        let written = lock(&self.0).plans.set(index.into(), stored, 0);
        written.map(|()| entry).map_err(io::Error::other)
    }
}

impl Drop for PlanEntry {
    fn drop(&mut self) {
        if self.index != 0 {
            lock(&self.table).free.push_back(self.index);
        }
    }
}
