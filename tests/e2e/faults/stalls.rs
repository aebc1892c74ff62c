//! Mounts that stop answering, and named pipes where files should be.

use std::fs;
use std::path::Path;

use berth_tests::{Machine, assert_contains, package, write};
use nix::sys::stat::Mode;
use serde_json::json;

/// Puts a named pipe at `path` while `check` runs.
fn with_pipe(path: &Path, check: impl FnOnce()) {
    let aside = path.with_added_extension("aside");
    let existed = fs::rename(path, &aside).is_ok();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    nix::unistd::mkfifo(path, Mode::S_IRWXU).unwrap();
    check();
    fs::remove_file(path).unwrap();
    if existed {
        fs::rename(aside, path).unwrap();
    }
}

#[test]
fn a_named_pipe_among_gits_files_is_named_and_costs_no_slot() {
    let machine = Machine::new();
    let (human, shop, blog) = (machine.human(), machine.project("shop"), machine.project("blog"));
    let tree = machine.worktree(&shop, "tree");
    let before = human.berth(&tree, "env").ok();
    let own =
        ["berth-id", "commondir", "gitdir"].map(|it| format!("shop/.git/worktrees/tree/{it}"));
    let shared = ["shop/.git/berth-id", "shop/.git/config", "tree/.git"].map(String::from);
    for file in own.into_iter().chain(shared) {
        with_pipe(&machine.home.join(&file), || {
            let said = human.berth(&tree, "env").fails(1);
            assert_contains(said, format!("cannot read ~/{file}: it is not a regular file"));
            human.berth(&blog, "env --strict").ok();
            human.berth(&blog, "compact").ok();
            assert_eq!(human.berth(&blog, "tidy --dry-run").json()["pruned"], json!([]));
        });
    }
    assert_eq!(human.berth(&tree, "env").ok(), before);
}

#[test]
fn a_named_pipe_among_a_repositorys_files_hangs_no_command() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    package(&shop, json!({"dev": "vite"}));
    let gits = [".gitignore", ".git/info/exclude", ".git/HEAD", ".git/config"];
    let own = ["package.json", "compose.yaml", ".env", "vite.config.js", "Makefile", "Procfile"];
    let agents = [".claude/launch.json", ".claude/settings.json"];
    for file in gits.into_iter().chain(own).chain(agents) {
        with_pipe(&shop.join(file), || {
            for command in [
                "scan",
                "run --no-claim -- true",
                "launch-json --write",
                "env --compose-override",
                "worktrees list",
            ] {
                assert!(human.berth(&shop, command).run().code != 101, "{command} with {file}");
            }
        });
    }
    // git is asked whether it tracks this directory.
    write(shop.join("build/run.sh"), "");
    with_pipe(&shop.join(".git/index"), || drop(human.berth(&shop, "scan").ok()));
}

#[test]
fn a_named_pipe_among_berths_own_files_hangs_nothing_and_loses_nothing() {
    let machine = Machine::new();
    let human = machine.human().with("DOCKER_HOST", "").with("DOCKER_CONTEXT", "colima");
    let shop = machine.project("shop");
    // Docker keeps a context's file under the SHA-256 of its name.
    let context = "f24fd3749c1368328e2b149bec149cb6795619f244c5b584e844961215dadd16/meta.json";
    let port = human.berth(&shop, "claim --role web").port();
    let names = [
        "slots.json",
        "store.head",
        "sessions.jsonl",
        "policy.last-good.toml",
        "history.jsonl",
        "audit.log",
        "berthd.log",
        "store/conf",
    ];
    let others = [machine.policy(), machine.home.join(".docker/contexts/meta").join(context)];
    for file in names.map(|name| machine.state().join(name)).into_iter().chain(others) {
        human.berth(&shop, "daemon stop").ok();
        with_pipe(&file, || {
            let who = human.berth(&shop, &format!("who {port}")).run();
            if who.code != 0 {
                assert_contains(&who.stderr, file.file_name().unwrap().to_str().unwrap());
            }
            for command in ["history", "audit", "tidy", "daemon stop"] {
                assert!(human.berth(&shop, command).run().code <= 1);
            }
        });
        assert_eq!(human.who(&shop, port)["state"], "idle", "after {}", file.display());
    }
}

#[cfg(target_os = "linux")]
mod mounts {
    use std::path::PathBuf;
    use std::time::{Duration, Instant};

    use berth_tests::stalling::{StallingMount, private_mounts};
    use berth_tests::{Actor, eventually, read};
    use nix::sys::signal::{Signal, kill};

    use super::*;

    const STALLED: &str = "~/nas does not answer";

    /// Moves what is in `~/nas` behind a mount there.
    fn mount_nas(machine: &Machine) -> (StallingMount, PathBuf) {
        let (nas, source) = (machine.home.join("nas"), machine.scratch("source"));
        fs::rename(&nas, &source).unwrap();
        fs::create_dir(&nas).unwrap();
        (StallingMount::new(&source, &nas), source)
    }

