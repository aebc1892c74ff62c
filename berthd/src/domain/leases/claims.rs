//! Taking leases: `claim`, and what `run` and `adopt` share with it.

use berth_proto::events::EventKind;
use berth_proto::limits::DYNAMIC_PORTS;
use berth_proto::ops::Claim;
use berth_proto::records::Kind;
use berth_proto::text::count;
use berth_proto::{Code, Error, Name, Note, Port, Result};

use crate::domain::draft::Draft;
use crate::domain::facts::{Listener, is_from};
use crate::domain::identity::Caller;
use crate::domain::numbering::allotments::Need;
use crate::domain::numbering::assignment::Assignment;
use crate::domain::ports::states::Situation;
use crate::domain::registry::{Allotment, Lease};
use crate::domain::world::World;

/// What a claim asks for.
pub enum Want {
    Role(Name),
    Dynamic(usize),
    Port(Port),
}

impl TryFrom<&Claim> for Want {
    type Error = Error;

    fn try_from(claim: &Claim) -> Result<Self> {
        match (&claim.role, &claim.extra, claim.dynamic, claim.port) {
            (Some(role), None, None, None) | (None, Some(role), None, None) => {
                Ok(Self::Role(role.clone()))
            }
            (None, None, Some(number @ 1..=DYNAMIC_PORTS), None) => {
                Ok(Self::Dynamic(number as usize))
            }
            (None, None, Some(number), None) => Err(Error::invalid(format!(
                "cannot claim {number} dynamic ports: ask for 1 to {DYNAMIC_PORTS}"
            ))),
            (None, None, None, Some(port)) => Ok(Self::Port(port)),
            _ => Err(Error::invalid("give exactly one of role, extra, dynamic and port")),
        }
    }
}

/// Whether the numbering, and not its lessee, says which role a port of this kind plays.
pub(super) fn is_numbered(kind: Kind) -> bool {
    matches!(kind, Kind::Block | Kind::Overflow)
}

impl World<'_> {
    /// Whether a lease keeps others from its port.
    pub fn blocks(&self, lease: &Lease) -> bool {
        !self.is_stale(lease) && !self.is_orphaned(lease)
    }

    /// Whether a listener is the caller's own, or shows no owner and serves its checkout.
    fn may_lease_over(&self, caller: &Caller, it: &Situation, listener: &Listener) -> bool {
        let is_elsewhere =
            is_from(listener, caller.checkout.as_ref().map(|it| &it.id)) == Some(false);
        match self.owner_of(listener) {
            Some(owner) => self.registry.same_owner(&owner, &caller.owner) && !is_elsewhere,
            None => self.serves(caller, it, listener),
        }
    }

    /// Why the caller may not have a port, if it may not.
    pub(super) fn obstacle(&self, caller: &Caller, port: Port, way_forward: &str) -> Option<Error> {
        let it = self.situation(port);
        let stranger = it.listeners.iter().find(|own| !self.may_lease_over(caller, &it, own));
        let lease = self.lease(port).filter(|lease| {
            !self.registry.same_owner(&lease.owner, &caller.owner) && self.blocks(lease)
        });
        let why = match (lease, stranger) {
            (Some(lease), _) => format!("{port} is {}", self.leasing(lease)),
            (None, Some(listener)) => format!("{port} is in use by {}", self.describe(listener)),
            (None, None) => return None,
        };
        let otherwise = if stranger.is_some_and(|it| self.is_left_behind(it)) {
            format!("it was left behind, and `berth who {port}` says what to do")
        } else if caller.is_human() {
            format!("`berth who {port}` says more")
        } else {
            "leave this one alone, or ask a human".into()
        };
        Some(Error::conflict(why).hint(format!("{way_forward}; {otherwise}.")))
    }

    pub(super) fn role_port(&self, allotment: &Allotment, role: &Name) -> Result<Port> {
        self.policy.require_role(self.project_of(&allotment.checkout), role)?;
        let port = self.ports(allotment).port(role.as_str());
        port.ok_or_else(|| Error::new(Code::NoPorts, format!("this checkout has no {role} port")))
    }

    /// Stale leases are taken over only when nothing else is left.
    pub fn dynamic_ports(&self, number: usize) -> Result<Vec<Port>> {
        let pool = || self.unclaimed_in(self.policy.dynamic);
        let unleased = pool().filter(|port| self.lease(*port).is_none());
        let stale = pool().filter(|port| self.lease(*port).is_some_and(|it| !self.blocks(it)));
        let ports: Vec<Port> = unleased.chain(stale).take(number).collect();
        if ports.len() < number {
            let (pool, left) = (self.policy.dynamic, count(ports.len(), "port"));
            let why = format!("too few spare ports for {number}: {pool} has {left} left");
            return Err(Error::new(Code::Exhausted, why).hint(
                "Release ports that you are done with, or widen pools.dynamic in the policy.",
            ));
        }
        Ok(ports)
    }

    /// What kind of port this is to the checkout with this allotment, if it is one that it may
    /// lease.
    fn kind_for(&self, allotment: Option<&Allotment>, port: Port) -> Option<Kind> {
        let project = allotment.and_then(|allotment| self.project_of(&allotment.checkout));
        let assignment = self.assignment(port);
        let own = assignment
            .allotment()
            .zip(allotment)
            .is_some_and(|(a, b)| a.checkout.id == b.checkout.id);
        let allowed = self.forbids(port, project).is_none();
        match assignment {
            Assignment::Shared { .. } => None,
            _ if own && allowed => assignment.kind(),
            _ if self.is_declared_for(project, port) => Some(Kind::Declared),
            Assignment::Dynamic if allowed => Some(Kind::Dynamic),
            _ => None,
        }
    }

    fn require_claimable(&self, allotment: Option<&Allotment>, port: Port) -> Result<()> {
        if self.kind_for(allotment, port).is_some() {
            return Ok(());
        }
        let verdict = "is not this checkout's, not hardcoded in its project, and not a spare port";
        let project = allotment.and_then(|allotment| self.project_of(&allotment.checkout));
        let why =
            match self.forbids(port, project).filter(|_| !self.assignment(port).is_checkouts()) {
                Some(why) => format!("{port} is never allocated: it is {why}"),
                None => self.not_yours(port, verdict),
            };
        Err(Error::invalid(why).hint(
            "Claim by --role or --dynamic. `berth adopt` takes a server that is already running.",
        ))
    }

    pub(super) fn not_yours(&self, port: Port, verdict: &str) -> String {
        let purpose = self.purpose(&self.situation(port)).into_iter().next();
        format!("{port} {verdict}{}", purpose.map(|it| format!(": {it}")).unwrap_or_default())
    }

    pub fn new_lease(&self, caller: &Caller, allotment: Option<&Allotment>, port: Port) -> Lease {
        let (kind, now) = (self.kind_for(allotment, port), self.probe.now());
        Lease {
            port,
            owner: caller.owner.clone(),
            kind,
            checkout: allotment.map(|allotment| allotment.checkout.id.clone()),
            role: self.assignment(port).role().filter(|_| kind.is_some_and(is_numbered)).cloned(),
            cwd: caller.directory.as_deref().map(Into::into),
            created: now,
            since: self.probe.uptime(),
            expires: now.checked_add(self.policy.ttl).ok().filter(|_| kind == Some(Kind::Dynamic)),
            note: None,
            process: None,
            guests: Vec::new(),
            moved_from: None,
            adopted: false,
        }
    }

    /// The caller's lease on a port, unless its checkout has been replaced.
    fn own_lease(&self, caller: &Caller, port: Port) -> Option<&Lease> {
        self.lease(port).filter(|lease| {
            self.registry.same_owner(&lease.owner, &caller.owner) && !self.is_orphaned(lease)
        })
    }
}

