//! Compose stacks.

use berth_proto::Result;
use berth_proto::ops::{Done, RecordStack};

use super::Handle;
use crate::domain::seats::Need;
use crate::engine::Call;

impl Handle for RecordStack {
    fn handle(self, call: &Call) -> Result<Done> {
        call.write(Some(Need::Slot), |it| it.draft.record_stack(&it.caller, &self))?;
        Ok(Done {})
    }
}
