//! The filter, which moves the programs that the library cannot reach.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_disk::paths::Paths;
use berth_mover::{FILTER, FILTER_TRY, elf};

use super::files;
use crate::mover::Mover;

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
