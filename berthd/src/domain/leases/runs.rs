//! Starting a command with `berth run`: its role, its `PORT`, and whether it is up already.

use std::path::Path;

use berth_proto::events::EventKind;
use berth_proto::ops::{self, Launch, RunPort, Start};
use berth_proto::text::shorten;
use berth_proto::{Error, Name, Port, Result};

use crate::domain::draft::Draft;
use crate::domain::facts::{Lineage, Listener};
use crate::domain::identity::Caller;
use crate::domain::isolation::Binder;
use crate::domain::numbering::allotments::Need;
use crate::domain::registry::{Allotment, Layout, Lease, Run};
use crate::domain::world::World;

const NAME_CHARS: usize = 80;

impl<'a> World<'a> {
    /// The innermost run among a process's ancestors, unless a shared host lies between them.
    pub fn run_above(&self, lineage: &Lineage) -> Option<&'a Run> {
        lineage.below_host().iter().find_map(|it| self.registry.runs.of_process(it.id))
    }

    /// Whether the caller's repository must be scanned and added before a command starts in it.
    fn wants_registering(&self, caller: &Caller) -> bool {
        let checkout =
            caller.checkout.as_ref().filter(|checkout| checkout.layout != Layout::BareRoot);
        checkout.is_some_and(|checkout| match self.project_of(checkout) {
            Some(project) => project.isolate && !project.has_usual,
            // A submodule is part of the project around it.
            None => self.checkout_around(&checkout.root, Some(checkout)).is_none(),
        })
    }

    /// This checkout's server that makes a new run needless or impossible: the same command's, or
    /// the one on the port that `--role` asks for.
    pub fn server_in_the_way(&self, caller: &Caller, request: &ops::Run) -> Option<Listener> {
        let allotment = self.registry.allotments.get(&caller.checkout.as_ref()?.id)?;
        match &request.port {
            RunPort::Dynamic | RunPort::NoClaim => None,
            RunPort::Role(role) => {
                let it = self.situation(self.port_of(allotment, role)?);
                it.listeners.iter().find(|listener| self.serves(caller, &it, listener)).cloned()
            }
            RunPort::Default => {
                let mut same = self.registry.runs.iter().filter(|run| {
                    run.command == request.command
                        && run.checkout.as_ref() == Some(&allotment.checkout.id)
                        && run.cwd.as_deref() == caller.directory.as_deref()
                        && run.id != request.id
                });
                same.find_map(|run| self.server_of(run, allotment))
            }
        }
    }

    fn server_of(&self, run: &Run, allotment: &Allotment) -> Option<Listener> {
        let is_for_run = |lease: &&Lease| lease.commands().any(|it| it == run.process);
        let leased = self.leases_of(allotment).filter(is_for_run).map(|lease| lease.port);
        let leased = Vec::from_iter(leased);
        let ports = run.port.filter(|_| self.probe.is_running(run.process));
        let is_runs = |listener: &Listener| match listener.lineage() {
            Some(lineage) if lineage.includes(run.process) => true,
            // A server that forked into the background has left the run's process.
            _ => leased.contains(&listener.port) && !self.probe.is_running(run.process),
        };
        let ports = ports.into_iter().chain(leased.iter().copied());
        ports.flat_map(|port| self.probe.listeners(port).to_vec()).find(is_runs)
    }

    fn already_up(&self, caller: &Caller, server: &Listener) -> Error {
        let (record, port) = (self.record(caller, server.port), server.port);
        let restart = match &record.command {
            Some(command) if record.mine => {
                format!("To restart it, first run `{}`.", command.kill())
            }
            _ if record.left_behind => {
                format!(
                    "It was left behind: `berth who {port}` says how to take it over or stop it."
                )
            }
            _ if record.mine && caller.is_human() && record.container.is_none() => {
                format!("To restart it, first run `berth free {port} --tree`.")
            }
            _ => format!("`berth who {port}` says whose it is."),
        };
        let (address, holder) = (record.address(), self.holder(server).process());
        Error::conflict(format!("this checkout's server is already up at {address}: {holder}"))
            .hint(format!("Use it as it is. {restart}"))
    }
}

