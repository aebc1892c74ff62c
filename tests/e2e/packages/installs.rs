//! Each package, from its install to its uninstall by the commands in docs/install.md, as a user
//! who is not root and has no Rust. The packages hold the programs under test.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command as Process;
use std::sync::LazyLock;

use berth_tests::{
    Actor, Command, Machine, assert_contains, bin_dir, files_under, fill, private_network, read,
    workspace,
};

use super::HOOK;

const AS_USER: &str = "--reuid 65534 --regid 65534 --clear-groups";
const SERVER: &str =
    "require('http').createServer((_, reply) => reply.end(process.cwd())).listen(3000)";

static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    let run = |command: &mut Process| {
        let output = command.current_dir(&directory).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    // Without their symbols, the programs take half as long to compress.
    for name in ["berth", "berthd"] {
        run(Process::new("strip").arg(bin_dir().join(name)).args(["-o", name]));
    }
    let build = workspace().join("packaging/build");
    run(Process::new(build).args(["--programs", ".", "--out", "out"]));
    directory.join("out")
});

/// The user's commands. `~/downloads` holds the packages.
struct User<'a>(Actor<'a>);

impl User<'_> {
    fn sh(&self, cwd: &Path, script: &str) -> Command<'_> {
        self.0.command(cwd, "setpriv").args(AS_USER).args("bash -euc").arg(script)
    }
}

/// A repository whose server has its port in its source, and a worktree of it.
fn checkouts(machine: &Machine) -> [PathBuf; 2] {
    let main = machine.repo("shop");
    let package = r#"{"scripts": {"dev": "node server.js"}}"#;
    fill(&main, &[("package.json", package), ("server.js", SERVER)]);
    machine.commit(&main);
    let linked = machine.worktree(&main, "linked");
    [main, linked]
}

fn passes_the_quick_start(user: &User, checkouts: &[PathBuf; 2]) {
    user.sh(&checkouts[0], "berth project add --isolate").at_terminal().ok();
    let servers = checkouts.each_ref().map(|it| user.sh(it, "berth run -- npm run dev").spawn());
    for checkout in checkouts {
        user.sh(checkout, "berth wait --role web").ok();
    }
    for checkout in checkouts {
        assert_eq!(Path::new(&user.sh(checkout, "curl -sS localhost:3000").ok()), checkout);
    }
    user.sh(&checkouts[1], "berth focus").at_terminal().ok();
    let from_elsewhere = user.sh("/".as_ref(), "curl -sS localhost:3000").ok();
    assert_eq!(Path::new(&from_elsewhere), checkouts[1]);
    servers.into_iter().for_each(berth_tests::Child::stop);
}

/// `install` and `uninstall` are run in `~/downloads`, and must be in the manual as they are here.
fn installs_works_and_uninstalls(prepare: &str, install: &str, uninstall: &str) {
    let manual = read(workspace().join("docs/install.md")).replace(r"\|", "|");
    assert_contains(&manual, install);
    assert_contains(&manual, uninstall);
    // The packing may have to fetch its tools, so it comes before the private network.
    let packages = &*PACKAGES;
    private_network();
    let machine = Machine::without_policy();
    let (home, checkouts) = (&machine.home, checkouts(&machine));
    let give = format!("cp -R {packages:?} downloads && chown -R 65534:65534 . && chmod 755 ..");
    machine.human().sh(home, &give).ok();
    let path = format!("{}/.local/bin:/usr/bin:/bin", home.display());
    let user = User(machine.human().with("PATH", path).with("NO_UPDATE_NOTIFIER", 1));
    let downloads = home.join("downloads");
    user.sh(home, "command -v cargo rustc berth").fails(1);

    user.sh(&downloads, &format!("sha256sum --check SHA256SUMS; {prepare}; {install}")).ok();
    let notices = files_under(&home.join(".local")).into_iter().find(|it| it.ends_with("NOTICES"));
    assert_contains(read(notices.unwrap()), "Copyright (c) Tokio Contributors");
    passes_the_quick_start(&user, &checkouts);
    for name in ["berth", "berthd"] {
        let native = machine.state().join("bin").join(name).canonicalize().unwrap();
        assert!(native.starts_with(home) && fs::read(native).unwrap().starts_with(b"\x7fELF"));
        assert_contains(user.sh(home, &format!("{name} --version")).ok(), format!("{name} 0."));
    }

    user.sh(home, "berth hooks uninstall; berth service uninstall; berth daemon stop")
        .at_terminal()
        .ok();
    user.sh(&downloads, uninstall).ok();
    let hook = user.sh(&checkouts[0], HOOK).stdin("{}").run().expect(0);
    assert_eq!((&*hook.stdout, &*hook.stderr), ("", ""));
    let forget = "rm -rf ~/.local/state/berth ~/.config/berth ~/.local/share/berth";
    assert_contains(&manual, forget);
    user.sh(home, forget).ok();
    let mut left = files_under(&home.join(".local"));
    left.retain(|it| it.strip_prefix(home).unwrap().to_string_lossy().contains("berth"));
    assert_eq!(left, [] as [PathBuf; 0]);
    user.sh(home, "command -v berth berthd").fails(1);
}

#[test]
#[ignore = "needs root, npm, curl and Python"]
fn the_archive_installs_works_and_uninstalls() {
    installs_works_and_uninstalls(
        "true",
        "mkdir -p ~/.local && tar -xzf berth-*.tar.gz -C ~/.local --strip-components 1",
        "(cd ~/.local && cut -c 67- share/doc/berth/SHA256SUMS | xargs rm && rm -r share/doc/berth)",
    );
}

#[test]
#[ignore = "needs root, npm, curl and Python"]
fn the_npm_package_installs_works_and_uninstalls() {
    installs_works_and_uninstalls(
        "npm config set prefix=$HOME/.local ignore-scripts=true",
        "npm install --global --offline ./berth-cli-*.tgz",
        "npm uninstall --global berth-cli berth-cli-{linux,darwin}-{x64,arm64}",
    );
}

#[test]
#[ignore = "needs root, npm, curl and Python"]
fn the_wheel_installs_works_and_uninstalls() {
    installs_works_and_uninstalls(
        "python3 -m venv ~/.local",
        "pip install ./berth_cli-*.whl",
        "pip uninstall --yes berth-cli",
    );
}
