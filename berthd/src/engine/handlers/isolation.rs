//! Isolating projects, moving their servers, and the focus.

use berth_proto::ops::{
    Bind, Connect, Done, Focus, Isolated, ProjectIsolate, Proposal, Redirect, Routes, Routing,
    Vacate,
};
use berth_proto::{Error, Name, Result};

use super::Handle;
use super::projects::{register, registered};
use crate::domain::isolation::Placement;
use crate::domain::policy::edit::Addition;
use crate::domain::policy::{Policy, Project};
use crate::domain::registry::{FocusKind, Site};
use crate::domain::seats::Need;
use crate::domain::world::World;
use crate::engine::Call;

impl Handle for ProjectIsolate {
    fn handle(self, call: &Call) -> Result<Isolated> {
        let isolated = call.write_once(Some(Need::Slot), |it| {
            let (name, created) = register(call, it, &self.project)?;
            let world = it.draft.world();
            let project = project_named(world.policy, &name)?;
            let sifted = world.sift(project, if self.isolate { &self.usual } else { &[] });
            let extras = sifted.usual.iter().map(|(_, role)| role.clone()).collect();
            let extras = world
                .policy
                .missing_from(Some(project), &Proposal { extras, ..Proposal::default() })?;
            let isolate = (project.isolate != self.isolate).then_some(self.isolate);
            it.add_to_policy(&name, &Addition { isolate, usual: sifted.usual, ..extras })?;

            Ok(Isolated { registered: registered(it, &name, created)?, left_out: sifted.left_out })
        })?;
        call.engine.reroute();
        Ok(isolated)
    }
}

fn project_named<'a>(policy: &'a Policy, name: &Name) -> Result<&'a Project> {
    policy.project(name).ok_or_else(|| Error::failed(format!("{name} is not in the policy")))
}

/// The isolated checkout that the calling process is in. The environment is not asked, since it
/// may be left over from another checkout.
fn isolated_checkout(call: &Call, world: &World) -> Option<Site> {
    world.isolated_projects().next()?;
    world.whereabouts(&call.lineage).next().filter(|site| world.isolated_project(site).is_some())
}

impl Handle for Bind {
    fn handle(self, call: &Call) -> Result<Redirect> {
        let number = self.port;
        let Some(site) = call.read(|world| Ok(isolated_checkout(call, world)))? else {
            return Ok(Redirect { port: number, note: None });
        };
        // The preload waits only briefly, so the usual answers take no lock and write nothing.
        let settled = call.read(|world| {
            let seat = world.registry.seats.get(&site.id).filter(|seat| world.has_every_port(seat));
            Ok(match seat.map(|seat| world.placement(&call.caller, &call.lineage, seat, number)) {
                Some(Placement::Stays) => Some((site.id.clone(), number)),
                Some(Placement::Moved(port)) => Some((site.id.clone(), port)),
                Some(Placement::Claimed(_) | Placement::Dynamic) | None => None,
            })
        })?;
        let (checkout, port) = match settled {
            Some(settled) => settled,
            None => call.within(site.clone()).write(Some(Need::Ports), |it| {
                it.loaded.require_sound()?;
                let port = it.draft.bind(&it.caller, &call.lineage, number)?;
                // A checkout gets its lasting id when it is first seated.
                Ok((it.caller.site.as_ref().unwrap_or(&site).id.clone(), port))
            })?,
        };
        if port != number {
            call.engine.router.expect(checkout, number);
        }
        call.read(|world| Ok(world.redirect(number, port)))
    }
}

impl Handle for Connect {
    fn handle(self, call: &Call) -> Result<Redirect> {
        call.read(|world| {
            let site = isolated_checkout(call, world);
            let seat = site.and_then(|site| world.registry.seats.get(&site.id));
            let port = seat.map_or(self.port, |seat| world.destination(seat, self.port));
            Ok(Redirect { port, note: None })
        })
    }
}

impl Handle for Routes {
    fn handle(self, call: &Call) -> Result<Vec<Routing>> {
        call.read_routed(|world| {
            Ok(world.isolated_projects().map(|it| world.routing(&call.caller, it)).collect())
        })
    }
}

impl Handle for Focus {
    fn handle(self, call: &Call) -> Result<Routing> {
        let kind = if self.none { FocusKind::Suspended } else { FocusKind::Chosen };
        // A server that came up just before must not be seen afterwards, and take the focus back.
        call.engine.reroute();
        let caller = call.write(Some(Need::PortsIfKnown), |it| {
            it.draft.focus(&it.caller, kind).map(|()| it.caller.clone())
        })?;
        call.read_routed(|world| {
            let project = caller.site.as_ref().and_then(|site| world.isolated_project(site));
            Ok(world.routing(&caller, project.ok_or_else(|| world.no_ports(&caller))?))
        })
    }
}

impl Handle for Vacate {
    fn handle(self, call: &Call) -> Result<Done> {
        call.engine.reroute();
        call.engine.router.vacate(&self.ports);
        call.engine.reroute();
        Ok(Done {})
    }
}
