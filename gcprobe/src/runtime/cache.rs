//! A map of bounded size that forgets what has not been used for longest.

use std::{hash::Hash, mem};

use foldhash::HashMap;

pub struct Cache<Key, Value> {
    recent: HashMap<Key, Value>,
    older: HashMap<Key, Value>,
    generation_size: usize,
}

impl<Key: Hash + Eq, Value: Clone> Cache<Key, Value> {
    pub fn new(most: usize) -> Self {
        Self { recent: HashMap::default(), older: HashMap::default(), generation_size: most / 2 }
    }

    pub fn get(&mut self, key: &Key) -> Option<Value> {
        if let Some(value) = self.recent.get(key) {
            return Some(value.clone());
        }
        let (key, value) = self.older.remove_entry(key)?;
        self.insert(key, value.clone());
        Some(value)
    }

    pub fn insert(&mut self, key: Key, value: Value) {
        if self.recent.len() >= self.generation_size {
            mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        self.recent.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_stays_and_the_rest_is_bounded() {
        let mut cache = Cache::new(8);
        cache.insert(0, "kept");
        for key in 1..100 {
            cache.insert(key, "passing");
            assert_eq!(cache.get(&0), Some("kept"));
            assert!(cache.recent.len() + cache.older.len() <= 8);
        }
        assert_eq!(cache.get(&1), None);
    }
}
