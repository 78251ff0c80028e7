//! What user space tells the eBPF programs, and the counters that both sides share.

use core::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use crate::{Call, PAGE, StackRule};

/// Processes that can be watched at one time. Each has a slot, which its records carry.
pub const SLOTS: usize = 1024;
pub const MAX_OPERATIONS: usize = 16;

/// See [`Control::switch_in_lead`].
pub const CONVINCING_LEAD: u64 = 6;

/// Fixed when the programs are loaded.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Config {
    pub task: TaskLayout,
    pub ring_bytes: u64,
    /// Device and inode of gcprobe's pid namespace, or zeros for the outermost one.
    pub pid_namespace: [u64; 2],
}

/// Byte offsets in the running kernel's structures.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TaskLayout {
    /// Zero where the kernel keeps no such statistic.
    pub run_delay: u32,
    pub fs_base: u32,
    pub mm: u32,
    pub mm_start_stack: u32,
    pub blocked_signals: u32,
    /// Of a perf event's attributes.
    pub event_attr: u32,
}

/// A probe's cookie: all that a program knows of the place where it runs.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Site {
    pub slot: u16,
    /// A hook; or an operation in the low bits, and its source in the high ones.
    pub id: u8,
    pub flags: u8,
    /// What its trap costs the target, a return probe included. Reads and copies are timed as they are made.
    pub price_ns: u16,
    /// For a call, the bytes from here to the end of the function. For a hook, its plan.
    pub extent: u16,
}

impl Site {
    /// The function is timed; a hook is a return probe.
    pub const RETURNS: u8 = 1;
    /// The kernel single-steps this instruction.
    pub const STEPPED: u8 = 2;

    /// Not an entry: restarts the clock of a call whose entry was single-stepped.
    pub const RESTART: u8 = 4;
    /// Paid from the burst account.
    pub const BURST: u8 = 8;
    /// With `RETURNS`: the call keeps its return address, and is seen to end at a `ret`. Alone: such a `ret`.
    pub const AT_RET: u8 = 16;
    /// From this bit up, one bit for each of a call's arguments that is a factor of its size.
    pub const FIRST_SIZE_BIT: u8 = 5;

    /// A hook that is armed only as far as the budget allows.
    pub const RATIONED: u8 = 4;
    /// User space wants to hear of a hook's hit at once.
    pub const URGENT: u8 = 8;
    /// Stop a traced main thread at a hook until user space has looked at the process.
    pub const HOLD: u8 = 16;
    /// Stop it after a hit if the ring is half full, so that a flood of hits slows it and none is lost.
    pub const PACED: u8 = 32;
    /// With `HOLD`: its memory is about to go, so it waits until its stacks are named.
    pub const LAST: u8 = 64;

    /// No meter has this slot, so the programs do nothing at its sites.
    pub const NO_SLOT: u16 = u16::MAX;

    /// A timer on gcprobe's own threads while they do nothing but switch.
    pub const SWITCHING: u8 = 1;

    /// A source is one of a process's allocators, by index. Those past the last share its number.
    pub fn id_of_source(index: usize) -> u8 {
        (index.min(usize::from(u8::MAX) / MAX_OPERATIONS) * MAX_OPERATIONS) as u8
    }

    pub fn source_of_id(id: u8) -> usize {
        usize::from(id) / MAX_OPERATIONS
    }

