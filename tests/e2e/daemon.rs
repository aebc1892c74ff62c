//! Starting, stopping and replacing the daemon.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use berth_tests::{Machine, assert_contains, bin_dir, eventually, write};
use nix::sys::signal::{Signal, kill};
use serde_json::Value;

#[test]
fn status_stop_and_restart() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    assert_eq!(human.berth(home, "daemon status --json").run().expect(1).json()["running"], false);
    assert_contains(human.berth(home, "daemon stop").ok(), "not running");

    let port = human.berth(home, "claim --dynamic 1").port();
    let first = human.berth(home, "daemon status").json()["pid"].take();
    assert_eq!(human.http(home, "GET /v1/hello", &Value::Null).json()["pid"], first);
    assert_ne!(human.berth(home, "daemon restart").json()["pid"], first);
    human.berth(home, "daemon stop").ok();
    assert!(machine.daemon_pid().is_none() && !machine.socket().exists());
    assert_eq!(human.who(home, port)["state"], "idle");
}

#[test]
fn in_the_foreground_it_is_the_only_one_and_stops_on_sigterm() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let daemon = human.command(home, "berthd").spawn();
    daemon.wait_for_output("listens on");
    assert_contains(human.command(home, "berthd").fails(1), format!("(pid {})", daemon.pid));
    assert_eq!(human.berth(home, "daemon status").json()["pid"], daemon.pid);
    daemon.signal(Signal::SIGTERM);
    daemon.wait().expect(0);
}

#[test]
fn it_keeps_nothing_of_the_caller_that_started_it() {
    let machine = Machine::new();
    let agent = machine.agent("a");
    // This would never end if the daemon held on to either end of the pipe.
    agent
        .sh(&machine.repo("shop"), "echo \"$(berth env 3>&1 9>&1 2>&1)\"")
        .env("HTTP_PROXY", "http://127.0.0.1:9")
        .ok();

    let daemon = machine.daemon_pid().unwrap();
    assert_eq!(nix::unistd::getsid(Some(daemon)), Ok(daemon));
    if cfg!(target_os = "linux") {
        assert_eq!(fs::read_link(format!("/proc/{daemon}/cwd")).unwrap(), PathBuf::from("/"));
        assert!(!berth_tests::read(format!("/proc/{daemon}/environ")).contains("CLAUDE"));
    }
}

#[test]
fn its_files_are_private() {
    let machine = Machine::new();
    fs::create_dir_all(machine.state()).unwrap();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    agent.berth(&shop, "claim --role web").ok();
    agent.berth(&shop, "free 1").fails(1);
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&machine.state()), 0o700);
    for entry in fs::read_dir(machine.state()).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(mode(&entry), if entry.is_dir() { 0o700 } else { 0o600 }, "{entry:?}");
    }
}

#[test]
fn a_state_path_too_long_for_a_socket_address_works() {
    let machine = Machine::new();
    let state = machine.home.join("deep".repeat(40));
    let human = machine.human().with("BERTH_STATE_DIR", state.display());
    assert_eq!(human.berth(&machine.home, "claim --dynamic 1").port(), machine.base);
    assert!(state.join("berthd.sock").exists());
    human.berth(&machine.home, "run --dynamic -- true").ok();
    let mut shortcuts = fs::read_dir("/tmp").unwrap().flatten().map(|it| it.path().join("state"));
    assert!(!shortcuts.any(|link| fs::read_link(link).is_ok_and(|target| target == state)));
    assert_contains(human.berth(&machine.home, "daemon stop").ok(), "Stopped");
}

#[test]
fn it_recovers_from_a_deleted_socket_or_state_directory() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (web, daemon) =
        (human.berth(&shop, "claim --role web").port(), machine.daemon_pid().unwrap());
    fs::remove_file(machine.socket()).unwrap();
    assert_eq!(human.who(&shop, web)["state"], "idle");
    assert_eq!(machine.daemon_pid(), Some(daemon));

    let lock = fs::File::open(machine.state().join("berthd.lock")).unwrap();
    fs::rename(machine.state(), machine.home.join("trash")).unwrap();
    assert_eq!(human.berth(&shop, "claim --role web").port(), web);
    eventually("the old daemon's exit", || lock.try_lock().is_ok());
    assert_eq!(human.who(&shop, web)["state"], "idle");
}

