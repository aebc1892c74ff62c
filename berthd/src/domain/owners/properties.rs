//! Random histories of agents, shared hosts and servers. The model knows who really started each
//! server, and berth must never call it anyone else's.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use berth_programs::agents::Agent as Program;
use berth_proto::Port;
use berth_proto::markers::Markers;
use berth_proto::records::Protocol;
use proptest::prelude::*;

use crate::domain::draft::Draft;
use crate::domain::facts::{Ancestor, FormerHost, Lineage, Listener, Location, Source};
use crate::domain::identity::Caller;
use crate::domain::policy::Policy;
use crate::domain::properties::{Machine, policy, seeded};
use crate::domain::registry::{Owner, ProcessId, Registry, Uptime};
use crate::domain::world::World;

type Variables = BTreeMap<&'static str, String>;

/// Who is at work in a process: the person, or the agent with this pid.
type Actor = Option<u32>;

#[derive(Clone)]
struct Process {
    name: &'static str,
    /// None once its parent has exited.
    parent: Option<u32>,
    variables: Variables,
    /// The tmux server that its variables name.
    host: Option<u32>,
    actor: Actor,
    is_running: bool,
    /// An agent's present session, which it gives to its commands.
    session: Option<String>,
    /// Its environment cannot be read.
    is_erased: bool,
}

#[derive(Clone, Debug)]
enum Step {
    StartAgent {
        program: &'static str,
        is_hooked: bool,
    },
    StartHost(&'static str),
    /// The subject asks a host to run a shell for it.
    UseHost(usize),
    StartServer {
        is_erased: bool,
        is_detached: bool,
    },
    Clear,
    Exit,
}

fn step() -> impl Strategy<Value = Step> {
    let flags = || any::<(bool, bool)>();
    let programs = prop::sample::select(vec!["claude", "codex", "gemini"]);
    prop_oneof![
        3 => (programs, any::<bool>()).prop_map(|(program, is_hooked)| Step::StartAgent { program, is_hooked }),
        2 => prop::sample::select(vec!["tmux: server", "PM2 v6.0.1: God"]).prop_map(Step::StartHost),
        3 => any::<usize>().prop_map(Step::UseHost),
        4 => flags().prop_map(|(is_erased, is_detached)| Step::StartServer { is_erased, is_detached }),
        1 => Just(Step::Clear),
        1 => Just(Step::Exit),
    ]
}

/// A process's pid is its index plus [`FIRST_PID`].
struct Model {
    processes: Vec<Process>,
    machine: Machine,
    registry: Registry,
    sessions: u32,
}

const FIRST_PID: u32 = 100;
static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(policy);

fn id(pid: u32) -> ProcessId {
    ProcessId { pid, started: Uptime { boot: 1, millis: pid.into() } }
}

impl Model {
    fn new() -> Self {
        let terminal = Process {
            name: "bash",
            parent: None,
            variables: Variables::new(),
            host: None,
            actor: None,
            is_running: true,
            session: None,
            is_erased: false,
        };
        Self {
            processes: vec![terminal],
            machine: Machine::default(),
            registry: Registry::default(),
            sessions: 0,
        }
    }

    fn get(&self, pid: u32) -> &Process {
        &self.processes[(pid - FIRST_PID) as usize]
    }

