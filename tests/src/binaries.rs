//! Building the programs under test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Where `berth`, `berthd` and `berth-puppet` are, built in this test's own profile.
pub fn bin_dir() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(build);
    &BUILT
}

/// Cargo builds only a package's own binaries for its tests.
fn build() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let directory = test.ancestors().nth(2).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--bins", "--target-dir"]);
    cargo.arg(directory.parent().unwrap()).current_dir(workspace());
    if directory.ends_with("release") {
        cargo.arg("--release");
    } else {
        // With a test among the targets, the dependencies keep the features that `cargo test` has
        // just built them with, and are not built a second time.
        cargo.args(["--test", "layers"]);
    }
    // Build scripts that watch these would run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    directory.to_owned()
}
