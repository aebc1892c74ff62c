//! What berth says about copies, and about worktrees that share the machine's data.

use std::collections::BTreeSet;

use berth_proto::Port;
use berth_proto::ops::{CheckoutData, DataAddress, DataCopy, DataEngine};
use berth_proto::records::{Advisory, PortRecord, Protocol, State};
use berth_proto::text::{count, list, size};

use super::{Original, PrivateCopy, Route, Stage, is_copied};
use crate::domain::facts::{Ancestor, Presence};
use crate::domain::identity::Caller;
use crate::domain::registry::{Allotment, Checkout};
use crate::domain::world::World;
use crate::domain::world::text;

const PREDATES: &str = "it had ports before berth made copies";
/// The usual ports of MySQL, Postgres, Redis and MongoDB.
const USUAL_PORTS: [u16; 4] = [3306, 5432, 6379, 27017];

impl<'a> World<'a> {
    /// Whether a checkout's data is its own or shared, and how large its copies are.
    pub fn data_of(&self, allotment: &Allotment) -> CheckoutData {
        let address = |(number, route): (Port, Route)| {
            let copy = self.copies_of(allotment).find(|copy| copy.number == number);
            let engine =
                copy.map(|it| it.engine).or_else(|| Some(self.original(number)?.engine))?;
            is_copied(engine).then(|| DataAddress {
                engine,
                original: number,
                port: Port::new(route.port()),
                directory: copy.map(|copy| text(&self.probe.door_directory(copy))),
            })
        };
        // An agent must hear of these before its first connection, which may be a migration.
        let routes = self.data_routes(allotment);
        let new = routes.iter().filter(|(_, route)| *route == Route::New);
        let uncopied = new.filter_map(|(number, _)| {
            let (checkout, project) = (allotment.checkout.clone(), allotment.project.clone());
            PrivateCopy::new(checkout, project, self.original(*number)?, *number).sharing()
        });
        CheckoutData {
            shared: self.sharing(allotment).into_iter().chain(uncopied).collect(),
            own: routes.into_iter().filter_map(address).collect(),
            bytes: self.copies_of(allotment).map(|copy| self.probe.footprint(copy).bytes).sum(),
        }
    }

    /// Why a checkout that should have its own data does not. Each line follows "this worktree".
    pub fn sharing(&self, allotment: &Allotment) -> Vec<String> {
        let mut lines = self.failed_copies(allotment);
        if self.wants_own_data(allotment) && !allotment.gets_copies {
            let shared = self.originals().filter(|it| is_copied(it.engine));
            let shared = shared.filter(|it| self.data_route(allotment, it.number).is_none());
            let engines = list(shared.map(|it| format!("{} on {}", it.engine, it.number)));
            lines.extend((!engines.is_empty()).then(|| {
                format!(
                    "shares the machine's {engines} with main, because {PREDATES}; a person's \
                     `berth data reset` there gives it its own"
                )
            }));
        }
        lines
    }

    /// The part of [`World::sharing`] that a command should hear of.
    pub fn failed_copies(&self, allotment: &Allotment) -> Vec<String> {
        let copies = self.copies_of(allotment).filter(|_| self.wants_own_data(allotment));
        let published = BTreeSet::from_iter(self.probe.inventory().published(Protocol::Tcp));
        let ports = published.into_iter().filter(|it| USUAL_PORTS.contains(&it.get()));
        let containers = ports.filter_map(|number| self.shared_container(allotment, number));
        copies.filter_map(PrivateCopy::sharing).chain(containers).collect()
    }

    /// The line for a container that no checkout started, which they all reach on `number`.
    fn shared_container(&self, allotment: &Allotment, number: Port) -> Option<String> {
        if !self.wants_own_data(allotment) || self.policy.shared_service(number).is_some() {
            return None;
        }
        let listeners = self.probe.listeners(number);
        let listener = listeners.first().filter(|it| it.location.checkout.is_none())?;
        let name = &listener.container()?.name;
        self.data_route(allotment, number).is_none().then(|| {
            format!("shares the container {name} on {number} with main: berth copies no container")
        })
    }

    /// Gives nothing for a copy that holds no data.
    pub fn copy_record(&self, copy: &PrivateCopy) -> Option<DataCopy> {
        let Stage::Made { at } = copy.stage else { return None };
        let footprint = self.probe.footprint(copy);
        Some(DataCopy {
            checkout: text(&self.checkout_of_copy(copy).root),
            engine: copy.engine,
            port: copy.port,
            original: copy.number,
            databases: copy.copied.iter().cloned().collect(),
            bytes: footprint.bytes,
            copied: at,
            running: footprint.is_running,
            removed: self.is_removed(copy),
        })
    }

    /// The copy's worktree, where it was last seen.
    fn checkout_of_copy<'s>(&'s self, copy: &'s PrivateCopy) -> &'s Checkout {
        self.registry
            .allotments
            .get(&copy.checkout.id)
            .map_or(&copy.checkout, |allotment| &allotment.checkout)
    }

    /// Whether its worktree cannot come back. A directory that is only missing may be on a disk
    /// that is not mounted, so git must have dropped it, or berth its whole repository.
    pub fn is_removed(&self, copy: &PrivateCopy) -> bool {
        match self.probe.presence(self.checkout_of_copy(copy)) {
            Presence::Dropped => true,
            Presence::Displaced => self.project_of(self.checkout_of_copy(copy)).is_none(),
            Presence::At(_) | Presence::Unknown | Presence::Missing => false,
        }
    }

