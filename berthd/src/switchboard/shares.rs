//! Sharing out the switchboard's descriptors, so that one checkout cannot starve another.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::registry::CheckoutId;

/// Listening sockets, the scouts and reading `/proc` need descriptors too.
const RESERVED: u64 = 96;
/// macOS refuses its own hard limit, so these are tried in turn.
const WANTED: [u64; 3] = [1 << 20, 1 << 16, 10_240];
/// How many connections of one checkout are dialled at once. The rest of a burst waits its turn.
const DIALS: usize = 16;

pub struct Shares {
    /// How many connections can be put through. Each takes two descriptors.
    capacity: usize,
    /// Limits the connections whose checkout is not yet known. Later ones wait in the kernel.
    unplaced: Arc<Semaphore>,
    /// Each open connection holds a reference to its checkout's turns, which also counts them.
    turns: RefCell<HashMap<CheckoutId, Rc<Semaphore>>>,
}

/// The room for one connection that has not been placed.
pub type Room = Option<OwnedSemaphorePermit>;

/// One of a checkout's open connections.
pub struct Share(pub Rc<Semaphore>);

impl Shares {
    /// Raises this process's limit on descriptors as far as it goes.
    pub fn of_this_process() -> Self {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((256, 256));
        let raise = |limit: &u64| setrlimit(Resource::RLIMIT_NOFILE, *limit, hard).is_ok();
        Self::new(WANTED.into_iter().map(|it| it.min(hard)).find(raise).unwrap_or(soft))
    }

    fn new(limit: u64) -> Self {
        let usable = usize::try_from(limit.saturating_sub(RESERVED)).unwrap_or(usize::MAX);
        let unplaced = (usable / 8).max(1);
        Self {
            capacity: usable.saturating_sub(unplaced) / 2,
            unplaced: Arc::new(Semaphore::new(unplaced)),
            turns: RefCell::default(),
        }
    }

    pub async fn wait_for_room(&self) -> Room {
        self.unplaced.clone().acquire_owned().await.ok()
    }

    /// A checkout may have three quarters of what the others have left, so some always remain for
    /// the next. The error is how many it has open.
    pub fn take(&self, checkout: &CheckoutId) -> Result<Share, usize> {
        let mut turns = self.turns.borrow_mut();
        turns.retain(|_, turns| Rc::strong_count(turns) > 1);
        let all: usize = turns.values().map(|turns| Rc::strong_count(turns) - 1).sum();
        let own = turns.entry(checkout.clone()).or_insert_with(|| Rc::new(Semaphore::new(DIALS)));
        let open = Rc::strong_count(own) - 1;
        if open < 3 * self.capacity.saturating_sub(all) {
            Ok(Share(own.clone()))
        } else {
            Err(open)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkout_that_takes_all_it_can_leaves_some_for_each_of_the_next() {
        let shares = Shares::new(1024);
        let take_all = |name: &str| {
            Vec::from_iter(std::iter::from_fn(|| shares.take(&CheckoutId(name.into())).ok()))
        };
        let taken = ["a", "b", "c"].map(take_all);
        assert_eq!(taken.each_ref().map(Vec::len), [305, 76, 19]);
        drop(taken);
        assert_eq!(take_all("c").len(), 305);
    }
}
