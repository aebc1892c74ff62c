//! Which server a connection to the switchboard reaches.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use berth_proto::Port;
use berth_tools::kinds::{BROWSERS, is_never_moved};

use crate::domain::facts::{Lineage, Listener};
use crate::domain::registry::{CheckoutId, Site};
use crate::domain::world::World;

/// The flags with which test tools start Chromium, Firefox and WebKit.
const AUTOMATION_FLAGS: [&str; 7] = [
    " --headless",
    " -headless",
    " --enable-automation",
    " --remote-debugging-",
    " --marionette",
    " -juggler-pipe",
    " --inspector-pipe",
];
/// An editor's remote server is a plain `node`, and only its directory gives it away.
const EDITOR_SERVERS: [&str; 5] = [
    "/.vscode-server",
    "/.cursor-server/",
    "/.windsurf-server/",
    "/.vscodium-server/",
    "/code-server/",
];

/// Whoever opened a connection.
pub enum Client {
    OtherUser,
    Process { lineage: Arc<Lineage>, kind: Kind },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A browser that `berth open --profile` started, with the name of its profile.
    ProfileBrowser(String),
    AutomatedBrowser,
    /// A person's browser, or a forwarder. Where it was started says nothing about its wishes.
    Window,
    Program,
}

/// The server that gets a connection.
#[derive(Debug, PartialEq)]
pub struct Destination {
    pub address: SocketAddr,
    /// The checkout, if it was chosen for being in focus.
    pub follows: Option<CheckoutId>,
}

impl Kind {
    /// `command_line` gives a process's words with spaces between them, which is how Chromium
    /// rewrites its own.
    pub fn of(lineage: &Lineage, command_line: impl Fn(u32) -> String) -> Self {
        let Some(process) = lineage.0.first() else { return Self::Program };
        // A browser's connections come from a helper, and its flags are on an ancestor.
        let browser = lineage.0.iter().take_while(|it| BROWSERS.contains(&it.name));
        let words: Vec<String> = browser.map(|it| command_line(it.id.pid)).collect();
        if let Some(profile) = words.iter().find_map(|it| berth_proto::paths::profile_in(it)) {
            return Self::ProfileBrowser(profile.into());
        }
        if words.iter().any(|line| AUTOMATION_FLAGS.iter().any(|flag| line.contains(flag))) {
            return Self::AutomatedBrowser;
        }
        let is_editor_server = || {
            let line = command_line(process.id.pid);
            let program = line.split(' ').next().unwrap_or_default();
            EDITOR_SERVERS.iter().any(|directory| program.contains(directory))
        };
        let is_window = !words.is_empty()
            || is_never_moved(&process.name)
            || process.is_graphical_editor()
            || is_editor_server();
        if is_window { Self::Window } else { Self::Program }
    }
}

impl World<'_> {
    /// Where a connection to `number` goes. `focus` is the checkout in focus for that number.
    /// None means that it is reset: it is never given to another checkout than the chosen one.
    pub fn connection(
        &self,
        client: &Client,
        dialled: SocketAddr,
        focus: Option<&CheckoutId>,
    ) -> Option<Destination> {
        let number = Port::new(dialled.port())?;
        let own = self.own_checkout(client, number);
        let seat = self.registry.seats.get(own.as_ref().or(focus)?)?;
        let port = self.moved_to(seat, number)?;
        let ip = address_to_dial(&self.server_on(seat, port)?, dialled.ip())?;
        let follows = focus.filter(|_| own.is_none()).cloned();
        Some(Destination { address: SocketAddr::new(ip, port.get()), follows })
    }

    /// The checkout that a client must reach. None means that it follows the focus.
    fn own_checkout(&self, client: &Client, number: Port) -> Option<CheckoutId> {
        let Client::Process { lineage, kind } = client else { return None };
        let site = match kind {
            Kind::Window => return None,
            Kind::ProfileBrowser(profile) => {
                let mut seats = self.registry.seats.iter();
                match seats.find(|seat| self.profile_name(seat) == *profile) {
                    Some(seat) => seat.site.clone(),
                    // Its checkout is gone, and no other may answer in its place.
                    None => return Some(CheckoutId(String::new())),
                }
            }
            Kind::AutomatedBrowser | Kind::Program => {
                self.whereabouts(lineage).find(|site| self.project_of(site).is_some())?
            }
        };
        self.uses(&site, number).then_some(site.id)
    }

    /// Whether the checkout's project serves this number itself, isolated or not.
    fn uses(&self, site: &Site, number: Port) -> bool {
        self.project_of(site).is_some_and(|project| {
            project.usual.contains_key(&number)
                || project.declared.contains(&number)
                || self.seats_of(project).any(|seat| self.moved_to(seat, number).is_some())
        })
    }
}

/// An address on which the server really listens, of the caller's own family if there is one.
fn address_to_dial(server: &Listener, dialled: IpAddr) -> Option<IpAddr> {
    let bound = server.addresses.iter().filter_map(|it| it.parse::<SocketAddr>().ok());
    let reachable = bound.map(|address| match address.ip().to_canonical() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    });
    reachable.min_by_key(|ip| (!ip.is_loopback(), ip.is_ipv4() != dialled.is_ipv4()))
}
