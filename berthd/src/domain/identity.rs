//! Who a process is: the human, which agent, or unknown.

use std::path::PathBuf;

use berth_programs::agents::{self, UNKNOWN_AGENT, UNKNOWN_OWNER};
use berth_proto::markers::Markers;
use berth_proto::rail::Bridge;
use berth_proto::text::shorten;

use super::facts::{Ancestor, Lineage};
use super::registry::{Agent, Checkout, Owner, ProcessId, Registry};

const SESSION_ID_CHARS: usize = 256;
/// Service managers, which become the parent of any process that has lost its own.
const REAPERS: [&str; 2] = ["systemd", "launchd"];

/// What a process and its ancestors prove about who started it.
#[derive(Clone, Debug, PartialEq)]
pub enum Provenance {
    Proven(Owner),
    /// It has an agent's markers, which may not be its starter's.
    Doubtful {
        doubt: Doubt,
        /// The outermost process that the doubt covers, such as the shell of a tmux pane.
        pane: ProcessId,
    },
    /// Its environment cannot be read, and no ancestor that could tell is left.
    Hidden,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// It runs in this shared host, where anyone could have started it.
    Host(String),
    /// One agent ran inside another, and nothing is left to say which was the inner one.
    Nested,
}

impl Provenance {
    pub fn proven(self) -> Option<Owner> {
        match self {
            Self::Proven(owner) => Some(owner),
            Self::Doubtful { .. } | Self::Hidden => None,
        }
    }

    /// Whose leases the process would take. A pane in doubt is an owner apart from all others, with
    /// no more rights than an agent.
    pub fn acts_as(self) -> Option<Owner> {
        match self {
            Self::Doubtful { pane, .. } => {
                let tool = UNKNOWN_OWNER.into();
                Some(Owner::Agent(Agent { tool, session: None, process: Some(pane) }))
            }
            other => other.proven(),
        }
    }
}

/// Who is asking, and about where.
#[derive(Clone, Debug)]
pub struct Caller {
    pub owner: Owner,
    pub process: Option<ProcessId>,
    pub directory: Option<PathBuf>,
    pub checkout: Option<Checkout>,
}

impl Caller {
    /// A viewer who is nowhere in particular.
    pub const OPERATOR: Self =
        Self { owner: Owner::Human, process: None, directory: None, checkout: None };

    pub fn is_human(&self) -> bool {
        self.owner == Owner::Human
    }

    /// The caller as a hook whose input names `reported` as the session. That counts only for
    /// an agent that put no id in the hook's environment.
    pub fn in_hook(&self, reported: Option<&str>, lineage: &Lineage) -> Self {
        let mut caller = self.clone();
        if let Owner::Agent(agent) = &mut caller.owner {
            let kind = agents::Agent::of_tool(&agent.tool);
            let lineage = lineage.without_inherited();
            let own = lineage.markers().next().and_then(|markers| markers.session(kind));
            // An id that the agent's own process has too is that of an agent around it.
            let process = lineage.0.iter().find(|it| Some(it.id) == agent.process);
            let around = process.and_then(|it| it.markers.as_ref()?.session(kind));
            let own = own.filter(|_| reported.is_none() || own != around);
            let id = own.or(reported).filter(|id| !id.is_empty());
            agent.session = id.map(session_id).or(agent.session.take());
        }
        caller
    }
}

impl Lineage {
    pub fn provenance(&self, registry: &Registry) -> Provenance {
        let Some(agent) = self.innermost_agent(registry) else {
            // redis and puma erase their environment, but the shell that started them has one.
            let is_witness = |(depth, it): (usize, &Ancestor)| {
                it.markers.is_some() && (depth == 0 || !it.is_reaper())
            };
            let is_seen = self.0.iter().enumerate().any(is_witness);
            return if is_seen { Provenance::Proven(Owner::Human) } else { Provenance::Hidden };
        };
        let Some((host, pane)) = self.host() else { return self.unless_nested(agent, registry) };
        let own = self.without_inherited();
        match own.innermost_agent(registry) {
            // No agent can lie between a host and the command that it started itself.
            Some(agent) if own.0.len() == 1 && self.0.len() > 1 => {
                own.unless_nested(agent, registry)
            }
            Some(agent) => self.unless_nested(agent, registry),
            None => Provenance::Doubtful { doubt: Doubt::Host(host), pane: pane.id },
        }
    }

    /// The markers of two agents say which is the inner one only while its process is an ancestor.
    fn unless_nested(&self, agent: Agent, registry: &Registry) -> Provenance {
        let below = self.below_host();
        let mixed = below.iter().rfind(|it| it.markers.as_ref().is_some_and(Markers::are_mixed));
        match mixed.filter(|_| !below.iter().any(|it| it.is_agent(registry))) {
            Some(outermost) => Provenance::Doubtful { doubt: Doubt::Nested, pane: outermost.id },
            None => Provenance::Proven(Owner::Agent(agent)),
        }
    }

