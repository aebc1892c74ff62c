//! Every checkout, with the ports that are its own and the servers that really run there.

use std::collections::BTreeMap;

use berth_proto::Port;
use berth_proto::ops::{Checkout, DatabaseUse, OpenedCheckout, ServerAt, WhichCommands};
use berth_proto::records::CommandRecord;
use berth_proto::roles::speaks_http;

use super::assignment::Assignment;
use super::data::{Original, is_copied};
use super::facts::{Listener, Presence};
use super::identity::Caller;
use super::records::text;
use super::registry::{CheckoutId, Layout, Seat, Site};
use super::states::{Situation, is_dashboard};
use super::world::World;

/// How many of its ended commands an opened checkout lists.
const MOST_ENDED: usize = 3;

type Checkouts = BTreeMap<CheckoutId, (Site, Checkout)>;

impl World<'_> {
    /// The checkouts that have a seat, the `unseated` ones, and any other that a server on one of
    /// `ports` runs in. Their branches are left for the caller to read.
    pub fn checkouts(
        &self,
        unseated: Vec<Site>,
        ports: impl IntoIterator<Item = Port>,
    ) -> Vec<(Site, Checkout)> {
        let seated = self.registry.seats.iter().map(|seat| seat.site.clone());
        let sites = unseated.into_iter().chain(seated).filter(|it| it.layout != Layout::BareRoot);
        let mut all: Checkouts = sites.map(|it| (it.id.clone(), self.entry(it, false))).collect();
        for port in ports {
            let it = self.situation(port);
            let seat = it.assignment.seat().or_else(|| self.seat_of(it.lease?));
            if let Some((_, checkout)) = seat.and_then(|seat| all.get_mut(&seat.site.id)) {
                checkout.ports.push(port);
            }
            for (index, listener) in it.listeners.iter().enumerate() {
                let Some(site) = self.served_by(&it, listener, &all) else { continue };
                let entry = all.entry(site.id.clone());
                let (known, checkout) =
                    entry.or_insert_with(|| self.entry(site, listener.place.deleted));
                // A repository that was moved has taken its servers along, and they say where to.
                let found = listener.place.site.as_ref().filter(|it| it.id == known.id);
                if let Some(found) = found.filter(|it| {
                    checkout.displaced && !listener.place.deleted && it.root != known.root
                }) {
                    (checkout.root, checkout.repository) =
                        (text(&found.root), text(&found.repository));
                    (checkout.removed, checkout.displaced, *known) = (false, false, found.clone());
                }
                checkout.servers.push(ServerAt { port, holder: index });
            }
        }
        let shared = |it: &Original| DatabaseUse { engine: it.engine, port: it.number, own: false };
        let originals = Vec::from_iter(self.originals().map(shared));
        for (site, checkout) in all.values_mut().filter(|(_, it)| !it.removed) {
            let seat = self.registry.seats.get(&site.id);
            checkout.databases = seat.map(|it| self.databases(it, &originals)).unwrap_or_default();
        }
        all.into_values().collect()
    }

    pub fn opened(&self, site: &Site) -> OpenedCheckout {
        let person = Caller { site: Some(site.clone()), ..Caller::OPERATOR };
        let all = self.commands(&person, &WhichCommands::Here).into_iter();
        // Memory changes all the time, and would make every answer a new one.
        let all = all.map(|it| CommandRecord { command: None, ..it });
        let (mut commands, ended): (Vec<_>, Vec<_>) = all.partition(|it| it.pid.is_some());
        commands.extend(ended.into_iter().rev().take(MOST_ENDED));
        let seat = self.registry.seats.get(&site.id);
        let data_bytes = seat.map_or(0, |seat| self.data_of(seat).bytes);
        OpenedCheckout { id: site.id.to_string(), commands, data_bytes }
    }

    fn databases(&self, seat: &Seat, originals: &[DatabaseUse]) -> Vec<DatabaseUse> {
        let is_own = |port| self.data_route(seat, port).is_some();
        let seen = originals
            .iter()
            .map(|it| DatabaseUse { own: is_own(it.port) && is_copied(it.engine), ..*it });
        // A copy stays in use while the machine's server is down.
        let alone = self.copies_of(seat).filter(|copy| {
            is_own(copy.number) && originals.iter().all(|it| it.port != copy.number)
        });
        let alone = alone.map(|it| DatabaseUse { engine: it.engine, port: it.number, own: true });
        seen.chain(alone).collect()
    }

    fn entry(&self, site: Site, is_deleted: bool) -> (Site, Checkout) {
        let mut it = Checkout {
            id: site.id.to_string(),
            root: text(&site.root),
            repository: text(&site.repository),
            project: self.project_name(&site).cloned(),
            main: site.layout == Layout::Main,
            removed: is_deleted,
            ..Checkout::default()
        };
        if let Some(seat) = self.registry.seats.get(&site.id) {
            let (ports, presence) = (self.ports(seat), self.probe.presence(&seat.site));
            (it.status, it.slot, it.roles) = (Some(self.status(seat)), ports.slot, ports.ports);
            (it.removed, it.displaced) = (presence.is_gone(), presence == Presence::Displaced);
            if let Presence::At(root) = presence {
                it.root = text(&root);
            }
        }
        (site, it)
    }

    /// The one checkout that a listener serves. A shared stack serves them all, and so has none.
    fn served_by(&self, it: &Situation, listener: &Listener, known: &Checkouts) -> Option<Site> {
        let is_shared = match it.assignment {
            Assignment::Shared { stack, .. } => !self.squats_on(stack, listener),
            _ => false,
        };
        if is_shared || listener.is_switchboard() || is_dashboard(listener) {
            return None;
        }
        if let Some(site) = &listener.place.site {
            let around = || {
                let sites = known.values().map(|(known, _)| known);
                let around = sites.filter(|known| self.is_part_of(site, known));
                around.max_by_key(|known| known.root.as_os_str().len())
            };
            let own = known.get(&site.id).map(|(known, _)| known);
            return Some(own.or_else(around).unwrap_or(site).clone());
        }
        // It runs outside every checkout, as a database does, so it is asked about as its owner.
        // Without a lease, nothing says that the owner of a web server works in the port's checkout.
        let owner = self.owner_of(listener)?;
        let is_service = it.assignment.role().is_some_and(|role| !speaks_http(role));
        let seats = it.lease.and_then(|lease| self.seat_of(lease)).into_iter();
        seats.chain(it.assignment.seat().filter(|_| is_service)).map(|seat| seat.site.clone()).find(
            |site| {
                let site = Some(site.clone());
                self.serves(
                    &Caller { owner: owner.clone(), site, ..Caller::OPERATOR },
                    it,
                    listener,
                )
            },
        )
    }
}
