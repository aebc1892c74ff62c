//! The one gate. A handler runs only on an [`Authorized`], and only [`admit`] makes one.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use berth_disk::audit::Attempt;
use berth_proto::Result;
use berth_proto::audit::Checker;
use berth_proto::rail::{Evidence, Tier};
use berth_proto::wire::Envelope;
use sha2::{Digest, Sha256};

use super::Origin;
use crate::domain::owners::admission::{Applicant, Peer};
use crate::domain::registry::Owner;
use crate::engine::{Call, Engine, Handle, Viewer};
use crate::observe::looks::Looks;
use crate::observe::looks::questions::{Around, SameRepository};
use crate::observe::platform::Platform;
use crate::observe::{Host, lineage};

pub struct Authorized<'a, R> {
    request: R,
    call: Call<'a>,
}

impl<R: Handle> Authorized<'_, R> {
    pub fn viewer(&self) -> Viewer {
        self.call.viewer()
    }

    /// The reply, and warnings to go with it.
    pub fn serve(mut self) -> (Result<R::Reply>, Vec<String>) {
        self.call.note_activity();
        (self.request.handle(&self.call), self.call.into_warnings())
    }
}

/// `route` names the request in the audit log when its evidence does not.
pub(super) fn admit<'a, R: Handle>(
    engine: &'a Engine,
    Origin { pid, network }: Origin,
    route: &str,
    request: R,
    envelope: Envelope,
) -> Result<Authorized<'a, R>> {
    let host = &engine.scanner.host;
    let looks = Rc::<Looks>::default();
    let peer_cwd = pid
        .and_then(|pid| looks.directory_of(host, pid))
        .filter(|it| !it.deleted)
        .map(|it| it.path);
    let directory = directory(&envelope, peer_cwd.as_deref()).filter(|_| R::HAS_DIRECTORY);
    directory.iter().for_each(|it| looks.expect(&Around(it.as_path().into())));
    let (loaded, registry) = (engine.policy.current_with(&looks), engine.registry());
    let peer = read_peer(host, pid, request.tier());
    let evidence = envelope.evidence.as_ref();
    let applicant = Applicant { peer: &peer, evidence, registry: &registry };

    let (owner, actors) = (applicant.owner(), loaded.actors());
    let identity = (owner.clone(), peer.lineage.clone());
    let mut call = Call::new(engine, (loaded, registry.clone()), identity, looks.clone(), network);
    directory.iter().for_each(|it| call.enter(it));
    call.digest =
        envelope.request_id.as_ref().map(|id| digest(id, &owner, call.directory(), &request));

    // The repository that the caller is in cannot be judged until it can be seen.
    if request.tier() == Tier::OwnRepository && applicant.admit(Tier::Open, &actors).is_ok() {
        call.require_seen()?;
    }
    let is_same =
        |(a, b): (&Path, &Path)| looks.ask(&SameRepository(a.into(), b.into())) == Ok(true);
    let at_home = || peer_cwd.as_deref().zip(call.directory()).is_some_and(is_same);
    let tier = match request.tier() {
        Tier::OwnRepository if at_home() || !request.writes_project(&call) => Tier::Open,
        tier => tier,
    };
    let Some(decision) = applicant.admit(tier, &actors).transpose() else {
        return Ok(Authorized { request, call });
    };

    let stated = evidence.filter(|evidence| !evidence.argv.is_empty());
    let arguments = serde_json::to_string(&request).unwrap_or_default();
    let attempt = Attempt {
        by: Checker::Daemon,
        command: &stated.map_or(route.into(), Evidence::command),
        argv: &stated.map_or(vec![route.into(), arguments], |evidence| evidence.argv.clone()),
        reading: &applicant.reading(),
        pid,
        cwd: peer_cwd.as_deref(),
    };
    match decision {
        Ok(grant) => {
            attempt.allow(&engine.paths, &grant.to_string()).map(|()| Authorized { request, call })
        }
        Err(refusal) => Err(attempt.refuse(&engine.paths, &refusal)),
    }
}

/// Terminals and the override bear only on what may be refused, which spares the usual request.
fn read_peer(host: &Host, pid: Option<u32>, tier: Tier) -> Peer {
    let mut lineage = pid.map(|pid| lineage::read(host, pid)).unwrap_or_default();
    // The filter's supervisor asks for the program above it. Its last process stands in for a
    // program that has ended and left filtered children.
    let supervisors = lineage.0.iter().take_while(|it| it.name == berth_mover::FILTER).count();
    let is_orphan = lineage.0.get(supervisors).is_none_or(|it| it.is_reaper());
    lineage.0.drain(..supervisors.saturating_sub(is_orphan.into()));
    let is_readable = lineage.0.first().is_some_and(|peer| peer.markers.is_some());
    let may_be_refused = tier != Tier::Open || lineage.markers().any(|it| it.chat_mark().is_some());
    let pid = pid.filter(|_| may_be_refused);
    let is_terminal = |fd| pid.is_some_and(|pid| host.is_terminal(pid, fd));
    let is_overridden =
        || pid.and_then(|pid| host.environment(pid)).is_some_and(|it| it.overridden);
    Peer {
        stdin_tty: is_terminal(0),
        stdout_tty: is_terminal(1),
        overridden: is_readable.then(is_overridden),
        lineage,
    }
}

/// The directory that the request is about.
fn directory(envelope: &Envelope, peer_cwd: Option<&Path>) -> Option<PathBuf> {
    let stated = || envelope.evidence.as_ref()?.cwd.as_deref().map(Path::new);
    let Some(named) = envelope.cwd.as_deref().or_else(stated) else {
        return peer_cwd.map(Into::into);
    };
    Some(peer_cwd.unwrap_or(Path::new("/")).join(named))
}

/// An id that two callers happen to share, or one reuses, repeats nobody else's reply.
fn digest<R: Handle>(id: &str, owner: &Owner, directory: Option<&Path>, request: &R) -> String {
    let directory = directory.map(Path::to_string_lossy);
    let identity = serde_json::json!([id, owner, directory, R::NAME, request]);
    format!("{:.32x}", Sha256::digest(identity.to_string()))
}
