//! Keeping glibc's heap small. Left to itself it triples the memory of a daemon that has been busy.

use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, c_int, mallopt};

/// glibc's own starting value. It would raise it for good once sled frees its first buffer.
const OWN_MAPPING_FROM_BYTES: c_int = 128 << 10;

/// Gives all threads one heap, and large buffers mappings that go back to the system.
#[expect(unsafe_code, reason = "no kept crate wraps mallopt")]
pub fn keep_small() {
    // SAFETY: it takes only integers, and no other thread has started.
    unsafe {
        mallopt(M_ARENA_MAX, 1);
        mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_FROM_BYTES);
    }
}
