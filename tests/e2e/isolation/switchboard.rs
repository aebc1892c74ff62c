//! The switchboard's life, beside a daemon that comes and goes.

use berth_tests::assert_contains;
use nix::sys::signal::{Signal, kill};

use super::*;
use crate::agents::hooks::finished;

#[test]
fn it_comes_back_when_it_is_killed() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let server = shop.serve(&human, &shop.main, shop.web);
    let first = shop.switchboard(&human);
    kill(first, Signal::SIGTERM).unwrap();
    eventually("its end", || kill(first, None).is_err());
    eventually("another", || shop.dial(&human, &shop.main, shop.web) == pid(&server));
}

#[test]
fn it_routes_without_the_daemon_and_starts_a_killed_one_again() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let [main, linked] = [&shop.main, &shop.linked].map(|it| shop.serve(&human, it, shop.web));
    let switchboard = shop.switchboard(&human);
    let open =
        shop.client(&human, "client", &shop.machine.home, &format!("{} --stay", shop.web)).spawn();
    open.wait_for_output("\n");
    let answers = || [&shop.linked, &shop.machine.home].map(|it| shop.dial(&human, it, shop.web));

    let daemon = shop.machine.daemon_pid().unwrap();
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        kill(daemon, signal).unwrap();
        assert_eq!(answers(), [pid(&linked), pid(&main)]);
    }
    eventually("another daemon", || shop.machine.daemon_pid().is_some_and(|it| it != daemon));
    assert_eq!(shop.switchboard(&human), switchboard);
    assert!(open.is_running());
}

#[test]
fn no_request_fails_while_the_daemon_restarts_and_a_stopped_one_stays_stopped() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let server = shop.serve(&human, &shop.linked, shop.web);
    for _ in 0..5 {
        let restart = human.berth(&shop.main, "daemon restart").spawn();
        let answers =
            shop.client(&human, "client", &shop.linked, &format!("{} --times 30", shop.web));
        assert_eq!(answers.ok(), format!("{}\n", pid(&server)).repeat(30));
        restart.wait().expect(0);
    }
    human.berth(&shop.main, "daemon stop").ok();
    // A killed daemon is started again within a quarter of this.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(shop.machine.daemon_pid(), None);
}

#[test]
fn one_that_is_suspended_across_a_restart_is_still_known_and_goes_on_at_once() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let server = shop.serve(&human, &shop.main, shop.web);
    let switchboard = shop.switchboard(&human);
    kill(switchboard, Signal::SIGSTOP).unwrap();
    human.berth(&shop.main, "daemon restart").ok();
    assert_eq!(shop.switchboard(&human), switchboard);
    assert_contains(human.berth(&shop.main, "check").json()["warnings"].to_string(), "suspended");

    let waiting = shop.client(&human, "client", &shop.main, &shop.web.to_string()).spawn();
    kill(switchboard, Signal::SIGCONT).unwrap();
    assert_eq!(waiting.wait().stdout.trim(), pid(&server));
}

#[test]
fn it_keeps_a_number_across_a_restart_and_exits_once_it_holds_none() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let script = format!("berth-puppet serve {}; sleep 600", shop.web);
    let _watcher = human.berth(&shop.main, "run -- sh -c").arg(script).spawn();
    let server = human.berth(&shop.main, &format!("wait {}", shop.web)).json();
    let switchboard = shop.switchboard(&human);
    kill(Pid::from_raw(server["live"]["pid"].as_i64().unwrap() as i32), Signal::SIGKILL).unwrap();
    eventually("the route to end", || human.who(&shop.main, shop.web)["state"] == "idle");
    human.berth(&shop.main, "focus --show").ok();
    assert_eq!(shop.dial(&human, &shop.machine.home, shop.web), "reset");
    as_person(&human, &shop.main, "focus --none").ok();
    assert_eq!(shop.dial(&human, &shop.main, shop.web), "refused");
    eventually("its exit", || kill(switchboard, None).is_err());
}

#[test]
fn a_number_is_free_for_other_programs_once_the_last_command_that_served_it_has_ended() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let server = shop.serve(&human, &shop.main, shop.web);
    shop.stop(&human, server, &shop.main);
    std::net::TcpListener::bind(("0.0.0.0", shop.web)).unwrap();
}

#[test]
fn turning_isolation_off_lets_the_numbers_go_and_keeps_the_table() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let _server = shop.serve(&human, &shop.main, shop.web);
    let answer = as_person(&human, &shop.main, "project add --no-isolate").json();
    assert_eq!(
        json!([answer["isolate"], answer["usual"][shop.web.to_string()]]),
        json!([false, "web"])
    );
    assert_eq!(shop.dial(&human, &shop.main, shop.web), "refused");
    assert_eq!(shop.machine.audit().len(), 1);
}

#[test]
fn it_is_never_freed_or_adopted_and_a_bind_failure_against_it_is_explained() {
    let shop = Shop::new();
    let (human, agent) = (shop.machine.human(), shop.machine.agent("a"));
    let _server = shop.serve(&human, &shop.main, shop.web);
    let switchboard = shop.switchboard(&human);
    for line in [format!("free {} --force", shop.web), format!("adopt {} --owner human", shop.web)]
    {
        let refusal = as_person(&human, &shop.main, &line).fails(1);
        assert_contains(refusal, format!("{} in ~/shop", shop.machine.port(1, 0, 0)));
    }
    assert_eq!(shop.switchboard(&human), switchboard);

    let error = format!("listen EADDRINUSE: address already in use :::{}", shop.web);
    let input =
        json!({"hook_event_name": "PostToolUseFailure", "cwd": shop.linked, "error": error});
    let advice = finished(&agent, agent.berth(&shop.linked, "tool-hook").stdin(input.to_string()));
    assert_contains(&advice, "held by berth itself");
    assert_contains(&advice, shop.machine.port(1, 1, 0).to_string());
}

#[test]
fn an_agent_is_briefed_on_the_moves_and_its_shell_gets_the_mover_but_no_port() {
    let shop = Shop::new();
    let (agent, file) = (shop.machine.agent("a"), shop.machine.scratch("env"));
    let start = || {
        agent
            .berth(&shop.linked, "context")
            .env("CLAUDE_ENV_FILE", file.display())
            .env("BERTH_MOVER", "preloads")
            .stdin("{}")
            .ok()
    };
    assert_contains(start(), format!("{}→{}", shop.web, shop.machine.port(1, 1, 0)));
    start();
    let script = format!(". {}; echo \"${{PORT-unset}} $NODE_OPTIONS\"", file.display());
    let shell = agent.sh(&shop.linked, &script).env("NODE_OPTIONS", "--no-warnings");
    let shell = shell.env("BERTH_MOVER", "preloads").ok();
    let preload = shop.machine.home.join(".local/share/berth/berth-preload/berth.cjs");
    assert_eq!(shell.trim(), format!("unset --require {} --no-warnings", preload.display()));
    assert!(preload.is_file());
}
