//! Replies to recent writes, so that a retried request takes effect once.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A receipt is kept for this many commits. A retry follows within seconds.
pub const WINDOW: u64 = 1024;
const MOST_BYTES: usize = 512 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    /// A digest of the request's id, sender and arguments.
    pub request: String,
    pub reply: Box<RawValue>,
}

/// Oldest first, each with the number of the commit that made it.
#[derive(Default)]
pub struct Receipts(VecDeque<(u64, Receipt)>);

impl Receipts {
    pub fn find(&self, request: &str) -> Option<&RawValue> {
        self.iter().find(|(_, it)| it.request == request).map(|(_, it)| &*it.reply)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(u64, Receipt)> {
        self.0.iter()
    }

    /// The commits whose receipts must go to make room for that of commit `next`.
    pub fn surplus(&self, next: u64) -> Vec<u64> {
        let mut bytes = 0;
        let newest_first = self.0.iter().rev().skip_while(|(commit, receipt)| {
            bytes += receipt.reply.get().len();
            commit + WINDOW > next && bytes < MOST_BYTES
        });
        newest_first.map(|(commit, _)| *commit).collect()
    }

    pub fn push(&mut self, commit: u64, receipt: Receipt) {
        self.0.drain(..self.surplus(commit).len());
        self.0.push_back((commit, receipt));
    }
}