impl Draft<'_> {
    /// Prepares the caller to become a command.
    pub fn run(
        &mut self,
        caller: &Caller,
        lineage: &Lineage,
        request: &ops::Run,
    ) -> Result<Launch> {
        if request.may_register && self.world().wants_registering(caller) {
            return Ok(Launch::Unregistered);
        }
        self.revive(caller);
        let allotment = self.allot(caller, Need::Ports)?;
        let world = self.world();
        if let Some(server) = world.server_in_the_way(caller, request) {
            return Err(world.already_up(caller, &server));
        }
        let (role, mut port) = self.role_and_port(caller, allotment.as_ref(), &request.port)?;
        let project =
            allotment.as_ref().and_then(|allotment| world.isolated_project(&allotment.checkout));
        let is_isolated = project.is_some();
        let has_usual =
            project.zip(role.as_ref()).is_some_and(|(it, role)| it.usual_port(role).is_some());

        let claims = !matches!(request.port, RunPort::NoClaim);
        let is_typed = matches!(request.port, RunPort::Role(_) | RunPort::Dynamic);
        let run = caller.process.map(|process| Run {
            id: request.id,
            process,
            owner: caller.owner.clone(),
            checkout: allotment.as_ref().map(|allotment| allotment.checkout.id.clone()),
            cwd: caller.directory.as_deref().map(Into::into),
            command: request.command.clone(),
            role: role.filter(|_| claims),
            port: port.filter(|_| claims),
            is_typed,
            name: shorten(&request.name, NAME_CHARS).into(),
            root: allotment.as_ref().map(|allotment| allotment.checkout.root.clone()),
            above: lineage.0.iter().skip(1).map(|it| it.id.pid).chain([1]).collect(),
            log: request.log.as_deref().map(|it| Path::new(it).into()),
            started: self.probe.now(),
            ended: None,
        });
        // A log has the output of only the latest start.
        if let Some(log) = run.as_ref().and_then(|run| run.log.as_ref()) {
            let earlier = self.registry.runs.clone();
            for run in earlier.iter().filter(|it| it.log.as_ref() == Some(log)) {
                self.registry.runs.put(Run { log: None, ..run.clone() });
            }
        }
        run.iter().for_each(|run| self.registry.runs.put(run.clone()));

        // A known server is told its port, which is leased now, if no mover will put it there.
        let is_unseen = !is_isolated || request.is_unreached;
        let server = request.server.as_ref().filter(|_| claims && (is_typed || is_unseen));
        let number =
            allotment.as_ref().zip(server.and_then(|it| it.number)).filter(|_| is_isolated);
        let is_taken =
            |(allotment, number)| has_usual || self.world().moved_to(allotment, number).is_some();
        // A mover gives the role's port to the number that the server asks for, if both are free.
        let is_left_to_mover = !is_unseen
            && run.as_ref().is_some_and(|it| it.role.is_some())
            && !has_usual
            && !number.is_some_and(is_taken);
        let server = server.filter(|_| !is_left_to_mover);
        let routed = number.filter(|it| request.is_unreached && !(is_typed && is_taken(*it)));
        let is_leased =
            is_typed || (claims && allotment.is_none()) || (server.is_some() && routed.is_none());
        if let Some(port) = port.filter(|_| is_leased) {
            self.lease_to_command(caller, allotment.as_ref(), port)?;
        }
        if let Some((allotment, number)) = routed {
            let moved =
                self.bind(&Binder { caller, lineage, run: run.as_ref() }, allotment, number)?;
            port = port.filter(|_| is_typed).or(Some(moved));
        }

        let mut exported = self.world().exported(allotment.as_ref());
        exported.variables.remove("PORT");
        // A command that starts several servers would put each of them on `PORT`.
        let needs_port = is_typed || is_unseen || request.needs_port || !has_usual;
        exported
            .variables
            .extend(port.filter(|_| needs_port).map(|it| ("PORT".into(), it.to_string())));
        Ok(Launch::Ready(Start { server_port: server.and(port), exported }.into()))
    }

    fn role_and_port(
        &self,
        caller: &Caller,
        allotment: Option<&Allotment>,
        choice: &RunPort,
    ) -> Result<(Option<Name>, Option<Port>)> {
        let world = self.world();
        let (role, allotment) = match (choice, allotment) {
            (RunPort::Role(role), Some(allotment)) => (role.clone(), allotment),
            (RunPort::Default | RunPort::NoClaim, Some(allotment)) => {
                (world.default_role(caller), allotment)
            }
            (RunPort::Role(_), None) => return Err(world.no_ports(caller)),
            (RunPort::NoClaim, None) => return Ok((None, None)),
            (RunPort::Dynamic | RunPort::Default, _) => {
                return Ok((None, world.dynamic_ports(1)?.pop()));
            }
        };
        let port = world.role_port(allotment, &role)?;
        Ok((Some(role), Some(port)))
    }

    fn lease_to_command(
        &mut self,
        caller: &Caller,
        allotment: Option<&Allotment>,
        port: Port,
    ) -> Result<()> {
        let world = self.world();
        let way_forward = "`berth run --dynamic -- COMMAND` uses another port";
        if let Some(listener) = world.users_of(port).first() {
            let why = format!("{port} is in use by {}", world.describe(listener));
            return Err(Error::conflict(why).hint(format!("{way_forward}.")));
        }
        let fresh = world.new_lease(caller, allotment, port);
        // An earlier claim stays. So does an agent's whose server a person is restarting.
        let staying = world.lease(port).filter(|lease| {
            world.blocks(lease)
                && lease.checkout == fresh.checkout
                && (caller.is_human() || self.registry.same_owner(&lease.owner, &caller.owner))
        });
        if let Some(lease) = staying {
            let running = lease.guests.iter().copied().filter(|it| self.probe.is_running(*it));
            let guests = running.chain(caller.process).collect();
            self.registry.leases.put(Lease { guests, moved_from: None, ..lease.clone() });
            return Ok(());
        }
        if let Some(error) = world.obstacle(caller, port, way_forward) {
            return Err(error);
        }
        let since = caller.process.map_or(fresh.since, |process| process.started);
        self.replace_lease(Lease { process: caller.process, since, ..fresh }, EventKind::Claimed);
        Ok(())
    }
}
