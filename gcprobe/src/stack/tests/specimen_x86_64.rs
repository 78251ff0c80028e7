//! A real runtime at rest, read through ptrace as the eBPF programs would read it.

use std::{ptr, sync::Arc};

use bytemuck::Zeroable;
use gcprobe_common::{Block, Header, MAX_STACK_PAGES, PAGE, Path, Plan, Register, Sample};
use gcprobe_tests::Running;

use crate::{
    binary::{AddressSpace, Binaries, Binary},
    event::Moment,
    runtime::{CopiedStack, Copies, Output, Probe, Runtime, Subject, Survey, Wishes},
    target::Process,
};

/// The kernel's `user_regs_struct`, in the order of [`Register`].
type Registers = [u64; 27];
const THREAD_POINTER: usize = 21;

pub struct Specimen {
    pub subject: Subject,
    pub space: Arc<AddressSpace>,
    pub binary: Arc<Binary>,
    pub runtime: Arc<dyn Runtime>,
    /// One for each thread.
    pub stacks: Vec<CopiedStack>,
    _running: Running,
}

impl Specimen {
    pub fn of(running: Running) -> Self {
        let process = Arc::new(Process::open(running.pid()).unwrap());
        let space = Arc::new(AddressSpace::default().refreshed(&process, &mut Binaries::default()).unwrap());
        let (runtime, binary, bias) = (space.binaries())
            .find_map(|(binary, bias)| Some((Survey::of(binary).runtime?, binary.clone(), bias)))
            .expect("a runtime");
        let snapshots = <Moment as clap::ValueEnum>::value_variants().into();
        let wishes =
            Wishes { pauses: true, phases: true, triggers: true, allocations: true, snapshots, usage: false };
        let subject = Subject { process: process.clone(), bias, wishes, may_hook_returns: true };
        let probes = runtime.clone().decoder(subject.clone()).plan(&mut Output::default());
        let plan = probes
            .iter()
            .find_map(|probe| if let Probe::WithStacks(plan) = probe { Some(*plan) } else { None });
        let copy =
            |thread| while_held(thread, |registers| stack(&process, registers, &plan.unwrap_or_default()));
        let stacks = process.threads().into_iter().filter_map(copy).collect();
        Self { subject, space, binary, runtime, stacks, _running: running }
    }

    /// What a plan finds without a thread's registers.
    pub fn read(&self, plan: &Plan) -> ([u64; gcprobe_common::VALUES], Copies) {
        let (process, registers) = (&self.subject.process, &Registers::default());
        (plan.values.map(|path| follow(process, registers, &path)), copies(process, registers, plan))
    }
}

/// `None` if the thread has ended.
fn while_held<T>(thread: i32, read: impl FnOnce(&Registers) -> T) -> Option<T> {
    let mut registers = Registers::default();
    // SAFETY: only `PTRACE_GETREGS` writes, and it is given room for all registers.
    let request = |request, data: *mut u64| unsafe { libc::ptrace(request, thread, 0_usize, data) == 0 };
    let is_held = request(libc::PTRACE_SEIZE, ptr::null_mut())
        && request(libc::PTRACE_INTERRUPT, ptr::null_mut())
        // SAFETY: no status is asked for.
        && unsafe { libc::waitpid(thread, ptr::null_mut(), libc::__WALL) } == thread
        && request(libc::PTRACE_GETREGS, registers.as_mut_ptr());
    let result = is_held.then(|| read(&registers));
    request(libc::PTRACE_DETACH, ptr::null_mut());
    result
}

fn stack(process: &Process, registers: &Registers, plan: &Plan) -> CopiedStack {
    let [ip, sp, bp] = [Register::Rip, Register::Rsp, Register::Rbp].map(|one| registers[one as usize]);
    let header = Header { kind: Sample::OF_CPU, ..Header::default() };
    CopiedStack {
        sample: Sample { header, weight: 1, ip, sp, bp, ..Sample::zeroed() },
        bytes: bytes(process, sp & !(PAGE as u64 - 1), (MAX_STACK_PAGES * PAGE) as u64),
        copies: copies(process, registers, plan),
    }
}

fn follow(process: &Process, registers: &Registers, path: &Path) -> u64 {
    let start = match path.start {
        Path::FROM_ZERO => 0,
        Path::FROM_THREAD_POINTER => registers[THREAD_POINTER],
        start => registers[(start - Path::FROM_REGISTERS) as usize / 8],
    };
    let load = |address, offset: &u64| process.read::<u64>(address).unwrap_or(0).wrapping_add(*offset);
    path.offsets[1..=path.loads as usize].iter().fold(start.wrapping_add(path.offsets[0]), load)
}

fn copies(process: &Process, registers: &Registers, plan: &Plan) -> Copies {
    let (mut copies, follow) = (Copies::default(), |path| follow(process, registers, path));
    for (index, block) in plan.blocks.iter().enumerate() {
        let (start, end) =
            (follow(&block.start), follow(&block.end).wrapping_add(follow(&block.further_words) << 3));
        let length = end.wrapping_sub(start).min(block.most_bytes).min(Block::MOST_BYTES);
        let address = if block.keeps_end != 0 { end.wrapping_sub(length) } else { start };
        copies.set(index, address, &bytes(process, address, length));
    }
    copies
}

fn bytes(process: &Process, address: u64, most: u64) -> Vec<u8> {
    let words =
        (0..most).step_by(8).map_while(|offset| process.read::<[u8; 8]>(address.wrapping_add(offset)).ok());
    words.flatten().take(most as usize).collect()
}
