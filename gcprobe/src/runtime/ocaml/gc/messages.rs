//! Where OCaml 4 is probed. It announces no phases, but it calls `caml_gc_message` at their edges, even while
//! messages are off. Each call is known by its text.

use anyhow::{Result, ensure};
use gcprobe_common::{Hit, Path, Plan, Site, StackRule};

use super::{
    Mark, Step,
    vocabulary::{
        COMPACT, LOCAL_ROOTS, MARK, MINOR, Phase, REMEMBERED_SET, ROOTS, Role, SLICE, SWEEP, phase,
    },
};
use crate::{
    binary::{Binary, CallSite, Code, Keep, Spot, call_sites},
    runtime::{Hook, ocaml::build::Symbols},
};

const MINOR_GC: Phase = phase(MINOR, Role::Lead);
const MAJOR_SLICE: Phase = phase(SLICE, Role::LeadMajor);
const FINISH_CYCLE: Phase = phase("major_gc/finish_cycle", Role::LeadMajor);
const PROMOTE: Phase = phase("minor_gc/promote", Role::Detail);
const CLEAN: Phase = phase("major_gc/clean", Role::Detail);
/// By `caml_gc_phase`.
const SLICE_WORK: [Phase; 3] = [MARK, CLEAN, SWEEP];

/// In the domain state of 4.13 and 4.14. Promoted and major words follow, then minor and major collections.
const MINOR_WORDS_OFFSET: u64 = 296;

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Begin(Phase),
    End(Phase),
    /// One ends as the next begins.
    Between(Phase, Phase),
    /// A slice has worked out how much to do.
    Work,
}

pub struct MessageSites {
    /// Ends come first, so that a phase which is seen to begin is seen to end. A hook's id is its edge's index.
    hooks: Vec<Hook>,
    edges: Vec<Edge>,
    state: u64,
    gc_phase: u64,
}

impl MessageSites {
    pub fn find(binary: &Binary, symbols: &Symbols) -> Result<Self> {
        let code = |name| symbols.get(name).map(|function| Code::of(binary, function));
        let is_known = code("caml_gc_minor_words_unboxed")?.fields_read(8).any(|at| at == MINOR_WORDS_OFFSET);
        ensure!(is_known, "its domain state has another layout");
        let address = |name| symbols.get(name).map(|function| function.address);
        let (message, minor) = (address("caml_gc_message")?, address("caml_empty_minor_heap")?);
        let (local_roots, mopup) = (address("caml_oldify_local_roots")?, address("caml_oldify_mopup")?);
        let (weak, renew) =
            (address("caml_final_update_minor_roots")?, address("caml_memprof_renew_minor_sample")?);
        let roots = address("caml_darken_all_roots_start")?;
        let calls = call_sites(binary, &[message, local_roots, mopup, weak, renew, roots]);

        let text =
            |call: &CallSite| binary.read_string(call.arguments[1].filter(|_| call.callee == message)?, 128);
        let messages: Vec<(String, Spot)> =
            calls.iter().filter_map(|call| Some((text(call)?, call.spot))).collect();
        let saying = |start: &str| -> Vec<Spot> {
            let is_it = |text: &str| if start.len() > 2 { text.starts_with(start) } else { text == start };
            messages.iter().filter(|(text, _)| is_it(text)).map(|&(_, spot)| spot).collect()
        };
        // The compiler may split the function, so a part of it is known by its first call.
        let collecting: Vec<u64> = calls
            .iter()
            .filter(|call| call.callee == local_roots)
            .map(|call| call.caller)
            .chain([minor])
            .collect();
        let calls_of = |callee| {
            let is_wanted = move |call: &&CallSite| call.callee == callee;
            calls
                .iter()
                .filter(is_wanted)
                .filter(|call| call.callee == roots || collecting.contains(&call.caller))
        };
        let at = |callee| calls_of(callee).map(|call| call.spot).collect();
        let after = |callee| {
            calls_of(callee).map(|call| Code::of(binary, call.rest).entry_spot(Keep::Nothing)).collect()
        };
        let entry = |name| code(name).map(|code| vec![code.entry_spot(Keep::Nothing)]);

        let spots: [(Edge, Vec<Spot>); 18] = [
            (Edge::End(MINOR_GC), at(renew)),
            (Edge::End(MAJOR_SLICE), saying("work-done = ")),
            (Edge::End(FINISH_CYCLE), code("caml_finish_major_cycle")?.returns().collect()),
            (Edge::End(COMPACT), saying("done.\n")),
            (Edge::Begin(MINOR_GC), saying("<")),
            (Edge::Begin(MAJOR_SLICE), entry("caml_major_collection_slice")?),
            (Edge::Begin(FINISH_CYCLE), entry("caml_finish_major_cycle")?),
            (Edge::Begin(COMPACT), saying("Compacting heap...")),
            (Edge::End(PROMOTE), at(weak)),
            (Edge::Between(REMEMBERED_SET, PROMOTE), at(mopup)),
            (Edge::Between(LOCAL_ROOTS, REMEMBERED_SET), after(local_roots)),
            (Edge::Begin(LOCAL_ROOTS), at(local_roots)),
            (Edge::End(ROOTS), after(roots)),
            (Edge::Begin(ROOTS), at(roots)),
            (Edge::End(MARK), saying("!")),
            (Edge::End(CLEAN), saying("%%")),
            (Edge::End(SWEEP), saying("$")),
            (Edge::Work, saying("computed work = ")),
        ];
        let mut hooks = Vec::new();
        for ((edge, spots), id) in spots.iter().zip(0..) {
            ensure!(!edge.is_lasting() || !spots.is_empty(), "the edge of a pause was not found in its code");
            let flags = if edge.is_lasting() { 0 } else { Site::RATIONED };
            hooks.extend(spots.iter().filter_map(|&spot| Hook::on(binary, spot, id, flags)));
        }
        let edges = spots.iter().map(|&(edge, _)| edge).collect();
        Ok(Self { hooks, edges, state: address("Caml_state")?, gc_phase: address("caml_gc_phase")? })
    }

