//! The little that a program needs when it has no libc.
//!
//! With none, it starts at once, loads nothing that `LD_PRELOAD` names, and hands each signal's
//! setting and each descriptor on as it got them.

use core::arch::global_asm;
use core::ffi::c_int;

use crate::linux::sys::List;
use crate::linux::words::Words;

#[unsafe(export_name = "environ")]
static mut ENVIRONMENT: List = core::ptr::null();

#[cfg(target_arch = "x86_64")]
global_asm!(".globl _start", "_start:", "mov rdi, rsp", "call {}", sym start);
#[cfg(target_arch = "aarch64")]
global_asm!(".globl _start", "_start:", "mov x0, sp", "bl {}", sym start);

/// The kernel leaves the count of arguments on the stack, then their list, then the variables'.
unsafe extern "C" fn start(stack: *const usize) -> ! {
    unsafe {
        ENVIRONMENT = stack.add(*stack + 2).cast();
        super::main(Words::new(stack.add(1).cast()))
    }
}

// SAFETY: the compiler calls these as it would call libc's. They are volatile, or it would turn
// each loop back into a call.

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    for step in 0..length {
        let index = if to.cast_const() < from { step } else { length - 1 - step };
        unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    unsafe { memmove(to, from, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: c_int, length: usize) -> *mut u8 {
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(byte as u8) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> c_int {
    let at = |start: *const u8, index| c_int::from(unsafe { start.add(index).read_volatile() });
    (0..length).map(|index| at(left, index) - at(right, index)).find(|it| *it != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, length: usize) -> c_int {
    unsafe { memcmp(left, right, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const u8) -> usize {
    (0..).take_while(|index| unsafe { text.add(*index).read_volatile() } != 0).count()
}