impl Draft<'_> {
    pub fn claim(
        &mut self,
        caller: &Caller,
        want: &Want,
        note: Option<&Note>,
        force: bool,
    ) -> Result<Vec<Lease>> {
        self.revive(caller);
        let allotment = match want {
            Want::Role(_) => Some(self.require_allotment(caller, Need::Ports)?),
            Want::Dynamic(_) | Want::Port(_) => self.allot(caller, Need::Slot)?,
        };
        let ports = match (want, &allotment) {
            (Want::Role(role), Some(allotment)) => vec![self.world().role_port(allotment, role)?],
            (Want::Role(_), None) => return Err(self.world().no_ports(caller)),
            (Want::Dynamic(number), _) => self.world().dynamic_ports(*number)?,
            (Want::Port(port), allotment) => {
                self.world().require_claimable(allotment.as_ref(), *port).map(|()| vec![*port])?
            }
        };
        ports
            .into_iter()
            .map(|port| self.claim_port(caller, allotment.as_ref(), port, note, force))
            .collect()
    }

    fn claim_port(
        &mut self,
        caller: &Caller,
        allotment: Option<&Allotment>,
        port: Port,
        note: Option<&Note>,
        force: bool,
    ) -> Result<Lease> {
        let world = self.world();
        let fresh = Lease { note: note.cloned(), ..world.new_lease(caller, allotment, port) };
        let obstacle = world.obstacle(caller, port, "`berth claim --dynamic 1` gives another port");
        let own = world.own_lease(caller, port);
        let lease = match (own.cloned(), obstacle) {
            (Some(own), obstacle) => {
                self.warnings.extend(obstacle.map(|error| error.message));
                let note = fresh.note.clone().or(own.note.clone());
                // A subagent in another checkout renews the lease, and does not move it.
                let is_elsewhere =
                    own.checkout.is_some() && own.checkout != fresh.checkout && own.role.is_none();
                let renewed = match is_elsewhere || own.adopted {
                    true => Lease { note, expires: fresh.expires, ..own },
                    false => Lease {
                        created: own.created,
                        since: own.since,
                        note,
                        guests: own.commands().collect(),
                        moved_from: own.moved_from,
                        ..fresh
                    },
                };
                self.registry.leases.put(renewed.clone());
                return Ok(renewed);
            }
            (None, Some(error)) if !force => return Err(error),
            (None, _) => fresh,
        };
        self.replace_lease(lease.clone(), EventKind::Claimed);
        Ok(lease)
    }

    pub fn replace_lease(&mut self, lease: Lease, kind: EventKind) {
        if let Some(old) = self.registry.leases.get(&lease.port).cloned() {
            let how = if self.world().has_run_out(&old) {
                "ended with its command"
            } else {
                "was taken over"
            };
            self.drop_lease(&old, EventKind::Released, how);
        }
        self.take_lease(lease, kind);
    }
}
