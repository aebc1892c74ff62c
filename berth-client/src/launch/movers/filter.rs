//! The filter, which moves the programs that the library cannot reach.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_mover::treatment::Treatment;
use berth_mover::{FILTER, FILTER_TRY, elf};
use berth_proto::paths::Paths;
use berth_tools::Kind;
use berth_tools::kinds::GO_STARTERS;

use super::{Mover, files};

/// Whether a program is static, or is written in Go.
pub fn bypasses_libc(program: &Path) -> bool {
    let is_bypassing = |file: File| elf::bypasses_libc(|buffer, at| file.read_at(buffer, at).ok());
    File::open(program).is_ok_and(is_bypassing)
}

/// The filter's program, if it is installed and wanted.
pub fn program(paths: &Paths) -> Option<PathBuf> {
    let program = files::directory(paths)?.join(FILTER);
    (Mover::chosen() == Some(Mover::Library) && program.exists()).then_some(program)
}

/// Whether this system allows the filter. Docker's default profile does not, for one.
pub fn is_allowed(paths: &Paths) -> bool {
    let is_installed = files::install(paths, Mover::Library).is_ok();
    let program = program(paths).filter(|_| is_installed);
    let status = program.map(|it| Command::new(it).arg(&*FILTER_TRY.to_string_lossy()).status());
    status.is_some_and(|it| it.is_ok_and(|it| it.success()))
}

/// The list of programs that the library and the filter know by name.
pub(super) fn known_programs() -> String {
    let of_kind = |treatment: Treatment, is_of: fn(Kind) -> bool| {
        let tools = berth_tools::all().filter(move |tool| is_of(tool.kind));
        tools.map(move |tool| treatment.line(tool.programs.iter()))
    };
    // With a filter on one of these, a whole command would have it.
    let starts_others = |kind| !matches!(kind, Kind::Server(_) | Kind::Client(_));
    of_kind(Treatment::Filter, |kind| matches!(kind, Kind::Server(_)))
        .chain(of_kind(Treatment::Spare, starts_others))
        .chain([Treatment::Guide.line(GO_STARTERS.iter())])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_get_the_filter_and_what_starts_other_programs_does_not() {
        let list = known_programs();
        let of = |name: &str| {
            list.lines().rev().find_map(|it| Treatment::by_line(it.as_bytes(), name.as_bytes()))
        };
        assert_eq!(["hugo", "caddy"].map(of), [Some(Treatment::Filter); 2]);
        assert_eq!(["go", "task"].map(of), [Some(Treatment::Guide); 2]);
        assert_eq!(["docker", "turbo", "sh"].map(of), [Some(Treatment::Spare); 3]);
        assert_eq!(of("gh"), None);
    }
}
