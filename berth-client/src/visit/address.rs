//! Where a person finds one of this checkout's servers.

use berth_proto::ops::{Locate, Located};
use berth_proto::records::PortRecord;
use berth_proto::text::{list, named_host};
use berth_proto::{Error, Name, Port, Result, roles};

use crate::context::Context;
use crate::term::output;

/// One role of the checkout that a command is about.
pub struct Address {
    pub project: Name,
    /// The checkout's name, as `BERTH_CHECKOUT` gives it.
    pub checkout: String,
    pub role: Name,
    /// The record of the port that its server is on, or will be on.
    pub server: PortRecord,
}

impl Address {
    /// The address of `role`, else of the role that `apps` gives the directory, else of web.
    pub async fn of(role: Option<Name>, cx: &Context) -> Result<Self> {
        let Located { server, role, project, checkout, served, .. } =
            cx.daemon.call(&Locate { port: None, role }).await?;
        let (Some(role), Some(project), Some(checkout)) = (role, project, checkout) else {
            return Err(Error::failed("the daemon named no checkout"));
        };
        let port = server.port;
        if !roles::speaks_http(&role) {
            output::warn(&format!("by its name, {role} is no web server; its port is {port}"));
        } else if let Some(others) = other_servers(&served) {
            output::warn(&format!("nothing listens on {port}, the {role} port. {others}"));
        }
        Ok(Self { project, checkout, role, server })
    }

    /// The daemon's URL for a server of this checkout knows if `localhost` does not reach it.
    pub fn url(&self) -> String {
        let own = self.server.url.clone().filter(|_| self.server.ours);
        own.unwrap_or_else(|| self.server.port.url())
    }

    /// A URL whose host is this checkout's alone. Browsers keep cookies by host and not by port,
    /// and send every name under `localhost` to this machine.
    pub fn named_url(&self) -> String {
        format!("http://{}:{}", named_host(self.project.as_str(), &self.checkout), self.server.port)
    }
}

/// Names the numbers that a checkout serves, for someone who looked for another.
pub fn other_servers(served: &[Port]) -> Option<String> {
    let numbers = Some(list(served)).filter(|numbers| !numbers.is_empty())?;
    Some(format!("This checkout serves {numbers}, and `berth ls` has the URLs."))
}
