//! The part of the Docker Engine API that berth reads. Podman speaks it too.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use berth_proto::error::Cannot;
use berth_proto::{Port, Result};
use reqwest::Response;
use serde::Deserialize;

use crate::domain::facts::{ComposeService, Container};

const PATIENCE: Duration = Duration::from_secs(5);
/// `{"type":["container"]}`
const CONTAINER_EVENTS: &str = "events?filters=%7B%22type%22%3A%5B%22container%22%5D%7D";

#[derive(Clone)]
pub struct Connection {
    http: reqwest::Client,
    /// Unversioned paths are deprecated, and a version that the engine lacks is refused.
    base: String,
    cli: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Summary {
    id: String,
    names: Option<Vec<String>>,
    state: Option<String>,
    labels: Option<HashMap<String, String>>,
    ports: Option<Vec<Mapping>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Mapping {
    #[serde(rename = "IP")]
    ip: Option<String>,
    public_port: Option<u16>,
    r#type: Option<String>,
}

impl Connection {
    pub async fn open(socket: &Path) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().unix_socket(socket).build();
        let http = http.cannot("set up HTTP")?;
        let ping =
            http.get("http://engine/_ping").timeout(PATIENCE).send().await.cannot("ping it")?;
        let version = ping.headers().get("api-version").and_then(|version| version.to_str().ok());
        Ok(Self {
            base: version
                .map_or("http://engine".into(), |version| format!("http://engine/v{version}")),
            cli: if ping.headers().contains_key("libpod-api-version") {
                "podman"
            } else {
                "docker"
            },
            http,
        })
    }

    /// The running containers that publish a TCP port.
    pub async fn list(&self) -> Result<Vec<Arc<Container>>> {
        let request = self.http.get(format!("{}/containers/json", self.base)).timeout(PATIENCE);
        let response = request.send().await.and_then(Response::error_for_status);
        let body = response.cannot("list containers")?.bytes().await.cannot("list containers")?;
        let summaries: Vec<Summary> = serde_json::from_slice(&body).cannot("read the list")?;
        let mut containers: Vec<_> =
            summaries.into_iter().filter_map(|it| self.container(it)).collect();
        containers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(containers.into_iter().map(Arc::new).collect())
    }

    /// A body that grows by a line whenever something happens to a container.
    pub async fn events(&self) -> Result<Response> {
        let response = self.http.get(format!("{}/{CONTAINER_EVENTS}", self.base)).send().await;
        response.and_then(Response::error_for_status).cannot("follow events")
    }

    fn container(&self, summary: Summary) -> Option<Container> {
        let Summary { id, names, state, labels, ports } = summary;
        let tcp = ports?.into_iter().filter(|it| it.r#type.as_deref().is_none_or(|it| it == "tcp"));
        let published = tcp.filter_map(|mapping| {
            Some((mapping.ip.and_then(|ip| ip.parse().ok()), Port::new(mapping.public_port?)?))
        });
        let published: Vec<_> = published.collect();
        let label =
            |name: &str| labels.as_ref()?.get(&format!("com.docker.compose.{name}")).cloned();
        let first_file =
            || Some(Path::new(label("project.config_files")?.split(',').next()?).parent()?.into());
        let is_one_off = label("oneoff").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let name =
            names.into_iter().flatten().next().unwrap_or_else(|| id.chars().take(12).collect());
        let is_stopped = matches!(state.as_deref(), Some("exited" | "dead" | "created"));
        (!published.is_empty() && !is_stopped).then(|| Container {
            name: name.trim_start_matches('/').into(),
            cli: self.cli,
            compose: (label("project").zip(label("service")).filter(|_| !is_one_off))
                .map(|(project, service)| ComposeService { project, service }),
            working_dir: label("project.working_dir").map(Into::into).or_else(first_file),
            published,
        })
    }
}
