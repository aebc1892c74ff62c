//! Servers in a real tmux, screen or pm2 that an agent happened to start.

use std::path::{Path, PathBuf};

use berth_tests::{
    Actor, Machine, assert_contains, eventually, private_network, wait_for, workspace, write,
};
use serde_json::json;

use super::{is_running, listening, text};
use crate::agents::hooks::{fail_to_bind, start_session};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tmux,
    Screen,
    Pm2,
}

/// A host of the test's own, which ends with it.
struct Host<'a> {
    kind: Kind,
    machine: &'a Machine,
    /// Its socket, or the directory for that.
    state: PathBuf,
}

impl<'a> Host<'a> {
    fn start(kind: Kind, machine: &'a Machine, starter: &Actor) -> Self {
        let host = Self { kind, machine, state: machine.scratch("host") };
        let verb = match kind {
            Kind::Tmux => "new -d 'sleep 600'",
            Kind::Screen => "-dmS main sleep 600",
            Kind::Pm2 => "ping",
        };
        host.ask(starter, verb);
        if kind == Kind::Screen {
            let has_socket = || host.state.read_dir().is_ok_and(|mut it| it.next().is_some());
            eventually("screen's socket", has_socket);
        }
        host
    }

    fn line(&self, arguments: &str) -> String {
        let (state, pm2) =
            (self.state.display(), workspace().join("target/tools/hosts/node_modules/.bin/pm2"));
        match self.kind {
            Kind::Tmux => format!("tmux -f /dev/null -S {state} {arguments}"),
            Kind::Screen => format!("SCREENDIR={state} screen {arguments}"),
            Kind::Pm2 => format!(
                "PM2_HOME={state} PM2_DISABLE_VERSION_CHECK=true {} {arguments}",
                pm2.display()
            ),
        }
    }

    fn ask(&self, actor: &Actor, arguments: &str) {
        actor.sh(&self.machine.home, &self.line(arguments)).ok();
    }

    /// Has the host run a script, and returns the file that gets its output.
    fn run(&self, actor: &Actor, cwd: &Path, script: &str) -> PathBuf {
        let [file, log] = ["sh", "log"].map(|extension| self.machine.scratch(extension));
        write(&file, format!("cd {}; exec 2>{}\n{script}\n", cwd.display(), log.display()));
        let file = file.display();
        self.ask(
            actor,
            &match self.kind {
                Kind::Tmux => format!("new-window -d 'sh {file}'"),
                Kind::Screen => format!("-S main -X screen sh {file}"),
                Kind::Pm2 => format!("start {file} --interpreter sh --no-autorestart"),
            },
        );
        log
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        let verb = match self.kind {
            Kind::Tmux => "kill-server",
            Kind::Screen => "-S main -X quit",
            Kind::Pm2 => "kill",
        };
        self.machine.human().sh(&self.machine.home, &self.line(verb)).run();
    }
}

