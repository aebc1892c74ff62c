//! The key of each kind of record, and the other ways to find it.

use std::sync::Arc;

use berth_proto::{Name, Port};

use super::table::{Keyed, Table};
use super::{Allotment, CheckoutId, Lease, ProcessId, Run, Session};

impl Keyed for Allotment {
    type Key = CheckoutId;
    type Tag = Port;

    fn key(&self) -> &CheckoutId {
        &self.checkout.id
    }

    fn tags(&self) -> impl Iterator<Item = Port> {
        self.overflow.values().copied()
    }
}

impl Table<Allotment> {
    /// The checkout and role that a sticky pool port belongs to.
    pub fn overflow_holder(&self, port: Port) -> Option<(&Allotment, &Name)> {
        let allotment = self.tagged(&port).first()?;
        let (role, _) = allotment.overflow.iter().find(|(_, it)| **it == port)?;
        Some((allotment, role))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum LeaseTag {
    Checkout(CheckoutId),
    Command(ProcessId),
    MovedFrom(Port),
    Adopted,
}

impl Keyed for Lease {
    type Key = Port;
    type Tag = LeaseTag;

    fn key(&self) -> &Port {
        &self.port
    }

    fn tags(&self) -> impl Iterator<Item = LeaseTag> {
        self.commands()
            .map(LeaseTag::Command)
            .chain(self.checkout.clone().map(LeaseTag::Checkout))
            .chain(self.moved_from.map(LeaseTag::MovedFrom))
            .chain(self.adopted.then_some(LeaseTag::Adopted))
    }
}

impl Table<Lease> {
    pub fn of_checkout(&self, checkout: &CheckoutId) -> &[Arc<Lease>] {
        self.tagged(&LeaseTag::Checkout(checkout.clone()))
    }

    pub fn adopted(&self) -> impl Iterator<Item = &Lease> {
        self.tagged(&LeaseTag::Adopted).iter().map(Arc::as_ref)
    }

    /// Whether this process is the command of some lease.
    pub fn has_command(&self, process: ProcessId) -> bool {
        !self.tagged(&LeaseTag::Command(process)).is_empty()
    }

    /// The numbers that a lease moves in any checkout, in no order.
    pub fn moved_numbers(&self) -> impl Iterator<Item = Port> {
        self.tags().filter_map(|tag| match tag {
            LeaseTag::MovedFrom(number) => Some(*number),
            _ => None,
        })
    }

    /// Whether a lease moves this number in any checkout.
    pub fn moves(&self, number: Port) -> bool {
        !self.tagged(&LeaseTag::MovedFrom(number)).is_empty()
    }
}

impl Keyed for Run {
    type Key = u64;
    type Tag = ProcessId;

    fn key(&self) -> &u64 {
        &self.id
    }

    fn tags(&self) -> impl Iterator<Item = ProcessId> {
        [self.process].into_iter()
    }
}

impl Table<Run> {
    pub fn of_process(&self, process: ProcessId) -> Option<&Run> {
        self.tagged(&process).first().map(Arc::as_ref)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SessionTag {
    Group(String),
    Process(ProcessId),
    UnendedWithoutProcess,
    Job(ProcessId),
}

impl Keyed for Session {
    type Key = String;
    type Tag = SessionTag;

    fn key(&self) -> &String {
        &self.id
    }

    fn tags(&self) -> impl Iterator<Item = SessionTag> {
        let without = (!self.ended).then_some(SessionTag::UnendedWithoutProcess);
        let jobs = self.jobs.iter().copied().map(SessionTag::Job);
        jobs.chain(self.process.map(SessionTag::Process).or(without))
            .chain([SessionTag::Group(self.group.clone())])
    }
}

impl Table<Session> {
    pub fn of_group(&self, group: &str) -> impl Iterator<Item = &Session> + use<'_> {
        self.tagged(&SessionTag::Group(group.into())).iter().map(Arc::as_ref)
    }

    pub fn of_process(&self, process: ProcessId) -> impl Iterator<Item = &Session> {
        self.tagged(&SessionTag::Process(process)).iter().map(Arc::as_ref)
    }

    pub fn of_job(&self, job: ProcessId) -> Option<&Session> {
        self.tagged(&SessionTag::Job(job)).first().map(Arc::as_ref)
    }

    pub fn unended_without_process(&self) -> impl Iterator<Item = &Session> {
        self.tagged(&SessionTag::UnendedWithoutProcess).iter().map(Arc::as_ref)
    }

    /// The processes that sessions have, in no order.
    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.tags().filter_map(|tag| match tag {
            SessionTag::Process(process) => Some(*process),
            _ => None,
        })
    }
}
