//! The paths that do not answer. While one is listed, no scout is sent there.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_disk::mounts::Mount;

/// A mount may start to answer again without ever answering the scout that waits on it. So another
/// is sent after each of these times, when a request is about that path. Each may be stuck too,
/// which is why the list ends.
const RETRY_AFTER_SECONDS: [u64; 6] = [5, 30, 120, 900, 3600, 86_400];

#[derive(Default)]
pub struct Stalls(Vec<Stall>);

struct Stall {
    root: PathBuf,
    /// The mount that was there, if the root is one.
    mount: Option<Mount>,
    since: Instant,
    retries: usize,
}

fn mount_at<'a>(root: &Path, mounts: &'a [Mount]) -> Option<&'a Mount> {
    mounts.iter().rfind(|mount| mount.root == root)
}

impl Stalls {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.0.iter().map(|stall| stall.root.clone()).collect()
    }

    pub fn since(&self, root: &Path) -> Option<Instant> {
        self.0.iter().find(|stall| stall.root == root).map(|stall| stall.since)
    }

    pub fn note(&mut self, root: &Path, mounts: &[Mount], now: Instant) {
        if self.since(root).is_none() {
            tracing::warn!("{} does not answer", root.display());
            let mount = mount_at(root, mounts).cloned();
            self.0.push(Stall { root: root.into(), mount, since: now, retries: 0 });
        }
    }

    pub fn lift(&mut self, root: &Path) {
        for stall in self.0.extract_if(.., |stall| stall.root == root) {
            tracing::info!("{} answers again", stall.root.display());
        }
    }

    /// A mount that was detached by force keeps its scouts for good, but is in nobody's way.
    pub fn lift_unmounted(&mut self, mounts: &[Mount]) {
        self.0.retain(|stall| stall.mount.as_ref() == mount_at(&stall.root, mounts));
    }

    /// Whether another scout may be sent to `root` now. If so, that counts as done.
    pub fn take_retry(&mut self, root: &Path, now: Instant) -> bool {
        let Some(stall) = self.0.iter_mut().find(|stall| stall.root == root) else { return false };
        let waited = now.duration_since(stall.since);
        let due =
            RETRY_AFTER_SECONDS.iter().filter(|it| Duration::from_secs(**it) <= waited).count();
        std::mem::replace(&mut stall.retries, due) < due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_never_answers_costs_a_bounded_number_of_scouts() {
        let (mut stalls, root, start) = (Stalls::default(), Path::new("/nas"), Instant::now());
        stalls.note(root, &[], start);
        let week = (0..7 * 86_400).map(|second| start + Duration::from_secs(second));
        let retries = week.filter(|now| stalls.take_retry(root, *now)).count();
        assert_eq!(retries, RETRY_AFTER_SECONDS.len());
    }
}
