//! What omitted keys mean on this machine.

use super::range::Range;

pub const BASE: u16 = 10000;
pub const WORKTREE_MAX: u8 = 9;
pub const TTL_HOURS: f64 = 8.0;
pub const THROWAWAY: [&str; 1] = ["**/.claude/worktrees/agent-*"];
pub const RESERVED_RANGES: [Range; 2] = [Range::new(0, 1023), Range::new(4000, 4999)];
pub const RESERVED_PORTS: [u16; 2] = [5000, 7000];
pub const LINT: [u16; 6] = [11211, 11434, 15672, 16686, 19999, 27017];
pub const IGNORE_PROCESSES: [&str; 1] = ["rapportd"];

const UNPRIVILEGED: Range = Range::new(1024, u16::MAX);
/// Fewer projects or ports than these are not worth staying out of the ephemeral range for.
const FEWEST_PROJECTS: u8 = 3;
const SMALLEST_POOL: u32 = 500;

/// The defaults that differ between systems, because their ephemeral ranges do.
#[derive(Clone, Copy, Debug)]
pub struct System {
    pub ephemeral: Range,
    pub project_max: u8,
    pub dynamic: Range,
    pub overflow: Range,
}

impl System {
    #[cfg(any(target_os = "linux", test))]
    pub const LINUX: Self = Self {
        ephemeral: Range::new(32768, 60999),
        project_max: 21,
        dynamic: Range::new(61000, 61999),
        overflow: Range::new(62000, 65535),
    };

    #[cfg(any(target_os = "macos", test))]
    pub const MACOS: Self = Self {
        ephemeral: Range::new(49152, 65535),
        project_max: 29,
        dynamic: Range::new(40000, 41999),
        overflow: Range::new(42000, 48999),
    };

    /// The highest project number whose blocks stay clear of explicit pools and, if enough
    /// are left, of the ephemeral range.
    pub fn project_max(&self, base: u16, pools: &[Range]) -> u8 {
        let highest = |avoid: &[Range]| {
            (FEWEST_PROJECTS..=self.project_max).rev().find(|max| {
                let blocks = blocks(base, *max);
                blocks.size() == 1000 * (u32::from(*max) + 1)
                    && !avoid.iter().any(|range| range.overlaps(blocks))
            })
        };
        highest(&[pools, &[self.ephemeral]].concat())
            .or_else(|| highest(pools))
            .or_else(|| highest(&[]))
            .unwrap_or(FEWEST_PROJECTS)
    }

    /// `usual` if nothing in `taken` is in its way; else the top of the highest gap.
    pub fn pool(&self, usual: Range, taken: &[Range]) -> Range {
        let fit = |avoid: &[Range]| {
            let roomy =
                |gaps: Vec<Range>| gaps.into_iter().rfind(|gap| gap.size() >= SMALLEST_POOL);
            let gap = roomy(usual.without(avoid)).or_else(|| roomy(UNPRIVILEGED.without(avoid)))?;
            let first = gap.last.saturating_sub(usual.last - usual.first).max(gap.first);
            Some(Range::new(first, gap.last))
        };
        fit(&[taken, &[self.ephemeral]].concat()).or_else(|| fit(taken)).unwrap_or(usual)
    }
}

/// The ports of projects 0 to `project_max`.
pub fn blocks(base: u16, project_max: u8) -> Range {
    let last = u32::from(base) + 1000 * u32::from(project_max) + 999;
    Range::new(base, u16::try_from(last).unwrap_or(u16::MAX))
}
