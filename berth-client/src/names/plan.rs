//! How portless's routes differ from the names that berth wants.

use berth_proto::Port;
use serde::Serialize;

use super::Made;
use super::portless::Routes;
use super::wanted::Target;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The route leads to the port.
    Current,
    /// There is no route yet.
    Missing,
    /// berth's alias leads to another port.
    Outdated,
    /// berth's alias is no longer wanted.
    Obsolete,
    /// Someone else's route has the name.
    Taken,
}

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    pub url: String,
    pub status: Status,
    pub port: Port,
    /// An obsolete alias has no target.
    #[serde(flatten)]
    pub target: Option<Target>,
}

/// The aliases that berth made, and that nobody else has since removed or pointed elsewhere.
pub fn still_ours(mut made: Made, routes: &Routes) -> Made {
    made.retain(|name, port| {
        let routes = routes.named(name);
        !routes.is_empty() && routes.iter().all(|route| route.is_alias() && route.port == *port)
    });
    made
}

pub fn compare(wanted: Vec<(String, Port, Target)>, ours: &Made, routes: &Routes) -> Vec<Entry> {
    let mut obsolete = ours.clone();
    let mut entries = Vec::new();
    for (name, port, target) in wanted {
        let is_ours = obsolete.remove(&name).is_some();
        let status = match routes.named(&name)[..] {
            [] => Status::Missing,
            ref found if found.iter().all(|route| route.port == port) => Status::Current,
            _ if is_ours => Status::Outdated,
            _ => Status::Taken,
        };
        entries.push(Entry { url: routes.url(&name), name, status, port, target: Some(target) });
    }
    entries.extend(obsolete.into_iter().map(|(name, port)| Entry {
        url: routes.url(&name),
        name,
        status: Status::Obsolete,
        port,
        target: None,
    }));
    entries
}
