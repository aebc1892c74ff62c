//! The table of settled numbers, which lets a mover act while the daemon does not answer.
//!
//! It decides nothing itself. It writes down what the rules for binds and dials say just now.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use berth_mover::table::writing::{Rule, Writer};
use berth_mover::table::{CLOSED, Call, Verdict};
use berth_programs::kinds::{BROWSERS, UNMOVED};
use berth_proto::Port;

use super::Sections;
use super::binds::may_be_contested;
use super::dials::Reach;
use crate::domain::policy::range::Range;
use crate::domain::policy::{FIRST_UNPRIVILEGED, Project};
use crate::domain::registry::{Allotment, CheckoutId};
use crate::domain::world::World;

/// The numbers that a server sits on, which no mover put there, by the checkout that it is in.
type Occupied = HashMap<CheckoutId, Vec<Port>>;

impl<'a> World<'a> {
    /// `network` names the daemon's network namespace.
    pub fn mover_table(&self, network: (u64, u64), sections: &mut Sections) -> Vec<u8> {
        let fixed = self.probe.bound().iter().filter(|port| self.is_fixed(**port));
        let held: BTreeMap<Port, _> =
            fixed.filter_map(|it| Some((*it, self.occupant(*it)?))).collect();
        let mut occupied = Occupied::new();
        for (number, listener) in &held {
            if let Some(checkout) = self.checkout_of(listener) {
                occupied.entry(checkout.id).or_default().push(*number);
            }
        }
        let held = Vec::from_iter(held.into_keys());

        let mut table = Writer::new(network);
        self.write_machine(&mut table, &held);
        self.write_sockets(&mut table);
        for project in &self.policy.projects {
            table.project();
            self.write_project(&mut table, project, &held);
            for allotment in self.one_for_each_root(project) {
                let root = allotment.checkout.root.as_os_str().as_bytes();
                let rules = |table: &mut _| self.write_checkout(table, allotment, &occupied);
                match &mut sections.of(allotment).rules {
                    Some(lines) => table.repeat(lines),
                    missing => *missing = Some(table.checkout(root, rules).into()),
                }
            }
        }
        table.finish()
    }

    fn write_machine(&self, table: &mut Writer, held: &[Port]) {
        let policy = self.policy;
        let unmoved = || UNMOVED.into_iter().flat_map(|list| list.iter());
        table.except(Call::Bind, unmoved());
        // Where a browser's connection goes depends on the page, which only the switchboard sees.
        table.except(Call::Connect, unmoved().chain(BROWSERS.iter()));

        let shared = policy.shared.values().flat_map(|stack| stack.ports.values());
        let fixed = [Range::new(1, FIRST_UNPRIVILEGED - 1), policy.ephemeral];
        let fixed = || fixed.into_iter().chain(shared.clone().map(|port| Range::from(*port)));
        let sure = |range: Range| Rule::range(range.first..=range.last, Verdict::Sure);
        table.rules(Call::Bind, fixed().map(sure));

        let blocks = policy.projects.iter().filter_map(|project| policy.block(project, 0));
        let blocks = blocks.map(|first| Range::new(first, first.saturating_add(999)));
        let open = fixed().chain([policy.dynamic, policy.overflow]).chain(blocks);
        table.rules(Call::Connect, [Rule::range(1..=u16::MAX, Verdict::Likely)]);
        table.rules(Call::Connect, open.chain(held.iter().map(|it| Range::from(*it))).map(sure));
    }

    fn write_project(&self, table: &mut Writer, project: &Project, held: &[Port]) {
        if !project.isolate {
            for call in [Call::Bind, Call::Connect] {
                table.rules(call, [Rule::range(1..=u16::MAX, Verdict::Sure)]);
            }
            return;
        }
        let known = project.usual.keys().chain(held).copied();
        let numbers: BTreeSet<Port> = known.chain(self.registry.leases.moved_numbers()).collect();
        let closed = numbers.into_iter().filter(|number| self.is_closed(project, *number));
        table.rules(Call::Connect, closed.map(|it| Rule::one(it.get(), Verdict::Likely(CLOSED))));
    }

    fn write_checkout(&self, table: &mut Writer, allotment: &Allotment, occupied: &Occupied) {
        let Some(project) = self.isolated_project(&allotment.checkout) else { return };
        let moves = self.moves(allotment);
        let rule = |number: Port, port: Port| Rule::one(number.get(), Verdict::Likely(port.get()));
        let block = self.slot(allotment).and_then(|slot| self.policy.block(project, slot));
        let block =
            block.map(|first| Rule::range(first..=first.saturating_add(99), Verdict::Likely));
        let leased = self.leases_of(allotment).map(|lease| lease.port);
        let own: BTreeSet<Port> = leased.chain(allotment.overflow.values().copied()).collect();
        table.rules(Call::Bind, block.into_iter().chain(own.iter().map(|it| rule(*it, *it))));
        let moved = moves.iter().filter(|(number, _)| !self.is_own_port(allotment, **number));
        // Only the daemon knows which app is asking.
        let bind = |(number, port): (&Port, &Port)| match may_be_contested(project, *number) {
            true => Rule::one(number.get(), Verdict::Ask),
            false => rule(*number, *port),
        };
        table.rules(Call::Bind, moved.map(bind));

        let numbers =
            moves.keys().chain(occupied.get(&allotment.checkout.id).into_iter().flatten());
        let dial = |number: &Port| {
            let verdict = match self.reach(allotment, *number) {
                Reach::Server(port) => Verdict::Sure(port.get()),
                reach @ (Reach::Silent(_) | Reach::Refused) => Verdict::Likely(reach.port(*number)),
                Reach::Copy(route) => route.verdict(),
                // An outsider has the number, but this checkout's own server may start at any time.
                Reach::Unchanged => Verdict::Ask,
            };
            Rule::one(number.get(), verdict)
        };
        table.rules(Call::Connect, BTreeSet::from_iter(numbers).into_iter().map(dial));
        self.write_copies(table, allotment, |it| {
            matches!(self.reach(allotment, it), Reach::Server(_))
        });
    }

    /// A removed checkout stays listed for its processes' sake, until another takes its path.
    pub(super) fn one_for_each_root(&self, project: &Project) -> Vec<&'a Allotment> {
        // Paths compare faster as bytes.
        let mut by_root: BTreeMap<&OsStr, &Allotment> = BTreeMap::new();
        for allotment in self.allotments_of(project) {
            let chosen = by_root.entry(allotment.checkout.root.as_os_str()).or_insert(allotment);
            if chosen.checkout.id != allotment.checkout.id
                && self.probe.presence(&chosen.checkout).is_gone()
            {
                *chosen = allotment;
            }
        }
        by_root.into_values().collect()
    }
}
