//! Taking, giving up and clearing ports.

use std::time::{Duration, Instant};

use berth_proto::Result;
use berth_proto::ops::{
    Activity, Adopt, Claim, Claimed, Commands, Free, FreeCommands, Freed, FreedCommands, Launch,
    Portless, Release, Released, Run, RunPort, Tidied, Tidy, WhichCommands, WorktreesPrune,
};
use berth_proto::records::{CommandRecord, Lease};

use super::Handle;
use super::projects::{add_extras, lacks_roles, worktree_records};
use crate::domain::leases::claims::Want;
use crate::domain::numbering::allotments::Need;
use crate::domain::policy::edit;
use crate::domain::world::World;
use crate::engine::change::Change;
use crate::engine::{Call, free};
use crate::observe::checkouts::{Locator, Marking};
use crate::observe::databases;
use crate::observe::platform::Platform;

/// How long a server that was just told to stop is given to let go of its port.
const DYING: Duration = Duration::from_secs(3);

impl Handle for Claim {
    fn handle(self, call: &Call) -> Result<Claimed> {
        let want = Want::try_from(&self)?;
        call.warn_of_missed_engines();
        call.write_once(Some(Need::Ports), |it| {
            it.loaded.require_sound()?;
            add_extras(it, self.extra.as_slice())?;
            let leases = it.draft.claim(&it.caller, &want, self.note.as_ref(), self.force)?;
            let world = it.draft.world();
            Ok(Claimed { claimed: leases.iter().map(|lease| world.lease_record(lease)).collect() })
        })
    }

    fn writes_project(&self, call: &Call) -> bool {
        lacks_roles(call, self.extra.as_slice())
    }
}

impl Handle for Release {
    fn handle(self, call: &Call) -> Result<Released> {
        call.write_once(None, |it| it.draft.release(&it.caller, &self))
    }
}

impl Handle for Adopt {
    fn handle(self, call: &Call) -> Result<Lease> {
        call.loaded.require_sound()?;
        // The server's checkout is about to be given ports, and need not be the caller's.
        let listeners = call.read(|world| Ok(world.users_of(self.port)))?;
        if let Some(checkout) =
            listeners.first().and_then(|listener| listener.location.checkout.as_ref())
        {
            let locator = Locator {
                looks: &call.looks,
                policy: &call.loaded.policy,
                registry: &call.registry,
            };
            locator
                .locate(&checkout.root, Marking::Mark)
                .map_err(|unseen| call.explain(&unseen))?;
        }
        call.write_once(Some(Need::PortsIfKnown), |it| {
            let lease = it.draft.adopt(&it.caller, &self)?;
            Ok(it.draft.world().lease_record(&lease))
        })
    }
}

impl Handle for Run {
    fn handle(self, call: &Call) -> Result<Launch> {
        call.warn_of_missed_engines();
        // `kill PID; berth run` gets here before that process has closed its socket.
        let started = Instant::now();
        while call.read(|world| Ok(world.server_in_the_way(&call.caller, &self).is_some()))?
            && started.elapsed() < DYING
        {
            std::thread::sleep(DYING / 60);
        }
        let decide = |it: &mut Change| {
            let leases = it.draft.registry.leases.clone();
            let launch = it.draft.run(&it.caller, &call.lineage, &self)?;
            if !it.draft.registry.leases.is(&leases) {
                it.loaded.require_sound()?;
            }
            Ok(launch)
        };
        // Only a new dynamic port would be taken twice. A receipt for each run would cost a sync.
        let launch = match self.port {
            RunPort::Dynamic => call.write_once(Some(Need::Ports), decide),
            _ => call.write(Some(Need::Ports), decide),
        };
        call.engine.publish_checkouts();
        super::data::prepare_run(call);
        launch
    }
}

impl Handle for Commands {
    fn handle(self, call: &Call) -> Result<Vec<CommandRecord>> {
        let list = |world: &World| Ok(world.commands(&call.caller, &self.which));
        let records = call.read(list)?;
        // The caller goes on to connect to the numbers that a new server asked for.
        let is_new = matches!(self.which, WhichCommands::Id(_));
        match is_new && records.iter().any(|it| !it.ports.is_empty()) {
            true => call.read_routed(list),
            false => Ok(records),
        }
    }
}

impl Handle for Activity {
    fn handle(self, call: &Call) -> Result<Portless> {
        let host = &call.engine.scanner.host;
        call.read(|world| {
            let portless = world.portless_processes(self.id, &self.ports);
            let may_wait = || databases::working(host).any(|it| world.may_wait_for(self.id, it.id));
            let has_socket = || portless.iter().any(|it| !host.descriptors(it.pid).is_empty());
            let is_busy =
                portless.iter().any(|it| host.is_working(it.pid)) || (has_socket() && may_wait());
            Ok(Portless { count: portless.len(), is_busy })
        })
    }
}

impl Handle for Free {
    fn handle(self, call: &Call) -> Result<Freed> {
        call.require_shared_network()?;
        free::free(call, self.port, self.force)
    }
}

impl Handle for FreeCommands {
    fn handle(self, call: &Call) -> Result<FreedCommands> {
        call.require_shared_network()?;
        free::free_commands(call, &self)
    }
}

impl Handle for Tidy {
    fn handle(self, call: &Call) -> Result<Tidied> {
        let Self { project, dry_run } = self;
        let copies = super::data::tidy(call, project.as_ref(), dry_run)?;
        let deleted = call.read(|world| Ok(world.deleted_projects(project.as_ref())))?;
        let backup = (!dry_run && !deleted.is_empty()).then(|| call.engine.policy.back_up());
        let backup = backup.transpose()?.map(|path| path.to_string_lossy().into_owned());
        call.write_once(None, |it| {
            let world = it.draft.world();
            let allotments =
                world.tombstones(&WorktreesPrune { project: project.clone(), w: None })?.silent;
            let leases = world.abandoned_leases(project.as_ref());
            let released = leases.iter().map(|lease| world.lease_record(lease)).collect();
            let pruned = worktree_records(&world, &call.looks, &allotments);
            let mut undecided = world.undecided(&it.caller, project.clone())?;
            undecided.retain(|record| leases.iter().all(|lease| lease.port != record.port));
            let left_behind = undecided.iter().filter(|it| it.left_behind).cloned().collect();
            let (forgotten, their_allotments): (Vec<_>, Vec<_>) = deleted.iter().cloned().unzip();
            if !dry_run {
                it.draft.tidy_away(&leases);
                it.draft.prune(&[allotments, their_allotments.concat()].concat());
                if let Some(text) = it.loaded.text().filter(|_| !forgotten.is_empty()) {
                    it.loaded.require_sound()?;
                    it.replace_policy(edit::without_projects(text, &forgotten)?)?;
                }
            }
            Ok(Tidied {
                dry_run,
                released,
                pruned,
                copies: copies.clone(),
                undecided,
                left_behind,
                forgotten,
                backup: backup.clone(),
            })
        })
    }
}