    /// Starts a command in `directory`, where it could not be started once the mount has stalled.
    /// The returned function lets it go on, and gives what it said.
    fn held_in<'a>(
        machine: &Machine,
        actor: &'a Actor,
        directory: &Path,
        line: &str,
    ) -> impl FnOnce() -> String + use<'a> {
        let gate = machine.scratch("fifo");
        nix::unistd::mkfifo(&gate, Mode::S_IRWXU).unwrap();
        let script = format!("echo held; read _ < {}; exec berth {line}", gate.display());
        let child = actor.sh(directory, &script).spawn();
        child.wait_for_output("held");
        move || {
            fs::write(gate, "\n").unwrap();
            let outcome = child.wait();
            outcome.stdout + &outcome.stderr
        }
    }

    /// `stalled` is a checkout that the mount holds, or whose repository it holds.
    fn survives_a_stall(machine: &Machine, stalled: &Path, elsewhere: &Path) {
        let (human, home) = (machine.human(), &*machine.home);
        let port = human.berth(stalled, "claim --role web").port();
        let (env, policy) = (human.berth(stalled, "env").ok(), read(machine.policy()));
        let (mount, _) = mount_nas(machine);
        let _server = human.serve(stalled, port);
        // The daemon looks at a new server's directory unasked. These return once it has.
        human.berth(stalled, "history").ok();
        human.who(stalled, port);
        let commands = [
            "env",
            "claim --role api",
            "scan",
            "run -- true",
            "project add",
            "release --all",
            "who 1",
            "check",
            "doctor",
        ];
        let held = commands.map(|line| (line, held_in(machine, &human, stalled, line)));

        mount.stall();
        let said = human.berth(elsewhere, "env --strict").run().expect(0).stderr;
        assert_eq!(said, "", "a command in another project looked at the mount");
        for (line, finish) in held {
            let started = Instant::now();
            assert_contains(finish(), STALLED);
            assert!(line == "doctor" || started.elapsed() < Duration::from_secs(5), "{line}");
        }
        assert_contains(human.berth(home, "scan --cwd").arg(stalled).fails(1), STALLED);
        for command in
            ["claim --dynamic 1", "scan", "run --no-claim -- true", "project add", "compact"]
        {
            human.berth(elsewhere, command).ok();
        }
        let who = human.who(elsewhere, port);
        assert_eq!((&who["state"], &who["project"]), (&json!("ok"), &json!("shop")));
        let tidied = human.berth(elsewhere, "tidy").at_terminal().json();
        assert_eq!((&tidied["released"], &tidied["pruned"]), (&json!([]), &json!([])));
        assert_contains(human.berth(elsewhere, "check").json()["warnings"].to_string(), STALLED);
        // These are the first scout, the one of doctor's diagnosis, and at most two retries.
        assert!(mount.waiting() <= 4, "{} calls are stuck", mount.waiting());

        human.berth(elsewhere, "daemon restart").ok();
        human.berth(elsewhere, "env --strict").ok();
        let daemon = machine.daemon_pid().unwrap();
        kill(daemon, Signal::SIGTERM).unwrap();
        eventually("the daemon's exit", || machine.daemon_pid().is_none());
        assert_contains(human.berth(elsewhere, "doctor").ok(), STALLED);

        mount.resume();
        eventually("recovery", || human.berth(stalled, "env").run().stdout == env);
        assert_eq!(human.berth(elsewhere, "check").json()["warnings"], json!([]));
        assert!(human.who(elsewhere, port)["lease"].is_object());
        assert_eq!(read(machine.policy()), policy);
    }

    #[test]
    #[ignore = "needs root and FUSE"]
    fn a_repository_on_a_stalled_mount_stops_no_other_project() {
        private_mounts();
        let machine = Machine::new();
        survives_a_stall(&machine, &machine.project("nas/shop"), &machine.project("blog"));
    }

    #[test]
    #[ignore = "needs root and FUSE"]
    fn a_worktree_on_a_stalled_mount_stops_not_even_its_main_checkout() {
        private_mounts();
        let machine = Machine::new();
        let shop = machine.project("shop");
        survives_a_stall(&machine, &machine.worktree(&shop, "nas/tree"), &shop);
    }

    #[test]
    #[ignore = "needs root and FUSE"]
    fn many_checkouts_on_one_mount_get_one_scout_stuck_and_a_new_mount_is_noticed() {
        private_mounts();
        let machine = Machine::new();
        let (human, shop) = (machine.human(), machine.project("nas/shop"));
        let trees = ["a", "b", "c", "nas/d", "nas/e"].map(|name| machine.worktree(&shop, name));
        let envs = || trees.each_ref().map(|tree| human.berth(tree, "env").ok());
        let before = envs();
        let (mut mount, source) = mount_nas(&machine);
        mount.stall();
        let listed = human.berth(&machine.home, "worktrees list").run().expect(0);
        assert_contains(listed.stderr, STALLED);
        assert!(!listed.stdout.contains("removed") && !listed.stdout.contains("missing"));
        assert_eq!(mount.waiting(), 1);
        assert_contains(human.berth(&trees[0], "scan").fails(1), STALLED);

        mount.detach();
        let _again = StallingMount::new(&source, &machine.home.join("nas"));
        assert_eq!(envs(), before);
    }

    #[test]
    #[ignore = "needs root and FUSE"]
    fn a_policy_on_a_stalled_mount_is_answered_for_from_the_last_good_one() {
        private_mounts();
        let machine = Machine::new();
        let (human, shop) = (machine.human(), machine.project("shop"));
        write(machine.home.join("nas/policy.toml"), read(machine.policy()));
        fs::remove_file(machine.policy()).unwrap();
        std::os::unix::fs::symlink(machine.home.join("nas/policy.toml"), machine.policy()).unwrap();
        let (mount, _) = mount_nas(&machine);
        let env = human.berth(&shop, "env").ok();
        mount.stall();
        human.berth(&shop, "daemon restart").ok();
        assert_eq!(human.berth(&shop, "env").ok(), env);
        assert_contains(human.berth(&shop, "claim --dynamic 1").fails(1), STALLED);
        mount.resume();
        eventually("recovery", || human.berth(&shop, "claim --dynamic 1").run().code == 0);
    }
}
