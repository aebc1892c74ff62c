//! Writing the table, which only the daemon does.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::ops::RangeInclusive;

use super::{Call, LONGEST_ROOT, Verdict};

/// This many entries keep a line shorter than the longest root.
const ENTRIES_PER_LINE: usize = 40;

pub struct Writer(Vec<u8>);

/// A verdict on some numbers.
pub struct Rule {
    trust: &'static str,
    number: u16,
    /// The sign and the number that follow, for a move or a range.
    rest: Option<(char, u16)>,
}

impl Rule {
    pub fn one(number: u16, verdict: Verdict) -> Self {
        let rest = match verdict {
            Verdict::Sure(port) | Verdict::Likely(port) if port != number => Some((':', port)),
            _ => None,
        };
        Self { trust: trust(verdict), number, rest }
    }

    /// Leaves these numbers as they are.
    pub fn range(numbers: RangeInclusive<u16>, verdict: fn(u16) -> Verdict) -> Self {
        let (number, last) = numbers.into_inner();
        Self { trust: trust(verdict(number)), number, rest: Some(('-', last)) }
    }
}

fn trust(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Sure(_) => "sure",
        Verdict::Likely(_) => "likely",
        Verdict::Ask => "ask",
    }
}

impl Writer {
    pub fn new((cookie, inode): (u64, u64)) -> Self {
        Self(format!("network {cookie} {inode}\n").into())
    }

    /// Names the programs whose `call` is never moved.
    pub fn except<'a>(&mut self, call: Call, programs: impl IntoIterator<Item = &'a str>) {
        for names in Vec::from_iter(programs).chunks(ENTRIES_PER_LINE) {
            self.0.extend(format!("{} except {}\n", call.name(), names.join(",")).bytes());
        }
    }

    /// Adds rules that are about different numbers. They overrule those that were added before.
    pub fn rules(&mut self, call: Call, rules: impl IntoIterator<Item = Rule>) {
        let mut rules = Vec::from_iter(rules);
        rules.sort_by_key(|rule| rule.trust);
        let alike = rules.chunk_by(|a, b| a.trust == b.trust);
        for line in alike.flat_map(|rules| rules.chunks(ENTRIES_PER_LINE)) {
            self.0.extend([call.name(), " ", line[0].trust].into_iter().flat_map(str::bytes));
            for Rule { number, rest, .. } in line {
                // Writing to a vector cannot fail.
                let _ = match rest {
                    Some((sign, rest)) => write!(self.0, " {number}{sign}{rest}"),
                    None => write!(self.0, " {number}"),
                };
            }
            self.0.push(b'\n');
        }
    }

    /// Gives a number to the Unix socket of one of the machine's databases.
    pub fn socket(&mut self, number: u16, path: &[u8]) {
        if path.len() <= LONGEST_ROOT && !path.contains(&b'\n') {
            self.0.extend([format!("socket {number} ").as_bytes(), path, b"\n"].concat());
        }
    }

    /// Says which numbers lead to the checkout's copies of databases.
    pub fn copies(&mut self, numbers: impl IntoIterator<Item = u16>) {
        numbers.into_iter().for_each(|number| self.0.extend(format!("copies {number}\n").bytes()));
    }

    /// Starts a project, whose own rules must come before its checkouts.
    pub fn project(&mut self) {
        self.0.extend(b"project\n");
    }

    /// Adds a checkout with its `rules`, unless its root does not fit on a line. Returns its lines.
    pub fn checkout(&mut self, root: &[u8], rules: impl FnOnce(&mut Self)) -> &[u8] {
        let start = self.0.len();
        if root.len() <= LONGEST_ROOT && !root.contains(&b'\n') {
            self.0.extend([b"checkout ", root, b"\n"].concat());
            rules(self);
        }
        &self.0[start..]
    }

    /// Adds a checkout's lines from an earlier table.
    pub fn repeat(&mut self, lines: &[u8]) {
        self.0.extend(lines);
    }

    /// Puts the edition after the first line.
    pub fn finish(mut self) -> Vec<u8> {
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.0);
        let second = self.0.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        self.0.splice(second..second, format!("edition {digest:016x}\n").into_bytes());
        self.0
    }
}