    pub fn probes(&self, bias: u64, with_triggers: bool) -> Vec<(Hook, Plan)> {
        let global = |address| Path::constant(bias).word_at(address);
        let counts = [0, 1, 2, 3, 4].map(|index| global(self.state).word_at(MINOR_WORDS_OFFSET + 8 * index));
        let plan = |edge: Edge| match edge {
            Edge::Work => Plan::reading([global(self.gc_phase), Path::argument(2)]),
            Edge::Begin(_) if edge.is_lasting() && with_triggers => {
                Plan::reading(counts).with_stack(StackRule::trigger())
            }
            _ if edge.is_lasting() => Plan::reading(counts),
            _ => Plan::default(),
        };
        self.hooks.iter().map(|&hook| (hook, plan(self.edges[usize::from(hook.id)]))).collect()
    }

    pub fn marks(&self, hit: &Hit) -> [Option<Mark>; 2] {
        let Some(&edge) = self.edges.get(usize::from(hit.header.id)) else { return [None, None] };
        let [minor, promoted, major, minors, cycles, _] = hit.values;
        let mark = |step| {
            Some(match edge.is_lasting() {
                false => Mark::of(hit, step),
                true => Mark {
                    words: Some([minor, promoted, major].map(|bits| f64::from_bits(bits) as u64)),
                    minors: Some(minors),
                    cycles: Some(cycles),
                    cycle_number: cycles,
                    ..Mark::of(hit, step)
                },
            })
        };
        match edge {
            Edge::Begin(phase) => [mark(Step::Begin(phase)), None],
            Edge::End(phase) => [mark(Step::End(phase)), None],
            Edge::Between(last, next) => [mark(Step::End(last)), mark(Step::Begin(next))],
            Edge::Work => {
                let [gc_phase, work, ..] = hit.values;
                let Some(&phase) = SLICE_WORK.get(gc_phase as u32 as usize) else { return [None, None] };
                let (sweep, marked) = if phase == SWEEP { (work, 0) } else { (0, work) };
                [mark(Step::SliceDone { sweep, mark: marked }), mark(Step::Begin(phase))]
            }
        }
    }
}

impl Edge {
    fn is_lasting(self) -> bool {
        matches!(self, Self::Begin(phase) | Self::End(phase) if phase.role.is_always_seen())
    }
}