/// A script in which agent `b` itself starts, and runs `commands`.
fn as_agent_b(machine: &Machine, commands: &str) -> String {
    let claude = machine.scratch("bin").join("claude");
    std::fs::create_dir(claude.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/bin/sh", &claude).unwrap();
    let markers = "export CLAUDECODE=1 CLAUDE_CODE_SESSION_ID=b CLAUDE_PID=$$";
    format!("{} -c '{markers}; {commands}; sleep 600'", claude.display())
}

fn wait_for_log(log: &Path, expected: &str) -> String {
    wait_for(expected, || std::fs::read_to_string(log).ok().filter(|it| it.contains(expected)))
}

fn nothing_in_it_is_its_starters(kind: Kind) {
    // `check` and `free --left-behind` are about every server on the network.
    private_network();
    let machine = Machine::new();
    let (a, b, person) = (machine.agent("a"), machine.agent("asker"), machine.human());
    let shop = machine.project("shop");
    let [web, api, own, docs, db] = [0, 1, 4, 6, 2].map(|role| machine.port(1, 0, role));
    let (squatted, host) = (machine.port(1, 1, 0), Host::start(kind, &machine, &a));
    person.berth(&machine.worktree(&shop, "fix"), "env").ok();

    host.run(&person, &shop, "berth run -- berth-puppet serve");
    host.run(&person, &shop, &format!("berth claim --role cache; berth-puppet serve {squatted}"));
    host.run(&b, &shop, "berth run --role api -- berth-puppet serve");
    host.run(&a, &shop, "berth run --role db -- berth-puppet serve");
    host.run(&person, &shop, &as_agent_b(&machine, "berth run --role docs -- berth-puppet serve"));
    let _own = a.serve(&shop, own);
    a.berth(&shop, "claim --role smtp").ok();

    for port in [web, squatted, api, db] {
        let record = listening(&a, &shop, port);
        assert_eq!(
            json!([record["mine"], record["live"]["tool"], record["command"]]),
            json!([false, null, null]),
            "{record:#}"
        );
        assert_contains(record["evidence"].to_string(), "owner unknown");
    }
    let of_b = listening(&a, &shop, docs);
    assert_eq!(json!([of_b["mine"], of_b["live"]["sessionId"]]), json!([false, "b"]));
    assert_eq!(listening(&a, &shop, own)["mine"], true);

    let told = a.berth(&shop, "check").ok() + &fail_to_bind(&a, &shop, web);
    assert!(!told.contains("is yours") && !told.contains("own server"), "{told}");
    assert_contains(start_session(&a, &shop), format!("{web} web: ok, owner unknown"));
    assert_contains(
        a.berth(&shop, &format!("adopt {squatted} --owner session")).fails(1),
        "not this session's",
    );
    assert_eq!(a.berth(&shop, "release --all").json()["released"], json!([own]));

    // What was claimed in the host does not go with the agent that started the host.
    a.die();
    assert_eq!(person.leased(&shop).len(), 5);
    assert_eq!(person.who(&shop, machine.port(1, 0, 3))["state"], "idle");
    let left = person.berth(&shop, "free --left-behind --dry-run").at_terminal().json();
    assert_eq!(
        left["commands"].as_array().unwrap().iter().map(|it| &it["ports"]).collect::<Vec<_>>(),
        [&json!([own])]
    );
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn nothing_in_tmux_is_the_agents_that_started_it() {
    nothing_in_it_is_its_starters(Kind::Tmux);
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn nothing_in_screen_is_the_agents_that_started_it() {
    nothing_in_it_is_its_starters(Kind::Screen);
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn nothing_in_pm2_is_the_agents_that_started_it() {
    nothing_in_it_is_its_starters(Kind::Pm2);
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn a_server_that_has_left_the_host_is_still_not_its_starters() {
    for kind in [Kind::Tmux, Kind::Screen] {
        let machine = Machine::new();
        let (a, person, shop) = (machine.agent("a"), machine.human(), machine.project("shop"));
        let (host, [persons, bs]) =
            (Host::start(kind, &machine, &a), [0, 1].map(|it| machine.spare_port(it)));
        // It listens only once its parent has gone.
        let detach = |port| format!("setsid -f berth-puppet serve {port}");
        host.run(&person, &shop, &format!("{}; sleep 600", detach(persons)));
        host.run(&person, &shop, &as_agent_b(&machine, &detach(bs)));
        listening(&a, &shop, persons);
        listening(&a, &shop, bs);
        // A new daemon has never seen their ancestors.
        person.berth(&shop, "daemon restart").ok();
        let sessions = [persons, bs].map(|port| a.who(&shop, port)["live"]["sessionId"].take());
        assert_eq!(json!(sessions), json!([null, "b"]));
    }
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn the_rail_stays_closed_in_an_agents_tmux_and_says_why() {
    let machine = Machine::new();
    let (a, person, shop) = (machine.agent("a"), machine.human(), machine.project("shop"));
    let host = Host::start(Kind::Tmux, &machine, &a);
    let marked = host.run(&person, &shop, "berth tidy");
    wait_for_log(&marked, "use a terminal outside tmux");
    let unset = "env -u CLAUDECODE -u CLAUDE_CODE_SESSION_ID -u CLAUDE_PID berth tidy";
    wait_for_log(&host.run(&person, &shop, unset), "cannot tell a person from that agent");
    let decisions: Vec<_> =
        machine.audit().iter().map(|it| json!([it["decision"], it["by"]])).collect();
    assert_eq!(decisions, [json!(["refused", "client"]), json!(["refused", "daemon"])]);
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn a_persons_own_tmux_changes_nothing_and_outlives_free() {
    let machine = Machine::new();
    let (person, shop, web) = (machine.human(), machine.project("shop"), machine.port(1, 0, 0));
    let host = Host::start(Kind::Tmux, &machine, &person);
    host.run(
        &person,
        &shop,
        "berth tidy >&2; berth run -- berth-puppet serve; echo survived >&2; sleep 600",
    );
    let record = listening(&person, &shop, web);
    assert_eq!(json!([record["mine"], record["lease"]["owner"]["tool"]]), json!([true, "human"]));
    let freed = person.berth(&shop, "free --checkout .").at_terminal().json();
    assert_eq!(freed["commands"][0]["signalled"].as_array().unwrap().len(), 1);
    host.ask(&person, "has-session");
}

#[test]
#[ignore = "needs .ci/programs/hosts"]
fn pm2_listening_for_a_cluster_is_nobodys_server() {
    let machine = Machine::new();
    let (a, person, shop) = (machine.agent("a"), machine.human(), machine.project("shop"));
    let (host, port) = (Host::start(Kind::Pm2, &machine, &a), machine.port(1, 0, 0));
    write(shop.join("server.js"), format!("require('net').createServer().listen({port})"));
    host.ask(&person, &format!("start {}/server.js -i 1", shop.display()));
    let record = listening(&a, &shop, port);
    assert_eq!(json!([record["mine"], record["live"]["tool"]]), json!([false, null]));
    for line in ["", "--tree", "--tree --force"] {
        assert_contains(
            person.berth(&shop, &format!("free {port} {line}")).at_terminal().fails(1),
            "pm2",
        );
    }
    assert!(is_running(&record["live"]["pid"]), "{}", text(&record["evidence"][0]));
}
