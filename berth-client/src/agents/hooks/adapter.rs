//! An agent that takes berth's hooks, with the facts from its file in `berth_programs::agents`.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::LazyLock;

use berth_disk::paths::Paths;
use berth_programs::agents::profile::{Integration, Moment};
use berth_programs::agents::{AGENTS, Agent};
use clap::builder::PossibleValue;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub struct Adapter {
    pub agent: &'static Agent,
    integration: &'static Integration,
}

static ALL: LazyLock<Vec<Adapter>> = LazyLock::new(|| {
    let adapter = |agent: &'static Agent| {
        Some(Adapter { agent, integration: agent.profile().integration.as_ref()? })
    };
    let mut all: Vec<_> = AGENTS.iter().filter_map(adapter).collect();
    all.sort_by_key(|it| it.agent.tool);
    all
});

/// The agent that hooks are for unless they say otherwise. Other agents run its hooks too.
pub const USUAL: &str = "claude-code";

impl Deref for Adapter {
    type Target = Integration;

    fn deref(&self) -> &Integration {
        self.integration
    }
}

impl clap::ValueEnum for Adapter {
    fn value_variants<'a>() -> &'a [Self] {
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.agent.tool).aliases(self.agent.executables()))
    }
}

impl Adapter {
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().copied()
    }

    /// The agent that really sent `input` to a hook which was written for `self`.
    pub fn or_sender_of(self, input: &Value) -> Self {
        if self.agent.tool != USUAL {
            return self;
        }
        let event = input["hook_event_name"].as_str().unwrap_or_default();
        let by_key = |it: &Self| it.input.own_key.is_some_and(|key| input.get(key).is_some());
        let by_event =
            || [self].into_iter().chain(Self::all()).find(|it| it.moment(event).is_some());
        Self::all().find(by_key).or_else(by_event).unwrap_or(self)
    }

    pub fn moment(self, event: &str) -> Option<Moment> {
        self.hooks.iter().find(|hook| hook.event == event).map(|hook| hook.moment)
    }

    /// The agent's name for the event at `moment`, if berth has a hook there.
    pub fn event(self, moment: Moment) -> Option<&'static str> {
        self.hooks.iter().find(|hook| hook.moment == moment).map(|hook| hook.event)
    }

    /// The directory of the user's own settings for this agent.
    pub fn directory(self, paths: &Paths) -> Option<PathBuf> {
        let moved = self.home.moved_by.and_then(|(variable, below)| {
            Some(PathBuf::from(std::env::var_os(variable).filter(|it| !it.is_empty())?).join(below))
        });
        moved.or_else(|| Some(paths.home.as_ref()?.join(self.home.usual)))
    }
}
