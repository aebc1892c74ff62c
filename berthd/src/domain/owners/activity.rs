//! Whose work shows that a command is still starting, and is no idle worker.

use std::collections::HashSet;

use berth_proto::Port;

use crate::domain::registry::ProcessId;
use crate::domain::world::World;

impl World<'_> {
    /// A run's processes that are not a server on one of `ports`, nor its launcher, nor its worker.
    pub fn portless_processes(&self, run: u64, ports: &[Port]) -> Vec<ProcessId> {
        let mut serving = HashSet::new();
        for listener in ports.iter().flat_map(|port| self.probe.listeners(*port).to_vec()) {
            let Some((server, _)) = listener.source.process() else { continue };
            let lineage = self.probe.lineage(server).0;
            let family = lineage.first().map(|it| self.family(it).0).unwrap_or_default();
            serving.extend(lineage.iter().chain(&family).map(|it| it.id));
        }
        let command = self.registry.runs.get(&run).and_then(|run| self.processes_of(run));
        let processes = command.into_iter().flat_map(|it| it.processes).map(|it| it.id);
        processes.filter(|it| !serving.contains(it)).collect()
    }

    /// Whether a run may be waiting for this process of a database, as a server does while its copy
    /// is made or its tables are checked. Only another checkout's copy is ruled out.
    pub fn may_wait_for(&self, run: u64, database: ProcessId) -> bool {
        let Some(directory) = self.probe.location(database).cwd else { return true };
        let checkout = self.registry.runs.get(&run).and_then(|run| run.checkout.as_ref());
        let mut others = self.copies().filter(|copy| checkout != Some(&copy.checkout.id));
        !others.any(|copy| directory.starts_with(self.probe.door_directory(copy)))
    }
}
