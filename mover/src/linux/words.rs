//! The lists of arguments and of variables that a program is started with.

use core::ffi::CStr;

use super::sys::{self, List};

/// What is left of a list.
#[derive(Clone, Copy)]
pub struct Words(List);

impl Words {
    /// # Safety
    ///
    /// `list` must be null, or be as `execve` wants it for as long as its words are used.
    pub unsafe fn new(list: List) -> Self {
        Self(list)
    }

    pub fn start(self) -> List {
        self.0
    }
}

impl Iterator for Words {
    type Item = &'static CStr;

    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: this stops at the null that ends the list.
        unsafe {
            let word = self.0.as_ref().filter(|word| !word.is_null())?;
            self.0 = self.0.add(1);
            Some(CStr::from_ptr(*word))
        }
    }
}

/// Lends a list of these words. It gives nothing if there is no memory for one.
pub fn with_list<'a, T>(
    words: impl Iterator<Item = &'a CStr> + Clone,
    using: impl FnOnce(List) -> T,
) -> Option<T> {
    const ON_STACK: usize = 256;
    let count = words.clone().count();
    let fill = |room: &mut [usize]| {
        room.iter_mut().zip(words).for_each(|(place, word)| *place = sys::address_of(word));
        using(room.as_ptr().cast())
    };
    // After a `vfork`, any other memory would stay with the parent for good.
    if count < ON_STACK {
        Some(fill(&mut [0; ON_STACK]))
    } else {
        sys::with_memory(count + 1, fill)
    }
}
