//! The system calls that only the filter makes.

use crate::linux::sys::{self, BIND, CLONE, CONNECT, EACCES, EINVAL, GETPEERNAME, GETSOCKNAME};
use crate::linux::sys::{Fd, IOCTL, Number, Owned, Result, SIGACTION, SIGCHLD, address_of, call};

const CHDIR: Number = Number(80, 49);
const DUP3: Number = Number(292, 24);
const GETPID: Number = Number(39, 172);
const GETSID: Number = Number(124, 156);
const PRCTL: Number = Number(157, 167);
const PROCESS_VM_READV: Number = Number(310, 270);
const PROCESS_VM_WRITEV: Number = Number(311, 271);
const SECCOMP: Number = Number(317, 277);
const SETSID: Number = Number(112, 157);
const SOCKETPAIR: Number = Number(53, 199);

// SAFETY: every pointer here comes from a reference that outlives the call, and goes with the
// length of what it refers to.

pub fn pid() -> usize {
    unsafe { call(GETPID, []) }.unwrap_or(0)
}

pub fn session() -> u64 {
    unsafe { call(GETSID, [0]) }.unwrap_or(0) as u64
}

/// Returns 0 in the child. The parent's `wait` does not see this child unless it asks for such.
pub fn fork_unseen() -> Result<usize> {
    unsafe { call(CLONE, [0]) }
}

/// Returns 0 in the child.
pub fn fork() -> Result<usize> {
    unsafe { call(CLONE, [SIGCHLD]) }
}

/// From now on the children of `fork` need no `wait`.
pub fn forget_children() {
    const SIG_IGN: usize = 1;
    let _ = unsafe { call(SIGACTION, [SIGCHLD, address_of(&[SIG_IGN, 0, 0, 0]), 0, 8]) };
}

/// Lets go of the terminal, the process group and the directory, and takes no more signals.
pub fn detach() {
    sys::set_mask(u64::MAX);
    let _ = unsafe { call(SETSID, []) };
    let _ = unsafe { call(CHDIR, [address_of(c"/")]) };
}

pub fn copy_descriptor(from: Fd, to: Fd) -> Result<usize> {
    unsafe { call(DUP3, [from.0, to.0, 0]) }
}

/// Two ends that pass whole messages.
pub fn channel() -> Result<[Owned; 2]> {
    const AF_UNIX: usize = 1;
    const SEQPACKET_AND_CLOEXEC: usize = 5 | 0o2000000;
    let mut ends = [0_u32; 2];
    unsafe { call(SOCKETPAIR, [AF_UNIX, SEQPACKET_AND_CLOEXEC, 0, address_of(&raw mut ends)]) }?;
    Ok(ends.map(|fd| sys::owned(fd as usize)))
}

/// Where Yama is on, only an ancestor may look into a process, unless that names another.
pub fn open_up_to(pid: usize) {
    const PR_SET_PTRACER: usize = 0x5961_6d61;
    let _ = unsafe { call(PRCTL, [PR_SET_PTRACER, pid]) };
}

pub fn read_memory(pid: usize, at: usize, buffer: &mut [u8]) -> Option<()> {
    transfer(PROCESS_VM_READV, pid, [address_of(buffer.as_mut_ptr()), at], buffer.len())
}

pub fn write_memory(pid: usize, at: usize, bytes: &[u8]) -> Option<()> {
    transfer(PROCESS_VM_WRITEV, pid, [address_of(bytes), at], bytes.len())
}

fn transfer(way: Number, pid: usize, places: [usize; 2], length: usize) -> Option<()> {
    let [own, other] = places.map(|start| [start, length]);
    let done = unsafe { call(way, [pid, address_of(&own), 1, address_of(&other), 1, 0]) };
    (done == Ok(length)).then_some(())
}

/// An instruction of classic BPF: what it does, how many it skips if true and if false, its value.
#[repr(C)]
struct Instruction(u16, u8, u8, u32);

const LOAD: u16 = 0x20;
const IS: u16 = 0x15;
const RETURN: u16 = 0x06;
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
const NOTIFY: u32 = 0x7fc0_0000;
const ALLOW: u32 = 0x7fff_0000;

