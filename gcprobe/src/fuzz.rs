//! Seeded property tests on damaged input. `docs/limits.md` tells how to make a long run of them.

use std::{
    cell::RefCell,
    env, thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

thread_local! {
    /// With the bytes for each change.
    static NOISE: RefCell<Option<(Rng, usize)>> = const { RefCell::new(None) };
}

struct Case(u64);

impl Drop for Case {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("repeat this case with GCPROBE_FUZZ_SEED={}", self.0);
        }
    }
}

/// `case` says whether its input still gave a result. Some must, or only the first checks were tested.
pub fn run(what: &str, cases: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let mut try_seed = |seed| {
        let _case = Case(seed);
        case(&mut Rng::with_seed(seed))
    };
    if let Some(seed) = setting("GCPROBE_FUZZ_SEED") {
        try_seed(seed);
        return;
    }
    let end = setting("GCPROBE_FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let (mut tried, mut results) = (0, 0);
    while tried < cases || end.is_some_and(|end| Instant::now() < end) {
        results += u64::from(try_seed(if end.is_some() { fastrand::u64(..) } else { tried }));
        tried += 1;
    }
    println!("{what}: {tried} cases, {results} with a result");
    assert!(results > 0, "no case of {what} gave a result");
}

/// Often one at the edge of a range.
pub fn number(random: &mut Rng) -> u64 {
    match random.u8(..4) {
        0 => random.u64(..64),
        1 => random.u64(..64).wrapping_neg(),
        2 => (1_u64 << random.u32(..64)) - random.u64(..2),
        _ => random.u64(..),
    }
}

/// Changes one number of 1 to 8 bytes in every `spacing` bytes, on average.
pub fn mutate(random: &mut Rng, bytes: &mut [u8], spacing: usize) {
    for _ in 0..(bytes.len() + random.usize(..spacing)) / spacing {
        let width = (1 << random.u32(..4)).min(bytes.len());
        let [at, other] = [(); 2].map(|()| random.usize(..bytes.len() / width) * width);
        let read = |at: usize| bytes[at..][..width].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let value = match random.u8(..5) {
            0 => read(at) ^ 1 << random.usize(..8 * width),
            1 => read(at).wrapping_add_signed(random.i64(-64..64)),
            2 => read(other),
            _ => number(random),
        };
        bytes[at..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
}

/// A copy with a few changes, and at times with a stretch left out or repeated.
pub fn garbled(random: &mut Rng, whole: &[u8]) -> Vec<u8> {
    let [end, start] = [(); 2].map(|()| random.usize(..=whole.len()));
    let mut bytes =
        if random.u8(..4) == 0 { [&whole[..end], &whole[start..]].concat() } else { whole.into() };
    let spacing = 1 + whole.len() / random.usize(1..5);
    mutate(random, &mut bytes, spacing);
    bytes
}

/// Has this thread's reads of a target's files and memory damaged while `work` runs. One time in three they are
/// not, so that later steps are reached.
pub fn with_noise<T>(random: &mut Rng, work: impl FnOnce(&mut Rng) -> T) -> T {
    NOISE.set((random.u8(..3) > 0).then(|| (random.fork(), 1 << random.u32(5..16))));
    let result = work(random);
    NOISE.set(None);
    result
}

/// The readers pass what they have read through this.
pub fn add_noise(bytes: &mut [u8]) {
    NOISE.with_borrow_mut(|noise| {
        noise.iter_mut().for_each(|(random, spacing)| mutate(random, bytes, *spacing))
    });
}
