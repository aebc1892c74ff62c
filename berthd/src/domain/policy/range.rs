//! Inclusive ranges of port numbers.

use std::collections::BTreeSet;
use std::fmt;

use berth_proto::Port;
use berth_proto::text::excerpt;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Range {
    pub first: u16,
    pub last: u16,
}

impl Range {
    pub const ALL: Self = Self::new(1, u16::MAX);

    pub const fn new(first: u16, last: u16) -> Self {
        Self { first, last }
    }

    pub fn contains(self, port: Port) -> bool {
        (self.first..=self.last).contains(&port.get())
    }

    /// The narrowest range around the ports, if there are any.
    pub fn around(ports: &BTreeSet<Port>) -> Option<Self> {
        Some(Self::new(ports.first()?.get(), ports.last()?.get()))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub fn size(self) -> u32 {
        u32::from(self.last) - u32::from(self.first) + 1
    }

    pub fn ports(self) -> impl Iterator<Item = Port> {
        (self.first..=self.last).filter_map(Port::new)
    }

    /// The parts of this range that none of `taken` covers, lowest first.
    pub fn without(self, taken: &[Self]) -> Vec<Self> {
        taken.iter().fold(vec![self], |parts, cut| {
            parts.into_iter().flat_map(|part| part.cut(*cut)).flatten().collect()
        })
    }

    fn cut(self, cut: Self) -> [Option<Self>; 2] {
        [
            (cut.first > self.first).then(|| Self::new(self.first, self.last.min(cut.first - 1))),
            (cut.last < self.last).then(|| Self::new(self.first.max(cut.last + 1), self.last)),
        ]
    }
}

impl From<Port> for Range {
    fn from(port: Port) -> Self {
        Self::new(port.get(), port.get())
    }
}

impl TryFrom<String> for Range {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Word processors and wikis turn the hyphen into a dash.
        let (first, last) = text.split_once(['-', '–']).unwrap_or((&text, &text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(format!(
                "`{}` is not a range of ports: write LOW-HIGH, up to 65535, as in \"61000-61999\"",
                excerpt(&text)
            )),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::properties::seeded;

    fn range() -> impl Strategy<Value = Range> {
        (0u16..40, 0u16..40).prop_map(|(a, b)| Range::new(a.min(b), a.max(b)))
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_range_reads_back_as_written(range in range()) {
            prop_assert_eq!(Range::try_from(format!(" {range} ")), Ok(range));
        }

        #[test]
        fn subtraction_leaves_exactly_the_uncovered_ports(
            whole in range(),
            taken in prop::collection::vec(range(), 0..4),
        ) {
            let left: Vec<_> = whole.without(&taken).into_iter().flat_map(Range::ports).collect();
            let uncovered = |port: &Port| !taken.iter().any(|cut| cut.contains(*port));
            prop_assert_eq!(left, whole.ports().filter(uncovered).collect::<Vec<_>>());
        }
    }
}
