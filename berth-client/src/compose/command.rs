//! Making a command's Compose mean this checkout's stack, whether it is typed or in a script.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use berth_disk::git::GitCheckout;
use berth_programs::Kind;
use berth_programs::arguments::leading_options;
use berth_proto::ops::Env;
use berth_proto::records::Variables;
use berth_proto::{Code, Error, Result};

use super::overriding::Fallback;
use crate::compose::call::Call;
use crate::compose::model::PROJECT_NAME;
use crate::compose::model::discovery::default_files;
use crate::compose::{self, Named, Override, aliases, in_checkout, remote, shims};
use crate::context::Context;
use crate::term::output;

/// Variables, each with its new value, or none to remove it.
type Undo = Vec<(String, Option<String>)>;

/// The longest that a shim waits for the daemon.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// Readies `command` for `berth run`, and returns the variables to set last. Compose that a script
/// starts is met by the shims.
pub async fn prepare(cx: &Context, command: &mut Vec<OsString>) -> Result<Undo> {
    if let Some(found) = Typed::find(command) {
        return typed(cx, command, found).await;
    }
    // No shim is reached behind `sudo`, or by a program's whole path.
    if let Some(engine) = engine_in(command).and_then(|start| command.get_mut(start..)) {
        aliases::rename_operands(cx, engine).await;
    }
    Ok(shims::change(shims::install(&cx.paths).as_deref()).into_iter().collect())
}

/// The index of the program in a command that runs a container engine.
fn engine_in(command: &[OsString]) -> Option<usize> {
    let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
    let call = berth_programs::resolve(&words)?;
    (call.tool?.kind == Kind::Engine)
        .then(|| command.len().checked_sub(call.arguments.len() + 1))?
}

/// Whether a command is Compose, perhaps behind wrappers such as `sudo`.
pub fn is_compose(command: &[OsString]) -> bool {
    Typed::find(command).is_some()
}

/// Compose on a command line.
struct Typed {
    /// The index at which Compose's own arguments start.
    start: usize,
    /// Where the wrappers before it go, from the command's directory.
    directory: PathBuf,
    /// One of them keeps berth's variables from Compose.
    drops_environment: bool,
}

impl Typed {
    fn find(command: &[OsString]) -> Option<Self> {
        let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
        let call = berth_programs::resolve(&words)?;
        let tool = call.tool?;
        let own = match (tool.kind, leading_options(call.arguments, |it| tool.is_valued(it)).1) {
            (Kind::Compose, _) => call.arguments,
            (Kind::Engine, [verb, own @ ..]) if verb == "compose" => own,
            _ => return None,
        };
        let (start, drops_environment) = (command.len() - own.len(), call.drops_environment);
        Some(Self { start, directory: call.directory, drops_environment })
    }
}

async fn typed(cx: &Context, command: &mut Vec<OsString>, typed: Typed) -> Result<Undo> {
    let start = typed.start;
    let mut environment = Undo::from_iter(shims::change(None));
    if let Some(call) = command.get(start..).and_then(Call::parse) {
        let here = Context::new(Some(cx.directory()?), Some(&typed.directory), cx.out)?;
        let compose = Compose { call, start, directory: here.directory()?.into() };
        let home = compose.home(cx).await;
        if let Some(home) = home.as_ref().filter(|_| !remote::is_remote(command)) {
            compose.rename(home, command).await;
        }
        let written = match compose.write(home.as_ref().unwrap_or(&here)).await {
            // A file from an unregistered repository is run on this checkout's ports.
            Err(error) if error.code == Code::NoPorts => compose.write(&here).await?,
            written => written?,
        };
        written.warn();
        environment.extend(set(compose.apply(&written, command, typed.drops_environment)?));
    }
    Ok(environment)
}

/// Readies a command that a shim has passed on, and returns the variables to set. This never fails,
/// since the user did not ask for berth. `exports` gives the variables of the project's checkout.
pub async fn intercept(
    cx: &Context,
    command: &mut Vec<OsString>,
    exports: impl AsyncFn(&Context) -> Result<Undo>,
) -> Undo {
    let mut users = compose::before_override(&cx.paths);
    let mut environment = Undo::from(compose::VARIABLES.map(|it| (it.into(), users.remove(it))));
    let Some(compose) = Compose::intercepted(cx, command) else {
        if let Ok(mut here) = Context::new(None, None, cx.out) {
            here.daemon = here.daemon.within(PATIENCE);
            aliases::rename_operands(&here, command).await;
        }
        return environment;
    };
    let Some(mut home) = compose.home(cx).await else { return environment };
    home.daemon = home.daemon.within(PATIENCE);
    compose.rename(&home, command).await;
    match compose.follow(&home, command, exports).await {
        Ok(variables) => environment.extend(variables),
        Err(error) => environment.extend(set(compose.fall_back(&home, command, &error))),
    }
    environment
}

fn set(variables: Variables) -> impl Iterator<Item = (String, Option<String>)> {
    variables.into_iter().map(|(name, value)| (name, Some(value)))
}

/// The root of the checkout that has the one around `directory` as a submodule.
pub fn superproject(directory: &Path) -> Option<PathBuf> {
    let inner = GitCheckout::around(directory)?;
    let outer = GitCheckout::around(inner.root.parent()?)?;
    inner.git_dir.starts_with(outer.git_dir.join("modules")).then_some(outer.root)
}

