//! What is done to a program that bypasses libc, when it is started.
//!
//! A file beside the library lists the programs that berth knows by name. A later line overrules
//! an earlier one.
//!
//! ```text
//! filter caddy,hugo
//! guide go,task
//! ```

use crate::table::{is_listed, split};

pub const FILE: &str = "programs";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It gets the filter.
    Filter,
    /// It gets the setting that puts the filter on what `go run` and `go test` start.
    Guide,
    /// It gets nothing, even if it lies in a checkout.
    Spare,
}

impl Treatment {
    fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Guide => "guide",
            Self::Spare => "spare",
        }
    }

    /// What one line of the file says of a program.
    pub fn by_line(line: &[u8], program: &[u8]) -> Option<Self> {
        let (name, list) = split(line, b' ');
        let mut all = [Self::Filter, Self::Guide, Self::Spare].into_iter();
        all.find(|it| it.name().as_bytes() == name && is_listed(program, list))
    }

    /// The line that gives this treatment to a few programs.
    #[cfg(not(as_library))]
    pub fn line<'a>(self, programs: impl Iterator<Item = &'a str>) -> String {
        format!("{} {}\n", self.name(), Vec::from_iter(programs).join(","))
    }
}
