//! Reading a process and its ancestors.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use berth_programs::agents::{AGENTS, Agent};
use berth_programs::hosts::{EDITOR, HostMark};
use berth_programs::kinds::is_shared_host;
use berth_proto::markers::Markers;
use parking_lot::Mutex;

use super::Host;
use super::platform::{Platform, Process};
use crate::domain::facts::{Ancestor, FormerHost, Lineage};
use crate::domain::registry::ProcessId;

/// Ends a loop, should pids be reused while they are read.
const DEEPEST: usize = 128;
/// How many ancestors are remembered.
const MOST_KNOWN: usize = 256;
const INTERPRETERS: [&str; 4] = ["node", "nodejs", "bun", "deno"];

type Description = (Ancestor, Vec<HostMark>);

/// A process, then its parent, and so on.
pub fn ancestry(host: &Host, pid: u32) -> impl Iterator<Item = Process> {
    let parent = |child: &Process| {
        let parent = host.process(Some(child.parent).filter(|pid| *pid != 0)?)?;
        // macOS stamps processes with the date, so one that was set back makes a child look older.
        let is_still_parent = || {
            host.process(child.id.pid)
                .is_some_and(|it| it.id == child.id && it.parent == child.parent)
        };
        (child.id.started.follows(parent.id.started) || is_still_parent()).then_some(parent)
    };
    std::iter::successors(host.process(pid), parent).take(DEEPEST)
}

pub fn read(host: &Host, pid: u32) -> Lineage {
    let mut ancestry = ancestry(host, pid);
    let own = ancestry.next().map(|process| describe_with_marks(host, process));
    let (ancestors, marks): (Vec<_>, Vec<_>) =
        own.into_iter().chain(ancestry.map(|process| describe_once(host, process))).unzip();
    let mut lineage = Lineage(ancestors);
    let has_left_hosts = lineage.below_host().len() == lineage.0.len();
    let outermost = lineage.0.iter_mut().zip(marks).rfind(|(_, marks)| !marks.is_empty());
    if let Some((process, marks)) = outermost.filter(|_| has_left_hosts)
        && process.markers.as_ref().is_some_and(|markers| markers.marker().is_some())
    {
        process.former_hosts =
            marks.iter().filter_map(|it| former_host(host, process, it)).collect();
    }
    lineage
}

pub fn describe(host: &Host, process: Process) -> Ancestor {
    describe_with_marks(host, process).0
}

/// Every caller has the same few shells and terminals above it, and reading their environments
/// again would be most of a request's work.
fn describe_once(host: &Host, process: Process) -> Description {
    static KNOWN: LazyLock<Mutex<HashMap<Process, Description>>> = LazyLock::new(Mutex::default);
    if let Some(known) = KNOWN.lock().get(&process) {
        return known.clone();
    }
    let description = describe_with_marks(host, process.clone());
    // A read that failed, as it does without a free descriptor, must be tried again.
    if process.image.is_some() && description.0.markers.is_some() {
        let mut known = KNOWN.lock();
        if known.len() >= MOST_KNOWN {
            known.clear();
        }
        known.insert(process, description.clone());
    }
    description
}

fn describe_with_marks(host: &Host, process: Process) -> Description {
    let pid = process.id.pid;
    let environment = host.environment(pid);
    let run = environment.as_ref().and_then(|it| it.run);
    let is_homeless = environment.as_ref().is_some_and(|it| !it.has_home);
    let (markers, marks) = environment.map(|it| (it.markers, it.hosts)).unzip();
    let arguments = host.arguments(pid);
    // Codex's sandbox is the agent's own program under another `argv[0]`.
    let is_sandbox = arguments.first().and_then(|it| file_name(it)).is_some_and(is_sandbox_program);
    let program = || Agent::of_executable(&process.name).or_else(|| agent_program(&arguments));
    let ancestor = Ancestor {
        id: process.id,
        program: (!is_sandbox).then(program).flatten(),
        is_host: is_shared_host(&process.name),
        is_sandbox,
        named: markers
            .as_ref()
            .map_or_else(Vec::new, |markers| named_agents(host, &process, markers)),
        markers,
        name: process.name,
        former_hosts: Vec::new(),
        run,
        is_homeless,
    };
    (ancestor, marks.unwrap_or_default())
}

/// What can be learned of the host that `mark` names. None if the process's markers are known not
/// to have come through it.
fn former_host(host: &Host, process: &Ancestor, mark: &HostMark) -> Option<FormerHost> {
    let running = process.named.iter().filter(|agent| host.is_running(**agent));
    let agent = running.filter_map(|agent| host.environment(agent.pid)).next();
    let is_agent_inside = agent.map(|agent| agent.hosts.contains(mark));
    let markers = || {
        let running = host.process(mark.pid.filter(|_| host.shares_pids(process.id.pid))?)?;
        let is_same = process.id.started.follows(running.id.started);
        let running = describe(host, running);
        running.markers.clone().filter(|_| is_same && running.is_host)
    };
    match is_agent_inside {
        Some(true) => None,
        // Agents run inside editors all day, and hardly ever start one.
        None if mark.host == EDITOR => None,
        _ => Some(FormerHost { name: mark.host, markers: markers() }),
    }
}

fn file_name(word: &str) -> Option<&str> {
    Path::new(word).file_name()?.to_str()
}

fn is_sandbox_program(name: &str) -> bool {
    AGENTS.iter().flat_map(|agent| &agent.profile().sandbox).any(|it| it.programs.contains(&name))
}

fn agent_program(words: &[String]) -> Option<&'static Agent> {
    let (program, arguments) = words.split_first()?;
    let script = || file_name(arguments.iter().find(|word| !word.starts_with('-'))?);
    match file_name(program)? {
        name if INTERPRETERS.contains(&name) => Agent::of_executable(script()?),
        name => Agent::of_executable(name),
    }
}

fn named_agents(host: &Host, process: &Process, markers: &Markers) -> Vec<ProcessId> {
    let pids = AGENTS.iter().filter_map(|agent| markers.pid(agent));
    let identify = |pid| {
        // A process that started after this one cannot be the agent that started it.
        let is_older = |agent: &Process| {
            process.id.started.follows(agent.id.started)
                || ancestry(host, process.id.pid).any(|it| it.id == agent.id)
        };
        let agent = host.process(pid).filter(is_older);
        agent.map_or(ProcessId::departed(pid), |agent| agent.id)
    };
    pids.filter(|_| host.shares_pids(process.id.pid)).map(identify).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_known_by_its_program_or_its_script() {
        let tool = |line: &str| {
            agent_program(&line.split(' ').map(String::from).collect::<Vec<_>>()).map(|it| it.tool)
        };
        assert_eq!(tool("/opt/bin/claude --continue"), Some("claude-code"));
        assert_eq!(tool("/usr/bin/node /usr/lib/bin/codex.js"), Some("codex"));
        assert_eq!(tool("node --max-old-space-size=8192 /usr/bin/gemini"), Some("gemini"));
        assert_eq!(tool("vim claude"), None);
        assert_eq!(tool("node"), None);
    }
}
