//! The kernel's table of plans, handed out entry by entry.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use aya::maps::{Array, MapData};
use gcprobe_common::{PLANS, Path, Plan, RECORD_WORDS};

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
        let stored: StoredPlan = bytemuck::cast(gathered(*plan));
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

/// The same plan, with the most values that lie side by side taken from one read.
fn gathered(mut plan: Plan) -> Plan {
    let index_in = |first: &Path, path: &Path| {
        let last = (first.loads as usize).checked_sub(1)?;
        let is_sibling = (first.start, first.loads, &first.offsets[..last])
            == (path.start, path.loads, &path.offsets[..last]);
        let distance = path.offsets[last].wrapping_sub(first.offsets[last]);
        let is_near = distance.is_multiple_of(8) && distance / 8 < RECORD_WORDS as u64;
        (is_sibling && is_near && path.offsets[last + 1] == 0).then_some(distance / 8)
    };
    let siblings = |first: &Path| plan.values.iter().filter_map(|path| index_in(first, path)).count();
    let Some(first) = plan.values.into_iter().max_by_key(siblings).filter(|first| siblings(first) > 1) else {
        return plan;
    };
    plan.record = Path { loads: first.loads - 1, ..first };
    for path in &mut plan.values {
        if let Some(index) = index_in(&first, path) {
            *path = Path { start: Path::FROM_RECORD, ..Path::constant(index) };
            plan.record_words = plan.record_words.max(index + 1);
        }
    }
    plan
}

impl Drop for PlanEntry {
    fn drop(&mut self) {
        if self.index != 0 {
            lock(&self.table).free.push_back(self.index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbours_share_a_read() {
        let (state, other) = (Path::constant(4096).word_at(0), Path::constant(8192).word_at(0));
        let plan = gathered(Plan::reading([
            state.word_at(48),
            other.word_at(16),
            state.word_at(16),
            state.word_at(20),
            state.word_at(112),
            state.word_at(24).plus(1),
        ]));
        let indices = plan.values.map(|path| (path.start == Path::FROM_RECORD).then_some(path.offsets[0]));
        assert_eq!(indices.iter().flatten().count(), 2);
        let first = plan.record.offsets[1];
        let offsets = [48, 16, 16, 20, 112, 24].into_iter().zip(indices);
        assert!(
            offsets.filter_map(|(at, index)| Some((at, first + 8 * index?))).all(|(at, read)| at == read)
        );
        assert_eq!((plan.record.loads, plan.record.offsets[0], plan.record_words), (1, 4096, 5));
    }
}
