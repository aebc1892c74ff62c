use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitCode};

use berth_proto::git::same_repository;
use berth_proto::ops::{Exported, Launch, Run, RunPort};
use berth_proto::rail::Tier;
use berth_proto::records::{PortRecord, Variables};
use berth_proto::text::excerpt;
use berth_proto::{Error, Name, Port, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::launch::run::inherited::{self, Override, Undo};
use crate::launch::run::trace::{Finding, Trace};
use crate::launch::run::{advice, compose};
use crate::term::output;
use crate::term::shell;

/// The exit codes of a shell that cannot run a command.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Start a command on this checkout's port
///
/// Leases the port, sets this checkout's variables and becomes the command. Servers that ignore
/// PORT get their port flag, and Compose gets this checkout's override.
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
        let trace = Trace::of(&self.command, here);
        let mut variables = Variables::new();
        if let Finding::Compose(start) = trace.finding {
            // This gives an unregistered repository the ports that the override needs.
            cx.daemon.call(&Run { port: RunPort::NoClaim }).await?;
            variables = compose::apply(cx, &mut self.command, start, &trace.directory).await?;
        }

        // `npm run dev -w apps/admin` has the role of the directory that it serves from.
        let home = trace.directory.canonicalize().ok().filter(|it| same_repository(it, here));
        let daemon = cx.daemon.clone().about(home.as_deref().unwrap_or(here));
        let choice = self.choice(&trace);
        let claims = !matches!(choice, RunPort::NoClaim);
        let Launch { port, role, already_up, exported } =
            daemon.call(&Run { port: choice }).await?;
        if let Some(record) = already_up {
            return Err(already_running(&record));
        }
        if let Some(port) = port.filter(|_| claims) {
            self.place(port, role.as_ref(), &trace, &exported, here);
        }
        if trace.hides_compose && Override::inherited(cx) != Override::Own {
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
    fn choice(&self, trace: &Trace) -> RunPort {
        match &self.role {
            Some(role) => RunPort::Role(role.clone()),
            None if self.dynamic => RunPort::Dynamic,
            None if self.no_claim || matches!(trace.finding, Finding::Compose(_)) => {
                RunPort::NoClaim
            }
            None => RunPort::Default,
        }
    }

    /// Gives the command its port flag, or says why it gets none.
    fn place(
        &mut self,
        port: Port,
        role: Option<&Name>,
        trace: &Trace,
        exported: &Exported,
        here: &Path,
    ) {
        if let Some(advice) = advice::about(trace, port, exported, here) {
            output::warn(&advice.warning);
            return advice.commands.iter().for_each(|line| output::note(&format!("  {line}")));
        }
        let mut told = format!("PORT={port}");
        if let Finding::Server(placement) = &trace.finding {
            placement.apply(&mut self.command, port);
            told = format!("{told}, adding `{}`", placement.flags(port).join(" "));
        }
        output::note(&format!("{}: {told}", role.map_or("dynamic", Name::as_str)));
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
        if !std::env::current_dir().is_ok_and(|current| current == here) {
            command.current_dir(here).env("PWD", here);
        }
        let cause = command.envs(variables).exec();
        cx.out.error(&cannot_start(program, &cause, here));
        ExitCode::from(if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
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
