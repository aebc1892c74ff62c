//! Which of the numbers that a scan proposes join a project's `usual`, and with which role.

use std::collections::BTreeMap;

use berth_proto::ops::UsualPort;
use berth_proto::{Name, Port};

use crate::domain::policy::edit::Addition;
use crate::domain::policy::{EXTRA_OFFSETS, FIRST_UNPRIVILEGED, Policy, Project};

/// Proposals leave this many of a project's extras to people.
const SPARE_EXTRAS: usize = 10;

impl Policy {
    /// What to add to the project's table, and why each of the other numbers is left out. A number
    /// that the policy has already keeps its role, since a person may have chosen it.
    pub fn sift(
        &self,
        project: &Project,
        proposed: &[UsualPort],
    ) -> (Addition, BTreeMap<Port, String>) {
        let (mut added, mut extras, mut left_out) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut usual = project.usual.clone();
        let roles = self.roles_of(Some(project));
        let offsets = EXTRA_OFFSETS.filter(|offset| roles.iter().all(|(_, it)| it != offset));
        let mut offsets = Vec::from_iter(offsets).into_iter();
        for UsualPort { port, role } in proposed {
            if usual.contains_key(port) {
                continue;
            }
            if let Some(why) = self.objection(*port) {
                left_out.insert(*port, why);
                continue;
            }
            // `mail_ui` and `mail-ui` would be exported as one variable, so they are one role.
            let is_alike = |a: &Name, b: &Name| a.port_variable() == b.port_variable();
            let is_free = |name: &Name| usual.values().all(|taken| !is_alike(taken, name));
            let mut names = std::iter::once(role.clone()).chain((2..).map(|it| role.numbered(it)));
            let name = names.find(is_free).unwrap_or_else(|| role.clone());
            let known = roles.iter().find(|(it, _)| is_alike(it, &name)).map(|(it, _)| *it);
            if known.is_none() {
                let has_room = offsets.len() > SPARE_EXTRAS;
                let Some(offset) = offsets.next().filter(|_| has_room) else {
                    left_out
                        .insert(*port, "no role is left for it, so it gets a spare port".into());
                    continue;
                };
                extras.push((name.clone(), offset));
            }
            let role = known.cloned().unwrap_or(name);
            usual.insert(*port, role.clone());
            added.push((*port, role));
        }
        let usual = Some(added).filter(|added| !added.is_empty() || !project.has_usual);
        (Addition { usual, extras, ..Addition::default() }, left_out)
    }

    fn objection(&self, number: Port) -> Option<String> {
        if number.get() < FIRST_UNPRIVILEGED {
            Some("it needs root, so it is not moved".into())
        } else if let Some((stack, _)) = self.shared_service(number) {
            Some(format!("it belongs to the shared stack {stack}, so it is not moved"))
        } else {
            let why = "the system uses it for outgoing connections, so it is not moved";
            self.ephemeral.contains(number).then(|| why.into())
        }
    }
}
