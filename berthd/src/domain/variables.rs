//! The environment variables of a checkout.

use std::collections::BTreeSet;
use std::path::Path;

use berth_mover::ORIGIN;
use berth_proto::ops::{CHECKOUT, Environment, Exported, ISOLATED};
use berth_proto::records::{CheckoutPorts, Variables};
use berth_proto::{Name, roles};

use super::checkout_name::checkout_name;
use super::identity::Caller;
use super::policy::template;
use super::registry::{Lease, Seat, Site};
use super::world::World;

impl World<'_> {
    /// Every role, for someone who asked.
    pub fn environment(&self, seat: &Seat) -> Environment {
        let checkout = self.ports(seat);
        Environment { variables: self.variables(seat, &checkout, |_| true), checkout }
    }

    /// Only the roles in use: a stray `DB_PORT` would break an app whose database never moved.
    pub fn exported(&self, seat: Option<&Seat>) -> Exported {
        let project = seat.and_then(|seat| self.project_of(&seat.site));
        let checkout = seat.map(|seat| self.ports(seat));
        let variables = match seat.zip(checkout.as_ref()) {
            Some((seat, checkout)) => {
                let in_use = self.roles_in_use(seat);
                // A command that starts several servers would put each of them on `PORT`.
                let isolated = project.filter(|project| project.isolate);
                let is_moved =
                    |role: &Name| isolated.is_some_and(|it| it.usual_port(role).is_some());
                let mut variables =
                    self.variables(seat, checkout, |role| match *role == Name::web() {
                        true => !is_moved(role),
                        false => in_use.contains(role),
                    });
                variables.extend(isolated.map(|_| (ORIGIN.into(), checkout.worktree.clone())));
                variables
            }
            None => self.shared_variables(),
        };
        Exported {
            checkout,
            registered: project.is_some(),
            apps: project.map(|project| project.apps.clone()).unwrap_or_default(),
            variables,
        }
    }

    pub fn roles_in_use(&self, seat: &Seat) -> BTreeSet<Name> {
        // A server that a mover put on its role's port never read the role's variable.
        let is_asked_for = |lease: &Lease| lease.process.is_none() || lease.moved_from.is_none();
        let leased =
            self.leases_of(seat).iter().filter(|it| is_asked_for(it) && !self.has_run_out(it));
        // An adopted server plays its role on a port that is not the role's.
        let leased = leased.filter_map(|lease| self.assignment(lease.port).role().cloned());
        let mut roles: BTreeSet<Name> = leased.chain(seat.moved.iter().cloned()).collect();
        if let Some(project) = self.project_of(&seat.site) {
            roles.extend(project.apps.values().cloned());
            let named = project.env.values().flat_map(|text| template::roles(text));
            roles.extend(named.filter(|role| self.policy.has_role(Some(project), role)));
        }
        roles
    }

    /// The role that `apps` gives the caller's directory, else web.
    pub fn default_role(&self, caller: &Caller) -> Name {
        let here = caller.site.as_ref().zip(caller.directory.as_deref());
        here.and_then(|(site, directory)| self.app_role(site, directory)).unwrap_or_else(Name::web)
    }

    pub(super) fn app_role(&self, site: &Site, directory: &Path) -> Option<Name> {
        let inside = directory.strip_prefix(&*site.root).ok()?;
        roles::by_directory(&self.project_of(site)?.apps, inside).cloned()
    }

    fn variables(
        &self,
        seat: &Seat,
        checkout: &CheckoutPorts,
        wanted: impl Fn(&Name) -> bool,
    ) -> Variables {
        let mut variables = self.shared_variables();
        variables.insert("BERTH_PROJECT".into(), checkout.project.to_string());
        let own_name = checkout_name(&seat.site);
        variables.insert(CHECKOUT.into(), own_name.clone());
        variables.extend(self.isolated_project(&seat.site).map(|_| (ISOLATED.into(), "1".into())));
        variables.extend(checkout.block.map(|block| ("BERTH_BLOCK".into(), block.to_string())));
        let ports = checkout.ports.iter().filter(|entry| wanted(&entry.role));
        variables.extend(ports.map(|entry| (entry.env.clone(), entry.port.to_string())));
        for (name, text) in self.project_of(&seat.site).iter().flat_map(|project| &project.env) {
            let filled = template::fill(text, &own_name, |role| checkout.port(role.as_str()));
            variables.extend(filled.map(|value| (name.clone(), value)));
        }
        variables
    }

    fn shared_variables(&self) -> Variables {
        let stacks = self.policy.shared.iter().flat_map(|(stack, shared)| {
            shared.ports.iter().map(|(service, port)| {
                (
                    format!("BERTH_SHARED_{}_{}", stack.shouted(), service.shouted()),
                    port.to_string(),
                )
            })
        });
        stacks.collect()
    }
}
