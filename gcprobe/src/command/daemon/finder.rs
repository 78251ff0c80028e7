//! Decides which processes to look at, and when.

use std::{
    collections::BTreeSet,
    future::pending,
    time::{Duration, Instant},
};

use super::log;
use crate::{
    command::readiness::{self, Readiness},
    target::{
        candidate::Candidate,
        news::{News, Newsfeed},
    },
};

/// Most children are about to run another program, and only look like their parent until then.
const AFTER_FORK: Duration = Duration::from_millis(30);
/// A program may set its title, or be moved to its cgroup, once it runs. The kernel tells of neither.
const SECOND_LOOK: Duration = Duration::from_secs(1);
const ROUND_SPACING: Duration = Duration::from_secs(30);
const ROUND_SPACING_WITHOUT_NEWS: Duration = Duration::from_millis(250);

pub struct Finder {
    feed: Option<(Newsfeed, Readiness)>,
    looks: BTreeSet<(Instant, Look)>,
    next_round: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Look {
    pub pid: i32,
    /// It has run for a moment already, so its first calls have been missed.
    pub has_just_started: bool,
}

impl Finder {
    pub fn start() -> Self {
        let feed = Newsfeed::open().and_then(|feed| readiness::of(&feed).map(|readiness| (feed, readiness)));
        let feed = feed.inspect_err(|error| {
            log::warning(&format!(
                "the kernel does not tell of new processes ({error}), so they are looked for four times a second; \
                 run the daemon in the host's pid and network namespaces, with CAP_NET_ADMIN"
            ))
        });
        Self { feed: feed.ok(), looks: BTreeSet::new(), next_round: Instant::now() }
    }

    pub fn look_at_all(&mut self) {
        self.next_round = Instant::now();
    }

    /// Returns when there has been news.
    pub async fn listen(&mut self) {
        let Some((feed, readiness)) = &self.feed else { return pending().await };
        let Ok(mut ready) = readiness.readable().await else { return pending().await };
        let now = Instant::now();
        let was_all = feed.read(|news| {
            let (pid, wait, has_just_started) = match news {
                News::Forked(pid) => (pid, AFTER_FORK, true),
                News::Executed(pid) => (pid, Duration::ZERO, true),
                News::Changed(pid) => (pid, AFTER_FORK, false),
                News::Missed => return self.next_round = now,
            };
            self.looks.insert((now + wait, Look { pid, has_just_started }));
            // Many looks share one waking.
            let later = self.looks.last().map(|&(due, _)| due).filter(|&due| due > now + SECOND_LOOK / 2);
            self.looks.insert((later.unwrap_or(now + SECOND_LOOK), Look { pid, has_just_started: false }));
        });
        if was_all {
            ready.clear_ready();
        }
    }

    pub fn next_due(&self) -> Instant {
        self.looks.first().map_or(self.next_round, |&(due, _)| due.min(self.next_round))
    }

    pub fn take_due(&mut self) -> Option<Look> {
        let now = Instant::now();
        if self.next_round <= now && self.looks.first().is_none_or(|&(due, _)| due > now) {
            self.next_round =
                now + if self.feed.is_some() { ROUND_SPACING } else { ROUND_SPACING_WITHOUT_NEWS };
            let looks = Candidate::all_pids().into_iter().map(|pid| Look { pid, has_just_started: false });
            self.looks.extend(looks.map(|look| (now, look)));
        }
        self.looks.first().filter(|&&(due, _)| due <= now)?;
        self.looks.pop_first().map(|(_, look)| look)
    }
}
