//! The daemon's half of the rail: what it makes of a peer and the evidence that it sent.

use berth_programs::agents;
use berth_proto::markers::{ACTOR, Markers, ROOM};
use berth_proto::rail::{AgentSign, Evidence, Grant, Reading, Refusal, Tier, verdict};
use berth_proto::text::excerpt;

use crate::domain::facts::Lineage;
use crate::domain::policy::Actors;
use crate::domain::registry::{Agent, Owner, Registry};

/// What the daemon reads of the peer by itself.
pub struct Peer {
    /// Empty if the peer's process is unknown.
    pub lineage: Lineage,
    pub stdin_tty: bool,
    pub stdout_tty: bool,
    /// None if its environment is hidden.
    pub overridden: Option<bool>,
}

pub struct Applicant<'a> {
    pub peer: &'a Peer,
    pub evidence: Option<&'a Evidence>,
    pub registry: &'a Registry,
}

impl Applicant<'_> {
    /// Whose request this is. Evidence counts only for what the peer's processes cannot show.
    pub fn owner(&self) -> Owner {
        let lineage = &self.peer.lineage;
        if let Some(bridge) = self.evidence.and_then(|evidence| evidence.bridge.as_ref()) {
            return Owner::Agent(lineage.bridged_agent(bridge, self.registry));
        }
        let seen = lineage.provenance(self.registry).acts_as().and_then(|it| it.agent().cloned());
        let stated = self.evidence.and_then(|it| it.reading().agent);
        let stated =
            stated.map(|sign| Agent { tool: sign.tool, session: sign.session, process: None });
        let may_be_hook =
            |it: &Agent| agents::Agent::of_tool(&it.tool).profile().has_unmarked_hooks;
        let agent = match (seen, stated) {
            (Some(seen @ Agent { session: None, .. }), Some(stated))
                if stated.tool == seen.tool && may_be_hook(&stated) =>
            {
                Some(Agent { session: stated.session, ..seen })
            }
            (None, stated) => stated.filter(|it| self.peer.overridden.is_none() || may_be_hook(it)),
            (seen, _) => seen,
        };
        agent.map_or(Owner::Human, Owner::Agent)
    }

    fn markers(&self) -> impl Iterator<Item = &Markers> {
        self.peer.lineage.markers().chain(self.evidence.map(|evidence| &evidence.markers))
    }

    /// The stricter of what the daemon sees and what the client said.
    pub fn reading(&self) -> Reading {
        let agent = self.owner().agent().map(|agent| AgentSign {
            tool: agent.tool.clone(),
            session: agent.session.clone(),
            marker: self.markers().find_map(Markers::marker),
        });
        let seen = Reading {
            stdin_tty: self.peer.stdin_tty,
            stdout_tty: self.peer.stdout_tty,
            overridden: self.peer.overridden == Some(true),
            chat_mark: self.markers().find_map(Markers::chat_mark),
            agent,
        };
        self.evidence.into_iter().map(Evidence::reading).fold(seen, Reading::stricter)
    }

    /// Whether the request may go ahead and, if it is human-only, on what grounds.
    pub fn admit(&self, tier: Tier, actors: &Actors) -> Result<Option<Grant>, Refusal> {
        // Every marked process must pass, or a child could name an actor of its own choosing.
        self.markers().try_for_each(|markers| is_listed(markers, actors))?;
        match (tier, self.markers().find_map(Markers::chat_mark)) {
            (Tier::Console, Some(mark)) => Err(Refusal::ConsoleOnly(mark)),
            (Tier::Open | Tier::Console, _) => Ok(None),
            (Tier::OwnRepository | Tier::HumanOnly, _) => self.admit_human().map(Some),
        }
    }

    fn admit_human(&self) -> Result<Grant, Refusal> {
        let evidence = self.evidence.ok_or(Refusal::NoEvidence)?;
        match self.peer.overridden {
            _ if self.peer.lineage.0.is_empty() => Err(Refusal::UnknownPeer),
            None => Err(Refusal::HiddenEnvironment),
            Some(false) if evidence.overridden => Err(Refusal::FalseOverride),
            Some(_) => verdict(&self.reading()),
        }
    }
}

/// In a room it is the room that counts, whoever is speaking.
fn is_listed(markers: &Markers, actors: &Actors) -> Result<(), Refusal> {
    let (id, list, name) = match (markers.get(ROOM), markers.get(ACTOR)) {
        (Some(room), _) => (room, &actors.trusted_rooms, "actors.trusted_rooms"),
        (None, Some(actor)) => (actor, &actors.system, "actors.system"),
        (None, None) => return Ok(()),
    };
    if list.iter().any(|listed| listed.trim() == id) {
        return Ok(());
    }
    Err(Refusal::Unlisted(format!(
        "this is a chat-driven agent, and {} is not in {name}",
        excerpt(id)
    )))
}