    /// The report's lines about data.
    pub fn data_warnings(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for allotment in self.registry.allotments.iter() {
            let shared = self.sharing(allotment);
            if !shared.is_empty() && !self.probe.presence(&allotment.checkout).is_gone() {
                let root = self.probe.show(&allotment.checkout.root);
                lines.extend(shared.iter().map(|line| format!("{root} {line}")));
            }
        }
        let made = self.copies().filter(|copy| copy.is_made());
        let gone = made.filter(|copy| self.probe.presence(self.checkout_of_copy(copy)).is_gone());
        let gone = Vec::from_iter(gone);
        if !gone.is_empty() {
            let bytes = gone.iter().map(|copy| self.probe.footprint(copy).bytes).sum();
            let is_ready = gone.iter().all(|copy| self.is_removed(copy));
            lines.push(format!(
                "removed worktrees left {} with {} on disk, which a person's `berth tidy` deletes{}",
                count(gone.len(), "private database server"),
                size(bytes),
                if is_ready { "" } else { " after `git worktree prune`" },
            ));
        }
        // A server with a port has a record of its own, which says this.
        let portless = self.originals().filter(|it| !self.probe.bound().contains(&it.number));
        if self.registry.allotments.iter().any(|allotment| self.wants_own_data(allotment)) {
            lines.extend(portless.flat_map(|original| self.trespasses(original.number)));
        }
        lines
    }

    /// The processes of worktrees that are connected to the original on a number, although their
    /// data is meant to be their own.
    fn trespassers(&self, number: Port) -> Vec<(&'a Original, &'a Allotment, Ancestor)> {
        let is_wanted =
            || self.registry.allotments.iter().any(|allotment| self.wants_own_data(allotment));
        let Some(original) = self.original(number).filter(|_| is_wanted()) else {
            return Vec::new();
        };
        let trespasser = |client: &Ancestor| {
            let allotment =
                self.registry.allotments.get(&self.probe.location(client.id).checkout?.id)?;
            self.wants_own_data(allotment).then(|| (original, allotment, client.clone()))
        };
        self.probe.clients_of(original).iter().filter_map(trespasser).collect()
    }

    /// Adds to a port's record what it is as a door, or as an original that a worktree is using.
    pub fn with_data(&self, caller: &Caller, mut record: PortRecord) -> PortRecord {
        let number = record.port;
        if let Some(copy) = self.copy_at(number).filter(|_| record.others.is_empty()) {
            return self.as_door(copy, record);
        }
        let lines = if record.live.is_some() { self.trespasses(number) } else { Vec::new() };
        if !lines.is_empty() {
            record.evidence.extend(lines);
            record.advisory = Some(self.about_trespass(caller, number));
            record.state = if record.attention { record.state } else { State::Drift };
            record.attention = true;
        }
        record
    }

    /// The daemon or a keeper listens there, which is nothing that a person needs to know.
    fn as_door(&self, copy: &PrivateCopy, mut record: PortRecord) -> PortRecord {
        let checkout = self.checkout_of_copy(copy);
        let root = self.probe.show(&checkout.root);
        let purpose = match copy.sharing() {
            Some(line) => format!("{root} {line}"),
            None => format!(
                "it is the private {} of {root}, which reaches it as {}",
                copy.engine, copy.number
            ),
        };
        if let Some(holder) = &mut record.live {
            holder.holder = Some(format!("private {}", copy.engine));
            (holder.cwd, holder.session_id, holder.tool) = (None, None, None);
        }
        let role = if copy.engine == DataEngine::Redis { "cache" } else { "db" };
        PortRecord {
            state: State::Ok,
            attention: false,
            mine: false,
            project: Some(self.project_name(checkout).unwrap_or(&copy.project).clone()),
            worktree: self
                .registry
                .allotments
                .get(&checkout.id)
                .and_then(|allotment| self.slot(allotment)),
            checkout: Some(text(&checkout.root)),
            role: role.parse().ok(),
            kind: Some(berth_proto::records::Kind::Overflow),
            url: None,
            evidence: vec![purpose, "berth starts and stops it, and `berth data` lists it".into()],
            advisory: None,
            ..record
        }
    }

    fn trespasses(&self, number: Port) -> Vec<String> {
        let line = |(original, allotment, client): (&Original, &Allotment, Ancestor)| {
            format!(
                "{} (pid {}) in {} is connected to the machine's {}, which holds main's data",
                client.name,
                client.id.pid,
                self.probe.show(&allotment.checkout.root),
                original.engine
            )
        };
        self.trespassers(number).into_iter().map(line).collect()
    }

    fn about_trespass(&self, caller: &Caller, number: Port) -> Advisory {
        let first = self.trespassers(number).into_iter().next();
        let advice = |text: String| Advisory { text, command: None };
        let Some((original, allotment, _)) = first else { return advice(String::new()) };
        let on_purpose = "To share it on purpose, put data = \"shared\" in the project's table.";
        if !is_copied(original.engine) {
            let engine = original.engine;
            return advice(format!("berth cannot give a worktree its own {engine}. {on_purpose}"));
        }
        if self.data_route(allotment, number).is_some() {
            return advice(format!(
                "Start it again with `berth run -- COMMAND`, or point it at the port that `berth \
                 data` gives. {on_purpose}"
            ));
        }
        let copy = self.copies_of(allotment).find(|copy| copy.number == number);
        let cause = match copy.map(|copy| &copy.stage) {
            Some(Stage::Shared { cause }) => cause,
            _ => PREDATES,
        };
        let root = self.probe.show(&allotment.checkout.root);
        let reset = format!(
            "berth data reset {}",
            berth_proto::text::shell_word(&text(&allotment.checkout.root))
        );
        let text = format!("{root} has no copy: {cause}. {on_purpose}");
        match caller.is_human() {
            true => Advisory {
                text: format!(
                    "{text} This discards its copies, and its next connection makes one:"
                ),
                command: Some(reset),
            },
            false => advice(format!("{text} Ask a person about `{reset}`.")),
        }
    }
}
