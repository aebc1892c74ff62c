//! Questions.

use std::collections::VecDeque;

use berth_proto::Result;
use berth_proto::audit::AuditEntry;
use berth_proto::events::Event;
use berth_proto::ops::{
    Audit, Check, Env, Environment, Exported, Exports, History, Ls, PolicyView, ShowPolicy, Who,
};
use berth_proto::records::{Containers, PortRecord, Report};

use super::Handle;
use crate::domain::facts::Listener;
use crate::domain::facts::containers::Inventory;
use crate::domain::identity::Caller;
use crate::domain::numbering::allotments::Need;
use crate::domain::world::World;
use crate::engine::Call;

impl Handle for Check {
    fn handle(self, call: &Call) -> Result<Report> {
        with_report(&self, call, &call.caller, |_, report| report)
    }
}

/// Makes the report for `caller`, and lets `answer` add to it from the same look at the machine.
pub(super) fn with_report<T>(
    check: &Check,
    call: &Call,
    caller: &Caller,
    answer: impl FnOnce(&World, Report) -> T,
) -> Result<T> {
    let (engine, policy) = (call.engine, &call.loaded.policy);
    engine.follow_keepers();
    let mut warnings = Vec::new();
    let (inventory, status) = if check.no_docker {
        (Inventory::default(), Containers::Skipped)
    } else {
        call.ask_engines();
        let facts = engine.containers.facts();
        warnings.extend(facts.silent.iter().map(|socket| call.containers_unknown(socket)));
        (facts.inventory, facts.status)
    };
    let snapshot = call.snapshot(policy, &call.registry).with_inventory(inventory);
    let world = World::new(policy, &call.registry, &snapshot);
    warnings.extend(world.stack_warnings(caller));
    warnings.extend(world.data_warnings());
    let project = caller.checkout.as_ref().and_then(|checkout| world.project_of(checkout));
    warnings.extend(project.and_then(|project| world.declaration_warning(project)));
    let mut report = world.report(caller, warnings, status);
    // The report itself may have been the first to meet a path that does not answer.
    report.warnings.splice(..0, call.standing_warnings());
    let answer = answer(&world, report);
    snapshot.verify().map(|()| answer)
}

impl Handle for Ls {
    fn handle(self, call: &Call) -> Result<Vec<PortRecord>> {
        // The hooks ask about their own checkout, and have no time to wait for an engine.
        if !self.here {
            call.ask_engines();
        }
        call.warn_of_missed_engines();
        call.read(|world| world.list(&call.caller, &self))
    }
}

impl Handle for Who {
    fn handle(self, call: &Call) -> Result<PortRecord> {
        about_port(call, |world| Ok(world.record(&call.caller, self.port)), |record| record)
    }
}

/// Gives an answer that has the record of one port. It is made again if that record shows that
/// the container engines or the switchboard must first catch up.
pub(super) fn about_port<T>(
    call: &Call,
    answer: impl Fn(&World) -> Result<T>,
    record_in: impl Fn(&T) -> &PortRecord,
) -> Result<T> {
    let (mut answered, concerns_engines) = call.read(|world| {
        let is_containers = |it: &Listener| it.container().is_some() || it.may_be_containers();
        let answered = answer(world)?;
        let concerns_engines = world.users_of(record_in(&answered).port).iter().any(is_containers);
        Ok((answered, concerns_engines))
    })?;
    if concerns_engines {
        call.ask_engines();
        answered = call.read(&answer)?;
    }
    call.warn_of_missed_engines();
    // `wait` asks this, and its caller goes on to connect to the number.
    let record = record_in(&answered);
    let is_served =
        !record.routes.is_empty() || (record.moved_from.is_some() && record.live.is_some());
    if is_served { call.read_routed(answer) } else { Ok(answered) }
}

impl Handle for Env {
    fn handle(self, call: &Call) -> Result<Environment> {
        call.write(Some(Need::PortsIfKnown), |it| {
            let allotment = it.draft.require_allotment(&it.caller, Need::PortsIfKnown)?;
            Ok(it.draft.world().environment(&allotment))
        })
    }
}

impl Handle for Exports {
    fn handle(self, call: &Call) -> Result<Exported> {
        let exported =
            call.write(Some(Need::PortsIfKnown), |it| {
                let allotment = it.draft.allot(&it.caller, Need::PortsIfKnown)?;
                // An agent's shell asks this before each command, and its browser goes where it
                // works.
                let session = it.caller.owner.agent().and_then(|it| it.session.as_ref());
                let session = session.and_then(|id| it.draft.registry.sessions.get(id));
                if allotment.as_ref().zip(session).is_some_and(|(allotment, it)| {
                    it.checkout.as_ref() != Some(&allotment.checkout.id)
                }) {
                    it.draft.hear_from(&it.caller);
                }
                Ok(it.draft.world().exported(allotment.as_ref()))
            });
        call.engine.publish_checkouts();
        exported
    }
}

impl Handle for ShowPolicy {
    fn handle(self, call: &Call) -> Result<PolicyView> {
        let loaded = call.engine.policy.refreshed();
        Ok(loaded.policy.view(&call.engine.paths.policy, loaded.exists(), loaded.broken.clone()))
    }
}

impl Handle for History {
    fn handle(self, call: &Call) -> Result<Vec<Event>> {
        call.engine.look();
        let mut events = VecDeque::new();
        call.engine.feed.replay(|event| {
            if self.port.is_none() || event.port == self.port {
                events.push_back(event);
            }
            if self.limit.is_some_and(|limit| events.len() > limit) {
                events.pop_front();
            }
        })?;
        Ok(events.into())
    }
}

impl Handle for Audit {
    fn handle(self, call: &Call) -> Result<Vec<AuditEntry>> {
        berth_disk::audit::read(&call.engine.paths)
    }
}
