//! Counts the words of made-up documents for three seconds, and keeps the allocator busy.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

const RUN_TIME: Duration = Duration::from_secs(3);
const WORDS_PER_DOCUMENT: usize = 5_000;
const SYLLABLES: [&str; 10] = ["ka", "lo", "mi", "ne", "pu", "ra", "si", "to", "vu", "ze"];

fn main() {
    let mut random = Xorshift(1);
    let (mut documents, mut distinct_words) = (0, 0);
    let start = Instant::now();
    while start.elapsed() < RUN_TIME {
        distinct_words += count_words(&write_document(&mut random)).len();
        documents += 1;
    }
    println!("demo: read {documents} documents of about {} distinct words", distinct_words / documents);
}

// Not inlined, so that the report names it.
#[inline(never)]
fn write_document(random: &mut Xorshift) -> String {
    let mut text = String::new();
    for _ in 0..WORDS_PER_DOCUMENT {
        for _ in 0..=random.below(4) {
            text.push_str(SYLLABLES[random.below(SYLLABLES.len())]);
        }
        text.push(' ');
    }
    text
}

#[inline(never)]
fn count_words(document: &str) -> HashMap<String, u32> {
    let mut counts = HashMap::new();
    for word in document.split_whitespace() {
        *counts.entry(word.to_owned()).or_default() += 1;
    }
    counts
}

struct Xorshift(usize);

impl Xorshift {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0 % limit
    }
}
