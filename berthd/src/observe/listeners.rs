//! From the sockets and containers on one port to its unrelated listeners.

use std::net::SocketAddr;
use std::sync::Arc;

use berth_proto::Port;
use berth_proto::records::Protocol;
use nix::unistd::geteuid;

use super::scanner::{Held, Holding};
use crate::domain::facts::containers::Container;
use crate::domain::facts::{Listener, Location, Probe, Source, is_container_forwarder};

/// Sockets that one process, or one family of workers, holds.
struct Group {
    addresses: Vec<SocketAddr>,
    uid: Option<u32>,
    holdings: Vec<Holding>,
}

impl Group {
    fn accepts(&self, held: &Held) -> bool {
        match (self.holdings.first(), &held.by) {
            // Docker starts one proxy for IPv4 and another for IPv6.
            (Some(ours), Some(theirs)) if self.is_forwarder() => ours.name == theirs.name,
            (Some(ours), Some(theirs)) => ours.sighting.family == theirs.sighting.family,
            (None, None) => self.uid == held.socket.uid,
            _ => false,
        }
    }

    fn is_forwarder(&self) -> bool {
        self.holdings.first().is_some_and(|holding| is_container_forwarder(&holding.name))
    }
}

pub trait Surroundings: Probe {
    fn location_of_process(&self, holding: &Holding, pid: u32) -> Location;
    fn is_switchboard(&self, pid: u32) -> bool;
}

pub fn assemble(
    (port, protocol): (Port, Protocol),
    mut held: Vec<Held>,
    containers: &[Arc<Container>],
    surroundings: &impl Surroundings,
) -> Vec<Listener> {
    let mut listeners = Vec::new();
    for container in containers {
        let mut addresses = container.addresses(port, protocol);
        if !addresses.is_empty() {
            remove_forwarders(&mut held, &addresses);
        }
        // A container on the host's network publishes nothing, and listens for itself.
        let is_inside = |it: &mut Held| {
            it.by.as_ref().is_some_and(|by| by.sighting.container.as_ref() == Some(&container.id))
        };
        addresses.extend(held.extract_if(.., is_inside).map(|it| it.socket.address));
        if !addresses.is_empty() {
            listeners.push(Listener {
                port,
                addresses: in_order(addresses),
                protocol,
                location: surroundings.location_of_container(container),
                source: Source::Container(container.clone()),
            });
        }
    }
    listeners
        .extend(group(held).into_iter().map(|it| listener(it, (port, protocol), surroundings)));
    listeners
}

fn group(mut held: Vec<Held>) -> Vec<Group> {
    held.sort_by_key(|it| {
        it.by.as_ref().map(|by| (by.sighting.process.started.millis, by.sighting.process.pid))
    });
    let mut groups: Vec<Group> = Vec::new();
    for it in held {
        let index = groups.iter().position(|group| group.accepts(&it)).unwrap_or_else(|| {
            groups.push(Group { addresses: Vec::new(), uid: it.socket.uid, holdings: Vec::new() });
            groups.len() - 1
        });
        groups[index].addresses.push(it.socket.address);
        groups[index].holdings.extend(it.by);
    }
    groups
}

/// The engine's word beats any list of names: whatever holds a published address forwards it. A
/// server on another address of the same port is not the container's, and stays.
fn remove_forwarders(held: &mut Vec<Held>, published: &[SocketAddr]) {
    let is_any = |address: &SocketAddr| address.ip().is_unspecified();
    let is_exact = |it: &Held| {
        let address = &it.socket.address;
        it.by.as_ref().is_some_and(|by| is_container_forwarder(&by.name))
            || published.iter().any(|it| it == address || (is_any(it) && is_any(address)))
    };
    // The forwarder of an engine in a virtual machine may choose its own address.
    let overlaps = |it: &&Held| is_any(&it.socket.address) || published.iter().any(is_any);
    let mut forwarding: Vec<&Held> = held.iter().filter(|it| is_exact(it)).collect();
    if forwarding.is_empty() {
        forwarding.extend(held.iter().find(overlaps));
    }
    let family = |it: &Held| it.by.as_ref().map(|by| by.sighting.family);
    let sockets: Vec<_> = forwarding.iter().map(|it| it.socket.id).collect();
    let families: Vec<_> = forwarding.into_iter().filter_map(family).collect();
    held.retain(|it| {
        !sockets.contains(&it.socket.id) && family(it).is_none_or(|it| !families.contains(&it))
    });
}

fn listener(
    group: Group,
    (port, protocol): (Port, Protocol),
    surroundings: &impl Surroundings,
) -> Listener {
    let is_forwarder = group.is_forwarder();
    let addresses = in_order(group.addresses);
    let Some(first) = group.holdings.first() else {
        let source = Source::Foreign { uid: group.uid, process: None };
        return Listener { port, addresses, protocol, source, location: Location::default() };
    };
    // Workers with a socket each are shown as the parent that forked them.
    let sighting = &first.sighting;
    let has_siblings =
        group.holdings.iter().any(|other| other.sighting.process != first.sighting.process);
    let parent = sighting.lineage.0.iter().find(|it| has_siblings && it.id == sighting.family);
    let (id, name) = match parent {
        Some(parent) => (parent.id, parent.name.clone()),
        None => (first.sighting.process, first.name.clone()),
    };
    let (source, location) = if surroundings.is_switchboard(id.pid) {
        (Source::Switchboard { id }, Location::default())
    } else if is_forwarder || sighting.container.is_some() {
        (Source::Forwarder { id, name }, Location::default())
    } else if sighting.uid.is_some_and(|uid| uid != geteuid().as_raw()) {
        let source = Source::Foreign { uid: sighting.uid, process: Some((id, name)) };
        (source, surroundings.location_of_process(first, id.pid))
    } else {
        let source = Source::Process {
            id,
            name,
            title: first.title.clone(),
            lineage: sighting.lineage.clone(),
        };
        (source, surroundings.location_of_process(first, id.pid))
    };
    Listener { port, addresses, protocol, source, location }
}

fn in_order(mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    addresses.sort();
    addresses.dedup();
    addresses
}
