//! Every checkout, with the ports that are its own and the servers that really run there.

use std::collections::BTreeMap;

use berth_proto::Port;
use berth_proto::ops::{Checkout as Shown, DatabaseUse, OpenedCheckout, ServerAt, WhichCommands};
use berth_proto::records::CommandRecord;
use berth_proto::roles::speaks_http;

use super::data::{Original, is_copied};
use super::facts::{Listener, Presence};
use super::identity::Caller;
use super::numbering::assignment::Assignment;
use super::ports::states::{Situation, is_dashboard};
use super::registry::{Allotment, Checkout, CheckoutId, Layout};
use super::world::World;
use super::world::text;

/// How many of its ended commands an opened checkout lists.
const MOST_ENDED: usize = 3;

type Checkouts = BTreeMap<CheckoutId, (Checkout, Shown)>;

impl World<'_> {
    /// The checkouts that have an allotment, the `unallotted` ones, and any other that a server on
    /// one of
    /// `ports` runs in. Their branches are left for the caller to read.
    pub fn checkouts(
        &self,
        unallotted: Vec<Checkout>,
        ports: impl IntoIterator<Item = Port>,
    ) -> Vec<(Checkout, Shown)> {
        let allotted = self.registry.allotments.iter().map(|allotment| allotment.checkout.clone());
        let checkouts =
            unallotted.into_iter().chain(allotted).filter(|it| it.layout != Layout::BareRoot);
        let mut all: Checkouts =
            checkouts.map(|it| (it.id.clone(), self.entry(it, false))).collect();
        for port in ports {
            let it = self.situation(port);
            let allotment = it.assignment.allotment().or_else(|| self.allotment_of(it.lease?));
            if let Some((_, shown)) =
                allotment.and_then(|allotment| all.get_mut(&allotment.checkout.id))
            {
                shown.ports.push(port);
            }
            for (index, listener) in it.listeners.iter().enumerate() {
                let Some(checkout) = self.served_by(&it, listener, &all) else { continue };
                let entry = all.entry(checkout.id.clone());
                let (known, shown) =
                    entry.or_insert_with(|| self.entry(checkout, listener.location.deleted));
                // A repository that was moved has taken its servers along, and they say where to.
                let found = listener.location.checkout.as_ref().filter(|it| it.id == known.id);
                if let Some(found) = found.filter(|it| {
                    shown.displaced && !listener.location.deleted && it.root != known.root
                }) {
                    (shown.root, shown.repository) = (text(&found.root), text(&found.repository));
                    (shown.removed, shown.displaced, *known) = (false, false, found.clone());
                }
                shown.servers.push(ServerAt { port, holder: index });
            }
        }
        let shared = |it: &Original| DatabaseUse { engine: it.engine, port: it.number, own: false };
        let originals = Vec::from_iter(self.originals().map(shared));
        for (checkout, shown) in all.values_mut().filter(|(_, it)| !it.removed) {
            let allotment = self.registry.allotments.get(&checkout.id);
            shown.databases =
                allotment.map(|it| self.databases(it, &originals)).unwrap_or_default();
        }
        all.into_values().collect()
    }

    pub fn opened(&self, checkout: &Checkout) -> OpenedCheckout {
        let person = Caller { checkout: Some(checkout.clone()), ..Caller::OPERATOR };
        let all = self.commands(&person, &WhichCommands::Here).into_iter();
        // Memory changes all the time, and would make every answer a new one.
        let all = all.map(|it| CommandRecord { command: None, ..it });
        let (mut commands, ended): (Vec<_>, Vec<_>) = all.partition(|it| it.pid.is_some());
        commands.extend(ended.into_iter().rev().take(MOST_ENDED));
        let allotment = self.registry.allotments.get(&checkout.id);
        let data_bytes = allotment.map_or(0, |allotment| self.data_of(allotment).bytes);
        OpenedCheckout { id: checkout.id.to_string(), commands, data_bytes }
    }

    fn databases(&self, allotment: &Allotment, originals: &[DatabaseUse]) -> Vec<DatabaseUse> {
        let is_own = |port| self.data_route(allotment, port).is_some();
        let seen = originals
            .iter()
            .map(|it| DatabaseUse { own: is_own(it.port) && is_copied(it.engine), ..*it });
        // A copy stays in use while the machine's server is down.
        let alone = self.copies_of(allotment).filter(|copy| {
            is_own(copy.number) && originals.iter().all(|it| it.port != copy.number)
        });
        let alone = alone.map(|it| DatabaseUse { engine: it.engine, port: it.number, own: true });
        seen.chain(alone).collect()
    }

    fn entry(&self, checkout: Checkout, is_deleted: bool) -> (Checkout, Shown) {
        let mut it = Shown {
            id: checkout.id.to_string(),
            root: text(&checkout.root),
            repository: text(&checkout.repository),
            project: self.project_name(&checkout).cloned(),
            main: checkout.layout == Layout::Main,
            removed: is_deleted,
            ..Shown::default()
        };
        if let Some(allotment) = self.registry.allotments.get(&checkout.id) {
            let (ports, presence) =
                (self.ports(allotment), self.probe.presence(&allotment.checkout));
            (it.status, it.slot, it.roles) =
                (Some(self.status(allotment)), ports.slot, ports.ports);
            (it.removed, it.displaced) = (presence.is_gone(), presence == Presence::Displaced);
            if let Presence::At(root) = presence {
                it.root = text(&root);
            }
        }
        (checkout, it)
    }

    /// The one checkout that a listener serves. A shared stack serves them all, and so has none.
    fn served_by(
        &self,
        it: &Situation,
        listener: &Listener,
        known: &Checkouts,
    ) -> Option<Checkout> {
        let is_shared = match it.assignment {
            Assignment::Shared { stack, .. } => !self.squats_on(stack, listener),
            _ => false,
        };
        if is_shared || listener.is_switchboard() || is_dashboard(listener) {
            return None;
        }
        if let Some(checkout) = &listener.location.checkout {
            let around = || {
                let checkouts = known.values().map(|(known, _)| known);
                let around = checkouts.filter(|known| self.is_part_of(checkout, known));
                around.max_by_key(|known| known.root.as_os_str().len())
            };
            let own = known.get(&checkout.id).map(|(known, _)| known);
            return Some(own.or_else(around).unwrap_or(checkout).clone());
        }
        // It runs outside every checkout, as a database does, so it is asked about as its owner.
        // Without a lease, nothing says that the owner of a web server works in the port's
        // checkout.
        let owner = self.owner_of(listener)?;
        let is_service = it.assignment.role().is_some_and(|role| !speaks_http(role));
        let allotments = it.lease.and_then(|lease| self.allotment_of(lease)).into_iter();
        allotments
            .chain(it.assignment.allotment().filter(|_| is_service))
            .map(|allotment| allotment.checkout.clone())
            .find(|checkout| {
                let checkout = Some(checkout.clone());
                self.serves(
                    &Caller { owner: owner.clone(), checkout, ..Caller::OPERATOR },
                    it,
                    listener,
                )
            })
    }
}
