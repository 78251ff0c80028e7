//! Where OCaml 5 is probed. It announces each phase by calling `caml_ev_begin` and `caml_ev_end`, even while
//! runtime events are off.
//!
//! The calls that bound pauses are probed one by one, for good. The two functions themselves, and so all
//! other phases, are probed as far as the budget allows.

use anyhow::{Context, Result, ensure};
use gcprobe_common::{Hit, Path, Plan, Register, Site, StackRule};

use super::{
    Mark, Step,
    vocabulary::{EXPLICIT_SLICE, FULL_MAJOR, Phase, numbering},
};
use crate::{
    binary::{Binary, CallSite, Code, Keep, call_sites},
    runtime::{Hook, ocaml::build::Symbols},
};

/// The bits of a hook's id.
const BEGINS: u8 = 1;
const READS_COUNTS: u8 = 2;
const IS_DETAIL: u8 = 4;
const MAY_LEAD: u8 = 8;
/// On the line of the debug log that follows a slice.
const SLICE_LOGGED: u8 = 16;
/// In 5.3 `Gc.full_major` does not end its phase if a finaliser raises an exception.
const FULL_MAJOR_RAISES: u8 = 32;
/// `Gc.major_slice` runs finalisers before it ends its phase, and they are no part of the pause.
const SLICE_FINALISES: u8 = 64;

/// Where the fields that are looked for lie in the domain state; no other that their readers use does.
const LATE_FIELDS: std::ops::Range<u64> = 256..1024;

pub struct EventSites {
    /// Ends come first, so that a phase which is seen to begin is seen to end.
    hooks: Vec<Hook>,
    phases: Vec<Phase>,
    state: Path,
    id_offset: u64,
    /// Promoted and major words follow, and in 5.0 the domain's minor collections.
    minor_words_offset: u64,
    /// From 5.1 on.
    minor_count: Option<u64>,
    cycle_count: u64,
    /// In 5.0 the log gives a slice's budget before its work.
    logs_budget: bool,
}

impl EventSites {
    pub fn find(binary: &Binary, symbols: &Symbols) -> Result<Self> {
        let (begin, end, log) =
            (symbols.get("caml_ev_begin")?, symbols.get("caml_ev_end")?, symbols.get("caml_gc_log")?);
        let (raise, full_major) = (symbols.get("caml_raise")?, symbols.get("caml_gc_full_major")?);
        let calls = call_sites(binary, &[begin.address, end.address, log.address, raise.address]);
        let calls_of = |callee: u64| calls.iter().filter(move |call| call.callee == callee);
        let leading = symbols.get("caml_try_run_on_all_domains_with_spin_work")?.address;
        // Whatever is inlined into that function, the leader's number is the highest that it begins.
        let numbers = calls_of(begin.address).filter(|call| call.caller == leading);
        let leader = numbers.filter_map(|call| call.arguments[0]).max();
        let phases = leader.and_then(numbering).context("its phases have other numbers")?;

        let raises = calls_of(raise.address).filter(|call| call.caller == full_major.address);
        let mut hooks: Vec<_> =
            raises.filter_map(|call| Hook::on(binary, call.spot, FULL_MAJOR_RAISES, 0)).collect();
        let finalisers = ["caml_process_pending_actions_res", "caml_process_pending_actions_exn"];
        let finalisers: Vec<u64> =
            finalisers.iter().filter_map(|name| Some(symbols.find(name)?.address)).collect();
        let slice = Code::of(binary, symbols.get("caml_gc_major_slice")?);
        let finalising = slice.calls_of(&finalisers).into_iter();
        hooks.extend(finalising.filter_map(|[call, _]| Hook::on(binary, call, SLICE_FINALISES, 0)));
        for (function, edge) in [(end, 0), (begin, BEGINS)] {
            let lasting = |call: &CallSite| {
                let role = call.arguments[0].map(|number| Some(phases.get(number as usize)?.role));
                let id = match role {
                    None => READS_COUNTS | MAY_LEAD,
                    Some(role) => match role.filter(|role| role.is_always_seen())? {
                        role if role.leads() => READS_COUNTS | MAY_LEAD,
                        // Slices are as frequent as minor collections, and change no count that is needed.
                        _ if call.caller == symbols.find("caml_poll_gc_work")?.address => 0,
                        _ => READS_COUNTS,
                    },
                };
                Hook::on(binary, call.spot, id | edge, 0)
            };
            let known = hooks.len();
            hooks.extend(calls_of(function.address).filter_map(lasting));
            ensure!(hooks[known..].iter().any(|hook| hook.id & MAY_LEAD != 0), "its phases are inlined");
            let id = IS_DETAIL | READS_COUNTS | edge;
            hooks.extend(Hook::at(binary, function, Keep::Arguments(1), id, Site::RATIONED));
        }
        let mut logs_budget = false;
        for call in calls_of(log.address) {
            let format = call.arguments[0].and_then(|address| binary.read_string(address, 128));
            let figures = format.as_ref().and_then(|text| text.strip_prefix("Major slice [%c%c%c]: "));
            if let Some(figures) = figures.filter(|figures| figures.contains("d sweep, ")) {
                logs_budget = figures.contains(" work, ");
                hooks.extend(Hook::on(binary, call.spot, SLICE_LOGGED, Site::RATIONED));
            }
        }
        let field = |reader: &str, bytes| {
            let code = Code::of(binary, symbols.get(reader)?);
            let offset = code.fields_read(bytes).find(|offset| LATE_FIELDS.contains(offset));
            offset.with_context(|| format!("{reader} reads no field of the domain"))
        };
        Ok(Self {
            hooks,
            phases,
            state: symbols.domain_state(binary)?,
            id_offset: field("caml_gc_log", 4)?,
            minor_words_offset: field("caml_gc_minor_words_unboxed", 8)?,
            minor_count: symbols.find("caml_minor_collections_count").map(|count| count.address),
            cycle_count: symbols.get("caml_major_cycles_completed")?.address,
            logs_budget,
        })
    }

