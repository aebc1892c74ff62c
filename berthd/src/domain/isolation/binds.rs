//! Which port a process of an isolated checkout gets when it binds a number.

use berth_programs::kinds::is_debugger_port;
use berth_proto::events::EventKind;
use berth_proto::ops::Redirect;
use berth_proto::records::Kind;
use berth_proto::roles::{by_customary_port, speaks_http};
use berth_proto::text::printable;
use berth_proto::{Name, Port, Result};
use sha2::{Digest, Sha256};

use crate::domain::draft::Draft;
use crate::domain::facts::{Lineage, Listener};
use crate::domain::identity::Caller;
use crate::domain::policy::{FIRST_UNPRIVILEGED, Project};
use crate::domain::registry::{Allotment, Lease, Run};
use crate::domain::world::World;

/// The process that binds.
pub struct Binder<'a> {
    pub caller: &'a Caller,
    pub lineage: &'a Lineage,
    /// The `berth run` that it is under.
    pub run: Option<&'a Run>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Placement {
    /// The number is none of berth's business.
    Stays,
    /// It gets this port of the checkout's, which may be the very number.
    At(Port),
    /// It gets a new port from the dynamic pool.
    Pool,
}

impl<'a> World<'a> {
    /// The first rule that matches wins.
    fn placement(&self, binder: &Binder, allotment: &Allotment, number: Port) -> Placement {
        let Some(project) = self.isolated_project(&allotment.checkout) else {
            return Placement::Stays;
        };
        // A person owns the leases of all their checkouts, but only a dynamic one may roam.
        let roams = self.lease(number).is_some_and(|lease| {
            self.registry.same_owner(&lease.owner, &binder.caller.owner)
                && lease.kind == Some(Kind::Dynamic)
                && lease.moved_from.is_none()
        });
        if self.is_own_port(allotment, number) {
            return Placement::At(number);
        }
        if roams || self.is_shared(number) {
            return Placement::Stays;
        }
        let of_app = self.port_of_app(binder, project, allotment, number);
        if let Some(port) = of_app.or_else(|| self.moved_to(allotment, number)) {
            return if self.has_stranger(allotment, port) {
                Placement::Pool
            } else {
                Placement::At(port)
            };
        }
        if self.is_systems(number) || self.is_machines(number) {
            return Placement::Stays;
        }
        self.port_of_run(binder, project, allotment, number).map_or(Placement::Pool, Placement::At)
    }

    /// Whether the numbering or a lease gives this port to the checkout.
    pub(super) fn is_own_port(&self, allotment: &Allotment, port: Port) -> bool {
        self.belongs_to(self.assignment(port), &allotment.checkout) == Some(true)
            || self
                .lease(port)
                .is_some_and(|it| it.checkout.as_ref() == Some(&allotment.checkout.id))
    }

    /// Whether it is a privileged port, or one that the system gives to outgoing connections.
    pub(super) fn is_systems(&self, number: Port) -> bool {
        number.get() < FIRST_UNPRIVILEGED || self.policy.ephemeral.contains(number)
    }

    /// Whether a program outside every checkout holds the number, as the machine's Postgres does.
    fn is_machines(&self, number: Port) -> bool {
        let listeners = self.probe.listeners(number);
        let mut others = listeners.iter().filter(|it| !it.is_switchboard());
        others.any(|it| self.checkout_of(it).is_none() && !self.is_other_users(it))
    }

    /// The role that `apps` gives the binder's directory.
    fn app_of(&self, binder: &Binder, allotment: &Allotment) -> Option<Name> {
        self.app_role(&allotment.checkout, &self.probe.location(binder.caller.process?).cwd?)
    }

    /// Two apps may ask for one number, as two Vites do, and `usual` can name only one of them.
    /// Whichever comes first gets its own role's port, and the other goes on to the next number.
    fn port_of_app(
        &self,
        binder: &Binder,
        project: &Project,
        allotment: &Allotment,
        number: Port,
    ) -> Option<Port> {
        let named = project.usual.get(&number).filter(|_| may_be_contested(project, number))?;
        let app = self.app_of(binder, allotment);
        let app = app.filter(|app| app == named || project.usual_port(app).is_none())?;
        let is_served = self.moved_to(allotment, number).is_some_and(|port| self.is_bound(port));
        self.port_of(allotment, &app).filter(|port| !is_served && !self.is_bound(*port))
    }

