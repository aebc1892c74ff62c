//! Container engines, and the Compose programs that `.ci/programs/containers` installs.

mod fake;
mod real;

use std::os::unix::fs::symlink;

pub use self::fake::FakeEngine;
pub use self::real::{Docker, Podman, private_machine};
use crate::{Machine, workspace};

/// Puts `docker`, `docker compose` and `docker-compose` on the machine. `config` needs no engine.
pub fn provide_compose(machine: &Machine) {
    let plugins = machine.home.join(".docker/cli-plugins");
    std::fs::create_dir_all(&plugins).unwrap();
    symlink(installed("bin/docker-compose"), plugins.join("docker-compose")).unwrap();
    symlink(installed("bin/docker-compose"), machine.bin().join("docker-compose")).unwrap();
    symlink("/usr/bin/docker", machine.bin().join("docker")).unwrap();
}

fn installed(program: &str) -> std::path::PathBuf {
    let program = workspace().join("target/tools/containers").join(program);
    assert!(program.exists(), "run .ci/programs/containers first");
    program
}
