use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitCode};

use berth_proto::git::same_repository;
use berth_proto::ops::{Launch, Run, RunPort, Who};
use berth_proto::rail::Tier;
use berth_proto::records::{PortRecord, Variables};
use berth_proto::text::excerpt;
use berth_proto::{Error, Name, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::daemon::Daemon;
use crate::launch::run::advice::{self, Advisor, Line};
use crate::launch::run::changes::{self, Changes};
use crate::launch::run::compose;
use crate::launch::run::inherited::{self, Override, Undo};
use crate::repo::command::Analysis;
use crate::repo::command::class::{Offer, classify};
use crate::term::output;
use crate::term::shell;

/// The exit codes of a shell that cannot run a command.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Start a command on this checkout's port
///
/// Leases the port, sets this checkout's variables and becomes the command. Servers that ignore
/// PORT get their port flag, and Compose gets this checkout's override. For each server it says
/// whether it is moved, will not move, or is unknown.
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
        let mut variables = Variables::new();
        if let Some(start) = analysis.compose {
            // This gives an unregistered repository the ports that the override needs.
            cx.daemon.call(&Run { port: RunPort::NoClaim }).await?;
            variables = compose::apply(cx, &mut self.command, start, &analysis.directory).await?;
        }

        // `npm run dev -w apps/admin` has the role of the directory that it serves from.
        let home = analysis.directory.canonicalize().ok().filter(|it| same_repository(it, here));
        let daemon = cx.daemon.clone().about(home.as_deref().unwrap_or(here));
        let choice = self.choice(&analysis);
        let claims = !matches!(choice, RunPort::NoClaim);
        let Launch { port, role, already_up, exported } =
            daemon.call(&Run { port: choice }).await?;
        if let Some(record) = already_up {
            return Err(already_running(&record));
        }
        let mut changes = Changes::default();
        if let Some(port) = port {
            if claims {
                let (role, records) = (role.as_ref(), BTreeMap::new());
                let advisor = Advisor { port, role, exported: &exported, here, records };
                move_servers(&daemon, &analysis, advisor, &mut changes).await?;
            }
            analysis.servers.iter().for_each(|server| changes.keep_private(server, port));
        }
        changes.apply(&mut self.command);
        variables.extend(changes.variables(|name| env::var(name).ok()));
        let is_inherited = |name: &str| {
            env::var_os(name).is_some() && !shell::inherited_exports().iter().any(|it| it == name)
        };
        tell(advice::unset_variables(&analysis.servers, &exported, here, is_inherited));
        if analysis.hides_compose && Override::inherited(cx) != Override::Own {
            output::warn(
                "a script starts Compose, whose ports stay where they are; to move them, first \
                 run eval \"$(berth env --compose-override)\"",
            );
        }

        let stale = inherited::stale(cx, exported.checkout.as_ref()).await?;
        variables.extend(shell::with_manifest(exported.variables));
        Ok(self.exec(cx, here, &stale, &variables))
    }
}

impl Args {
    fn choice(&self, analysis: &Analysis) -> RunPort {
        match &self.role {
            Some(role) => RunPort::Role(role.clone()),
            None if self.dynamic => RunPort::Dynamic,
            None if self.no_claim || analysis.compose.is_some() => RunPort::NoClaim,
            None => RunPort::Default,
        }
    }

    /// Returns only if the command cannot be started.
    fn exec(&self, cx: &Context, here: &Path, stale: &Undo, variables: &Variables) -> ExitCode {
        let program = self.command.first().map_or(OsStr::new(""), OsString::as_os_str);
        let mut command = process::Command::new(program);
        command.args(self.command.iter().skip(1));
        for (name, earlier) in stale {
            match earlier {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if !env::current_dir().is_ok_and(|current| current == here) {
            command.current_dir(here).env("PWD", here);
        }
        let cause = command.envs(variables).exec();
        cx.out.error(&cannot_start(program, &cause, here));
        ExitCode::from(if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
    }
}

/// Works out how each server and each second port is moved, and says so.
async fn move_servers(
    daemon: &Daemon,
    analysis: &Analysis,
    mut advisor: Advisor<'_>,
    changes: &mut Changes,
) -> Result<()> {
    let Advisor { port, role, exported, .. } = advisor;
    let offer = Offer { port, role: role.map(Name::as_str), variables: &exported.variables };
    let classes = classify(&analysis.servers, &offer);
    for (server, class) in analysis.servers.iter().zip(&classes) {
        changes.move_server(server, class);
    }
    for port in advice::stepped_ports(&analysis.servers, port) {
        advisor.records.insert(port, daemon.call(&Who { port }).await?);
    }
    tell(advisor.about(analysis, &classes));

    for (server, second, means) in changes::seconds(&analysis.servers) {
        // A full pool must not keep the server from starting, so it only leads to a warning.
        let lease = match means {
            Some(_) => daemon.call(&Run { port: RunPort::Dynamic }).await.ok(),
            None => None,
        };
        let moved = lease.and_then(|it| it.port).zip(means.as_ref());
        if let Some((port, means)) = moved {
            changes.move_second(means, port);
        }
        tell(advisor.second(server, second, moved));
    }
    Ok(())
}

fn tell(lines: impl IntoIterator<Item = Line>) {
    for line in lines {
        match line {
            Line::Note(text) => output::note(&text),
            Line::Warning(text) => output::warn(&text),
        }
    }
}

fn already_running(record: &PortRecord) -> Error {
    let address = record.address();
    let holder = record.live.as_ref().map(|it| format!(": {}", it.process())).unwrap_or_default();
    Error::conflict(format!("this checkout's server is already up at {address}{holder}")).hint(
        "Use it as it is. `berth run --no-claim -- COMMAND` runs tests or tools against it, and \
         --role or --dynamic starts another server.",
    )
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
