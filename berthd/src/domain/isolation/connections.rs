//! Which checkout a connection to the switchboard reaches, or one request of a browser's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use berth_proto::Port;

use super::callers::{Browser, Client, Whereabouts};
use super::plan::{Destination, Origin, Plan};
use crate::domain::registry::CheckoutId;

/// The headers by which a browser's request may name a checkout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headers<'a> {
    pub host: Option<&'a str>,
    pub origin: Option<&'a str>,
    pub referer: Option<&'a str>,
}

/// The checkout that was chosen. No other may answer in its place, even if it has no server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route<'a> {
    pub checkout: &'a Destination,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// It is the caller's own, or the request's `Host` or `Origin` names it.
    Own,
    /// Only the request's `Referer` names it.
    Referer,
    Focus,
}

/// The scheme, the host and the port of a URL, an `Origin` or a `Host`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Authority<'a> {
    pub scheme: Option<&'a str>,
    pub host: &'a str,
    pub port: Option<Port>,
}

impl<'a> Authority<'a> {
    pub fn of(text: &'a str) -> Self {
        let (scheme, rest) = text.split_once("://").map_or((None, text), |it| (Some(it.0), it.1));
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let split = authority.rsplit_once(':').filter(|_| !authority.ends_with(']'));
        let (host, port) = split.unwrap_or((authority, ""));
        Self { scheme, host, port: port.parse().ok().and_then(Port::new) }
    }

    fn is_loopback(&self) -> bool {
        let ip = self.host.trim_matches(['[', ']']).parse();
        self.host.eq_ignore_ascii_case("localhost") || ip.is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    fn names(&self, checkout: &Destination) -> bool {
        let is_real =
            |port: Port| checkout.moves.values().chain(&checkout.ports).any(|real| *real == port);
        self.host.eq_ignore_ascii_case(&checkout.host)
            || (self.is_loopback() && self.port.is_some_and(is_real))
    }
}

impl Plan {
    /// The first rule that matches wins. No route means that the connection is reset.
    pub fn route(&self, client: &Client, number: Port, headers: Headers) -> Option<Route<'_>> {
        let own = |checkout| Some(Route { checkout, reason: Reason::Own });
        let place = match client {
            Client::Browser(Browser::Profile(profile)) => {
                let checkout = self.checkouts.iter().find(|it| it.profile == *profile);
                // Its checkout may be gone, and then no other may answer.
                checkout.map_or(Whereabouts::Unknown, |it| Whereabouts::Checkout(it.id.clone()))
            }
            Client::Browser(_) if let Some(route) = self.named_by(headers, number) => {
                return Some(route);
            }
            Client::Browser(Browser::Automated { agent, started_in }) => self
                .checkout_of_agent(agent)
                .cloned()
                .map_or(started_in.clone(), Whereabouts::Checkout),
            Client::Remote(ip) if self.other_containers.get(ip) == Some(&Origin::Unknown) => {
                // It may be any checkout's, so it is put through only where there is no neighbour.
                let mut using = self.checkouts.iter().filter(|it| self.uses(&it.project, number));
                return own(using.next().filter(|_| using.next().is_none())?);
            }
            Client::Remote(ip) => {
                let checkout = self.checkouts.iter().find(|it| it.containers.contains(ip));
                checkout.map_or(Whereabouts::Elsewhere, |it| Whereabouts::Checkout(it.id.clone()))
            }
            Client::Browser(Browser::Window) | Client::Foreign => Whereabouts::Elsewhere,
            Client::Program(place) => place.clone(),
        };
        match place {
            Whereabouts::Unknown => None,
            Whereabouts::Project(project) if self.uses(&project, number) => None,
            Whereabouts::Checkout(id) if self.uses(&self.checkout(&id)?.project, number) => {
                own(self.checkout(&id)?)
            }
            _ => {
                Some(Route { checkout: self.checkout(self.focus(number)?)?, reason: Reason::Focus })
            }
        }
    }

    pub fn focus(&self, number: Port) -> Option<&CheckoutId> {
        self.lines.get(&number)?.focus.as_ref()
    }

    fn named_by(&self, headers: Headers, number: Port) -> Option<Route<'_>> {
        let Headers { host, origin, referer } = headers;
        let named = [(host, Reason::Own), (origin, Reason::Own), (referer, Reason::Referer)];
        named.into_iter().find_map(|(header, reason)| {
            let authority = Authority::of(header?);
            let checkout = self.checkouts.iter().find(|checkout| authority.names(checkout))?;
            self.uses(&checkout.project, number).then_some(Route { checkout, reason })
        })
    }
}

impl Destination {
    /// The `Origin` that this checkout's own page would have without berth. A foreign origin has
    /// none, and neither has a page whose port stands for no number.
    pub fn usual_origin(&self, origin: &str) -> Option<String> {
        let authority = Some(Authority::of(origin)).filter(|it| it.names(self))?;
        let (number, _) = self.moves.iter().find(|(_, port)| Some(**port) == authority.port)?;
        let host = if authority.is_loopback() { authority.host } else { "localhost" };
        Some(format!("{}://{host}:{number}", authority.scheme?))
    }
}

/// Where to dial a server that listens on these addresses, for a caller who dialled `dialled`.
///
/// A caller from the network is put through at that same address, so that it never looks local,
/// and never reaches a server that listens on loopback alone.
pub fn address_to_dial(bound: &[SocketAddr], dialled: SocketAddr) -> Option<SocketAddr> {
    let wanted = dialled.ip().to_canonical();
    // A socket on `[::]` usually takes IPv4 too.
    let takes = |own: IpAddr| {
        own == wanted || (own.is_unspecified() && (own.is_ipv6() || wanted.is_ipv4()))
    };
    let ips = || bound.iter().map(|address| address.ip().to_canonical());
    let mut address = dialled;
    address.set_port(bound.first()?.port());
    if ips().any(|own| takes(own) && (own.is_ipv4() == wanted.is_ipv4() || !wanted.is_loopback())) {
        return Some(address);
    }
    // The switchboard listens on both families of loopback, and a server often on only one.
    let local = ips().find_map(|own| match own {
        IpAddr::V4(ip) if ip.is_unspecified() => Some(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => Some(Ipv6Addr::LOCALHOST.into()),
        ip => ip.is_loopback().then_some(ip),
    });
    Some(SocketAddr::new(local.filter(|_| wanted.is_loopback())?, address.port()))
}
