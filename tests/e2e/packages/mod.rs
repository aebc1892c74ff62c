//! Installing, upgrading and uninstalling berth as its users do.

#[cfg(target_os = "linux")]
mod installs;
mod moves;

use std::process::Command;

use berth_tests::workspace;
use serde_json::Value;

/// An agent's session-start hook, as berth writes it.
const HOOK: &str = r#"PATH="${BERTH_STATE_DIR:-$HOME/.local/state/berth}/bin:$PATH" berth context --agent claude-code 2>/dev/null || true"#;

/// Cargo refuses to install a package that so much as declares a program which another has
/// installed, even one that its features leave out.
#[test]
fn the_two_packages_of_the_first_release_each_declare_only_their_own_program() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version", "1"]);
    let output = cargo.current_dir(workspace()).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let programs = |package: &str| -> Vec<Value> {
        let mut packages = metadata["packages"].as_array().unwrap().iter();
        let targets = packages.find(|it| it["name"] == package).unwrap()["targets"].as_array();
        let programs = targets.unwrap().iter().filter(|it| it["kind"][0] == "bin");
        programs.map(|it| it["name"].clone()).collect()
    };
    assert_eq!(programs("berth-client"), ["berth"]);
    assert_eq!(programs("berthd"), ["berthd"]);
    assert_eq!(programs("berth-cli"), ["berth", "berthd"]);
}
