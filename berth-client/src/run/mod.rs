//! `berth run`: ask the daemon, prepare the environment, and become the command.

mod configured;
pub mod detach;
mod flag;
pub mod log;
mod reach;
mod script;
mod start;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use berth_disk::git::same_repository;
use berth_mover::RUN;
use berth_proto::Result;
use berth_proto::ops::{Launch, Run, RunPort, Start};
use nix::sys::stat::fstat;
use sha2::{Digest, Sha256};

use self::flag::Flag;
use self::script::Script;
pub use self::start::become_command;
use crate::compose;
use crate::context::Context;
use crate::env::exposure;
use crate::env::inherited::{self, Undo};
use crate::env::movers;
use crate::pattern::regex;
use crate::term::shell;

/// A command that starts unmoved may reach a neighbour, so it outwaits a crowd of other starts.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Without this, Python holds back what it prints to a pipe, and a log would lag far behind.
const UNBUFFERED: &str = "PYTHONUNBUFFERED";

/// A command, with the little that `run` must know before it starts. Which servers it starts is
/// not guessed: the movers see each one when it binds.
pub struct Plan {
    pub command: Vec<OsString>,
    /// The directory whose role it has: that of its package script, if it names one.
    home: PathBuf,
    flag: Option<Flag>,
    request: Run,
}

impl Plan {
    pub fn new(command: Vec<OsString>, port: RunPort, here: &Path) -> Self {
        let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned()));
        let script = Script::named_by(&words, here);
        let innermost = script.as_ref().map_or(&words, |script| &script.last_command);
        let call = berth_programs::resolve(innermost);
        let is_unreached = call.as_ref().is_some_and(|it| reach::is_beyond(it, here));
        let flag =
            call.and_then(|call| Flag::of(&call, innermost, script.as_ref(), is_unreached, here));
        let mut texts = words.iter().chain(script.as_ref().map(|script| &script.text));
        let request = Run {
            // JavaScript reads this number too, and holds 53 bits.
            id: uuid::Uuid::new_v4().as_u64_pair().1 & ((1 << 53) - 1),
            port: match port {
                RunPort::Default if compose::command::is_compose(&command) => RunPort::NoClaim,
                port => port,
            },
            command: format!("{:.32x}", Sha256::digest(words.join("\0"))),
            name: name_of(&words),
            log: None,
            needs_port: texts.any(|text| {
                text.contains("PORT") && regex!(r"\$(PORT\b|\{PORT[}?]|\{PORT:\?)").is_match(text)
            }),
            is_unreached,
            server: flag.as_ref().map(Flag::server),
            may_register: true,
        };
        let home = script.and_then(|script| script.directory.canonicalize().ok());
        let home = home.filter(|home| home == here || same_repository(home, here));
        Self { home: home.unwrap_or_else(|| here.into()), command, flag, request }
    }

    /// The one request. It gives nothing if the repository must be registered first.
    pub async fn ask(&self, cx: &Context, may_register: bool) -> Result<Option<Start>> {
        let request = Run { may_register, ..self.request.clone() };
        Ok(match cx.daemon.clone().about(&self.home).call(&request).await? {
            Launch::Unregistered => None,
            Launch::Ready(start) => Some(*start),
        })
    }

    /// Finishes the command's words, and returns the changes to its environment.
    pub async fn prepare(&mut self, cx: &Context, start: Start) -> Result<Undo> {
        let Start { server_port, mut exported } = start;
        let mut own = Undo::new();
        if let Some(flag) = &self.flag {
            let port_variable = exported.variables.get("PORT").and_then(|it| it.parse().ok());
            own.extend(flag.apply(&mut self.command, server_port, port_variable));
        }
        own.extend(compose::command::prepare(cx, &mut self.command).await?);
        if compose::command::is_compose(&self.command) {
            // The override has just moved roles, whose variables Compose's files may use.
            exported = self.ask(cx, false).await?.map_or(exported, |start| start.exported);
        }

        let Run { port, needs_port, is_unreached, .. } = &self.request;
        let is_unasked = matches!(port, RunPort::Default | RunPort::NoClaim) && !needs_port;
        if is_unasked
            && !is_unreached
            && self.flag.is_none()
            && movers::are_wanted(&exported.variables)
        {
            exposure::withhold_port(&mut exported);
        }
        // A command that spells out `$PORT` would have it without berth too.
        if self.flag.is_none() && !needs_port {
            own.extend(exposure::confinement(&exported));
        }
        if self.request.log.is_some() && env::var_os(UNBUFFERED).is_none() {
            own.push((UNBUFFERED.into(), Some("1".into())));
        }

        crate::env::data::export(&cx.daemon, &self.home, &self.command, &mut exported.variables)
            .await;
        let mut environment = inherited::stale(cx, exported.checkout.as_ref()).await?;
        let installed = movers::install_for(&cx.paths, &exported.variables);
        let variables = shell::with_manifest(exported.variables);
        environment.extend(variables.into_iter().map(|(name, value)| (name, Some(value))));
        environment.extend(own);
        environment.push((RUN.into(), Some(self.mark())));
        let current = |name: &str| match environment.iter().rfind(|(it, _)| it == name) {
            Some((_, value)) => value.clone(),
            None => env::var(name).ok(),
        };
        let loading = movers::changes(installed.as_ref(), current);
        environment.extend(loading.into_iter().map(|(name, value)| (name.into(), value)));
        Ok(environment)
    }

    /// Tells the daemon and the movers which run a process is under, and where the run's stderr is.
    fn mark(&self) -> String {
        let stderr = match self.request.log {
            // This is the log's pipe, until the command starts.
            Some(_) => fstat(std::io::stdin()),
            None => fstat(std::io::stderr()),
        };
        let stderr = stderr.map_or("0:0".into(), |it| format!("{}:{}", it.st_dev, it.st_ino));
        format!("{}:{}:{stderr}", self.request.id, std::process::id())
    }
}

/// What people know a command by: its program, with the script or verb of one that berth knows.
/// Any other argument may be a secret.
fn name_of(words: &[String]) -> String {
    let file = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
    let Some((program, arguments)) = words.split_first() else { return String::new() };
    let is_known = berth_programs::all().any(|tool| tool.name == berth_programs::program(program));
    let plain = regex!(r"^[A-Za-z./][\w./:-]{0,39}$");
    let is_named = |word: &&String| is_known && plain.is_match(word) && !word.contains("://");
    let most = if arguments.first().is_some_and(|it| it == "run" || it == "exec") { 2 } else { 1 };
    let named = arguments.iter().take(most).take_while(is_named);
    [program].into_iter().chain(named).map(file).collect::<Vec<_>>().join(" ")
}
