//! Applying the override to a Compose command.

use std::ffi::OsString;
use std::path::Path;

use berth_proto::git::GitCheckout;
use berth_proto::records::Variables;
use berth_proto::{Error, Result};
use berth_tools::arguments::{Names, leading_options, values};

use crate::context::Context;
use crate::launch::compose::{Named, write_override_for};
use crate::repo::words::Word;
use crate::term::output;

const VALUED: Names = Names(
    "-f --file -p --project-name --project-directory --env-file --profile --ansi --parallel \
    --progress",
);

/// Writes the override for `command`, whose Compose arguments begin at `start` and which runs in
/// `directory`. Adds the override to any `-f` flags, and returns the variables to set.
pub async fn apply(
    cx: &Context,
    command: &mut Vec<OsString>,
    start: usize,
    directory: &Path,
) -> Result<Variables> {
    let words = Word::arguments(&command[start..]);
    let (options, rest) = leading_options(&words, |it| VALUED.contains(it));
    if rest.first().is_none_or(|verb| Names("version ls help").contains(&verb.text)) {
        return Ok(Variables::new());
    }
    let files = values(&options, Names("-f --file"));
    if files.contains(&"-") {
        return Err(Error::invalid("cannot move the ports of a Compose file that comes on stdin")
            .hint("Save it to a file, and name that with -f."));
    }

    let paths =
        |names| values(&options, Names(names)).iter().map(|it| directory.join(it)).collect();
    let named = Named { files: paths("-f --file"), env_files: paths("--env-file") };
    let project_directory = values(&options, Names("--project-directory")).pop().map(Path::new);
    let project = Context::new(Some(directory), project_directory, cx.out)?;
    let written = write_override_for(&project, named).await?;
    if let Some(name) = values(&options, Names("-p --project-name")).pop()
        && name != written.project_name
        && GitCheckout::around(directory).is_some_and(|git| git.is_linked())
    {
        output::warn(&format!(
            "checkouts that share the project name {name} replace each other's containers; \
             without -p this one is {}",
            written.project_name
        ));
    }
    if !files.is_empty() {
        let verb = command.len() - rest.len();
        command.splice(verb..verb, ["-f".into(), written.file.clone().into()]);
    }
    written.variables()
}
