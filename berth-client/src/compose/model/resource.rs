//! What berth needs of a project's volumes and networks.

use indexmap::IndexMap;

use super::service::ComposeFile;
use crate::repo::findings::SourceLine;
use crate::repo::syntax::{Merge, Node};

/// A project's volumes, or its networks, by their keys.
pub type Resources = IndexMap<String, Resource>;

#[derive(Clone, Debug, Default)]
pub struct Resource {
    /// Its name in the engine and where that is written, if it is the same in every project.
    pub fixed_name: Option<(String, SourceLine)>,
    /// The line that says that something other than this project creates it, if one does.
    pub external: Option<SourceLine>,
    /// A network's subnet or a volume's device, which stays the same under any name.
    pub backing: Option<(String, SourceLine)>,
}

impl Resource {
    /// Lays `definition` over this volume or network, by Compose's rules for merging.
    pub fn apply(&mut self, definition: &Node, source: &ComposeFile<'_>) {
        if definition.merge != Merge::Combine {
            *self = Self::default();
        }
        if let Some(name) = definition.get("name").or(definition.at("external.name")) {
            self.fixed_name = source.fixed_name(name);
        }
        if let Some(external) = definition.get("external") {
            let is_external = external.merge != Merge::Remove && source.text(external) != "false";
            self.external = is_external.then(|| source.place(external));
        }
        let subnet = definition.items_at("ipam.config").iter().find_map(|it| it.get("subnet"));
        if let Some(backing) = subnet.or(definition.at("driver_opts.device")) {
            self.backing = source.fixed_name(backing).filter(|(text, _)| text != "tmpfs");
        }
    }

    /// The name by which the engine knows an external volume or network.
    pub fn external_name<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.external.as_ref()?;
        Some(self.fixed_name.as_ref().map_or(key, |(name, _)| name))
    }
}
