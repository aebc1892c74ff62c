//! Isolating projects, moving their servers, and the focus.

use berth_proto::Result;
use berth_proto::ops::{
    Bind, Connect, ConnectSocket, Focus, Locate, Located, ProjectIsolate, Redirect, Registered,
    Routes, Routing,
};

use super::Handle;
use super::projects::register;
use crate::domain::isolation::Binder;
use crate::domain::numbering::allotments::Need;
use crate::domain::registry::{Allotment, FocusKind};
use crate::domain::world::World;
use crate::engine::Call;

impl Handle for ProjectIsolate {
    fn handle(self, call: &Call) -> Result<Registered> {
        register(call, &self.project, Some(self.isolate))
    }
}

/// The isolated checkout that a mover asks about. A new one is given its ports first.
fn isolated_allotment(call: &Call) -> Result<Option<Allotment>> {
    // A sandbox with a network of its own is private already.
    if call.require_shared_network().is_err() {
        return Ok(None);
    }
    let found = call.read(|world| {
        let checkout = call
            .directory()
            .and_then(|it| world.checkout_around(it, call.caller.checkout.as_ref()));
        Ok(checkout.filter(|checkout| world.isolated_project(checkout).is_some()).map(|checkout| {
            let allotment = world.registry.allotments.get(&checkout.id);
            let settled = allotment.filter(|allotment| {
                allotment.checkout == checkout && world.has_every_port(allotment)
            });
            (settled.cloned(), checkout)
        }))
    })?;
    match found {
        None => call.require_seen().map(|()| None),
        Some((Some(allotment), _)) => Ok(Some(allotment)),
        Some((None, checkout)) => call
            .within(checkout)
            .write(Some(Need::Ports), |it| it.draft.allot(&it.caller, Need::Ports)),
    }
}

impl Handle for Bind {
    fn handle(self, call: &Call) -> Result<Redirect> {
        let (number, router) = (self.port, &call.engine.router);
        let Some(allotment) = isolated_allotment(call)? else {
            return Ok(Redirect { port: number.get(), note: None, rival: None });
        };
        let checkout = allotment.checkout.id.clone();
        let moved_before = call.read(|world| Ok(world.moved_to(&allotment, number)))?;
        let expect = |port| {
            call.caller.process.iter().for_each(|it| call.engine.scanner.expect(port, it.pid));
            router.expect(checkout.clone(), number);
        };
        // This comes first, so that the move cannot expire between the decision and the bind.
        moved_before.into_iter().for_each(expect);
        let (mut redirect, port, run) = call.write(None, |it| {
            let named = self.run.and_then(|id| it.draft.registry.runs.get(&id).cloned());
            let run = named.or_else(|| it.draft.world().run_above(&call.lineage).cloned());
            let binder = Binder { caller: &it.caller, lineage: &call.lineage, run: run.as_ref() };
            let before = it.draft.world().moved_to(&allotment, number);
            let port = it.draft.bind(&binder, &allotment, number)?;
            if port != number && before != Some(port) {
                it.loaded.require_sound()?;
            }
            Ok((it.draft.world().redirect(number, port), port, run.map(|run| run.id)))
        })?;
        if port != number && moved_before != Some(port) {
            expect(port);
            // The table may still send this checkout's clients to whatever else has the number.
            call.engine.catch_up();
        }
        let command = run.or(self.group.map(u64::from)).unwrap_or_default();
        if redirect.rival.is_some() || !router.announce(checkout, number, command, port) {
            redirect.note = None;
        }
        Ok(redirect)
    }
}

impl Handle for Connect {
    fn handle(self, call: &Call) -> Result<Redirect> {
        let (number, allotment) = (self.port, isolated_allotment(call)?);
        if let Some(allotment) = &allotment
            && let Some(redirect) = super::data::redirect_unless_served(call, allotment, number)?
        {
            return Ok(redirect);
        }
        let (port, is_open) = call.engine.view(|world| {
            let port =
                allotment.as_ref().map_or(number.get(), |it| world.reach(it, number).port(number));
            (
                port,
                berth_proto::Port::new(port)
                    .is_some_and(|it| !world.probe.listeners(it).is_empty()),
            )
        })?;
        // A mover asks about an open port only while the table lags.
        if is_open {
            call.engine.router.wake();
        }
        Ok(Redirect { port, note: None, rival: None })
    }
}

impl Handle for ConnectSocket {
    fn handle(self, call: &Call) -> Result<Redirect> {
        // A sandbox with a network of its own still reaches the machine's Unix sockets.
        let known = call
            .caller
            .checkout
            .as_ref()
            .and_then(|checkout| call.registry.allotments.get(&checkout.id));
        let allotment =
            known.cloned().map_or_else(|| isolated_allotment(call), |it| Ok(Some(it)))?;
        let redirect = allotment
            .map(|allotment| super::data::redirect(call, &allotment, self.port))
            .transpose()?
            .flatten();
        Ok(redirect.unwrap_or(Redirect { port: self.port.get(), note: None, rival: None }))
    }
}

impl Handle for Locate {
    fn handle(self, call: &Call) -> Result<Located> {
        let (caller, allotment) = match self.port {
            // A number means something anywhere, so it gives no checkout a slot.
            Some(_) => {
                let allotment = call
                    .caller
                    .checkout
                    .as_ref()
                    .and_then(|it| call.registry.allotments.get(&it.id));
                (call.caller.clone(), allotment.cloned())
            }
            None => call.write(Some(Need::PortsIfKnown), |it| {
                Ok((it.caller.clone(), it.draft.allot(&it.caller, Need::PortsIfKnown)?))
            })?,
        };
        let locate = |world: &World| world.locate(&caller, allotment.as_ref(), &self);
        super::reads::about_port(&call.renewed(), locate, |located| &located.server)
    }
}

impl Handle for Routes {
    fn handle(self, call: &Call) -> Result<Vec<Routing>> {
        let routes = |world: &World| -> Result<Vec<Routing>> {
            Ok(world.isolated_projects().map(|it| world.routing(&call.caller, it)).collect())
        };
        // Every session's start asks this, and with no server up there is nothing to catch up with.
        let known = call.read(routes)?;
        let mut numbers = known.iter().flat_map(|project| &project.numbers);
        match numbers.any(|it| it.switchboard || !it.routes.is_empty()) {
            true => call.read_routed(routes),
            false => Ok(known),
        }
    }
}

impl Handle for Focus {
    fn handle(self, call: &Call) -> Result<Routing> {
        let kind = if self.none { FocusKind::Suspended } else { FocusKind::Chosen };
        // A server that came up just before must not be seen afterwards, and take the focus back.
        call.engine.catch_up();
        let caller = call.write(Some(Need::PortsIfKnown), |it| {
            it.draft.focus(&it.caller, kind).map(|()| it.caller.clone())
        })?;
        call.read_routed(|world| {
            let project =
                caller.checkout.as_ref().and_then(|checkout| world.isolated_project(checkout));
            Ok(world.routing(&caller, project.ok_or_else(|| world.no_ports(&caller))?))
        })
    }
}
