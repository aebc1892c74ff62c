//! What today's answers say about a port beyond its released record.

use berth_proto::details::PortDetail;
use berth_proto::records::PortRecord;
use jiff::Unit;

use super::identity::Caller;
use super::stacks;
use super::world::World;

impl World<'_> {
    pub fn full_detail(&self, caller: &Caller, record: PortRecord) -> PortDetail {
        let mut full = self.detail(caller, record);
        let it = self.situation(full.port);
        let Some(live) = it.listeners.first() else { return full };
        full.protocol = Some(live.protocol);
        full.container = live.container().map(stacks::detail);
        // A socket that cannot be read is only suspect where there are containers at all.
        full.may_be_container = live.may_be_containers()
            && (live.source.process().is_some() || !self.probe.inventory().containers.is_empty());
        full.ours = it.listeners.iter().all(|listener| self.serves(caller, &it, listener));
        full.left_behind = it.listeners.iter().any(|listener| self.is_left_behind(listener));

        let subject = it.listeners.iter().find(|it| self.is_left_behind(it)).unwrap_or(live);
        full.started = self.known_start(subject).and_then(|time| time.round(Unit::Second).ok());
        // A person owns most servers, and has `free --tree`, so their commands are not read.
        if full.left_behind || (!caller.is_human() && self.owns_listener(caller, subject)) {
            full.command = self.command_of(caller, subject).map(|it| self.command_detail(&it));
        }
        full
    }
}
