//! A process and its ancestors, as they were read.

use berth_programs::agents;
use berth_proto::markers::Markers;

use crate::domain::registry::ProcessId;

/// A process and its readable ancestors, innermost first.
#[derive(Clone, Debug, Default)]
pub struct Lineage(pub Vec<Ancestor>);

#[derive(Clone, Debug)]
pub struct Ancestor {
    pub id: ProcessId,
    pub name: String,
    /// The agent whose program this is.
    pub program: Option<&'static agents::Agent>,
    /// It is a long-lived program that starts commands for whoever asks, as tmux is.
    pub is_host: bool,
    /// It encloses one of an agent's commands, and ends with that command.
    pub is_sandbox: bool,
    /// None when its environment is hidden or erased.
    pub markers: Option<Markers>,
    /// The processes that its markers name as agents, if those pids mean anything here.
    pub named: Vec<ProcessId>,
    /// The shared hosts that its environment says it was started in, and that are not among its
    /// ancestors any more.
    pub former_hosts: Vec<FormerHost>,
    /// The id of the `berth run` that its environment names.
    pub run: Option<u64>,
    /// Its environment has no home directory, which a login always gives and a system service
    /// lacks.
    pub is_homeless: bool,
}

/// A shared host that a process has left, as `nohup` and daemons do.
#[derive(Clone, Debug)]
pub struct FormerHost {
    pub name: &'static str,
    /// The markers that it hands to all that it starts. None if that can no longer be found out.
    pub markers: Option<Markers>,
}