    /// Whether the role has a usual port that no other app has taken.
    fn has_number(&self, project: &Project, allotment: &Allotment, role: &Name) -> bool {
        let port = project.usual_port(role).and_then(|number| self.moved_to(allotment, number));
        port.is_some_and(|port| self.assignment(port).role().is_none_or(|it| it == role))
    }

    /// The port of the binder's run, if a number that is not a usual one may have it.
    fn port_of_run(
        &self,
        binder: &Binder,
        project: &Project,
        allotment: &Allotment,
        number: Port,
    ) -> Option<Port> {
        let run = binder.run.filter(|run| run.checkout.as_ref() == Some(&allotment.checkout.id))?;
        let port = run.port.filter(|port| !self.is_bound(*port))?;
        let has_usual =
            run.role.as_ref().is_some_and(|role| self.has_number(project, allotment, role));
        // Another number has the port, or another command is about to listen there.
        let is_promised = self.lease(port).is_some_and(|lease| {
            let is_anothers = !self.registry.same_owner(&lease.owner, &run.owner);
            self.blocks(lease) && (lease.moved_from.is_some() || is_anothers)
        });
        let arguments =
            binder.caller.process.map(|it| self.probe.arguments(it)).unwrap_or_default();
        let is_database = customary_role(&arguments, number).is_some_and(|it| !speaks_http(&it));
        let is_other_app = self.app_of(binder, allotment).is_some_and(|app| Some(app) != run.role);
        let is_aside = is_debugger_port(&arguments, number.get())
            || (!run.is_typed && (is_database || is_other_app));
        (!has_usual && !is_promised && !is_aside).then_some(port)
    }

    /// Each checkout and number starts its search at a place of its own in the pool. So a server
    /// that comes back gets its old port, and a port that was just given up does not go to a
    /// neighbour while a mover is still acting on the older table.
    fn pool_port(&self, allotment: &Allotment, number: Port) -> Result<Port> {
        let pool = self.policy.dynamic;
        let digest = Sha256::digest(format!("{} {number}", allotment.checkout.id));
        let offset = u32::from(u16::from_be_bytes([digest[0], digest[1]])) % pool.size();
        let ahead = pool.ports().skip(offset as usize).chain(pool.ports());
        let is_free =
            |port: &Port| self.registry.leases.get(port).is_none() && self.is_unclaimed(*port);
        match ahead.take(pool.size() as usize).find(is_free) {
            Some(port) => Ok(port),
            None => self.dynamic_ports(1).map(|ports| ports.first().copied().unwrap_or(number)),
        }
    }

    /// The role that a server on a pool port plays, so that `url` and `wait` find it by that.
    fn role_in_pool(&self, binder: &Binder, allotment: &Allotment, number: Port) -> Option<Name> {
        let project = self.project_of(&allotment.checkout)?;
        let guess = || {
            let process = binder.caller.process?;
            let arguments = self.probe.arguments(process);
            let by_custom = customary_role(&arguments, number);
            let database = by_custom.clone().filter(|role| !speaks_http(role));
            let role = database.or_else(|| self.app_of(binder, allotment)).or(by_custom)?;
            let mut others = self.leases_of(allotment).filter(|it| it.moved_from != Some(number));
            let is_played = self.has_number(project, allotment, &role)
                || self.is_bound(self.port_of(allotment, &role)?)
                || others.any(|it| it.role.as_ref() == Some(&role));
            (!is_played && !is_debugger_port(&arguments, number.get())).then_some(role)
        };
        project.usual.get(&number).cloned().or_else(guess)
    }

    /// The answer to a bind that gets `port`, with its lines for a person.
    pub fn redirect(&self, number: Port, port: Port) -> Redirect {
        let role = self.assignment(port).role().or_else(|| self.lease(port)?.role.as_ref());
        let is_database = role.is_some_and(|role| !speaks_http(role));
        let address = if is_database { format!("localhost:{port}") } else { port.url() };
        let rival = self.occupant(port).filter(|_| port != number).map(|rival| {
            let line =
                format!("port {number} of this checkout is in use by {}", self.describe(&rival));
            printable(&line).into()
        });
        let note = match role {
            _ if port != number => Some(format!("port {number} of this checkout is at {address}")),
            Some(role) if self.assignment(port).is_checkouts() => {
                Some(format!("this checkout's {role} server is at {address}"))
            }
            _ => None,
        };
        Redirect { port: port.get(), note, rival }
    }
}

/// Whether the number is one app's usual port, while another app has none and so may ask for it
/// too.
pub(super) fn may_be_contested(project: &Project, number: Port) -> bool {
    let apps = || project.apps.values();
    project.usual.get(&number).is_some_and(|role| apps().any(|app| app == role))
        && apps().any(|app| project.usual_port(app).is_none())
}