#[test]
fn a_stopped_daemon_gives_a_timeout() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let daemon = machine.daemon_pid().unwrap();
    kill(daemon, Signal::SIGSTOP).unwrap();
    let error = human.berth(&shop, "who 1").error();
    assert_eq!(error["code"], "timeout");
    assert_contains(error["hint"].as_str().unwrap(), format!("kill -CONT {daemon}"));
    human.berth(&shop, "version").ok();
    kill(daemon, Signal::SIGCONT).unwrap();
    human.berth(&shop, "who 1").ok();
}

#[test]
fn a_daemon_that_cannot_start_says_why() {
    let machine = Machine::new();
    let human = machine.human();
    write(machine.home.join("file"), "");
    let misplaced =
        human.berth(&machine.home, "ls").env("BERTH_STATE_DIR", "~/file/state").fails(1);
    assert_contains(misplaced, "Not a directory");
    fs::create_dir_all(machine.socket()).unwrap();
    assert_contains(human.berth(&machine.home, "ls").fails(1), "cannot listen on");
}

#[test]
fn none_is_started_from_inside_an_agents_sandbox() {
    let machine = Machine::new();
    let error = machine.agent("a").berth(&machine.home, "ls").env("SANDBOX_RUNTIME", 1).error();
    assert_eq!(error["code"], "sandboxed");
    assert_contains(error["hint"].as_str().unwrap(), "MCP");
    assert!(!machine.state().exists());
}

/// Copies of both binaries that take themselves for the very first release.
fn older_release(machine: &Machine) -> (PathBuf, String) {
    let (directory, current) = (machine.scratch("release"), berth_proto::wire::version());
    let version = current.replace(|c: char| c.is_ascii_digit(), "0");
    for name in ["berth", "berthd"] {
        let mut program = fs::read(bin_dir().join(name)).unwrap();
        let stamp = format!("berth/{current}");
        let at = program.windows(stamp.len()).position(|it| it == stamp.as_bytes()).unwrap();
        program[at..][..stamp.len()].copy_from_slice(format!("berth/{version}").as_bytes());
        write(directory.join("patched"), program);
        // A copy by another process is not still open for writing in any child of this one.
        let sign = if cfg!(target_os = "macos") { "codesign -f -s -" } else { "true" };
        machine
            .human()
            .sh(&directory, &format!("cp patched {name}; chmod +x {name}; {sign} {name}"))
            .ok();
    }
    (directory.join("berth"), version)
}

#[test]
fn a_newer_client_replaces_an_older_daemon_and_never_the_reverse() {
    let machine = Machine::new();
    let (agent, home) = (machine.agent("a"), &machine.home);
    let running = || agent.http(home, "GET /v1/hello", &Value::Null).json();
    let (older, old_version) = older_release(&machine);
    let port = agent.command(home, &older).args("claim --dynamic 1").port();
    assert_eq!(running()["version"], old_version);

    let claims: Vec<_> = (0..8).map(|_| agent.berth(home, "claim --dynamic 1").spawn()).collect();
    claims.into_iter().for_each(|claim| drop(claim.wait().expect(0)));
    let upgraded = running();
    assert_eq!(upgraded["version"], berth_proto::wire::version());
    assert_eq!(agent.who(home, port)["mine"], true);

    let released = agent.command(home, &older).args("release --all").json();
    assert_eq!(released["released"].as_array().unwrap().len(), 9);
    assert_eq!(running(), upgraded);

    // The links by which hooks and the service find the programs have moved on, and stay.
    agent.command(home, &older).args("shell-init bash").ok();
    for name in ["berth", "berthd"] {
        let linked = fs::read_link(machine.state().join("bin").join(name)).unwrap();
        assert_eq!(linked, bin_dir().join(name).canonicalize().unwrap());
    }
}

#[test]
fn a_variable_called_sandbox_means_a_sandbox_only_to_gemini() {
    let machine = Machine::new();
    let (human, home) = (machine.human().with("SANDBOX", "sandbox-exec"), &machine.home);
    assert_eq!(human.berth(home, "ls").env("GEMINI_CLI", 1).error()["code"], "sandboxed");
    assert_eq!(machine.daemon_pid(), None);
    human.berth(home, "ls").ok();
    assert!(machine.daemon_pid().is_some());
}
