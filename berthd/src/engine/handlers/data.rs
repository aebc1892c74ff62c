//! Listing and discarding worktrees' copies, and sending connections to them.

use berth_proto::error::Cannot;
use berth_proto::ops::{CheckoutData, Data, DataCopy, DataHere, DataReset, Redirect};
use berth_proto::{Error, Name, Port, Result};

use super::Handle;
use crate::domain::data::PrivateCopy;
use crate::domain::numbering::allotments::Need;
use crate::domain::registry::Allotment;
use crate::domain::world::World;
use crate::engine::Call;
use crate::observe::platform::Platform;

impl Handle for Data {
    const HAS_DIRECTORY: bool = false;

    fn handle(self, call: &Call) -> Result<Vec<DataCopy>> {
        call.engine.follow_keepers();
        call.read(|world| Ok(records(world, &Vec::from_iter(world.copies().cloned()))))
    }
}

fn records(world: &World, copies: &[PrivateCopy]) -> Vec<DataCopy> {
    let mut records = Vec::from_iter(copies.iter().filter_map(|copy| world.copy_record(copy)));
    records.sort_by_key(|it| (it.checkout.clone(), it.engine, it.original));
    records
}

impl Handle for DataReset {
    fn handle(self, call: &Call) -> Result<Vec<DataCopy>> {
        call.require_shared_network()?;
        let allotment = call.write(Some(Need::PortsIfKnown), |it| {
            let allotment = it.draft.require_allotment(&it.caller, Need::PortsIfKnown)?;
            if !allotment.is_linked() {
                let why =
                    "this checkout works on the machine's own databases, which berth never resets";
                return Err(Error::invalid(why).hint("Run this in a linked worktree."));
            }
            it.draft.registry.allotments.put(Allotment { gets_copies: true, ..allotment.clone() });
            Ok(allotment)
        })?;
        let discarded =
            discard(call, false, |world| world.copies_of(&allotment).cloned().collect())?;
        // Shells and GUIs may still have the old ports, which should lead to the fresh copies.
        for copy in &discarded {
            call.engine.route_to_copy(
                &Allotment { gets_copies: true, ..allotment.clone() },
                copy.original,
            )?;
        }
        Ok(discarded)
    }
}

/// Deletes the copies of removed worktrees, for `tidy`.
pub(super) fn tidy(call: &Call, project: Option<&Name>, dry_run: bool) -> Result<Vec<DataCopy>> {
    discard(call, dry_run, |world| {
        let copies = world.copies();
        let chosen = copies.filter(|copy| project.is_none_or(|name| copy.project == *name));
        chosen.filter(|copy| world.is_removed(copy)).cloned().collect()
    })
}

fn discard(
    call: &Call,
    dry_run: bool,
    choose: impl Fn(&World) -> Vec<PrivateCopy>,
) -> Result<Vec<DataCopy>> {
    call.engine.follow_keepers();
    let (records, copies) = call.read(|world| {
        let copies = choose(world);
        Ok((records(world, &copies), copies))
    })?;
    if !dry_run {
        for copy in copies {
            call.engine.discard(&copy).cannot(format_args!("delete the copy {}", copy.name()))?;
        }
        call.engine.catch_up();
    }
    Ok(records)
}

impl Handle for DataHere {
    fn handle(self, call: &Call) -> Result<CheckoutData> {
        let allotment = call
            .caller
            .checkout
            .as_ref()
            .and_then(|checkout| call.registry.allotments.get(&checkout.id));
        let Some(allotment) = allotment.filter(|_| !shares_on_purpose(call)) else {
            return Ok(CheckoutData::default());
        };
        call.engine.follow_keepers();
        let data = || call.engine.view(|world| world.data_of(allotment));
        if self.open && call.require_shared_network().is_ok() {
            for address in data()?.own.iter().filter(|address| address.port.is_none()) {
                call.engine.route_to_copy(allotment, address.original)?;
            }
        }
        data()
    }
}

/// Whether the caller has `BERTH_DATA=shared`.
fn shares_on_purpose(call: &Call) -> bool {
    let environment =
        call.caller.process.and_then(|it| call.engine.scanner.host.environment(it.pid));
    environment.is_some_and(|environment| environment.shares_data)
}

/// Like [`redirect`], for TCP, where a server that the checkout runs itself comes first.
pub(super) fn redirect_unless_served(
    call: &Call,
    allotment: &Allotment,
    number: Port,
) -> Result<Option<Redirect>> {
    let is_copy = call.engine.view(|world| world.reaches_copy(allotment, number))?;
    if is_copy { redirect(call, allotment, number) } else { Ok(None) }
}

/// The answer for a mover whose connection to `number` is a matter of copies, if it is one.
pub(super) fn redirect(
    call: &Call,
    allotment: &Allotment,
    number: Port,
) -> Result<Option<Redirect>> {
    if call.engine.view(|world| world.data_route(allotment, number))?.is_none() {
        return Ok(None);
    }
    let mut redirect = Redirect { port: number.get(), note: None, rival: None };
    if !shares_on_purpose(call) {
        match call.engine.route_to_copy(allotment, number)? {
            Some(route) => redirect.port = route.port(),
            None => {
                let copies = call.engine.data.copies();
                let copy = copies
                    .iter()
                    .find(|it| it.checkout.id == allotment.checkout.id && it.number == number);
                redirect.note =
                    copy.and_then(|it| it.sharing()).map(|it| format!("this worktree {it}"));
            }
        }
    }
    Ok(Some(redirect))
}

/// Makes sure that a command's first connection finds the copies in the movers' table, and warns of
/// the servers that its worktree shares.
pub(super) fn prepare_run(call: &Call) {
    let registry = call.engine.registry();
    let allotment =
        call.caller.checkout.as_ref().and_then(|checkout| registry.allotments.get(&checkout.id));
    let Some(allotment) =
        allotment.filter(|allotment| allotment.is_linked() && !shares_on_purpose(call))
    else {
        return;
    };
    call.engine.follow_keepers();
    let found =
        call.engine.view(|world| (world.lacks_copy(allotment), world.failed_copies(allotment)));
    let (lacks_copy, lines) = found.unwrap_or_default();
    // The table may be older than the original, and no mover asks about a socket that it lacks.
    if lacks_copy && call.engine.has_news_of_databases() {
        call.engine.catch_up();
    }
    lines.into_iter().for_each(|line| call.warn(format!("this worktree {line}")));
}
