//! The daemon as a service of systemd or launchd.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use berth_tests::{Actor, Machine, assert_contains, bin_dir, eventually, read, workspace, write};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const UNIT: &str = ".config/systemd/user/berthd.service";
const SOCKET_UNIT: &str = ".config/systemd/user/berthd.socket";
const PLIST: &str = "Library/LaunchAgents/local.berth.berthd.plist";
const MANAGERS: [(&str, &str, &str); 2] =
    [("systemd", UNIT, "restart"), ("launchd", PLIST, "bootstrap")];

/// Stands in for `systemctl` and `launchctl`. It starts the daemon with the installed file's
/// environment, and refuses once the verb that `~/refuse` names.
const STAND_IN: &str = r#"
[ "$1" = --user ] && shift
echo "$*" >> ~/calls
if [ "$1" = "$(cat ~/refuse 2>/dev/null)" ]; then rm ~/refuse; echo "not today" >&2; exit 1; fi
case "$1 $2" in
  restart*|bootstrap*|kickstart*)
    cat ~/.config/systemd/user/berthd.service ~/Library/LaunchAgents/*.plist 2>/dev/null |
      sed -n -e 's/^Environment=/export /p' \
        -e 's|^ *<key>\(.*\)</key><string>\(.*\)</string>|export \1="\2"|p' > ~/environment
    touch ~/loaded
    exec env -i HOME="$HOME" PATH="$PATH" sh -c '. ~/environment; berthd --detach' ;;
  disable*|bootout*) rm -f ~/loaded; berth daemon stop ;;
  is-active*|print*berthd) test -e ~/loaded ;;
esac
"#;

fn stand_in(machine: &Machine, script: &str) {
    for name in ["systemctl", "launchctl"] {
        machine.install(name, script);
    }
}

fn managed_machine() -> Machine {
    let machine = Machine::new();
    stand_in(&machine, STAND_IN);
    machine
}

fn install(human: &Actor, home: &Path, manager: &str) -> Value {
    human.berth(home, &format!("service install --manager {manager}")).at_terminal().json()
}

/// How often the manager was asked to start the daemon.
fn starts(machine: &Machine) -> usize {
    let calls = read(machine.home.join("calls"));
    ["restart", "bootstrap", "kickstart"].iter().map(|verb| calls.matches(verb).count()).sum()
}

#[test]
fn a_service_takes_over_with_the_leases_and_actor_lists_and_leaves_them_behind() {
    for (manager, file, _) in MANAGERS {
        let machine = managed_machine();
        let (human, home) = (machine.human(), &machine.home);
        let bot = machine.agent("bot").with("BERTH_ACTOR", "discord:1");
        let port =
            human.berth(home, "claim --dynamic 1").env("BERTH_SYSTEM_ACTORS", "discord:1").port();
        let before = machine.daemon_pid().unwrap();

        let status = install(&human, home, manager);
        assert_eq!((&status["installed"], &status["loaded"]), (&json!(true), &json!(true)));
        assert_ne!(machine.daemon_pid().unwrap(), before);
        assert_eq!(bot.who(home, port)["state"], "idle");

        human.berth(home, "daemon restart").ok();
        assert_contains(human.berth(home, "daemon stop").ok(), format!("{manager} starts it"));
        human.berth(home, "check").ok();
        assert_eq!(starts(&machine), 3);
        assert_eq!(bot.who(home, port)["state"], "idle");

        human.berth(home, "service uninstall").at_terminal().ok();
        assert!(!home.join(file).exists() && !home.join(SOCKET_UNIT).exists());
        assert_eq!(human.berth(home, "service status").json()["installed"], false);
        assert_eq!(human.who(home, port)["state"], "idle");
        assert_eq!(starts(&machine), 3);
    }
}

#[test]
fn launchd_is_asked_again_while_it_is_still_unloading_and_ssh_is_explained() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    stand_in(&machine, "exit 125");
    let said = human.berth(home, "service install --manager launchd").at_terminal().fails(1);
    assert_contains(said, "logged in at the desktop, and ssh does not count");

    let twice = r#"[ "$1" = bootstrap ] && { mkdir ~/once || mkdir ~/twice; } && exit 5"#;
    stand_in(&machine, &format!("{twice}\n{STAND_IN}"));
    assert_eq!(install(&human, home, "launchd")["loaded"], true);
    assert!(home.join("twice").exists());
}

#[test]
fn a_refusal_leaves_the_files_and_the_daemon_as_they_were() {
    for (manager, file, loading) in MANAGERS {
        let machine = managed_machine();
        let (human, home) = (machine.human(), &machine.home);
        let bot = machine.agent("bot").with("BERTH_ACTOR", "discord:1");
        human.berth(home, "check").env("BERTH_SYSTEM_ACTORS", "discord:1").ok();
        let refused = || {
            write(home.join("refuse"), loading);
            let install = human.berth(home, &format!("service install --manager {manager}"));
            let said = install.env("BERTH_LOG", "debug").at_terminal().fails(1);
            assert_contains(&said, "not today");
            assert_contains(&said, "Nothing was changed");
            bot.berth(home, "check").ok();
        };

        refused();
        assert!(!home.join(file).exists() && !home.join(SOCKET_UNIT).exists());

        install(&human, home, manager);
        let installed = read(home.join(file));
        refused();
        assert_eq!(read(home.join(file)), installed);
        assert_eq!(human.berth(home, "service status").json()["loaded"], true);
    }
}

#[test]
fn an_unreachable_manager_stops_neither_berth_nor_uninstalling() {
    let machine = managed_machine();
    let (human, home) = (machine.human(), &machine.home);
    install(&human, home, "systemd");
    human.berth(home, "daemon stop").ok();
    stand_in(&machine, "echo 'Failed to connect to bus' >&2; exit 1");

    let warning = human.berth(home, "check").run().expect(0).stderr;
    assert_contains(warning, "Failed to connect to bus; starting berthd without systemd");
    human.berth(home, "service uninstall").at_terminal().ok();
    assert!(!home.join(UNIT).exists());

    let daemon = machine.daemon_pid();
    human.berth(home, "service install --manager systemd").at_terminal().fails(1);
    assert_eq!((machine.daemon_pid(), home.join(UNIT).exists()), (daemon, false));
}

#[test]
fn another_state_directory_neither_uses_the_service_nor_replaces_it() {
    let machine = managed_machine();
    let (human, home) = (machine.human(), &machine.home);
    install(&human, home, "systemd");
    let other = machine.human().with("BERTH_STATE_DIR", home.join("other").display());

    let error = other.berth(home, "service install --manager systemd").at_terminal().error();
    other.berth(home, "daemon stop").ok();
    assert_eq!((&error["code"], starts(&machine)), (&json!("conflict"), 1));
}

#[test]
fn an_agent_may_look_but_not_install() {
    let machine = managed_machine();
    let (agent, home) = (machine.agent("a"), &machine.home);
    for line in ["service install", "service uninstall"] {
        assert_eq!(agent.berth(home, line).at_terminal().error()["code"], "human_only");
    }
    assert_eq!(agent.berth(home, "service status").json()["installed"], false);
    assert!(!home.join("calls").exists());
}

/// Installs with this state directory, and returns the link that the service runs, and the
/// directory.
fn install_with(machine: &Machine, state: &str, manager: &str) -> (PathBuf, PathBuf) {
    stand_in(machine, "");
    let state = machine.home.join(state);
    let human = machine.human().with("BERTH_STATE_DIR", state.display());
    let status = install(&human, &machine.home, manager);
    human.berth(&machine.home, "daemon stop").ok();
    assert_eq!(status["servesThisState"], true);
    (state.join("bin/berthd"), state)
}

#[test]
fn the_unit_names_the_link_that_an_upgrade_keeps_and_copes_with_a_long_state_path() {
    let machine = Machine::new();
    let (berthd, _) = install_with(&machine, &["deep"; 25].join("/"), "systemd");
    let unit = read(machine.home.join(UNIT));
    assert_contains(&unit, format!("ExecStart=\"{}\"\n", berthd.display()));
    assert_eq!(fs::read_link(berthd).unwrap(), bin_dir().join("berthd").canonicalize().unwrap());
    assert!(!unit.contains("berthd.socket") && !machine.home.join(SOCKET_UNIT).exists());
}

#[test]
fn doctor_notices_that_the_services_program_is_gone() {
    for (manager, file, _) in MANAGERS {
        let machine = Machine::new();
        let (_, state) = install_with(&machine, "<it's> 5% & $x", manager);
        let human = machine.human().with("BERTH_STATE_DIR", state.display());
        let doctor = || human.berth(&machine.home, "doctor --all").ok();
        assert_contains(doctor(), format!("{manager} runs ~/<it's> 5% & $x/bin/berthd"));
        let file = machine.home.join(file);
        write(&file, read(&file).replace("/bin/berthd", "/gone/berthd"));
        assert_contains(doctor(), "its program does not run");
        human.berth(&machine.home, "daemon stop").ok();
    }
}

#[test]
fn readiness_is_announced_and_sigterm_is_a_clean_stop() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let address = machine.scratch("notify");
    let manager = UnixDatagram::bind(&address).unwrap();
    manager.set_nonblocking(true).unwrap();
    let daemon = human.command(home, "berthd").env("NOTIFY_SOCKET", address.display()).spawn();
    let mut message = [0; 64];
    eventually("readiness", || manager.recv(&mut message).is_ok());
    assert!(message.starts_with(b"READY=1") && machine.socket().exists());

    let port = human.berth(home, "claim --dynamic 1").port();
    daemon.signal(Signal::SIGTERM);
    assert_contains(daemon.wait().expect(0).stderr, "stopping: SIGTERM");
    assert!(!machine.socket().exists());
    assert_eq!(human.who(home, port)["state"], "idle");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_shipped_and_the_installed_units() {
    let verify = |machine: &Machine, directory: &Path| {
        let runtime = machine.scratch("runtime");
        fs::create_dir(&runtime).unwrap();
        let human = machine.human().with("XDG_RUNTIME_DIR", runtime.display());
        let verify = human.command(directory, "systemd-analyze");
        let verify = verify.args("--user verify ./berthd.service ./berthd.socket");
        let complaints = verify.run().expect(0).stderr;
        assert!(!complaints.contains("berthd"), "{complaints}");
    };
    verify(&Machine::new(), &workspace().join("systemd"));
    for odd in ["é 100%h", r#"it's "$x" \n"#] {
        let machine = Machine::new();
        install_with(&machine, &format!("{odd}/state"), "systemd");
        verify(&machine, machine.home.join(UNIT).parent().unwrap());
    }
}

#[test]
#[ignore = "needs systemd-socket-activate"]
fn the_first_request_activates_the_daemon_and_is_answered() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    fs::create_dir_all(machine.state()).unwrap();
    let activator = human.command(home, "systemd-socket-activate").args("-E DOCKER_HOST --listen");
    let activator = activator.arg(machine.socket()).arg(bin_dir().join("berthd")).spawn();
    activator.wait_for_output("Listening on");
    assert_eq!(machine.daemon_pid(), None);

    assert_eq!(human.berth(home, "claim --dynamic 1").port(), machine.base);
    let status = human.berth(home, "daemon status").json();
    assert_eq!((&status["activated"], &status["pid"]), (&json!(true), &json!(activator.pid)));

    human.berth(home, "daemon stop").ok();
    activator.wait().expect(0);
    assert!(machine.socket().exists(), "the socket is the manager's");
}

#[test]
#[ignore = "needs python3"]
fn the_plist_parses_with_the_keys_that_launchd_documents() {
    let machine = Machine::new();
    let (berthd, state) = install_with(&machine, "<a> & 'b' é \"&amp;\"", "launchd");
    let parse = |file: PathBuf| {
        let script =
            "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
        machine
            .human()
            .command(&machine.home, "python3")
            .arg("-c")
            .arg(script)
            .arg(file)
            .run()
            .json()
    };
    let shipped = parse(workspace().join("launchd/local.berth.berthd.plist"));
    assert_eq!(shipped["Label"], "local.berth.berthd");
    let expected = json!({
        "Label": "local.berth.berthd",
        "ProgramArguments": [berthd],
        "EnvironmentVariables": {
            "BERTH_STATE_DIR": state,
            "BERTH_POLICY": machine.policy(),
            "DOCKER_HOST": machine.environment()["DOCKER_HOST"],
        },
        "RunAtLoad": true,
        "KeepAlive": { "SuccessfulExit": false },
        "ThrottleInterval": 2,
        "ProcessType": "Interactive",
    });
    assert_eq!(parse(machine.home.join(PLIST)), expected);
}
