//! Where a person finds one of this checkout's servers.

use std::path::Path;

use berth_proto::ops::{CHECKOUT, Env, Exports, Who};
use berth_proto::records::{CheckoutPorts, PortRecord};
use berth_proto::text::list;
use berth_proto::{Error, Name, Port, Result, roles};

use crate::context::Context;
use crate::term::output;

/// One role of the checkout that a command is about.
pub struct Address {
    pub project: Name,
    /// The checkout's name, as `BERTH_CHECKOUT` gives it.
    pub checkout: String,
    pub role: Name,
    /// The record of the role's port.
    pub server: PortRecord,
}

impl Address {
    /// The address of `role`, else of the role that `apps` gives the directory, else of web.
    pub async fn of(role: Option<Name>, cx: &Context) -> Result<Self> {
        let mut environment = cx.daemon.call(&Env {}).await?;
        let ports = environment.checkout;
        let role = match role {
            Some(role) => role,
            None => {
                let apps = cx.daemon.call(&Exports {}).await?.apps;
                let inside = cx.directory()?.strip_prefix(&ports.worktree).unwrap_or(Path::new(""));
                roles::by_directory(&apps, inside).cloned().unwrap_or_else(Name::web)
            }
        };
        let port = role_port(&ports, &role)?;
        if !roles::speaks_http(&role) {
            output::warn(&format!("by its name, {role} is no web server; its port is {port}"));
        }
        Ok(Self {
            server: cx.daemon.call(&Who { port }).await?,
            checkout: environment.variables.remove(CHECKOUT).unwrap_or_else(|| "main".into()),
            project: ports.project,
            role,
        })
    }

    /// The daemon's URL for a server of this checkout knows if `localhost` does not reach it.
    pub fn url(&self) -> String {
        let own = self.server.url.clone().filter(|_| self.server.ours);
        own.unwrap_or_else(|| self.server.port.url())
    }

    /// A URL whose host is this checkout's alone. Browsers keep cookies by host and not by port,
    /// and send every name under `localhost` to this machine.
    pub fn named_url(&self) -> String {
        let [checkout, project] = [&self.checkout, self.project.as_str()].map(host_label);
        format!("http://{checkout}.{project}.localhost:{}", self.server.port)
    }
}

pub fn role_port(checkout: &CheckoutPorts, role: &Name) -> Result<Port> {
    checkout.port(role.as_str()).ok_or_else(|| {
        let roles = list(checkout.ports.iter().map(|entry| &entry.role));
        Error::invalid(format!("{} has no role {role}", checkout.project))
            .hint(format!("Its roles are {roles}."))
    })
}

/// Servers such as Django's refuse a host with `_` in it.
fn host_label(name: &str) -> String {
    let label: String =
        name.to_ascii_lowercase().replace(['_', '.'], "-").chars().take(63).collect();
    label.trim_matches('-').into()
}