    /// The agent that the process is proven to work for.
    pub fn agent(&self, registry: &Registry) -> Option<Agent> {
        self.provenance(registry).proven()?.agent().cloned()
    }

    /// The innermost agent that anything in the lineage points to, inherited or not.
    fn innermost_agent(&self, registry: &Registry) -> Option<Agent> {
        self.0.iter().enumerate().find_map(|(depth, process)| {
            agent_process(process, registry).or_else(|| marked_agent(&self.0[depth..], registry))
        })
    }

    /// The agent that an MCP bridge acts for. The bridge's own session id is frozen when it
    /// starts, so what the hooks say of its parent comes first.
    pub fn bridged_agent(&self, bridge: &Bridge, registry: &Registry) -> Agent {
        // An editor that starts the bridge is a shared host, and still the bridge's parent.
        let own = self.without_inherited();
        let parent = own.0.get(1).or(self.0.get(1));
        let mut launchers = own.0.iter().skip(1).take(3);
        let host = parent
            .filter(|parent| registry.hooked_session(parent.id).is_some())
            .or_else(|| launchers.find(|process| process.program.is_some()));
        let recorded = host.and_then(|host| agent_process(host, registry));
        let is_hooked = host.is_some_and(|host| registry.hooked_session(host.id).is_some());
        if let Some(agent) = recorded.as_ref().filter(|_| is_hooked) {
            return agent.clone();
        }
        let process = host.or(parent).map(|host| host.id);
        if let Some(thread) = bridge.thread_id.as_deref().filter(|id| !id.is_empty()) {
            return Agent { tool: "codex".into(), session: Some(session_id(thread)), process };
        }
        let marked = marked_agent(&own.0, registry)
            .filter(|marked| recorded.as_ref().is_none_or(|host| host.tool == marked.tool));
        let unknown = || Agent { tool: UNKNOWN_AGENT.tool.into(), session: None, process: None };
        let agent = marked.or(recorded).unwrap_or_else(unknown);
        Agent { process: agent.process.or(process), ..agent }
    }

    /// The markers of each process that has any.
    pub fn markers(&self) -> impl Iterator<Item = &Markers> {
        self.0.iter().filter_map(|process| process.markers.as_ref())
    }

    /// Whether the process comes from someone's login, as far as its ancestors show.
    pub fn has_login(&self) -> bool {
        let mut own =
            self.0.iter().enumerate().filter(|(depth, it)| *depth == 0 || !it.is_reaper());
        own.any(|(_, it)| it.markers.is_some() && !it.is_homeless)
    }

    pub fn includes(&self, process: ProcessId) -> bool {
        self.0.iter().any(|ancestor| ancestor.id == process)
    }
}

impl Owner {
    /// Whether it is an agent, and not a pane in which anyone may be typing.
    pub fn is_known_agent(&self) -> bool {
        self.agent().is_some_and(|agent| agent.tool != UNKNOWN_OWNER)
    }
}

impl Ancestor {
    pub fn is_reaper(&self) -> bool {
        self.id.pid == 1 || REAPERS.contains(&self.name.as_str())
    }

    /// Whether it is an agent's own process, and not only one that an agent started.
    pub fn is_agent(&self, registry: &Registry) -> bool {
        self.program.is_some()
            || self.named.contains(&self.id)
            || registry.sessions.of_process(self.id).next().is_some()
    }
}

fn session_id(text: &str) -> String {
    shorten(text, SESSION_ID_CHARS).into_owned()
}

/// The agent that this very process is, by the hooks' record or by its program.
fn agent_process(process: &Ancestor, registry: &Registry) -> Option<Agent> {
    let recorded = registry.sessions.of_process(process.id);
    let recorded = recorded.max_by_key(|session| session.hook_order);
    let hooked = recorded.filter(|session| session.hook_order.is_some());
    let tool = recorded.map(|it| it.tool.as_str()).or(process.program.map(|it| it.tool))?;
    // Its own markers hold its session only if they name it. Otherwise they may be those of an
    // agent around it.
    let own = process.markers.as_ref().filter(|_| process.named == [process.id]);
    let own = own.and_then(|markers| markers.session(agents::Agent::of_tool(tool)));
    Some(Agent {
        tool: tool.into(),
        session: hooked.map(|session| session.id.as_str()).or(own).map(Into::into),
        process: Some(process.id),
    })
}

