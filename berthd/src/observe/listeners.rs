//! From the sockets and containers on one port to its unrelated listeners.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use berth_proto::Port;
use nix::unistd::geteuid;

use super::scanner::{Held, Holding};
use crate::domain::facts::{Container, Listener, Place, Source, is_container_forwarder};

/// Sockets that one process, or one family of workers, holds.
struct Group {
    addresses: Vec<SocketAddr>,
    uid: Option<u32>,
    holdings: Vec<Holding>,
}

impl Group {
    fn accepts(&self, held: &Held) -> bool {
        match (self.holdings.first(), &held.by) {
            (Some(ours), Some(theirs)) => ours.sighting.family == theirs.sighting.family,
            (None, None) => self.uid == held.socket.uid,
            _ => false,
        }
    }

    fn is_forwarder(&self) -> bool {
        self.holdings.first().is_some_and(|holding| is_container_forwarder(&holding.name))
    }
}

pub trait Surroundings {
    fn place_of_process(&self, holding: &Holding, pid: u32) -> Place;
    fn place_of_container(&self, container: &Container) -> Place;
    fn is_switchboard(&self, pid: u32) -> bool;
}

pub fn assemble(
    port: Port,
    held: Vec<Held>,
    containers: &[Arc<Container>],
    surroundings: &impl Surroundings,
) -> Vec<Listener> {
    let mut groups = group(held);
    let mut listeners = Vec::new();
    for container in containers {
        let published = container.published.iter().filter(|(_, it)| *it == port);
        let any = IpAddr::from(Ipv4Addr::UNSPECIFIED);
        let addresses: Vec<_> =
            published.map(|(ip, _)| SocketAddr::new(ip.unwrap_or(any), port.get())).collect();
        if !addresses.is_empty() {
            remove_forwarders(&mut groups, &addresses);
            listeners.push(Listener {
                addresses: spelled(addresses),
                place: surroundings.place_of_container(container),
                source: Source::Container(container.clone()),
            });
        }
    }
    listeners.extend(groups.into_iter().map(|group| listener(group, surroundings)));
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

/// The engine's word beats any list of names: whatever holds a published port forwards it.
fn remove_forwarders(groups: &mut Vec<Group>, published: &[SocketAddr]) {
    let before = groups.len();
    groups.retain(|group| {
        !group.is_forwarder()
            && !group.holdings.is_empty()
            && !group.addresses.iter().any(|address| published.contains(address))
    });
    if groups.len() == before && before > 0 {
        groups.remove(0);
    }
}

fn listener(group: Group, surroundings: &impl Surroundings) -> Listener {
    let is_forwarder = group.is_forwarder();
    let addresses = spelled(group.addresses);
    let Some(first) = group.holdings.first() else {
        let source = Source::Foreign { uid: group.uid, process: None };
        return Listener { addresses, source, place: Place::default() };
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
    let (source, place) = if surroundings.is_switchboard(id.pid) {
        (Source::Switchboard { id }, Place::default())
    } else if is_forwarder {
        (Source::Forwarder { id, name }, Place::default())
    } else if sighting.uid.is_some_and(|uid| uid != geteuid().as_raw()) {
        let source = Source::Foreign { uid: sighting.uid, process: Some((id, name)) };
        (source, surroundings.place_of_process(first, id.pid))
    } else {
        let source = Source::Process {
            id,
            name,
            title: first.title.clone(),
            lineage: sighting.lineage.clone(),
        };
        (source, surroundings.place_of_process(first, id.pid))
    };
    Listener { addresses, source, place }
}

fn spelled(mut addresses: Vec<SocketAddr>) -> Vec<String> {
    addresses.sort();
    addresses.dedup();
    addresses.iter().map(ToString::to_string).collect()
}
