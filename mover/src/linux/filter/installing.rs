//! Putting the filter on this process, with a supervisor that is ready to answer it.
//!
//! The supervisor is a child that the program's `wait` does not see. It has to be there first, or
//! it would be filtered itself.

use super::kernel::{self, Listener};
use super::supervisor::{self, GREETING};
use crate::linux::sys::{self, EPERM, Fd, GETSOCKNAME, Owned, Result};
use crate::linux::words::Words;

/// `arguments` are this process's, which the supervisor wipes from its own copy.
pub fn install(arguments: Words) -> Result<()> {
    // A process can have only one supervisor, and one of berth's serves all that its program
    // starts. SAFETY: the call gets no pointer.
    if let Ok(supervisor @ 1..) = unsafe { sys::call(GETSOCKNAME, [GREETING as usize]) } {
        kernel::open_up_to(supervisor);
        return Ok(());
    }
    let ([ours, theirs], program) = (kernel::channel()?, kernel::pid());
    let supervisor = kernel::fork_unseen()?;
    if supervisor == 0 {
        kernel::detach();
        wipe(arguments);
        if let Some(listener) = take_listener(program, theirs) {
            supervisor::keep(Listener(listener.0));
        }
        sys::exit(0);
    }
    drop(theirs);
    kernel::open_up_to(supervisor);
    // A filter cannot be taken off, so the supervisor first shows that it can take a descriptor.
    let result =
        hand_over(ours.0, ours.0).and_then(|()| hand_over(ours.0, kernel::add_filter()?.0));
    drop(ours);
    result.inspect_err(|_| _ = sys::wait(supervisor))
}

fn hand_over(channel: Fd, descriptor: Fd) -> Result<()> {
    channel.send(&descriptor.0.to_ne_bytes())?;
    if channel.read(&mut [0])? == 1 { Ok(()) } else { Err(EPERM) }
}

fn take_listener(program: usize, channel: Owned) -> Option<Owned> {
    // Whoever reads the program's output must see its end when the program ends.
    const CHANNEL: Fd = Fd(3);
    if channel.0.0 != CHANNEL.0 {
        kernel::copy_descriptor(channel.0, CHANNEL).ok()?;
    }
    core::mem::forget(channel);
    sys::close_range(0, CHANNEL.0 - 1);
    sys::close_range(CHANNEL.0 + 1, u32::MAX as usize);
    // These keep the three standard numbers from going to anything else.
    (0..CHANNEL.0).for_each(|_| core::mem::forget(sys::open(c"/", sys::O_RDONLY)));

    let channel = sys::owned(CHANNEL.0);
    let take = || {
        let mut number = [0; size_of::<usize>()];
        channel.0.read(&mut number).ok().filter(|length| *length > 0)?;
        // The program is a copy of this process, so it has memory at this address too.
        kernel::read_memory(program, sys::address_of(c"/"), &mut [0])?;
        let descriptor = sys::descriptor_of(program, Fd(usize::from_ne_bytes(number))).ok()?;
        channel.0.send(&[0]).ok().map(|_| descriptor)
    };
    drop(take()?);
    take()
}

/// Keeps `pgrep -f` and `ps` from taking the supervisor for the program.
fn wipe(arguments: Words) {
    for word in arguments {
        // SAFETY: the kernel put the words on the stack, and this process never reads them again.
        unsafe { word.as_ptr().cast_mut().write_bytes(0, word.count_bytes()) };
    }
}
