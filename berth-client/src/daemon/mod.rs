//! The client's handle on the daemon: typed calls that start, replace and retry as needed.

pub mod berthd;
pub mod caller;
pub mod events;
pub mod install;
pub mod lifecycle;
pub mod links;
pub mod reach;
pub mod sandbox;
pub mod service;
mod transport;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use berth_disk::files;
use berth_disk::paths::Paths;
use berth_programs::agents::Agent;
use berth_proto::error::Cannot;
use berth_proto::ops::{Greeting, Hello, Operation, Stop, Stopping};
use berth_proto::rail::{Bridge, Evidence, Tier};
use berth_proto::records::Variables;
use berth_proto::wire::{self, Envelope};
use berth_proto::{Code, Error, RawPath, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::transport::{Answer, Failure, Skew, Transport};
use crate::term::output;

/// How long to wait for an answer. It allows for a first scan of a very busy machine, and for
/// `free` to watch its port.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many times a request is sent to a daemon that keeps going away.
const ATTEMPTS: usize = 6;

#[derive(Clone)]
pub struct Daemon {
    paths: Paths,
    transport: Transport,
    evidence: Evidence,
    directory: Option<RawPath>,
    may_start: bool,
    patience: Duration,
    /// The warnings printed so far. If this is `None`, no warning is printed.
    warned: Option<Arc<Mutex<HashSet<String>>>>,
}

#[derive(Serialize)]
struct Body<'a, R> {
    #[serde(flatten)]
    request: &'a R,
    #[serde(flatten)]
    envelope: Envelope,
}

/// A reply as the daemon wrote it.
pub struct Written {
    pub json: Vec<u8>,
    version: String,
    warnings: Vec<String>,
}

impl Written {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.json).map_err(|cause| {
            Error::failed(format!("cannot read the answer of berthd {}: {cause}", self.version))
                .hint(berthd::REINSTALL)
        })
    }
}

impl Daemon {
    pub fn new(paths: &Paths, directory: Option<&Path>) -> Result<Self> {
        Ok(Self {
            paths: paths.clone(),
            transport: Transport::new(paths)?,
            evidence: caller::evidence(),
            directory: directory.map(Into::into),
            may_start: true,
            patience: PATIENCE,
            warned: Some(Arc::default()),
        })
    }

    /// Makes requests about the checkout at `directory`.
    #[must_use]
    pub fn about(self, directory: &Path) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Fails with `unavailable` instead of starting or replacing a daemon.
    #[must_use]
    pub fn without_starting(self) -> Self {
        Self { may_start: false, ..self }
    }

