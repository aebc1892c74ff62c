//! Programs that only start another: one, which gets their last arguments, or several.

use crate::pattern::regex;
use crate::repo::words::{
    Word, after_separator, is_among, leading_options, skip_separator, values,
};

/// They start several commands, and pass no flag on to any one of them.
pub const TASK_RUNNERS: &str = "turbo nx lerna rush moon wireit concurrently conc npm-run-all \
    npm-run-all2 run-p run-s foreman honcho overmind hivemind forego goreman nf mprocs pm2";

pub const SHELLS: &str = "sh bash zsh dash";

struct Wrapper {
    programs: &'static str,
    /// The sub-command that starts something, if it needs one.
    verb: Option<&'static str>,
    /// Its options that take a value.
    valued: &'static str,
}

const UV: &str = "--with -w --with-editable --with-requirements --from --python -p --project \
    --package --extra --group --only-group --no-group --env-file --index --directory";

const WRAPPERS: &[Wrapper] = &[
    Wrapper { programs: "env", verb: None, valued: "-u --unset -C --chdir" },
    Wrapper { programs: "cross-env exec command time nohup nice", verb: None, valued: "-n" },
    Wrapper { programs: "dotenv env-cmd", verb: None, valued: "-e -v -f --file" },
    Wrapper { programs: "npx pnpx bunx", verb: None, valued: "-p --package" },
    Wrapper { programs: "node", verb: None, valued: "-r --require --import --env-file" },
    Wrapper { programs: "python", verb: None, valued: "-W -X" },
    Wrapper { programs: "uvx", verb: None, valued: UV },
    Wrapper { programs: "uv", verb: Some("run"), valued: UV },
    Wrapper { programs: "poetry", verb: Some("run"), valued: "-C --directory -P --project" },
    Wrapper { programs: "pipenv pdm hatch rye pipx", verb: Some("run"), valued: "--spec" },
];

/// Their command follows a `--`, whatever comes before it.
const SEPARATED: &str = "dotenv dotenvx doppler infisical op mise";

pub struct Wrapped<'a> {
    pub command: &'a [Word],
    /// Where the wrapper goes first.
    pub directory: Option<&'a str>,
}

/// The command that `program` starts, if it is a wrapper.
pub fn unwrap<'a>(program: &str, arguments: &'a [Word]) -> Option<Wrapped<'a>> {
    if is_among(program, SEPARATED)
        && let Some(command) = after_separator(arguments)
    {
        return Some(Wrapped { command, directory: None });
    }
    let program = if regex!(r"^python[\d.]*$").is_match(program) { "python" } else { program };
    let wrapper = WRAPPERS.iter().find(|wrapper| is_among(program, wrapper.programs))?;
    let (mut options, mut command) = leading_options(arguments, wrapper.valued);
    if let Some(verb) = wrapper.verb {
        let (_, rest) = command.split_first().filter(|(first, _)| first.text == verb)?;
        let (more, rest) = leading_options(rest, wrapper.valued);
        options.extend(more);
        command = rest;
    }
    let directory = values(&options, "-C --chdir --directory").pop();
    Some(Wrapped { command: skip_separator(command), directory })
}
