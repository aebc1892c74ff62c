//! Searching the table's file. A search is not made again while the table stays the same.

use core::ffi::CStr;
use core::ops::ControlFlow::{self, Break, Continue};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::process;
use super::sys::{self, O_RDONLY};
use crate::table::{self, Call, Found, Search, Verdict};

/// The latest answers, each beside its question's digest mixed with that answer. Threads and signal
/// handlers write them with no lock, and a pair that two of them have torn matches no question.
static ANSWERS: [[AtomicU64; 2]; 8] = [const { [const { AtomicU64::new(0) }; 2] }; 8];

#[inline(never)]
pub fn search(call: Call, number: u16, directory: &[u8], program: &[u8]) -> Found {
    let (mut search, mut question) = (Search::new(call, number, directory, program), None);
    let known = read_lines(process::in_state(table::FILE).path(), |line| {
        search.read(line);
        if !line.starts_with(b"edition ") {
            return Continue(());
        }
        let parts = [line, call.name().as_bytes(), &number.to_le_bytes(), directory, program];
        recall(*question.insert(digest(parts))).map_or(Continue(()), Break)
    });
    match (known, question) {
        (Some(Break(answer)), _) => return unpack(answer, search.found.network),
        (Some(Continue(())), Some(question)) => remember(question, pack(&search.found)),
        _ => {}
    }
    search.found
}

pub fn for_each_line(path: &CStr, mut each: impl FnMut(&[u8])) -> Option<()> {
    let each = |line: &[u8]| {
        each(line);
        Continue::<()>(())
    };
    read_lines(path, each).map(drop)
}

/// Gives nothing if the file cannot be read to its end, or to where `each` stops.
fn read_lines<T>(
    path: &CStr,
    mut each: impl FnMut(&[u8]) -> ControlFlow<T>,
) -> Option<ControlFlow<T>> {
    let file = sys::open(path, O_RDONLY).ok()?;
    let (mut buffer, mut kept) = ([0; 3 << 10], 0);
    loop {
        let filled = kept + file.0.read(buffer.get_mut(kept..)?).ok()?;
        let mut lines = buffer.get(..filled)?.split(|byte| *byte == b'\n');
        let unfinished = lines.next_back()?.len();
        let flow = lines.try_for_each(&mut each);
        // A short read of a regular file is its end.
        if flow.is_break() || filled < buffer.len() || unfinished == filled {
            return Some(flow);
        }
        buffer.rotate_right(unfinished);
        kept = unfinished;
    }
}

/// FNV-1a, with a zero after each part.
pub fn digest<const N: usize>(parts: [&[u8]; N]) -> u64 {
    let bytes = parts.into_iter().flat_map(|part| part.iter().chain(&[0]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |sum, byte| {
        (sum ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}

fn recall(question: u64) -> Option<u64> {
    let [answer, mixed] = ANSWERS[(question >> 61) as usize].each_ref().map(|it| it.load(Relaxed));
    (answer ^ mixed == question).then_some(answer)
}

fn remember(question: u64, answer: u64) {
    let [kept, mixed] = &ANSWERS[(question >> 61) as usize];
    kept.store(answer, Relaxed);
    mixed.store(answer ^ question, Relaxed);
}

fn pack(found: &Found) -> u64 {
    let (length, kind, port) = match found.checkout {
        None => (0, 0, 0),
        Some((length, Verdict::Ask)) => (length, 1, 0),
        Some((length, Verdict::Likely(port))) => (length, 2, port),
        Some((length, Verdict::Sure(port))) => (length, 3, port),
    };
    let ([a, b], [c, d]) = ((length as u16).to_le_bytes(), port.to_le_bytes());
    u64::from_le_bytes([a, b, c, d, kind, found.is_exempt.into(), found.is_copy.into(), 0])
}

fn unpack(answer: u64, network: (u64, u64)) -> Found {
    let [a, b, c, d, kind, is_exempt, is_copy, _] = answer.to_le_bytes();
    let (length, port) = (u16::from_le_bytes([a, b]).into(), u16::from_le_bytes([c, d]));
    let checkout = match kind {
        0 => None,
        1 => Some((length, Verdict::Ask)),
        2 => Some((length, Verdict::Likely(port))),
        _ => Some((length, Verdict::Sure(port))),
    };
    Found { checkout, is_exempt: is_exempt != 0, is_copy: is_copy != 0, network }
}