/// The role that a number, or else the program that binds it, usually has.
fn customary_role(arguments: &[String], number: Port) -> Option<Name> {
    let by_tool = || {
        let name = berth_programs::process_name("", arguments);
        berth_programs::all()
            .filter(|tool| tool.name == name)
            .find_map(|tool| Some(tool.server()?.role))
    };
    by_customary_port(number.get()).or_else(by_tool)?.parse().ok()
}

impl Draft<'_> {
    /// Returns the port to bind, and leases it if it is the checkout's.
    pub fn bind(&mut self, binder: &Binder, allotment: &Allotment, number: Port) -> Result<Port> {
        let world = self.world();
        let port = match world.placement(binder, allotment, number) {
            Placement::Stays => return Ok(number),
            Placement::At(port) => port,
            Placement::Pool => world.pool_port(allotment, number)?,
        };
        // The last server on this number may have been another app's, so the role is found anew.
        let is_in_pool = port != number && world.assignment(port).role().is_none();
        let role = is_in_pool.then(|| world.role_in_pool(binder, allotment, number)).flatten();
        let is_outdated = |it: &&Lease| it.moved_from == Some(number) && it.port != port;
        let outdated =
            Vec::from_iter(world.leases_of(allotment).filter(is_outdated).map(|it| it.port));
        self.end_moves(&outdated);
        self.lease_at_bind(binder, allotment, port, Some(number).filter(|it| *it != port), role);
        Ok(port)
    }

    fn lease_at_bind(
        &mut self,
        Binder { caller, lineage, run }: &Binder,
        allotment: &Allotment,
        port: Port,
        moved_from: Option<Port>,
        role: Option<Name>,
    ) {
        let world = self.world();
        // A daemon may have erased its markers by now, and left its ancestors.
        let is_proven = lineage.provenance(&self.registry).proven().is_some();
        let owner = run.filter(|_| !is_proven).map_or(&caller.owner, |run| &run.owner);
        let command = run.map(|run| run.process).filter(|it| self.probe.is_running(*it));
        let command = command.or(caller.process);
        // A claim stays, and so does the lease of a server that has the port or is being restarted.
        let stays = |lease: &&Lease| {
            let is_restart = caller.is_human() || self.registry.same_owner(&lease.owner, owner);
            world.blocks(lease) && (lease.process.is_none() || is_restart)
        };
        // A bind does not wait for a slow daemon, so its own server may be listening by now.
        let is_binders = |listener: &Listener| {
            let own = listener.lineage().zip(caller.process);
            world.lease(port).is_none_or(|lease| !world.blocks(lease))
                && own.is_some_and(|(lineage, binder)| lineage.includes(binder))
        };
        let is_taken = !self.probe.listeners(port).iter().all(is_binders);
        match world.lease(port).filter(|lease| is_taken || stays(lease)) {
            Some(lease) => {
                let mut lease =
                    Lease { moved_from: moved_from.or(lease.moved_from), ..lease.clone() };
                if !is_taken && command.is_some_and(|new| lease.commands().all(|it| it != new)) {
                    lease.guests.retain(|guest| self.probe.is_running(*guest));
                    lease.guests.extend(command);
                }
                self.registry.leases.put(lease);
            }
            // The bind is about to fail, and the server that has the port is not the binder's.
            None if is_taken => {}
            None => {
                let fresh = world.new_lease(caller, Some(allotment), port);
                let lease = Lease {
                    owner: owner.clone(),
                    process: command,
                    role: fresh.role.clone().or(role),
                    since: run.map_or(fresh.since, |run| run.process.started),
                    expires: None,
                    moved_from,
                    ..fresh
                };
                self.replace_lease(lease, EventKind::Claimed);
            }
        }
    }

    /// Ends the moves to these ports. A lease that someone asked for stays.
    pub fn end_moves(&mut self, ports: &[Port]) {
        for port in ports {
            let Some(lease) = self.registry.leases.get(port).cloned() else { continue };
            let is_typed_for = |run: &Run| {
                run.is_typed && run.port == Some(*port) && self.probe.is_running(run.process)
            };
            if lease.process.is_none()
                || lease.adopted
                || self.registry.runs.iter().any(is_typed_for)
            {
                self.registry.leases.put(Lease { moved_from: None, ..lease });
            } else {
                self.drop_lease(&lease, EventKind::Released, "ended with its server");
            }
        }
    }
}
