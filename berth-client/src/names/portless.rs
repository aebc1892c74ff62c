//! portless: its files are read, and only its own command changes them.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use berth_disk::files::read_if_present;
use berth_disk::paths::Paths;
use berth_proto::error::Cannot;
use berth_proto::{Error, Port, Result};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::Deserialize;

use crate::pattern::regex;
use crate::programs;

const PROGRAM: &str = "portless";
const STATE_DIR: &str = "PORTLESS_STATE_DIR";

pub struct Portless {
    pub directory: PathBuf,
}

#[derive(Deserialize)]
pub struct Route {
    hostname: String,
    pub port: Port,
    pid: i32,
}

impl Route {
    pub fn is_alias(&self) -> bool {
        self.pid == 0
    }

    /// portless ignores the route of a process that has gone.
    fn is_live(&self) -> bool {
        self.is_alias() || kill(Pid::from_raw(self.pid), None) != Err(Errno::ESRCH)
    }
}

pub struct Routes {
    routes: Vec<Route>,
    /// What portless puts after a name, the usual one first.
    domains: Vec<String>,
    /// The proxy's port and whether it speaks TLS, if it has been started.
    pub proxy: Option<(Port, bool)>,
}

impl Routes {
    pub fn named(&self, name: &str) -> Vec<&Route> {
        let is_named = |route: &&Route| {
            let domain = route.hostname.strip_prefix(name).and_then(|it| it.strip_prefix('.'));
            domain.is_some_and(|domain| self.domains.iter().any(|it| it == domain))
        };
        self.routes.iter().filter(is_named).collect()
    }

    pub fn url(&self, name: &str) -> String {
        let host = format!("{name}.{}", self.domains.first().map_or("", String::as_str));
        match self.proxy.map(|(port, tls)| (port.get(), tls)) {
            None | Some((443, true)) => format!("https://{host}"),
            Some((80, false)) => format!("http://{host}"),
            Some((port, true)) => format!("https://{host}:{port}"),
            Some((port, false)) => format!("http://{host}:{port}"),
        }
    }
}

impl Portless {
    pub fn locate(paths: &Paths) -> Result<Self> {
        let named = env::var_os(STATE_DIR).filter(|it| !it.is_empty()).map(PathBuf::from);
        let directory = named.or_else(|| Some(paths.home.as_ref()?.join(".portless")));
        let directory = directory.ok_or_else(|| {
            Error::failed("there is no home directory").hint(format!("Set HOME or {STATE_DIR}."))
        })?;
        Ok(Self { directory: std::path::absolute(directory).cannot("find portless's files")? })
    }

    pub fn require_installed() -> Result<()> {
        if programs::find(PROGRAM).is_some() {
            return Ok(());
        }
        Err(Error::not_found("portless is not on PATH, so no name can be served").hint(
            "Install it with `npm install -g portless`, or set provider = \"none\" under [names] \
             in the policy.",
        ))
    }

    /// A damaged file is an error, because portless would start it afresh.
    pub fn routes(&self) -> Result<Routes> {
        let file = self.directory.join("routes.json");
        let action = format!("read {}", file.display());
        let json = read_if_present(&file).cannot(&action)?.unwrap_or_else(|| "[]".into());
        let mut routes: Vec<Route> = serde_json::from_slice(&json)
            .cannot(&action)
            .map_err(|error| error.hint("No route was changed. Fix or delete the file."))?;
        routes.retain(Route::is_live);

        let text = |name| fs::read_to_string(self.directory.join(name)).ok();
        let listed = text("proxy.tlds").or_else(|| text("proxy.tld")).unwrap_or_default();
        let mut domains: Vec<String> =
            regex!(r"[\w.-]+").find_iter(&listed).map(|it| it.as_str().into()).collect();
        if domains.is_empty() {
            domains.push("localhost".into());
        }
        let port = text("proxy.port").and_then(|port| port.parse().ok());
        Ok(Routes { routes, domains, proxy: port.map(|port| (port, text("proxy.tls").is_some())) })
    }

    /// Points `name` at `port`, overwriting any alias of that name.
    pub fn point(&self, name: &str, port: Port) -> Result<()> {
        self.alias([name, &port.to_string()])
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.alias(["--remove", name])
    }

    fn alias(&self, arguments: [&str; 2]) -> Result<()> {
        let mut portless = Command::new(PROGRAM);
        // portless must change the routes that berth has read, and not look for others.
        portless.arg("alias").args(arguments).env(STATE_DIR, &self.directory);
        let output = portless.stdin(Stdio::null()).output().cannot("run portless")?;
        if output.status.success() {
            return Ok(());
        }
        let (arguments, said) = (arguments.join(" "), String::from_utf8_lossy(&output.stderr));
        Err(Error::failed(format!("`portless alias {arguments}` failed ({})", output.status))
            .hint(said.trim()))
    }
}
