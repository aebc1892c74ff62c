//! What each operation does. None checks who may: the gate has done so.

mod daemon;
mod data;
mod isolation;
mod leases;
mod overview;
mod projects;
mod reads;
mod stacks;

use berth_proto::Result;
use berth_proto::ops::Operation;

use super::Call;

pub trait Handle: Operation {
    /// Whether the answer depends on the caller's directory. If not, that is never looked at.
    const HAS_DIRECTORY: bool = true;

    fn handle(self, call: &Call) -> Result<Self::Reply>;

    /// For an operation of the own-repository tier: whether this request would write to the
    /// project's table. One that would not is open from anywhere.
    fn writes_project(&self, _: &Call) -> bool {
        true
    }
}
