//! Compose stacks.

use berth_proto::Result;
use berth_proto::ops::{Done, RecordStack, StackNames, Stacks};
use berth_proto::records::Containers;

use super::Handle;
use crate::domain::numbering::allotments::Need;
use crate::engine::Call;

impl Handle for RecordStack {
    fn handle(self, call: &Call) -> Result<Done> {
        call.write(Some(Need::Slot), |it| it.draft.record_stack(&it.caller, &self))?;
        Ok(Done {})
    }
}

impl Handle for Stacks {
    fn handle(self, call: &Call) -> Result<StackNames> {
        call.ask_engines();
        let is_known = call.engine.containers.facts().status == Containers::Known;
        call.read(|world| Ok(StackNames { is_known, ..world.stack_names(&call.caller) }))
    }
}
