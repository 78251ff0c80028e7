//! Phases that lie inside one another, and the stops of single domains.

use super::{Name, Span};

/// One outermost phase of a thread, and those inside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PhaseTree {
    pub thread: u32,
    pub domain: Option<u32>,
    /// No inner phase was passed over.
    pub whole: bool,
    /// In the order in which they began, so the outermost is first.
    pub phases: Vec<NestedPhase>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NestedPhase {
    pub name: Name,
    /// How many phases it lies inside.
    pub depth: u32,
    pub span: Span,
    /// What came of it, a line each.
    pub remarks: Vec<String>,
}

/// A domain is one of the parts of an OCaml program that run in parallel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DomainPause {
    pub domain: u32,
    pub thread: u32,
    pub span: Span,
    /// The part spent waiting for other domains, if that was watched.
    pub waited_ns: Option<u64>,
}
