//! Whether `free` may signal what listens on a port.

use berth_proto::{Error, Port, Result};

use super::facts::{Ancestor, Lineage, Listener, Source};
use super::identity::Caller;
use super::ownership::is_from;
use super::registry::{Lease, Owner};
use super::world::World;

/// Programs that hold sockets on behalf of everything else.
const INDISPENSABLE: [&str; 3] = ["berthd", "systemd", "launchd"];

impl World<'_> {
    /// Refuses a port that `free` must leave alone. `containers_unknown` says that an engine
    /// exists but did not answer.
    pub fn permit_free(
        &self,
        caller: &Caller,
        port: Port,
        force: bool,
        containers_unknown: bool,
    ) -> Result<()> {
        let listeners = self.users_of(port);
        for listener in listeners.iter() {
            let (why, hint) = match &listener.source {
                Source::Switchboard { .. } => {
                    return Err(self.switchboard_refusal(port, "berth never signals that"));
                }
                Source::Container(container) => (
                    "berth never signals a container, or what forwards for one",
                    format!("Stop the container: {}", container.stop_command()),
                ),
                Source::Process { name, .. } if name != "ssh" || !containers_unknown => continue,
                Source::Forwarder { .. } | Source::Process { .. } => (
                    "it may forward for a container or run in one, and no engine says which",
                    "Find the container with `docker ps`, and stop it with `docker stop`.".into(),
                ),
                Source::Foreign { .. } => (
                    "berth never signals another user's process, or one that it cannot read",
                    "Ask its owner, or use another port.".into(),
                ),
            };
            let holder = self.describe(listener);
            return Err(Error::conflict(format!("{port} is held by {holder}: {why}")).hint(hint));
        }
        let rival = listeners.iter().find_map(|it| self.defender(caller, it, self.lease(port)));
        let why = match (&listeners[..], rival) {
            _ if force => return Ok(()),
            ([], _) | ([_], None) => return Ok(()),
            ([listener], Some(agent)) => format!(
                "{port} belongs to {}, which is still running: it is held by {}",
                agent.record(),
                self.describe(listener)
            ),
            (several, _) => {
                let holders: Vec<_> = several.iter().map(|it| self.describe(it)).collect();
                format!("{port} is held by unrelated processes: {}", holders.join("; "))
            }
        };
        Err(Error::conflict(why)
            .hint(format!("`berth free {port} --force` goes ahead regardless.")))
    }

    /// The other live agent whose server this is, or whose lease it serves.
    pub fn defender(
        &self,
        caller: &Caller,
        listener: &Listener,
        lease: Option<&Lease>,
    ) -> Option<Owner> {
        let served = lease.filter(|it| {
            !self.is_stale(it) && is_from(listener, it.checkout.as_ref()) != Some(false)
        });
        let mut agents =
            self.live_agent_of(listener).into_iter().chain(served.map(|it| it.owner.clone()));
        agents.find(|it| it.agent().is_some() && !self.registry.same_owner(it, &caller.owner))
    }

    /// Refuses a process that must never be signalled, forced or not.
    pub fn permit_signal(
        &self,
        port: Port,
        target: &Ancestor,
        is_foreign: bool,
        caller: &Lineage,
    ) -> Result<()> {
        let is_recorded = self.registry.sessions.iter().any(|it| it.process == Some(target.id));
        let what = if is_foreign {
            "another user's"
        } else if caller.includes(target.id) {
            "your own shell or one of its parents"
        } else if target.program.is_some() || is_recorded || target.named.contains(&target.id) {
            "an agent's own process"
        } else if target.id.pid == 1 || INDISPENSABLE.contains(&target.name.as_str()) {
            "a system process"
        } else {
            return Ok(());
        };
        let holder = format!("{} (pid {})", target.name, target.id.pid);
        Err(Error::conflict(format!("{port} is held by {holder}, which is {what}"))
            .hint("berth never signals that. Close the port from inside that program."))
    }
}
