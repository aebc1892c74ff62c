//! Replies to recent writes, so that a retried request takes effect once.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A retry follows within seconds, so these bounds are far more than is needed.
const MOST_RECEIPTS: usize = 1024;
const MOST_BYTES: usize = 1 << 20;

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

    /// The commits whose receipts must go to make room for one more.
    pub fn surplus(&self) -> Vec<u64> {
        let mut bytes = 0;
        let newest_first = self.0.iter().rev().enumerate().skip_while(|(newer, (_, receipt))| {
            bytes += receipt.reply.get().len();
            newer + 1 < MOST_RECEIPTS && bytes < MOST_BYTES
        });
        newest_first.map(|(_, (commit, _))| *commit).collect()
    }

    pub fn push(&mut self, commit: u64, receipt: Receipt) {
        self.0.drain(..self.surplus().len());
        self.0.push_back((commit, receipt));
    }
}
