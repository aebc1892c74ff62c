//! Reading a process and its ancestors.

use std::path::Path;

use berth_proto::agents::{AGENTS, Agent, Markers};

use super::Host;
use super::platform::{Platform, Process};
use crate::domain::facts::{Ancestor, Lineage};
use crate::domain::registry::ProcessId;

/// Ends a loop, should pids be reused while they are read.
const DEEPEST: usize = 128;
const INTERPRETERS: [&str; 4] = ["node", "nodejs", "bun", "deno"];

/// A process, then its parent, and so on.
pub fn ancestry(host: &Host, pid: u32) -> impl Iterator<Item = Process> {
    let parent = |child: &Process| {
        let parent = host.process(Some(child.parent).filter(|pid| *pid != 0)?)?;
        child.id.started.follows(parent.id.started).then_some(parent)
    };
    std::iter::successors(host.process(pid), parent).take(DEEPEST)
}

pub fn read(host: &Host, pid: u32) -> Lineage {
    Lineage(ancestry(host, pid).map(|process| describe(host, process)).collect())
}

pub fn describe(host: &Host, process: Process) -> Ancestor {
    let pid = process.id.pid;
    let markers = host.environment(pid).map(|environment| environment.markers);
    Ancestor {
        id: process.id,
        program: Agent::of_executable(&process.name)
            .or_else(|| agent_program(&host.arguments(pid))),
        named: markers
            .as_ref()
            .map_or_else(Vec::new, |markers| named_agents(host, &process, markers)),
        markers,
        name: process.name,
    }
}

fn agent_program(words: &[String]) -> Option<&'static Agent> {
    let mut names = words.iter().map(|word| Path::new(word).file_name()?.to_str());
    match names.next()?? {
        name if INTERPRETERS.contains(&name) => Agent::of_executable(names.next()??),
        name => Agent::of_executable(name),
    }
}

fn named_agents(host: &Host, process: &Process, markers: &Markers) -> Vec<ProcessId> {
    let pids = AGENTS.iter().filter_map(|agent| markers.pid(agent));
    let identify = |pid| {
        // A process that started after this one cannot be the agent that started it.
        let agent = host.process(pid).filter(|agent| process.id.started.follows(agent.id.started));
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
        assert_eq!(tool("vim claude"), None);
        assert_eq!(tool("node"), None);
    }
}
