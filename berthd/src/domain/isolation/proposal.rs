//! Which of the numbers that a scan proposes may join a project's `usual`, and with which role.

use std::collections::BTreeMap;

use berth_proto::ops::UsualPort;
use berth_proto::{Name, Port};

use crate::domain::policy::{FIRST_UNPRIVILEGED, Project};
use crate::domain::world::World;

/// The numbers to add with their roles, and why each of the others is left out.
#[derive(Debug, Default, PartialEq)]
pub struct Sifted {
    pub usual: Vec<(Port, Name)>,
    pub left_out: BTreeMap<Port, String>,
}

impl World<'_> {
    /// A number that the policy has already keeps its role, since a person may have chosen it.
    pub fn sift(&self, project: &Project, proposed: &[UsualPort]) -> Sifted {
        let mut sifted = Sifted::default();
        let mut usual = project.usual.clone();
        for UsualPort { port, role, .. } in proposed {
            if usual.contains_key(port) {
                continue;
            }
            if let Some(why) = self.objection(*port) {
                sifted.left_out.insert(*port, why);
                continue;
            }
            // `mail_ui` and `mail-ui` would be exported as one variable, so they are one role.
            let mut roles = self.policy.roles_of(Some(project)).into_iter().map(|(name, _)| name);
            let role = roles.find(|it| it.port_variable() == role.port_variable()).unwrap_or(role);
            let is_free =
                |it: &Name| usual.values().all(|taken| taken.port_variable() != it.port_variable());
            let mut names = std::iter::once(role.clone()).chain((2..).map(|it| role.numbered(it)));
            let role = names.find(is_free).unwrap_or_else(|| role.clone());
            usual.insert(*port, role.clone());
            sifted.usual.push((*port, role));
        }
        sifted
    }

    fn objection(&self, number: Port) -> Option<String> {
        let outsider = self.occupant(number).filter(|it| it.place.site.is_none());
        // Where the system itself holds a reserved number, as AirPlay holds 5000, no driver in
        // the checkout means to reach it.
        let outsider = outsider.filter(|_| !self.policy.reserved_ports.contains(&number));
        Some(if number.get() < FIRST_UNPRIVILEGED {
            "only root may listen on it, so the switchboard could not".into()
        } else if let Some((stack, _)) = self.policy.shared_service(number) {
            format!("it is a port of the shared stack {stack}, which never moves")
        } else if self.policy.ephemeral.contains(number) {
            "it is in the system's range for outgoing connections, which never moves".into()
        } else {
            format!(
                "it is held outside any checkout, by {}. Native drivers such as libpq bypass the \
                 preloads and would go on reaching that server, so a checkout would use two",
                self.describe(&outsider?)
            )
        })
    }
}