    fn running(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<u32> {
        let numbered = (FIRST_PID..).zip(&self.processes);
        numbered.filter(|(_, it)| it.is_running && is_wanted(it)).map(|(pid, _)| pid).collect()
    }

    /// The shells and agents, which are what starts things.
    fn subjects(&self) -> Vec<u32> {
        self.running(|it| it.name == "bash" || it.session.is_some())
    }

    /// A child of `pid`, with the markers that the real agent gives its commands.
    fn child(&self, pid: u32, name: &'static str) -> Process {
        let parent = self.get(pid);
        let session = parent.session.clone().unwrap_or_default();
        let added = match parent.name {
            "claude" => vec![
                ("CLAUDECODE", "1".into()),
                ("CLAUDE_CODE_SESSION_ID", session),
                ("CLAUDE_PID", pid.to_string()),
            ],
            "codex" => vec![("CODEX_CI", "1".into()), ("CODEX_THREAD_ID", session)],
            "gemini" => vec![("GEMINI_CLI", "1".into())],
            _ => Vec::new(),
        };
        let variables = parent.variables.clone().into_iter().chain(added).collect();
        Process { name, parent: Some(pid), variables, session: None, ..parent.clone() }
    }

    fn add(&mut self, process: Process) -> u32 {
        self.processes.push(process);
        FIRST_PID + u32::try_from(self.processes.len()).unwrap() - 1
    }

    fn lineage(&self, pid: u32) -> Lineage {
        let markers =
            |it: &Process| (!it.is_erased).then(|| Markers::from_environment(&it.variables));
        let pids: Vec<u32> = std::iter::successors(Some(pid), |it| self.get(*it).parent).collect();
        let describe = |pid: &u32| {
            let it = self.get(*pid);
            let named = it.variables.get("CLAUDE_PID").filter(|_| !it.is_erased);
            let left =
                it.host.filter(|host| !pids.contains(host) && !it.is_erased && it.parent.is_none());
            let left = left.map(|host| self.get(host)).map(|host| FormerHost {
                name: "tmux",
                markers: markers(host).filter(|_| host.is_running && host.name.starts_with("tmux")),
            });
            Ancestor {
                id: id(*pid),
                name: it.name.into(),
                program: Program::of_executable(it.name),
                is_host: berth_programs::kinds::is_shared_host(it.name),
                is_sandbox: false,
                markers: markers(it),
                named: named.iter().map(|pid| id(pid.parse().unwrap())).collect(),
                former_hosts: left.into_iter().collect(),
                run: None,
                is_homeless: false,
            }
        };
        Lineage(pids.iter().map(describe).collect())
    }

    /// What berth takes a command of this shell or agent for.
    fn caller(&mut self, subject: u32) -> (Caller, Lineage) {
        let client = self.add(self.child(subject, "berth"));
        let lineage = self.lineage(client);
        self.processes.last_mut().unwrap().is_running = false;
        let owner = lineage.provenance(&self.registry).acts_as().unwrap();
        (Caller { owner, ..Caller::OPERATOR }, lineage)
    }

    fn start_session(&mut self, agent: u32, is_hooked: bool) {
        self.sessions += 1;
        let session = format!("session-{}", self.sessions);
        self.processes[(agent - FIRST_PID) as usize].session = Some(session.clone());
        if is_hooked {
            let (caller, lineage) = self.caller(agent);
            let mut draft = Draft::new(POLICY.clone(), self.registry.clone(), &self.machine);
            draft.start_session(&caller.in_hook(Some(&session), &lineage));
            self.registry = draft.registry;
        }
    }

    fn is_hooked(&self, agent: u32) -> bool {
        self.registry.hooked_session(id(agent)).is_some()
    }

    fn take(&mut self, subject: u32, step: &Step) {
        match *step {
            Step::StartAgent { program, is_hooked } => {
                let agent = self.add(self.child(subject, program));
                self.processes.last_mut().unwrap().actor = Some(agent);
                self.start_session(agent, is_hooked);
            }
            Step::StartHost(name) => {
                self.add(Process { parent: None, ..self.child(subject, name) });
            }
            Step::UseHost(index) => {
                let hosts = self.running(|it| it.name.contains(':'));
                let Some(&host) = hosts.get(index % hosts.len().max(1)) else { return };
                // tmux gives a command the server's variables, and pm2 gives it the client's.
                let source = if self.get(host).name.starts_with("tmux") { host } else { subject };
                let actor = self.get(subject).actor;
                self.add(Process {
                    parent: Some(host),
                    host: Some(host),
                    actor,
                    ..self.child(source, "bash")
                });
            }
            Step::StartServer { is_erased, is_detached } => {
                let server = self.child(subject, "server");
                self.add(Process {
                    parent: server.parent.filter(|_| !is_detached),
                    is_erased,
                    ..server
                });
            }
            Step::Clear if self.get(subject).name == "claude" && self.is_hooked(subject) => {
                self.start_session(subject, true);
            }
            Step::Exit if subject != FIRST_PID => {
                self.processes[(subject - FIRST_PID) as usize].is_running = false;
                self.machine.dead.insert(subject);
                let children = self.processes.iter_mut().filter(|it| it.parent == Some(subject));
                children.for_each(|child| child.parent = None);
            }
            Step::Clear | Step::Exit => {}
        }
    }

    fn listener(&self, pid: u32) -> Listener {
        let (name, lineage) = (String::from("server"), Arc::new(self.lineage(pid)));
        Listener {
            port: Port::new(3000).unwrap(),
            addresses: Vec::new(),
            protocol: Protocol::Tcp,
            source: Source::Process { id: id(pid), title: name.clone(), name, lineage },
            location: Location::default(),
        }
    }

    /// Whether an agent asked a host that has no markers to run this for it. Nothing at all tells
    /// such a process from the person's own.
    fn is_disguised(&self, pid: u32) -> bool {
        let it = self.get(pid);
        it.actor.is_some() && it.variables.is_empty() && it.session.is_none()
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn no_history_makes_another_owners_server_mine(steps in prop::collection::vec((any::<usize>(), step()), 1..30)) {
        let mut model = Model::new();
        for (index, step) in &steps {
            let subjects = model.subjects();
            let subject = subjects[index % subjects.len()];
            model.take(subject, step);
        }
        for subject in model.subjects() {
            let (caller, _) = model.caller(subject);
            let world = World::new(&POLICY, &model.registry, &model.machine);
            for server in model.running(|it| it.name == "server") {
                let (ours, theirs) = (model.get(subject).actor, model.get(server).actor);
                let is_mine = world.owns_listener(&caller, &model.listener(server));
                let is_disguised = caller.owner == Owner::Human && (model.is_disguised(server) || model.is_disguised(subject));
                prop_assert!(!is_mine || ours == theirs || is_disguised, "{subject} owns {server}: {:?}", steps.iter().map(|it| &it.1).collect::<Vec<_>>());
                // Doubt must not swallow the plain case.
                if model.get(server).parent == Some(subject) && model.get(subject).session.is_some() && !model.get(server).is_erased {
                    prop_assert!(is_mine, "{subject} does not own its own {server}");
                }
            }
        }
    }
}
