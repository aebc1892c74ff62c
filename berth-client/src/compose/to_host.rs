//! Sending containers to their own checkout's servers on a Mac.
//!
//! There a connection to `host.docker.internal` comes from the engine's forwarder, which shows no
//! container, and so would reach the checkout in focus. The override gives it the real port.

use std::collections::BTreeMap;

use berth_proto::ops::Routes;
use berth_proto::{Port, Result};
use regex_lite::Captures;
use serde_json::{Map, Value};

use super::model::project::Project;
use super::model::service::Service;
use crate::context::Context;
use crate::mover::Mover;
use crate::pattern::regex;

const HOST: &str = "host.docker.internal";

/// This checkout's port for each usual port.
#[derive(Default)]
pub struct RealPorts(BTreeMap<Port, Port>);

impl RealPorts {
    /// There are none unless a service of `project` needs them.
    pub async fn find(cx: &Context, project: &Project) -> Result<Self> {
        let mut settings = project.services.values().flat_map(|it| it.environment.values());
        if Mover::chosen() != Some(Mover::Preloads) || !settings.any(|it| it.value.contains(HOST)) {
            return Ok(Self::default());
        }
        let projects = cx.daemon.call(&Routes::default()).await?;
        let numbers = projects.into_iter().filter(|it| it.here).flat_map(|it| it.numbers);
        let usual = numbers.filter(|it| it.role.is_some());
        Ok(Self(usual.filter_map(|it| Some((it.number, it.moved_to?))).collect()))
    }

    /// The service's variables that name a usual port on the host, with the real port in its place.
    /// Each keeps the references to other variables that it was written with.
    pub fn environment(&self, service: &Service) -> Map<String, Value> {
        let real = |parts: &Captures<'_>| {
            let port = parts[1].parse().ok().and_then(|number| self.0.get(&number));
            port.map_or(parts[0].into(), |port| format!("{HOST}:{port}"))
        };
        let changed = service.environment.iter().filter_map(|(name, setting)| {
            let value =
                regex!(r"\bhost\.docker\.internal:(\d+)\b").replace_all(&setting.value, real);
            (value != setting.value).then(|| (name.clone(), value.into()))
        });
        changed.collect()
    }
}
