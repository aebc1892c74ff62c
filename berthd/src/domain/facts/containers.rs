//! What container engines say: their containers, and the volumes of Compose projects.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use berth_proto::Port;
use berth_proto::records::{ContainerDetail, Health, Protocol};
use berth_proto::text::shell_word;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::lineage::Lineage;

/// All that the engines which answer have, stopped containers included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    pub containers: Vec<Arc<Container>>,
    pub volumes: Vec<Arc<Volume>>,
    /// The names of Podman's pods.
    pub pods: Vec<String>,
    /// The bridge networks, with those of an engine that has fallen silent.
    pub bridges: Vec<Bridge>,
}

/// The addresses that an engine gives out on one network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bridge {
    pub subnet: IpNet,
    /// The address of the engine's own machine there.
    pub gateway: IpAddr,
}

impl Inventory {
    pub fn published(&self, protocol: Protocol) -> impl Iterator<Item = Port> {
        let all = self.containers.iter().flat_map(|container| &container.published);
        all.filter(move |it| it.protocol == protocol).map(|it| it.port)
    }

    /// The containers of one Compose project.
    pub fn of_project(&self, project: &str) -> impl Iterator<Item = &Arc<Container>> {
        self.containers.iter().filter(move |it| it.project.as_deref() == Some(project))
    }
}

/// The program with which people drive an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cli {
    Docker,
    Podman,
}

impl std::fmt::Display for Cli {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub id: String,
    pub name: String,
    pub image: String,
    pub cli: Cli,
    pub phase: Phase,
    /// None if it has no health check.
    pub health: Option<Health>,
    /// Its Compose project.
    pub project: Option<String>,
    /// Its Compose service. A container of `compose run` is not the service itself.
    pub service: Option<String>,
    /// Its Compose project's directory.
    pub working_dir: Option<PathBuf>,
    /// Empty while it is stopped.
    pub published: Vec<Publication>,
    pub networks: Vec<String>,
    /// Its addresses on those networks.
    pub addresses: Vec<IpAddr>,
    /// The names of the volumes that it mounts.
    pub volumes: Vec<String>,
    /// Each command that may have started it. Empty if the daemon saw none.
    pub launchers: Vec<Launcher>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Stopped,
    Running,
    Paused,
    /// It has exited, and its engine will start it again.
    Restarting,
}

/// A host port that leads to a container.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Publication {
    pub ip: Option<IpAddr>,
    pub port: Port,
    pub protocol: Protocol,
}

/// A `docker` or `podman` command that was running when a container started.
#[derive(Clone, Debug)]
pub struct Launcher {
    pub lineage: Arc<Lineage>,
    pub directory: Option<PathBuf>,
}

impl PartialEq for Launcher {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.lineage, &other.lineage)
    }
}

/// A volume that Compose made for a project.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Volume {
    pub name: String,
    pub project: String,
    pub cli: Cli,
}

impl Container {
    pub fn detail(&self) -> ContainerDetail {
        ContainerDetail {
            name: self.name.clone(),
            project: self.project.clone(),
            service: self.service.clone(),
            health: self.health,
            paused: self.phase == Phase::Paused,
        }
    }

    /// The host addresses on which it publishes `port`.
    pub fn addresses(&self, port: Port, protocol: Protocol) -> Vec<SocketAddr> {
        let here = self.published.iter().filter(|it| (it.port, it.protocol) == (port, protocol));
        let any = IpAddr::from(Ipv4Addr::UNSPECIFIED);
        here.map(|it| SocketAddr::new(it.ip.unwrap_or(any), port.get())).collect()
    }

    /// Where it was started: in its Compose project's directory, or else in its command's.
    pub fn directory(&self) -> Option<&PathBuf> {
        let agreed = || {
            let first = self.launchers.first()?.directory.as_ref()?;
            self.launchers.iter().all(|it| it.directory.as_ref() == Some(first)).then_some(first)
        };
        self.working_dir.as_ref().or_else(agreed)
    }

    /// Podman had no `compose` command before 4.7, so its containers are stopped by name.
    pub fn stop_command(&self) -> String {
        match (self.cli, &self.project, &self.service) {
            (Cli::Docker, Some(project), Some(service)) => {
                format!("docker compose -p {} stop {}", shell_word(project), shell_word(service))
            }
            (cli, ..) => format!("{cli} stop {}", shell_word(&self.name)),
        }
    }
}
