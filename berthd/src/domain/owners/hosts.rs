//! Shared hosts: long-lived programs that start commands for whoever asks.
//!
//! A host has the directory and the environment of whoever happened to start it, so neither says
//! anything about the commands that run under it.

use berth_programs::kinds::GRAPHICAL_EDITORS;
use berth_programs::{Part, part};
use berth_proto::markers::Markers;

use crate::domain::facts::{Ancestor, Lineage};

impl Ancestor {
    pub fn is_graphical_editor(&self) -> bool {
        GRAPHICAL_EDITORS.contains(&self.name)
    }

    /// A host's name without what it adds to its title, as in `tmux: server` and `PM2 v6.0.1`.
    pub fn host_name(&self) -> String {
        self.name.split([':', ' ']).next().unwrap_or_default().to_lowercase()
    }

    /// Whether a marker that this host lacks can have come only from the command that it started.
    fn hands_on_only_its_own(&self) -> bool {
        self.markers.is_some() && ["tmux", "screen"].contains(&self.host_name().as_str())
    }

    /// Anyone may be typing into a shell, whoever gave it its variables.
    fn is_shell(&self) -> bool {
        part(&self.name, std::slice::from_ref(&self.name)) == Part::InteractiveShell
    }

    /// The process as it would be if it had inherited none of these markers.
    fn without(&self, inherited: &[&Markers]) -> Self {
        let markers = self.markers.clone().map(|mut markers| {
            inherited.iter().for_each(|it| markers.remove_shared_with(it));
            markers
        });
        let mut named = self.named.clone();
        named.retain(|it| markers.as_ref().is_some_and(|markers| markers.names_pid(it.pid)));
        Self { markers, named, ..self.clone() }
    }
}

impl Lineage {
    /// The process, and those of its ancestors that are nearer to it than any shared host.
    pub fn below_host(&self) -> &[Ancestor] {
        let host = self.0.iter().skip(1).position(|it| it.is_host);
        &self.0[..host.map_or(self.0.len(), |above_first| above_first + 1)]
    }

    /// The name of the shared host that the process was started in, with the outermost process
    /// that is known to have been started there.
    pub fn host(&self) -> Option<(String, &Ancestor)> {
        let below = self.below_host();
        let present = self.0.get(below.len()).map(Ancestor::host_name).zip(below.last());
        present.or_else(|| {
            below.iter().find_map(|it| Some((it.former_hosts.first()?.name.into(), it)))
        })
    }

    pub fn is_supervised_by_pm2(&self) -> bool {
        self.0.iter().find(|it| it.is_host).is_some_and(|it| it.host_name() == "pm2")
    }

    /// [`Lineage::below_host`], without the markers that came through a host. Only these say
    /// whose the process is.
    pub fn without_inherited(&self) -> Self {
        let inherited = self.inherited();
        Self(self.below_host().iter().map(|process| process.without(&inherited)).collect())
    }

    fn inherited(&self) -> Vec<&Markers> {
        let (below, hosts) = self.0.split_at(self.below_host().len());
        let mut inherited: Vec<&Markers> = hosts.iter().flat_map(|it| &it.markers).collect();
        // pm2 and others also keep the variables of their clients, and hand those on. They all
        // show in the first process that the host started.
        if let (Some(first), Some(host)) = (below.last(), hosts.first()) {
            let agent = first.markers.as_ref().and_then(Markers::agent);
            let is_editors_agent =
                host.is_graphical_editor() && agent.is_some_and(|it| it.profile().lives_in_editor);
            let is_agent = first.program.is_some() || is_editors_agent;
            let is_own = is_agent || (host.hands_on_only_its_own() && !first.is_shell());
            inherited.extend(first.markers.as_ref().filter(|_| !is_own));
        }
        for process in below {
            let handed = process.former_hosts.iter().map(|host| host.markers.as_ref());
            inherited.extend(handed.filter_map(|markers| markers.or(process.markers.as_ref())));
        }
        inherited
    }
}
