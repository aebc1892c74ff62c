//! The environment variables of a checkout.

use std::collections::BTreeSet;
use std::path::Path;

use berth_mover::ORIGIN;
use berth_proto::ops::{CHECKOUT, Environment, Exported, ISOLATED};
use berth_proto::records::{CheckoutPorts, Variables};
use berth_proto::{Name, roles};

use super::checkout_name::checkout_name;
use crate::domain::identity::Caller;
use crate::domain::policy::template;
use crate::domain::registry::{Allotment, Checkout, Lease};
use crate::domain::world::World;

impl World<'_> {
    /// Every role, for someone who asked.
    pub fn environment(&self, allotment: &Allotment) -> Environment {
        let checkout = self.ports(allotment);
        Environment { variables: self.variables(allotment, &checkout, |_| true), checkout }
    }

    /// Only the roles in use: a stray `DB_PORT` would break an app whose database never moved.
    pub fn exported(&self, allotment: Option<&Allotment>) -> Exported {
        let project = allotment.and_then(|allotment| self.project_of(&allotment.checkout));
        let checkout = allotment.map(|allotment| self.ports(allotment));
        let variables = match allotment.zip(checkout.as_ref()) {
            Some((allotment, checkout)) => {
                let in_use = self.roles_in_use(allotment);
                // A command that starts several servers would put each of them on `PORT`.
                let isolated = project.filter(|project| project.isolate);
                let is_moved =
                    |role: &Name| isolated.is_some_and(|it| it.usual_port(role).is_some());
                let mut variables =
                    self.variables(allotment, checkout, |role| match *role == Name::web() {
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

    pub(super) fn roles_in_use(&self, allotment: &Allotment) -> BTreeSet<Name> {
        // A server that a mover put on its role's port never read the role's variable.
        let is_asked_for = |lease: &Lease| lease.process.is_none() || lease.moved_from.is_none();
        let leased =
            self.leases_of(allotment).filter(|it| is_asked_for(it) && !self.has_run_out(it));
        // An adopted server plays its role on a port that is not the role's.
        let leased = leased.filter_map(|lease| self.assignment(lease.port).role().cloned());
        let mut roles: BTreeSet<Name> = leased.chain(allotment.moved.iter().cloned()).collect();
        if let Some(project) = self.project_of(&allotment.checkout) {
            roles.extend(project.apps.values().cloned());
            let named = project.env.values().flat_map(|text| template::roles(text));
            roles.extend(named.filter(|role| self.policy.has_role(Some(project), role)));
        }
        roles
    }

    /// The role that `apps` gives the caller's directory, else web.
    pub fn default_role(&self, caller: &Caller) -> Name {
        let here = caller.checkout.as_ref().zip(caller.directory.as_deref());
        here.and_then(|(checkout, directory)| self.app_role(checkout, directory))
            .unwrap_or_else(Name::web)
    }

    pub fn app_role(&self, checkout: &Checkout, directory: &Path) -> Option<Name> {
        let inside = directory.strip_prefix(&*checkout.root).ok()?;
        roles::by_directory(&self.project_of(checkout)?.apps, inside).cloned()
    }

    fn variables(
        &self,
        allotment: &Allotment,
        checkout: &CheckoutPorts,
        wanted: impl Fn(&Name) -> bool,
    ) -> Variables {
        let mut variables = self.shared_variables();
        variables.insert("BERTH_PROJECT".into(), checkout.project.to_string());
        let own_name = checkout_name(&allotment.checkout);
        variables.insert(CHECKOUT.into(), own_name.clone());
        variables.extend(
            self.isolated_project(&allotment.checkout).map(|_| (ISOLATED.into(), "1".into())),
        );
        variables.extend(checkout.block.map(|block| ("BERTH_BLOCK".into(), block.to_string())));
        let ports = checkout.ports.iter().filter(|entry| wanted(&entry.role));
        variables.extend(ports.map(|entry| (entry.env.clone(), entry.port.to_string())));
        for (name, text) in
            self.project_of(&allotment.checkout).iter().flat_map(|project| &project.env)
        {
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
