//! Building text on the stack.

use core::ffi::CStr;

/// Up to `N - 1` bytes, which a zero always follows. What does not fit is dropped.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Text<N> {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut text = Self { bytes: [0; N], length: 0 };
        parts.iter().for_each(|part| text.push(part));
        text
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.fill(|room| {
            room.iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
            bytes.len()
        });
    }

    pub fn push_number(&mut self, number: u64) {
        let mut unit = 10_u64.pow(number.checked_ilog10().unwrap_or(0));
        while let Some(leading) = number.checked_div(unit) {
            self.push(&[b'0' + (leading % 10) as u8]);
            unit /= 10;
        }
    }

    /// Lets `write` add to the text. It is given the room that is left, and says how much it used.
    pub fn fill(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        let room = self.bytes.get_mut(self.length..N - 1).unwrap_or_default();
        let most = room.len();
        self.length += write(room).min(most);
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn path(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

/// What follows the first `mark` in `text`.
pub fn after<'a>(text: &'a [u8], mark: &[u8]) -> Option<&'a [u8]> {
    (0..text.len()).find_map(|start| text.get(start..)?.strip_prefix(mark))
}