/// The loads are from `seccomp_data`: the architecture, the call, and its sixth argument.
static RULES: [Instruction; 11] = [
    Instruction(LOAD, 0, 0, 4),
    Instruction(IS, 0, 8, ARCHITECTURE),
    Instruction(LOAD, 0, 0, 0),
    Instruction(IS, 3, 0, BIND.here() as u32),
    Instruction(IS, 2, 0, CONNECT.here() as u32),
    Instruction(IS, 1, 0, GETSOCKNAME.here() as u32),
    Instruction(IS, 0, 3, GETPEERNAME.here() as u32),
    Instruction(LOAD, 0, 0, 56),
    Instruction(IS, 1, 0, sys::UNFILTERED),
    Instruction(RETURN, 0, 0, NOTIFY),
    Instruction(RETURN, 0, 0, ALLOW),
];

/// Puts the filter on this process, and returns the descriptor on which its calls arrive.
pub fn add_filter() -> Result<Owned> {
    const SET_MODE_FILTER: usize = 1;
    /// Without the second flag, older kernels slow a filtered program to guard it from itself.
    const NEW_LISTENER_AND_SPEC_ALLOW: usize = 8 | 4;
    /// From Linux 5.19, it keeps Go's many signals from restarting a call that is being answered.
    const WAIT_KILLABLE_RECV: usize = 32;
    const PR_SET_NO_NEW_PRIVS: usize = 38;
    let program = [RULES.len(), address_of(&RULES)];
    let with = |flags| unsafe { call(SECCOMP, [SET_MODE_FILTER, flags, address_of(&program)]) };
    let add = || match with(NEW_LISTENER_AND_SPEC_ALLOW | WAIT_KILLABLE_RECV) {
        Err(EINVAL) => with(NEW_LISTENER_AND_SPEC_ALLOW),
        result => result,
    };
    match add() {
        // Only root may have a filter and keep setuid.
        Err(EACCES) => unsafe { call(PRCTL, [PR_SET_NO_NEW_PRIVS, 1]) }.and_then(|_| add()),
        result => result,
    }
    .map(sys::owned)
}

/// A call that waits for its answer: `seccomp_notif`.
#[derive(Default)]
#[repr(C)]
pub struct Stopped {
    id: u64,
    pub thread: u32,
    flags: u32,
    pub number: u32,
    architecture: u32,
    instruction: u64,
    pub arguments: [usize; 6],
}

/// The descriptor on which filtered calls arrive.
#[derive(Clone, Copy)]
pub struct Listener(pub Fd);

impl Listener {
    /// From Linux 6.6, the program and its supervisor then take turns on one processor.
    pub fn wake_directly(self) {
        const SET_FLAGS: usize = 0x4008_2104;
        let _ = unsafe { call(IOCTL, [self.0.0, SET_FLAGS, 1]) };
    }

    pub fn receive(self) -> Result<Stopped> {
        const RECV: usize = 0xc050_2100;
        let mut stopped = Stopped::default();
        unsafe { call(IOCTL, [self.0.0, RECV, address_of(&raw mut stopped)]) }.map(|_| stopped)
    }

    /// Whether the call still waits, so that its thread's number has not gone to another.
    pub fn is_waiting(self, stopped: &Stopped) -> bool {
        const ID_VALID: usize = 0x4008_2102;
        unsafe { call(IOCTL, [self.0.0, ID_VALID, address_of(&stopped.id)]) }.is_ok()
    }

    /// Gives the call its result. With none, the kernel makes the call as it was asked for.
    pub fn answer(self, stopped: &Stopped, result: Option<Result<usize>>) {
        const SEND: usize = 0xc018_2101;
        const CONTINUE: u32 = 1;
        #[repr(C)]
        struct Answer(u64, usize, i32, u32);
        let answer = match result {
            Some(Ok(value)) => Answer(stopped.id, value, 0, 0),
            Some(Err(error)) => Answer(stopped.id, 0, -error.0, 0),
            None => Answer(stopped.id, 0, 0, CONTINUE),
        };
        let _ = unsafe { call(IOCTL, [self.0.0, SEND, address_of(&answer)]) };
    }
}