    /// Waits this long for each answer.
    #[must_use]
    pub fn within(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Prints none of the daemon's warnings.
    #[must_use]
    pub fn quiet(self) -> Self {
        Self { warned: None, ..self }
    }

    /// Marks each request as coming from the MCP bridge.
    #[must_use]
    pub fn bridging(mut self, bridge: Bridge) -> Self {
        self.evidence.bridge = Some(bridge);
        self
    }

    /// Names the session of a hook whose agent gives it no markers.
    #[must_use]
    pub fn in_session(mut self, agent: &Agent, id: &str) -> Self {
        self.evidence.markers.name_session(agent, id);
        self
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub async fn call<R: Operation>(&self, request: &R) -> Result<R::Reply> {
        self.call_for_json(request).await?.read()
    }

    pub async fn call_with_warnings<R: Operation>(
        &self,
        request: &R,
    ) -> Result<(R::Reply, Vec<String>)> {
        let written = self.call_for_json(request).await?;
        Ok((written.read()?, written.warnings))
    }

    /// Like [`Daemon::call`], with the reply left unread.
    pub async fn call_for_json<R: Operation>(&self, request: &R) -> Result<Written> {
        let body = self.body(request)?;
        let mut skew = if self.may_start { Skew::Report } else { Skew::Tolerate };
        let mut attempts = 1..ATTEMPTS;
        loop {
            let sent = self.transport.post(R::NAME, &body, skew, self.patience).await;
            let may_retry = attempts.next().is_some();
            match sent {
                Ok(Answer { reply: Err(error), version, .. }) if error.code == Code::Outdated => {
                    if self.may_evict() {
                        self.replace(&version).await?;
                    }
                    skew = Skew::Tolerate;
                }
                Ok(answer) => return self.accept(answer),
                Err(Failure::NotRunning) if self.may_start && may_retry => {
                    self.start(&Variables::new()).await?;
                }
                // The request's id makes a second try safe. A human-only request is still not tried
                // again, because each try would be audited as an action of its own.
                Err(Failure::Interrupted(_)) if may_retry && request.tier() != Tier::HumanOnly => {}
                Err(failure) => return Err(failure.explain(&self.paths)),
            }
        }
    }

    /// The running daemon's greeting, or `None` if no daemon is running.
    pub async fn hello(&self) -> Result<Option<Greeting>> {
        self.call_if_running(&Hello {}).await
    }

    /// Stops the daemon, if one is running, and waits until it has gone.
    pub async fn stop(&self) -> Result<Option<Stopping>> {
        let stopping = self.call_if_running(&Stop {}).await?;
        if let Some(Stopping { pid, .. }) = &stopping {
            lifecycle::wait_for_exit(&self.paths, *pid).await?;
        }
        Ok(stopping)
    }

    /// Starts a daemon unless one answers, with `inherit` added to its environment.
    pub async fn start(&self, inherit: &Variables) -> Result<()> {
        let _turn = self.take_turn().await?;
        lifecycle::start(&self.paths, &self.evidence, inherit).await
    }

    /// Stops any daemon, and starts one with the variables that the old one hands on.
    pub async fn restart(&self) -> Result<()> {
        let _turn = self.take_turn().await?;
        self.stop_and_start().await
    }

    async fn stop_and_start(&self) -> Result<()> {
        let inherit = self.stop().await?.map(|stopping| stopping.inherit).unwrap_or_default();
        lifecycle::start(&self.paths, &self.evidence, &inherit).await
    }

    async fn take_turn(&self) -> Result<lifecycle::Turn> {
        if self.evidence.markers.chat_mark().is_some() {
            return Err(caller::refuse_unlisted(&self.paths, &self.evidence));
        }
        lifecycle::take_turn(&self.paths).await
    }

    fn may_evict(&self) -> bool {
        self.evidence.markers.chat_mark().is_none() && !sandbox::is_inside(&self.paths)
    }

    /// Replaces a daemon that is older than this client, if a newer `berthd` is installed.
    async fn replace(&self, running: &str) -> Result<()> {
        links::renew(&self.paths);
        if !lifecycle::installed_version(&self.paths).is_some_and(|it| wire::is_newer(&it, running))
        {
            self.warn(&format!(
                "berthd {running} is older than berth {}. {}",
                wire::version(),
                berthd::REINSTALL
            ));
            return Ok(());
        }
        let _turn = self.take_turn().await?;
        // Another client may have replaced it while this one waited its turn.
        match self.hello().await? {
            Some(greeting) if greeting.version == running => self.stop_and_start().await,
            _ => Ok(()),
        }
    }

    async fn call_if_running<R: Operation>(&self, request: &R) -> Result<Option<R::Reply>> {
        let body = self.body(request)?;
        let send = || self.transport.post(R::NAME, &body, Skew::Tolerate, self.patience);
        let mut sent = send().await;
        if matches!(sent, Err(Failure::NotRunning | Failure::Interrupted(_)))
            && lifecycle::settles_as_running(&self.paths).await?
        {
            sent = send().await;
        }
        match sent {
            Ok(answer) => self.accept(answer)?.read().map(Some),
            Err(Failure::NotRunning | Failure::Interrupted(_)) => Ok(None),
            Err(failure) => Err(failure.explain(&self.paths)),
        }
    }

    fn body<R: Operation>(&self, request: &R) -> Result<Vec<u8>> {
        let envelope = Envelope {
            cwd: self.directory.clone(),
            evidence: Some(self.evidence.clone()),
            request_id: Some(uuid::Uuid::new_v4().to_string()),
        };
        serde_json::to_vec(&Body { request, envelope }).cannot("encode the request")
    }

    fn accept(&self, answer: Answer) -> Result<Written> {
        let Answer { reply, policy, mut warnings, version } = answer;
        if let Some(policy) = policy.filter(|policy| !files::is_same(policy, &self.paths.policy)) {
            warnings.push(format!(
                "the running daemon uses the policy {}, not {}; `berth daemon restart` switches it",
                self.paths.abbreviate(policy),
                self.paths.abbreviate(&self.paths.policy),
            ));
        }
        warnings.iter().for_each(|warning| self.warn(warning));
        Ok(Written { json: reply?, version, warnings })
    }

    /// Prints a warning unless it has been printed already.
    pub fn warn(&self, warning: &str) {
        if let Some(warned) = &self.warned
            && warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.into())
        {
            output::warn(warning);
        }
    }
}