    pub fn operation_bit(id: u32) -> u64 {
        1 << (id as usize % MAX_OPERATIONS)
    }

    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// The signal that holds a thread. It is ignored by default, so one that outlives gcprobe is harmless.
pub const HOLD_SIGNAL: u32 = 23;

/// Counters for the whole run, mapped into user space.
#[repr(C)]
pub struct Control {
    /// Nanoseconds that always-armed probes may still cost. Passing zero wakes user space.
    pub exact_credit: AtomicI64,
    /// The same for probes that are armed in bursts.
    pub burst_credit: AtomicI64,
    /// The same for rationed hooks.
    pub ration_credit: AtomicI64,
    /// What all other hooks have cost.
    pub hooks_spent_ns: AtomicU64,
    /// The return probe's part of a site's price.
    pub return_price_ns: AtomicU64,
    /// The kernel address at which a timer fires if it ran out while being restarted, and the lead by which
    /// the samples of [`Site::SWITCHING`] have elected it.
    pub switch_in_address: AtomicU64,
    pub switch_in_lead: AtomicU64,
}

/// Counters for one slot, mapped into user space.
#[repr(C)]
pub struct Meter {
    /// One bit for each operation whose calls are recorded now.
    pub recording: AtomicU64,
    pub sample_weight_ns: AtomicU64,
    pub lost_hits: AtomicU64,
    pub lost_samples: AtomicU64,
    /// What the process has paid apart from its rationed hooks and allocator calls.
    pub other_spent_ns: AtomicU64,
    /// Nonzero while the main thread is traced and may be held.
    pub may_hold: AtomicU64,
    /// Once a hold signal is on its way, the flags of the hook that sent it.
    pub held: AtomicU64,
    /// The plan whose blocks come with every stack.
    pub stack_plan: AtomicU64,
    pub stack_pools: [StackPool; StackRule::POOLS],
    /// Nonzero if allocator calls that are counted exactly bring stacks.
    pub call_stacks: AtomicU64,
    /// These two go into the hits of rationed hooks, which are passed over while the scale is zero.
    pub window: AtomicU64,
    pub window_scale: AtomicU64,
    pub rationed_spent_ns: AtomicU64,
    pub operations: [OperationMeter; MAX_OPERATIONS],
}

impl Meter {
    /// All that the probes have cost the process.
    pub fn spent_ns(&self) -> u64 {
        let calls = self.operations.iter().map(|operation| &operation.spent_ns);
        calls.chain([&self.rationed_spent_ns, &self.other_spent_ns]).map(|ns| ns.load(Relaxed)).sum()
    }
}

/// How one kind of stack is thinned. All are weights.
#[repr(C)]
pub struct StackPool {
    /// About one stack is taken for this much; zero for none, or [`EVERY`](Self::EVERY).
    pub threshold: AtomicU64,
    pub until_due: AtomicI64,
    /// The rest of the stretch that the stack which is due stands for, and the whole.
    pub after_due: AtomicU64,
    pub due_weight: AtomicU64,
}

impl StackPool {
    pub const EVERY: u64 = u64::MAX;
}

#[repr(C)]
pub struct OperationMeter {
    pub spent_ns: AtomicU64,
    /// Calls that were seen but whose record found no room.
    pub dropped: AtomicU64,
    /// One bit for each operation that was seen running inside this one.
    pub inner: AtomicU64,
}

/// What one thread is doing in the allocator.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ThreadCalls {
    pub open: OpenCall,
    pub unreturned: UnreturnedCall,
    /// The thread's id as gcprobe sees it, or zero.
    pub visible_tid: u32,
    pub slot: u32,
}

/// The outermost timed call in progress.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct OpenCall {
    /// Where its return address is; zero when no call is open.
    pub sp: u64,
    pub return_address: u64,
    pub ip: u64,
    pub started_ns: u64,
    pub run_delay_ns: u64,
    /// The cost of probes that were hit inside it.
    pub nested_ns: u64,
    pub bytes: u64,
    pub operation: u32,
    /// The flags of the [`Call`] record to come.
    pub flags: u32,
}

impl OpenCall {
    /// Judged by the word at `sp`. A return probe puts the kernel's trampoline there, which starts a page.
    #[inline(always)]
    pub fn is_running(&self, word: u64) -> bool {
        match word == self.return_address {
            true => self.flags & Call::AT_RET != 0,
            false => word != 0 && word.is_multiple_of(PAGE as u64),
        }
    }
}

/// The last call of a function that has no return probe, and so may be over.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct UnreturnedCall {
    pub outermost_ip: u64,
    pub sp: u64,
    pub return_address: u64,
    pub ip: u64,
    pub extent: u64,
    pub operation: u32,
    /// Nonzero until a timed call inside it has lent it a duration.
    pub wants_time: u32,
}