    pub fn counts_minors_by_domain(&self) -> bool {
        self.minor_count.is_none()
    }

    pub fn probes(&self, bias: u64, with_triggers: bool) -> Vec<(Hook, Plan)> {
        let global = |address| Path::constant(bias).word_at(address);
        let count = |index: u64| self.state.word_at(self.minor_words_offset + 8 * index);
        let plan = |id: u8| {
            if id == SLICE_LOGGED {
                let work = [Path::argument(4), Path::argument(5), Path::register(Register::Rsp).word_at(0)];
                return Plan::reading(work);
            }
            let mut plan = Plan::reading([Path::argument(0)]);
            if id & READS_COUNTS != 0 {
                let minors = self.minor_count.map_or(count(3), global);
                plan.values[1..].copy_from_slice(&[
                    global(self.cycle_count),
                    minors,
                    count(0),
                    count(1),
                    count(2),
                ]);
            }
            if id & BEGINS != 0 {
                plan.values[1] = self.state.word_at(self.id_offset);
            }
            if with_triggers && id & (BEGINS | MAY_LEAD) == BEGINS | MAY_LEAD {
                plan.stack = StackRule::trigger();
            }
            plan
        };
        self.hooks.iter().map(|&hook| (hook, plan(hook.id))).collect()
    }

    pub fn mark(&self, hit: &Hit) -> Option<Mark> {
        let (id, [first, second, minors, words @ ..]) = (hit.header.id, hit.values);
        if id == SLICE_LOGGED {
            let [sweep, mark] = if self.logs_budget { [second, minors] } else { [first, second] };
            return Some(Mark::of(hit, Step::SliceDone { sweep, mark }));
        }
        if id == FULL_MAJOR_RAISES {
            return Some(Mark::of(hit, Step::End(FULL_MAJOR)));
        }
        if id == SLICE_FINALISES {
            return Some(Mark::of(hit, Step::End(EXPLICIT_SLICE)));
        }
        // Each phase is taken from one kind of hook, as both may see it.
        let phase = *self.phases.get(first as u32 as usize)?;
        if phase.role.is_always_seen() == (id & IS_DETAIL != 0) {
            return None;
        }
        let (begins, has_counts) = (id & BEGINS != 0, id & READS_COUNTS != 0);
        Some(Mark {
            domain: if begins { second as u32 } else { 0 },
            minors: has_counts.then_some(minors),
            words: has_counts.then_some(words),
            cycle_number: second,
            ..Mark::of(hit, if begins { Step::Begin(phase) } else { Step::End(phase) })
        })
    }
}
