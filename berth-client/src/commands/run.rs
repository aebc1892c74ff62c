use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use berth_proto::git::same_repository;
use berth_proto::ops::{Launch, Routes, Routing, Run, RunPort};
use berth_proto::rail::Tier;
use berth_proto::records::Variables;
use berth_proto::text::excerpt;
use berth_proto::{Error, Name, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::daemon::Daemon;
use crate::launch::run::advice;
use crate::launch::run::changes::Changes;
use crate::launch::run::compose;
use crate::launch::run::inherited::{self, Undo};
use crate::launch::run::isolated::{self, Start};
use crate::launch::run::occupied;
use crate::launch::run::placing::{Placing, make_way, tell};
use crate::launch::{crossed, preloads};
use crate::programs;
use crate::repo::command::Analysis;
use crate::term::output;
use crate::term::shell;

/// The exit codes of a shell that cannot run a command.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Start a command on this checkout's port
///
/// Leases the port, sets this checkout's variables and becomes the command. Servers that ignore
/// PORT get their port flag, and Compose gets this checkout's override. For each server it says
/// whether it is moved, will not move, or is unknown. In an isolated project, a preload moves the
/// servers of Node, Python and Ruby instead.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth run -- npm run dev
  berth run --role api -- uvicorn app:app
  berth run -- docker compose up
  berth run --no-claim -- npm test")]
pub struct Args {
    /// Use this role's port [default: the directory's role in `apps`, else web]
    #[arg(long, conflicts_with_all = ["dynamic", "no_claim"])]
    role: Option<Name>,

    /// Use a port from the dynamic pool
    #[arg(long, conflicts_with = "no_claim")]
    dynamic: bool,

    /// Only set the variables, for tests and migrations
    #[arg(long)]
    no_claim: bool,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(mut self, cx: &Context) -> Result<ExitCode> {
        let here = cx.directory()?;
        let analysis = Analysis::of(&self.command, here);
        let for_compose = compose::prepare(cx, &mut self.command, &analysis).await?;
        let mut variables = Variables::new();

        // `npm run dev -w apps/admin` has the role of the directory that it serves from.
        let home = analysis.directory.canonicalize().ok().filter(|it| same_repository(it, here));
        let daemon = cx.daemon.clone().about(home.as_deref().unwrap_or(here));
        let isolated = daemon.call(&Routes::default()).await?;
        let routing = isolated.iter().find(|project| project.here);
        let (Launch { port, role, mut exported, .. }, has_claimed) =
            self.claim(&daemon, &analysis, routing).await?;

        let mut changes = Changes::default();
        let claim = port.filter(|_| has_claimed).map(|port| (port, role.as_ref()));
        let placing = claim.map(|(port, role)| Placing {
            daemon: &daemon,
            analysis: &analysis,
            port,
            role,
            exported: &exported,
            here,
        });
        let (mut moves, mut port_variable) = (Vec::new(), port);
        match (routing, &placing) {
            (Some(routing), _) => {
                let is_chosen = self.role.is_some() || self.dynamic;
                let start = Start {
                    analysis: &analysis,
                    routing,
                    exported: &exported,
                    claim,
                    is_chosen,
                    here,
                };
                if !self.no_claim && !analysis.is_only_compose() {
                    tell(start.place_servers(&mut changes));
                    make_way(&daemon, &isolated, &start.beyond_preloads()).await?;
                }
                port_variable =
                    start.port_variable().or(port.filter(|_| !isolated::moves_web(routing)));
            }
            (None, Some(placing)) => moves = placing.move_servers(&isolated, &mut changes).await?,
            (None, None) => {}
        }
        let routed = crossed::routed(&isolated);
        if let Some(placing) = placing {
            placing.move_seconds(&routed, &mut changes).await;
        }
        exported.variables.remove("PORT");
        if let Some(port) = port_variable {
            exported.variables.insert("PORT".into(), port.to_string());
            analysis.servers.iter().for_each(|server| changes.keep_private(server, port));
        }
        if !analysis.is_only_compose() {
            let warnings =
                crossed::warnings(cx, &exported, &analysis.directory, &moves, &routed).await;
            warnings.iter().for_each(|warning| output::warn(warning));
        }
        changes.apply(&mut self.command);
        variables.extend(changes.variables(|name| env::var(name).ok()));
        let is_inherited = |name: &str| {
            env::var_os(name).is_some() && !shell::inherited_exports().iter().any(|it| it == name)
        };
        if routing.is_none() {
            tell(advice::unset_variables(&analysis.servers, &exported, here, is_inherited));
        }

        let mut environment = inherited::stale(cx, exported.checkout.as_ref()).await?;
        let preloads = preloads::install_for(&cx.paths, &exported.variables);
        variables.extend(shell::with_manifest(exported.variables));
        environment.extend(variables.into_iter().map(|(name, value)| (name, Some(value))));
        environment.extend(for_compose);
        let current = |name: &str| match environment.iter().rfind(|(it, _)| it == name) {
            Some((_, value)) => value.clone(),
            None => env::var(name).ok(),
        };
        let preloads = preloads::changes(preloads.as_ref(), current);
        environment.extend(preloads.into_iter().map(|(name, value)| (name.into(), value)));
        Ok(self.exec(cx, here, &environment))
    }
}

impl Args {
    /// Asks for the port and the variables. Also returns whether a port was claimed.
    async fn claim(
        &self,
        daemon: &Daemon,
        analysis: &Analysis,
        routing: Option<&Routing>,
    ) -> Result<(Launch, bool)> {
        let usual_role = routing.and_then(|routing| isolated::role_of(analysis, routing));
        let choice = match &self.role {
            Some(role) => RunPort::Role(role.clone()),
            None if self.dynamic => RunPort::Dynamic,
            None if self.no_claim || analysis.is_only_compose() => RunPort::NoClaim,
            None => usual_role.map_or(RunPort::Default, RunPort::Role),
        };
        let request = Run { port: choice };
        let answer = daemon.call(&request).await;
        // The web server has a usual port and this command does not use it, so it is another.
        let is_another =
            matches!(request.port, RunPort::Default) && routing.is_some_and(isolated::moves_web);
        if is_another && answer.as_ref().is_ok_and(|it| it.already_up.is_some()) {
            return Ok((answer?, false));
        }
        let launch = occupied::outwait(daemon, &request, answer).await?;
        match &launch.already_up {
            None => Ok((launch, !matches!(request.port, RunPort::NoClaim))),
            Some(record) => Err(occupied::already_up(record, analysis)),
        }
    }

    /// Returns only if the command cannot be started. Later entries of `environment` win.
    fn exec(&self, cx: &Context, here: &Path, environment: &Undo) -> ExitCode {
        let program = self.command.first().map_or(OsStr::new(""), OsString::as_os_str);
        let mut command = programs::command(program, environment);
        command.args(self.command.iter().skip(1));
        if !env::current_dir().is_ok_and(|current| current == here) {
            command.current_dir(here).env("PWD", here);
        }
        let cause = command.exec();
        cx.out.error(&cannot_start(program, &cause, here));
        ExitCode::from(if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
    }
}

fn cannot_start(program: &OsStr, cause: &io::Error, here: &Path) -> Error {
    let name = excerpt(&program.to_string_lossy());
    if cause.kind() != ErrorKind::NotFound {
        return Error::failed(format!("cannot run {name}: {cause}"));
    }
    let error = Error::not_found(format!("{name}: command not found"));
    if name.contains('/') && here.join(program).exists() {
        error.hint("The file exists, so the interpreter on its #! line does not.")
    } else if name.contains([' ', '=']) {
        error.hint("No shell reads the command. For one: berth run -- sh -c 'COMMAND'")
    } else if here.ancestors().any(|it| it.join("node_modules/.bin").join(program).is_file()) {
        error.hint(format!("It is in node_modules: berth run -- npx {name}"))
    } else {
        error
    }
}
