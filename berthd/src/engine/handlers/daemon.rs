//! The daemon itself, and agent sessions.

use berth_proto::ops::{
    Authorize, Compact, Compacted, DaemonStatus, Done, Greeting, Hello, Reach, SessionEnd,
    SessionFacts, SessionStart, SessionUpdate, Started, Status, Stop, Stopping,
};
use berth_proto::{Result, wire};

use super::Handle;
use crate::domain::numbering::allotments::Need;
use crate::engine::Call;
use crate::observe::lineage;
use crate::observe::looks::questions::PresenceOf;
use crate::observe::platform::Platform;

/// Each costs a look at its ancestors.
const MOST_JOBS: usize = 64;

impl Handle for Hello {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, _: &Call) -> Result<Greeting> {
        Ok(Greeting {
            version: wire::version().into(),
            protocol: wire::PROTOCOL,
            pid: std::process::id(),
        })
    }
}

impl Handle for Status {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, call: &Call) -> Result<DaemonStatus> {
        let (engine, containers) = (call.engine, call.engine.containers.facts());
        // This finds the checkouts that do not answer, for the warnings below.
        call.registry
            .allotments
            .iter()
            .for_each(|allotment| call.looks.expect(&PresenceOf(allotment.checkout.clone())));
        call.looks.gather();
        Ok(DaemonStatus {
            version: wire::version().into(),
            protocol: wire::PROTOCOL,
            pid: std::process::id(),
            started: engine.started,
            socket: engine.paths.socket().to_string_lossy().into(),
            policy: engine.paths.policy.to_string_lossy().into(),
            scanner: engine.scanner.host.method().into(),
            containers: containers.status,
            engines: containers.sockets.iter().map(|it| it.to_string_lossy().into()).collect(),
            activated: engine.activated,
            leases: engine.view(|world| world.leases().count())?,
            warnings: call.standing_warnings(),
        })
    }
}

impl Handle for Stop {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, call: &Call) -> Result<Stopping> {
        call.engine.stop();
        let lists =
            wire::ACTOR_LISTS.iter().filter_map(|it| Some(((*it).into(), std::env::var(it).ok()?)));
        Ok(Stopping { pid: std::process::id(), inherit: lists.collect() })
    }
}

impl Handle for Authorize {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, _: &Call) -> Result<Done> {
        Ok(Done {})
    }
}

impl Handle for Reach {
    fn handle(self, call: &Call) -> Result<Done> {
        call.require_seen().map(|()| Done {})
    }
}

impl Handle for Compact {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, call: &Call) -> Result<Compacted> {
        let bytes_before = call.engine.store.lock().bytes();
        let swept = call.engine.keep_house()?;
        let mut store = call.engine.store.lock();
        store.compact()?;
        Ok(Compacted {
            dropped_leases: swept.leases,
            returned_ports: swept.ports,
            dropped_sessions: swept.sessions,
            bytes_before,
            bytes_after: store.bytes(),
        })
    }
}

impl Handle for SessionStart {
    fn handle(self, call: &Call) -> Result<Started> {
        let id = self.session_id.as_deref();
        let start = |need| {
            call.write(need, |it| {
                let allotment =
                    need.map(|need| it.draft.allot(&it.caller, need)).transpose()?.flatten();
                it.draft.start_session(&it.caller.in_hook(id, &call.lineage));
                let world = it.draft.world();
                let busy = !world.ports_here(&it.caller).is_empty() || world.has_runs(&it.caller);
                Ok(Started { exported: world.exported(allotment.as_ref()), busy })
            })
        };
        // The session is recorded even if its checkout can have no ports just now.
        start(Some(Need::PortsIfKnown)).or_else(|error| {
            call.warn(error.message);
            start(None)
        })
    }
}

impl Handle for SessionEnd {
    fn handle(self, call: &Call) -> Result<Done> {
        call.write(None, |it| {
            it.draft.end_session(&it.caller.in_hook(self.session_id.as_deref(), &call.lineage));
            Ok(Done {})
        })
    }
}

impl Handle for SessionUpdate {
    fn handle(self, call: &Call) -> Result<SessionFacts> {
        let host = &call.engine.scanner.host;
        let jobs = self.jobs.iter().take(MOST_JOBS).map(|pid| lineage::read(host, *pid));
        let jobs: Vec<_> = jobs.collect();
        if self.unbriefed || !jobs.is_empty() {
            call.write(None, |it| {
                it.draft.take_jobs(&it.caller, &jobs);
                if self.unbriefed {
                    it.draft.forget_briefing(&it.caller);
                }
                Ok(())
            })?;
        }
        let process = call.caller.owner.agent().and_then(|agent| agent.process);
        let directory = process.and_then(|it| call.looks.directory_of(host, it.pid));
        Ok(SessionFacts {
            briefed: !self.unbriefed && call.read(|world| Ok(world.is_briefed(&call.caller)))?,
            directory: directory.map(|it| it.path.to_string_lossy().into()),
        })
    }
}
