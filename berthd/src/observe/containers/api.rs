//! The part of the Docker Engine API that berth reads. Podman speaks it too.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use berth_proto::error::Cannot;
use berth_proto::records::{Health, Protocol};
use berth_proto::{Code, Error, Port, Result};
use reqwest::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::domain::facts::containers::{Bridge, Cli, Container, Phase, Publication, Volume};

const PATIENCE: Duration = Duration::from_secs(5);
/// `{"type":["container","network","volume"]}`. A container joins its network a moment before it
/// starts, while the command that starts it is still there to be seen.
const EVENTS: &str =
    "events?filters=%7B%22type%22%3A%5B%22container%22%2C%22network%22%2C%22volume%22%5D%7D";

#[derive(Clone)]
pub struct Connection {
    http: reqwest::Client,
    /// Unversioned paths are deprecated, and a version that the engine lacks is refused.
    base: String,
    cli: Cli,
}

/// What one engine has.
pub struct Listing {
    pub containers: Vec<Container>,
    pub volumes: Vec<Arc<Volume>>,
    pub pods: Vec<String>,
    /// None if they could not be listed.
    pub bridges: Option<Vec<Bridge>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Summary {
    id: String,
    names: Option<Vec<String>>,
    image: String,
    state: String,
    /// A phrase such as `Up 3 seconds (healthy)`.
    status: String,
    labels: Labels,
    ports: Option<Vec<Mapping>>,
    mounts: Option<Vec<Named>>,
    network_settings: Option<NetworkSettings>,
}

#[derive(Default, Deserialize)]
struct Labels(Option<HashMap<String, String>>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Mapping {
    #[serde(rename = "IP")]
    ip: Option<String>,
    public_port: Option<u16>,
    r#type: Option<String>,
}

/// A volume, a pod, or a mount, which has a name only if it is of a volume.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Named {
    name: Option<String>,
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NetworkSettings {
    networks: Option<std::collections::BTreeMap<String, Option<Endpoint>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    #[serde(rename = "IPAddress")]
    ipv4: Option<String>,
    #[serde(rename = "GlobalIPv6Address")]
    ipv6: Option<String>,
}

impl Endpoint {
    fn addresses(&self) -> impl Iterator<Item = std::net::IpAddr> {
        [&self.ipv4, &self.ipv6].into_iter().flatten().flat_map(|it| it.parse())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Volumes {
    volumes: Option<Vec<Named>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Network {
    driver: String,
    #[serde(rename = "IPAM")]
    addressing: Value,
}

impl Network {
    /// Other drivers put containers among the machines of a real network.
    fn bridges(&self) -> impl Iterator<Item = Bridge> {
        let ranges = self.addressing["Config"].as_array().filter(|_| self.driver == "bridge");
        ranges.into_iter().flatten().filter_map(|range| {
            let subnet: ipnet::IpNet = range["Subnet"].as_str()?.parse().ok()?;
            let gateway = range["Gateway"].as_str().and_then(|it| it.parse().ok());
            let first = || subnet.hosts().find(|ip| *ip != subnet.network());
            Some(Bridge { subnet, gateway: gateway.or_else(first)? })
        })
    }
}

impl Connection {
    pub async fn open(socket: &Path) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().unix_socket(socket).build();
        let http = http.cannot("set up HTTP")?;
        let ping =
            http.get("http://engine/_ping").timeout(PATIENCE).send().await.map_err(failure)?;
        let version = ping.headers().get("api-version").and_then(|version| version.to_str().ok());
        let is_podman = ping.headers().contains_key("libpod-api-version");
        Ok(Self {
            base: version
                .map_or("http://engine".into(), |version| format!("http://engine/v{version}")),
            cli: if is_podman { Cli::Podman } else { Cli::Docker },
            http,
        })
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let request = self.http.get(format!("{}/{path}", self.base)).timeout(PATIENCE);
        let response = request.send().await.and_then(Response::error_for_status);
        let body = response.map_err(failure)?.bytes().await.map_err(failure)?;
        serde_json::from_slice(&body).cannot(format_args!("read {path}"))
    }

    pub async fn list(&self) -> Result<Listing> {
        let (summaries, volumes, networks, pods) = tokio::join!(
            self.get::<Vec<Summary>>("containers/json?all=true"),
            self.get::<Volumes>("volumes"),
            self.get::<Vec<Network>>("networks"),
            self.pods()
        );
        let mut containers: Vec<_> = summaries?.into_iter().map(|it| self.container(it)).collect();
        let is_running = |it: &&mut Container| it.phase == Phase::Running;
        // Podman's list leaves out the result of a health check.
        for container in containers.iter_mut().filter(is_running) {
            if self.cli == Cli::Podman && matches!(container.health, None | Some(Health::Starting))
            {
                container.health = self.health(&container.id).await;
            }
        }
        // Ports matter more than volumes, which a broken storage plugin can keep from being listed.
        let volumes = volumes.unwrap_or_default().volumes.into_iter().flatten().filter_map(|it| {
            let project = it.labels.compose("project")?;
            Some(Arc::new(Volume { name: it.name?, project, cli: self.cli }))
        });
        let bridges = networks.ok().map(|all| all.iter().flat_map(Network::bridges).collect());
        Ok(Listing { containers, volumes: volumes.collect(), pods, bridges })
    }

    /// Docker's API has no pods, so Podman is asked through its own.
    async fn pods(&self) -> Vec<String> {
        let pods = match self.cli {
            Cli::Podman => self.get::<Vec<Named>>("libpod/pods/json").await.unwrap_or_default(),
            Cli::Docker => Vec::new(),
        };
        pods.into_iter().filter_map(|pod| pod.name).collect()
    }

    async fn health(&self, id: &str) -> Option<Health> {
        let inspected: Value = self.get(&format!("containers/{id}/json")).await.ok()?;
        let health = health(inspected.pointer("/State/Health/Status")?.as_str()?)?;
        // Podman leaves its checks to systemd's timers, so without systemd they never begin.
        let has_no_timers = cfg!(target_os = "linux") && !Path::new("/run/systemd/system").exists();
        (health != Health::Starting || !has_no_timers).then_some(health)
    }

    /// A body that grows by a line whenever something happens.
    pub async fn events(&self) -> Result<Response> {
        let response = self.http.get(format!("{}/{EVENTS}", self.base)).send().await;
        response.and_then(Response::error_for_status).cannot("follow events")
    }

    fn container(&self, summary: Summary) -> Container {
        let Summary { id, names, image, state, status, labels, ports, mounts, network_settings } =
            summary;
        let phase = match state.as_str() {
            "running" | "stopping" => Phase::Running,
            "paused" => Phase::Paused,
            "restarting" => Phase::Restarting,
            _ => Phase::Stopped,
        };
        // Podman lists the ports that a stopped container would publish.
        let published = ports.into_iter().flatten().filter(|_| phase != Phase::Stopped);
        let first_file = || {
            let files = labels.compose("project.config_files")?;
            Some(Path::new(files.split(',').next()?).parent()?.into())
        };
        let is_one_off = labels.compose("oneoff").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let name =
            names.into_iter().flatten().next().unwrap_or_else(|| id.chars().take(12).collect());
        let networks = network_settings.and_then(|it| it.networks).unwrap_or_default();
        let mut volumes: Vec<_> = mounts.into_iter().flatten().filter_map(|it| it.name).collect();
        let mut published: Vec<_> = published.filter_map(Mapping::publication).collect();
        // Engines list these in a new order each time, which would look like a change.
        volumes.sort();
        published.sort_by_key(|it| (it.port, it.ip, it.protocol == Protocol::Udp));
        Container {
            name: name.trim_start_matches('/').into(),
            cli: self.cli,
            health: status.rsplit_once('(').and_then(|(_, remark)| health(remark)),
            project: labels.compose("project"),
            service: labels.compose("service").filter(|_| !is_one_off),
            working_dir: labels.compose("project.working_dir").map(Into::into).or_else(first_file),
            addresses: networks.values().flatten().flat_map(Endpoint::addresses).collect(),
            networks: networks.into_keys().collect(),
            launchers: Vec::new(),
            id,
            image,
            phase,
            published,
            volumes,
        }
    }
}

impl Labels {
    fn compose(&self, name: &str) -> Option<String> {
        self.0.as_ref()?.get(&format!("com.docker.compose.{name}")).cloned()
    }
}

impl Mapping {
    fn publication(self) -> Option<Publication> {
        let protocol = match self.r#type.as_deref() {
            None | Some("tcp") => Protocol::Tcp,
            Some("udp") => Protocol::Udp,
            Some(_) => return None,
        };
        let ip = self.ip.and_then(|ip| ip.parse().ok());
        Some(Publication { ip, port: Port::new(self.public_port?)?, protocol })
    }
}

/// An engine that hangs gives [`Code::Timeout`].
fn failure(cause: reqwest::Error) -> Error {
    match cause.is_timeout() {
        true => Error::new(Code::Timeout, cause.to_string()),
        false => Error::failed(cause.to_string()),
    }
}

fn health(remark: &str) -> Option<Health> {
    match remark.trim_start_matches("health: ").trim_end_matches(')') {
        "starting" => Some(Health::Starting),
        "healthy" => Some(Health::Healthy),
        "unhealthy" => Some(Health::Unhealthy),
        _ => None,
    }
}
