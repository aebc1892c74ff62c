//! Becoming the command, so that the terminal, the signals and the exit code are its own.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use berth_mover::{FILTER_FOR, RUN};
use berth_proto::Error;
use berth_proto::text::excerpt;

use crate::context::Context;
use crate::env::inherited::Undo;
use crate::env::movers::filter;
use crate::programs;

/// The exit codes of a shell that cannot run a command.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Returns only if the command cannot be started. Later entries of `environment` win.
pub fn become_command(
    cx: &Context,
    words: &[OsString],
    here: &Path,
    environment: &Undo,
) -> ExitCode {
    let program = words.first().map_or(OsStr::new(""), OsString::as_os_str);
    let words = through_filter(cx, words, here, environment).unwrap_or_else(|| words.into());
    let mut command = programs::command(words.first().map_or(program, |it| it), environment);
    command.args(words.iter().skip(1));
    if !env::current_dir().is_ok_and(|current| current == here) {
        command.current_dir(here).env("PWD", here);
    }
    let cause = command.exec();
    cx.out.error(&cannot_start(program, &cause, here));
    ExitCode::from(if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
}

/// The words that start a command through the filter's program, if the library would miss it.
fn through_filter(
    cx: &Context,
    words: &[OsString],
    here: &Path,
    environment: &Undo,
) -> Option<Vec<OsString>> {
    let changed = |name| environment.iter().rfind(|(it, _)| it == name)?.1.clone();
    let program = words.first().filter(|_| changed(RUN).is_some())?;
    let path = match program.as_encoded_bytes().contains(&b'/') {
        true => program.into(),
        false => {
            let directories = changed("PATH").map(Into::into).or_else(|| env::var_os("PATH"))?;
            programs::find_in(&directories, program)?
        }
    };
    let file = here.join(&path);
    let is_missed = programs::is_executable(&file) && filter::bypasses_libc(&file);
    let filter = is_missed.then(|| filter::program(&cx.paths))??;
    Some([&[filter.into(), FILTER_FOR.to_str().ok()?.into(), path.into()], words].concat())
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
