//! Events: to the history on disk, and to whoever subscribes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use berth_disk::journal::Journal;
use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::events::{Event, EventKind};
use tokio::sync::broadcast;

use super::branches::LastBranches;

/// Two files of this size hold about 10,000 events.
const ROTATE_AT_BYTES: u64 = 2 << 20;
/// A subscriber that falls this far behind skips ahead, and is told to resync.
const BACKLOG: usize = 1024;

pub struct Feed {
    history: Journal,
    subscribers: broadcast::Sender<Arc<Event>>,
    published: AtomicU64,
    pub(super) branches: LastBranches,
}

impl Feed {
    pub fn new(paths: &Paths) -> Self {
        Self {
            history: Journal {
                path: paths.state.join("history.jsonl"),
                rotate_at: ROTATE_AT_BYTES,
            },
            subscribers: broadcast::Sender::new(BACKLOG),
            published: AtomicU64::new(0),
            branches: LastBranches::default(),
        }
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Arc<Event>> {
        self.subscribers.subscribe()
    }

    pub(super) fn has_subscribers(&self) -> bool {
        self.subscribers.receiver_count() > 0
    }

    /// How many events there have been. What was computed before it rose is out of date.
    pub fn published(&self) -> u64 {
        self.published.load(Ordering::Relaxed)
    }

    pub(super) fn publish(&self, events: Vec<Event>) {
        let kept: Vec<&Event> = events.iter().filter(|it| it.kind != EventKind::Changed).collect();
        if !kept.is_empty()
            && let Err(cause) = self.history.append(&kept)
        {
            tracing::warn!("cannot write the history: {cause}");
        }
        for event in events {
            self.branches.note(&event);
            self.published.fetch_add(1, Ordering::Relaxed);
            // An error only says that nobody subscribes.
            let _ = self.subscribers.send(Arc::new(event));
        }
    }

    /// Calls `each` with every past event, oldest first.
    pub(super) fn replay(&self, each: impl FnMut(Event)) -> Result<()> {
        self.history.each(each).cannot("read the history")
    }
}
