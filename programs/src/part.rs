//! The part that a running process plays in the command behind a server.

use crate::arguments::partition;
use crate::{Kind, Names, named, program, resolve};

/// Shells that have no row, because berth does not read their scripts.
const OTHER_SHELLS: Names = Names("ash csh elvish fish ksh login nu pwsh tcsh xonsh");
/// Servers whose children are their user's work, and not their own workers.
const WORKBENCHES: Names = Names("jupyter");

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    /// A package manager, task runner, watcher or server, which lives to run what it has started.
    Launcher,
    /// An interpreter that runs this file or module, which may or may not be the project's own.
    Script(&'a str),
    /// A shell that runs a script or a command line.
    BatchShell,
    /// A shell that someone types into.
    InteractiveShell,
    Other,
}

/// Tells a process's part from the kernel's name for it and its arguments.
pub fn part<'a>(name: &str, argv: &'a [String]) -> Part<'a> {
    // A process that has set its title, as npm does, has all of it in its first argument.
    let title = argv.first().map_or("", |first| first.split([' ', ':']).next().unwrap_or_default());
    let first = program(title).trim_start_matches('-');
    let kind = named(first).chain(named(name)).next().map(|tool| tool.kind);
    if kind == Some(Kind::Shell) || OTHER_SHELLS.contains(first) {
        let arguments = argv.get(1..).unwrap_or_default();
        let (_, operands) =
            partition(arguments, |it| Names("-o -O --rcfile --init-file").contains(it));
        let has_option = |letter| {
            arguments
                .iter()
                .take_while(|it| it.starts_with('-'))
                .any(|it| !it.starts_with("--") && it.contains(letter))
        };
        let is_batch =
            first != "login" && (has_option('c') || (!operands.is_empty() && !has_option('i')));
        return if is_batch { Part::BatchShell } else { Part::InteractiveShell };
    }
    let Some(Kind::Interpreter(interpreter)) = kind else { return of_kind(first, kind) };
    let is_runtime = Names("node nodejs python ruby php deno").contains(first);
    match argv.split_first().and_then(|(_, rest)| named(first).next()?.inner(rest)) {
        _ if !is_runtime && !interpreter.compiles => Part::Launcher,
        None => Part::Other,
        Some(_) if interpreter.compiles && first != "java" => Part::Launcher,
        Some(inner) => match inner.command.first() {
            None => Part::Other,
            Some(file) => match resolve(argv).and_then(|call| call.tool) {
                Some(tool) if tool.is_client() || WORKBENCHES.contains(tool.name) => Part::Other,
                _ => match named(program(file)).next().map(|tool| tool.kind) {
                    _ if file.contains("node_modules/") => Part::Launcher,
                    Some(kind) if file.contains('/') => of_kind(program(file), Some(kind)),
                    _ => Part::Script(file),
                },
            },
        },
    }
}

fn of_kind(program: &str, kind: Option<Kind>) -> Part<'static> {
    match kind {
        _ if named(program).any(|tool| WORKBENCHES.contains(tool.name)) => Part::Other,
        None | Some(Kind::Client(_) | Kind::Engine | Kind::Compose | Kind::Shell) => Part::Other,
        Some(_) => Part::Launcher,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(name: &str, argv: &[&str], expected: &Part) {
        let argv: Vec<String> = argv.iter().map(ToString::to_string).collect();
        assert_eq!(part(name, &argv), *expected, "{argv:?}");
    }

    #[test]
    fn package_managers_watchers_and_servers_launch() {
        for (name, argv) in [
            ("npm run dev", &["npm run dev"][..]),
            ("node", &["node", "/usr/lib/pnpm/bin/pnpm.cjs", "dev"]),
            ("MainThread", &["node", "/app/node_modules/tsx/dist/cli.mjs", "watch", "a.ts"]),
            ("ruby", &["foreman: main"]),
            ("honcho", &["/venv/bin/python3", "/venv/bin/honcho", "start"]),
            ("Python", &["/Library/Python.app/Contents/MacOS/Python", "/venv/bin/uvicorn", "a:a"]),
            ("go", &["go", "run", "."]),
            ("air", &["air"]),
            ("make", &["make", "dev"]),
        ] {
            check(name, argv, &Part::Launcher);
        }
    }

    #[test]
    fn a_shell_is_interactive_unless_it_was_given_something_to_run() {
        for argv in [&["-bash"][..], &["/bin/zsh", "-il"], &["fish"], &["bash", "--rcfile", "rc"]] {
            check("bash", argv, &Part::InteractiveShell);
        }
        check("sh", &["sh", "-c", "vite"], &Part::BatchShell);
        check("dev", &["/bin/bash", "-e", "bin/dev"], &Part::BatchShell);
    }

    #[test]
    fn test_runners_notebooks_and_strangers_do_not_launch() {
        check("node", &["node", "--watch", "server.js"], &Part::Script("server.js"));
        for argv in [
            &["node"][..],
            &["python3", "-c", "code"],
            &["node", "/app/node_modules/.bin/playwright", "test"],
            &["/venv/bin/python", "/venv/bin/jupyter-lab"],
            &["java", "-jar", "ide.jar"],
            &["some-ide"],
        ] {
            assert!(
                part("x", &argv.iter().map(ToString::to_string).collect::<Vec<_>>())
                    != Part::Launcher,
                "{argv:?}"
            );
        }
    }
}