/// One run of Compose.
struct Compose {
    call: Call,
    /// The index in the command at which Compose's own arguments start.
    start: usize,
    /// Where it runs.
    directory: PathBuf,
}

impl Compose {
    fn intercepted(cx: &Context, command: &[OsString]) -> Option<Self> {
        let directory = cx.directory().ok()?;
        let start = Typed::find(command)?.start;
        let call = Call::parse(command.get(start..)?)?;
        let is_left_alone = compose::is_switched_off() || remote::is_remote(command);
        (!is_left_alone).then(|| Self { call, start, directory: directory.into() })
    }

    /// The checkout that the project belongs to. None if a flag names a directory that is in no
    /// checkout, as for a stack that the whole machine uses.
    async fn home(&self, cx: &Context) -> Option<Context> {
        let Named { files, project_directory, .. } = &self.call.named;
        let beside_first = files.first().and_then(|file| file.parent());
        let named = project_directory.as_deref().or(beside_first).unwrap_or(Path::new(""));
        let mut home = self.directory.join(named).canonicalize().ok()?;
        if !home.starts_with(&self.directory) {
            GitCheckout::around(&home)?;
        }
        // A submodule with no ports of its own is part of the checkout around it.
        while let Some(outer) = superproject(&home)
            && let Err(error) = cx.daemon.clone().about(&home).within(PATIENCE).call(&Env {}).await
            && error.code == Code::NoPorts
        {
            home = outer;
        }
        Context::new(Some(&home), None, cx.out).ok()
    }

    /// Makes a `-p` that names the main checkout's project name this worktree's.
    async fn rename(&self, home: &Context, command: &mut [OsString]) {
        if let Some(given) = &self.call.project_name
            && let Some(own) = aliases::project(home, given).await
        {
            self.call.rename(&mut command[self.start..], &own);
        }
    }

    async fn write(&self, home: &Context) -> Result<Override> {
        if self.call.reads_stdin() {
            let why = "cannot move the ports of a Compose file that comes on stdin";
            return Err(Error::invalid(why).hint("Save it to a file, and name that with -f."));
        }
        let written = Override::write(home, &self.directory, &self.call.named).await?;
        in_checkout::refresh(home, &written).await;
        Ok(written)
    }

    /// Adds the override to any `-f` flags, and returns the variables that apply it. `by_flags` is
    /// for a command that no variable reaches.
    fn apply(
        &self,
        written: &Override,
        command: &mut Vec<OsString>,
        by_flags: bool,
    ) -> Result<Variables> {
        let own = &written.stack.name;
        let program = command.get(self.start - 1).map(|it| it.to_string_lossy());
        if program.is_some_and(|it| it.ends_with("podman-compose")) {
            written.warn_of_podman_compose();
        }

        let mut flags: Vec<OsString> = Vec::new();
        if by_flags && self.call.project_name.is_none() {
            flags.extend(["-p".into(), own.into()]);
        }
        let has_files = !self.call.named.files.is_empty();
        if has_files || by_flags {
            let unnamed = written.stack.invocation.files.iter().filter(|_| !has_files);
            flags.extend(unnamed.chain([&written.file]).flat_map(|it| ["-f".into(), it.into()]));
        }
        let variables = written.variables()?;
        let verb = self.start + self.call.verb_index;
        command.splice(verb..verb, flags);
        Ok(variables)
    }

    /// Gives the command what `berth run` would, so that Compose sees one configuration and
    /// recreates no container.
    async fn follow(
        &self,
        home: &Context,
        command: &mut Vec<OsString>,
        exports: impl AsyncFn(&Context) -> Result<Undo>,
    ) -> Result<Undo> {
        let written = self.write(home).await?;
        if self.call.starts() {
            written.warn();
        }
        let mut environment = exports(home).await?;
        environment.extend(set(self.apply(&written, command, false)?));
        Ok(environment)
    }

    /// Does the most that can be done after `error`, and says what that is.
    fn fall_back(&self, home: &Context, command: &mut Vec<OsString>, error: &Error) -> Variables {
        let Some(git) = home.directory().ok().and_then(GitCheckout::around) else {
            return Variables::new();
        };
        // Compose looks for a file above the checkout too, where it may find another checkout's.
        let finds_one_above = || git.root.ancestors().any(|it| !default_files(it).is_empty());
        if error.code == Code::NoPorts || (error.code == Code::NotFound && !finds_one_above()) {
            return Variables::new();
        }
        let named = |name: String| {
            let how = format!("as the project {name}, but with the ports and names in its files");
            ([(PROJECT_NAME.into(), name)].into(), how)
        };
        let (variables, how) =
            match Fallback::find(&home.paths, &git, &self.directory, &self.call.named) {
                Fallback::Earlier(earlier) => match self.apply(&earlier, command, false) {
                    Ok(variables) => (variables, "with the override that it had last time".into()),
                    Err(_) => named(earlier.stack.name),
                },
                Fallback::Name(name) => named(name),
                Fallback::Nothing => (Variables::new(), "as it would without berth".into()),
            };
        output::warn(&format!("{error}; Compose runs {how}"));
        variables
    }
}
