//! Installing programs and generating applications, under `target/proof`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use berth_tests::workspace;

use crate::applications::Application;

/// What all trials need. Debian's release pins its packages.
const COMMON: &str = r#"
    apt-get update -qq
    debian chromium curl fonts-dejavu-core iproute2
    micromamba create --yes --prefix "$PWD/node" --channel conda-forge nodejs=24.16.0
    npm install --global --prefix "$PWD/node" --allow-scripts=bun pnpm@10.34.10 bun@1.5.0
    [ -d "$WORKSPACE/tests/node/node_modules" ] || npm ci --prefix "$WORKSPACE/tests/node"
"#;

const PRELUDE: &str = r#"debian() {
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-upgrade \
        -o DPkg::Lock::Timeout=600 "$@"
}"#;

fn root() -> PathBuf {
    workspace().join("target/proof")
}

/// Where an application's script ran.
pub fn directory(application: &Application) -> PathBuf {
    root().join(application.name)
}

/// The file with each command of an application's last trial, and its output.
pub fn transcript(application: &Application) -> PathBuf {
    directory(application).join("transcript")
}

/// The variables that find the installed programs, and keep them from reporting home. All
/// checkouts share the package managers' stores, as they do in a user's home.
pub fn environment(application: &Application, path: &str) -> Vec<(&'static str, String)> {
    let under = |name: &str| root().join(name).display().to_string();
    let programs = under(&format!("{}/programs/bin", application.name));
    vec![
        ("PATH", format!("{programs}:{}:{path}", under("common/node/bin"))),
        ("npm_config_store_dir", under("stores/pnpm")),
        ("npm_config_update_notifier", "false".into()),
        ("BUN_INSTALL_CACHE_DIR", under("stores/bun")),
        ("DO_NOT_TRACK", "1".into()),
        ("NEXT_TELEMETRY_DISABLED", "1".into()),
        ("STORYBOOK_DISABLE_TELEMETRY", "1".into()),
        ("TURBO_NO_UPDATE_NOTIFIER", "1".into()),
    ]
}

pub fn application(application: &Application) -> Result<(), String> {
    run_once(application, &root().join("common"), COMMON)?;
    run_once(application, &directory(application), application.install)
}

/// Runs a script in an empty directory, unless the same script has already succeeded there.
fn run_once(application: &Application, directory: &Path, script: &str) -> Result<(), String> {
    let (stamp, log) = (directory.join("installed"), directory.join("install.log"));
    if fs::read_to_string(&stamp).is_ok_and(|last| last == script) {
        return Ok(());
    }
    println!("   installing, with the output in {}", log.display());
    let run = || {
        if directory.exists() {
            fs::remove_dir_all(directory)?;
        }
        fs::create_dir_all(directory)?;
        let (output, mut bash) = (File::create(&log)?, Command::new("bash"));
        bash.args(["-euxo", "pipefail", "-c", &format!("{PRELUDE}\n{script}")]);
        bash.envs(environment(application, &std::env::var("PATH").unwrap_or_default()));
        bash.env("WORKSPACE", workspace()).current_dir(directory).stdin(Stdio::null());
        match bash.stdout(output.try_clone()?).stderr(output).status()? {
            status if status.success() => fs::write(&stamp, script),
            status => Err(std::io::Error::other(status.to_string())),
        }
    };
    run().map_err(|cause| format!("cannot install: {cause}"))
}
