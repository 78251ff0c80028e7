//! A list of bounded length that gives up its shortest items first. So it still covers the whole run, and a
//! phase is not kept without those around it.

use std::cmp::Reverse;

pub struct Longest<Item> {
    limit: usize,
    items: Vec<(u64, Item)>,
    left_out: u64,
    /// The duration of the longest item that was left out.
    floor_ns: Option<u64>,
}

impl<Item> Longest<Item> {
    pub fn new(limit: usize) -> Self {
        Self { limit, items: Vec::new(), left_out: 0, floor_ns: None }
    }

    pub fn add(&mut self, duration_ns: u64, item: Item) {
        if self.items.len() == self.limit {
            let kept = self.limit / 2;
            let (_, first_out, _) = self.items.select_nth_unstable_by_key(kept, |&(ns, _)| Reverse(ns));
            self.floor_ns = Some(first_out.0);
            self.left_out += (self.limit - kept) as u64;
            self.items.truncate(kept);
        }
        if Some(duration_ns) > self.floor_ns {
            self.items.push((duration_ns, item));
        } else {
            self.left_out += 1;
        }
    }

    /// In no order.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().map(|(_, item)| item)
    }

    pub fn is_whole(&self) -> bool {
        self.left_out == 0
    }

    pub fn note(&self, plural: &str) -> Option<String> {
        Some(format!(
            "The time line holds up to {} {plural}, so it leaves out the {} shortest, of up to {} ns; \
             profile a shorter time to see them. The figures count them all.",
            self.limit, self.left_out, self.floor_ns?
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_longer_than_the_floor_is_kept() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut list = Longest::new(random.usize(2..40));
            let all: Vec<u64> = (0..random.usize(..200)).map(|_| random.u64(..50)).collect();
            all.iter().for_each(|&ns| list.add(ns, ns));
            let is_long = |ns: &&u64| Some(**ns) > list.floor_ns;
            assert_eq!(list.items().filter(is_long).count(), all.iter().filter(is_long).count());
            assert_eq!(list.items.len() + list.left_out as usize, all.len());
            assert!(list.items.len() <= list.limit);
            assert_eq!(list.note("pauses").is_none(), all.len() <= list.limit);
        }
    }
}