/// The agent that the markers of the first of `chain` name.
fn marked_agent(chain: &[Ancestor], registry: &Registry) -> Option<Agent> {
    let first = chain.first()?;
    let markers = first.markers.as_ref()?;
    let by_table = markers.agent()?;
    // Markers that the innermost agent has itself are those of an agent around it.
    let is_around = |it: &Ancestor| it.markers.as_ref().is_some_and(|own| own.mention(by_table));
    let innermost = chain.iter().find_map(|process| Some((process, process.program?)));
    let inner = innermost.filter(|(process, kind)| {
        by_table == &UNKNOWN_AGENT || markers.mention(kind) || is_around(process)
    });
    let kind = inner.map_or(by_table, |(_, kind)| kind);

    // A task runner may pass on some markers and drop others, so look up as far as the agent.
    let below_agent =
        chain.iter().enumerate().take_while(|(depth, it)| *depth == 0 || it.program.is_none());
    let marked = || below_agent.clone().filter_map(|(_, it)| Some((it, it.markers.as_ref()?)));
    let session = marked().find_map(|(_, markers)| markers.session(kind));
    let same_session =
        |markers: &Markers| markers.session(kind).is_none_or(|id| Some(id) == session);
    let named = marked().filter(|(_, markers)| same_session(markers)).find_map(|(it, markers)| {
        it.named.iter().copied().find(|named| Some(named.pid) == markers.pid(kind))
    });
    let process = named.or_else(|| chain.iter().find(|it| it.program.is_some()).map(|it| it.id));
    let job = || chain.iter().find_map(|it| registry.sessions.of_job(it.id));
    let job = session.is_none().then(job).flatten().filter(|it| it.tool == kind.tool);
    if let Some(job) = job.filter(|_| process.is_none()) {
        return Some(Agent {
            tool: job.tool.clone(),
            session: Some(job.id.clone()),
            process: job.process,
        });
    }
    let hooked = || Some(registry.hooked_session(process?)?.id.as_str());
    // With nothing else to go by, a chat's room or person tells one agent from another.
    let chat = || markers.get(markers.chat_mark().filter(|_| process.is_none())?);
    Some(Agent {
        tool: kind.tool.into(),
        session: session.or_else(hooked).or_else(chat).map(Into::into),
        process,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: u32, name: &str, variables: &[(&str, &str)]) -> Ancestor {
        Ancestor {
            id: ProcessId::departed(pid),
            name: name.into(),
            program: agents::Agent::of_executable(name),
            markers: Some(Markers::from_environment(variables.iter().copied())),
            is_host: berth_programs::kinds::is_shared_host(name),
            is_sandbox: false,
            named: Vec::new(),
            former_hosts: Vec::new(),
            run: None,
            is_homeless: false,
        }
    }

    fn describe(agent: Agent) -> String {
        format!("{} {:?} {:?}", agent.tool, agent.session, agent.process.map(|it| it.pid))
    }

    const CLAUDE: [(&str, &str); 2] = [("CLAUDECODE", "1"), ("CLAUDE_CODE_SESSION_ID", "outer")];

    #[test]
    fn the_innermost_of_nested_agents_wins() {
        let both = [CLAUDE[0], CLAUDE[1], ("CODEX_THREAD_ID", "inner")];
        let chain =
            [process(3, "node", &both), process(2, "codex", &CLAUDE), process(1, "claude", &[])];
        let agent = Lineage(chain.into()).agent(&Registry::default()).unwrap();
        assert_eq!(describe(agent), r#"codex Some("inner") Some(2)"#);
    }

    #[test]
    fn a_filtered_environment_falls_back_to_ancestors() {
        let chain = [process(3, "vite", &CLAUDE[..1]), process(2, "turbo", &CLAUDE)];
        let agent = Lineage(chain.into()).agent(&Registry::default()).unwrap();
        assert_eq!(describe(agent), r#"claude-code Some("outer") None"#);
    }

    #[test]
    fn an_editors_own_agent_counts_but_its_terminals_marker_does_not() {
        let in_editor = |variables| {
            let chain = vec![process(3, "bash", variables), process(2, "cursor", &[])];
            Lineage(chain).provenance(&Registry::default()).acts_as().unwrap().record().tool
        };
        assert_eq!(in_editor(&[("CURSOR_AGENT", "1")]), "cursor");
        assert_eq!(in_editor(&[("CLAUDECODE", "1")]), "unknown");
        assert_eq!(in_editor(&[]), "human");
    }

    #[test]
    fn a_bridge_is_never_the_human() {
        let lineage = Lineage(vec![process(2, "berth", &[]), process(1, "editor", &[])]);
        assert_eq!(lineage.agent(&Registry::default()), None);
        let agent = lineage.bridged_agent(&Bridge::default(), &Registry::default());
        assert_eq!(describe(agent), "agent None Some(1)");
    }
}
