//! The extension in editors/vscode/, as it is packaged.

use std::time::Instant;

use berth_proto::rail::OVERRIDE;
use berth_tests::{Machine, assert_contains, bin_dir, eventually, private_network, write};
use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::code_server::{CodeServer, IN_TERMINAL, ROW, STATUS, TERMINAL};

/// Each of these is markup somewhere in the editor: HTML, an icon, and Markdown.
const BRANCH: &str = "<b>x</b>$(zap)__y__";
const PROCESS: &str = "<i>$(bug)**z**";
const NOTE: &str = "<img src=x> $(zap) [run](command:berth.doctor)";

#[test]
#[ignore = "needs root, chromium and .ci/programs/editors"]
fn two_windows_each_follow_their_own_worktree() {
    private_network();
    let machine = Machine::new();
    let (human, agent) = (machine.human(), machine.agent("7f3a"));
    let shop = machine.project("shop");
    let linked = machine.worktree(&shop, "linked");
    machine.git(&linked, &format!("switch --quiet --create '{BRANCH}'"));
    let web = human.berth(&shop, "claim --role web").port();
    let api = agent.berth(&linked, "claim --role api --note").arg(NOTE).port();
    let first_server = human.serve(&shop, web);

    let editor = CodeServer::start(&machine, &human);
    let (first, second) = (editor.open(&shop), editor.open(&linked));
    first.see(STATUS, format!("web:{web}"));
    second.see(STATUS, "no servers");
    let _second_server = agent.serve_as(PROCESS, &linked, &api.to_string());
    let started = Instant::now();
    second.see(STATUS, format!("api:{api}"));
    println!("the server showed after {:?}", started.elapsed());
    eventually("each window's own server and no other", || {
        [first.status(), second.status()] == [format!("web:{web}"), format!("api:{api}")]
    });

    // Users' text stays text.
    second.click(STATUS, "");
    second.see(ROW, BRANCH);
    second.see(ROW, format!("{PROCESS} · claude-code 7f3a"));
    second.see_tooltip(ROW, BRANCH, BRANCH);
    second.see_tooltip(ROW, PROCESS, NOTE);
    second.picture("servers");
    second.see_tooltip(STATUS, "", BRANCH);
    second.act(PROCESS, "Copy Address");
    let clipboard = || second.step("evaluate", json!(["navigator.clipboard.readText()"]));
    eventually("the address", || clipboard() == format!("http://localhost:{api}"));

    // A server on its neighbour's port is shown where it runs, and both windows warn.
    first_server.stop();
    let squatter = human.serve_as("squatter", &linked, &web.to_string());
    first.see(STATUS, "no servers  1 problem");
    second.see(STATUS, format!("{web} api:{api}  1 problem"));
    second.see(ROW, "taken by squatter");

    // The command is only typed, in a terminal of that checkout, and the daemon sees a person run
    // it.
    second.act("taken by squatter", "Type the Advised Command");
    second.see(TERMINAL, format!("[{web}] ready> berth free {web}"));
    second.picture("problem");
    // If the line had been run already, this would be a syntax error.
    second.enter(&format!("; echo \"status $?, override [${OVERRIDE}]\""));
    second.see(TERMINAL, "status 0, override []");
    eventually("the squatter to end", || !squatter.is_running());

    let daemon = machine.daemon_pid().unwrap();
    kill(daemon, Signal::SIGSTOP).unwrap();
    second.see(STATUS, "not answering");
    kill(daemon, Signal::SIGCONT).unwrap();
    second.see(STATUS, format!("api:{api}"));

    human.berth(&shop, "daemon stop").ok();
    first.see(STATUS, "not running");
    second.see(STATUS, "not running");
    second.see(".sidebar", "Any berth command starts it");
    second.picture("stopped");
    human.berth(&shop, "daemon restart").ok();
    second.see(STATUS, format!("api:{api}"));
    let restarted = human.serve(&shop, web);
    first.see(STATUS, format!("web:{web}"));
    restarted.stop();

    // The same unedited script, on the same number, runs in both windows' terminals.
    let server = "require('http').createServer().listen(3000, () => console.log('up', 'now'))";
    for (window, checkout) in [(&first, &shop), (&second, &linked)] {
        write(checkout.join("server.js"), server);
        write(checkout.join("package.json"), r#"{"scripts": {"dev": "node server.js"}}"#);
        window.step("press", json!(["Control+Shift+Backquote"]));
        window.enter("npm run dev");
        window.see(TERMINAL, "up now");
    }
    eventually("a server in each", || {
        let routes = human.who(&shop, 3000)["routes"].take();
        let has = |root| routes.as_array().unwrap().iter().any(|it| it["checkout"] == json!(root));
        has(&shop) && has(&linked)
    });
    second.see(ROW, "has localhost:3000");
    for window in [&first, &second] {
        window.step("press", json!(["Control+c"]));
    }

    // A worker is listed, and its log opens as plain text.
    let script = r#"printf "\033[32mjobs\033[0m<b>\n"; until [ -e done ]; do sleep 0.2; done"#;
    agent.berth(&linked, &format!("run --detach -- sh -c '{script}'")).ok();
    second.act("no port · claude-code 7f3a", "Open Log");
    second.see(".view-line", "jobs<b>");
    second.picture("log");
    write(linked.join("done"), "");
}

#[test]
#[ignore = "needs root, chromium and .ci/programs/editors"]
fn a_new_user_is_told_each_step_and_terminals_get_only_their_own_checkouts_ports() {
    private_network();
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.repo("shop"));
    let inner = machine.worktree(&shop, "shop/inner");
    write(inner.join("file"), "");
    // The editor is started from a shell that has the ports of some other checkout.
    let user = machine
        .human()
        .with("PATH", format!("{}:/usr/bin:/bin", machine.bin().display()))
        .with("BERTH_EXPORTS", "API_PORT DB_PORT")
        .with("DB_PORT", 1)
        .with("API_PORT", 2)
        .with("LD_PRELOAD", "libm.so.6");
    let editor = CodeServer::start(&machine, &user);
    let window = editor.open(&shop);
    window.click(STATUS, "not installed");
    window.see(".sidebar", "Install it");

    let calls = machine.scratch("calls");
    let berth = bin_dir().join("berth");
    machine.install(
        "berth",
        &format!("echo \"$*\" >>{}; exec {} \"$@\"", calls.display(), berth.display()),
    );
    window.click(".sidebar .monaco-button", "Start the Daemon");
    window.see(STATUS, "not registered");
    window.picture("unregistered");
    window.click(ROW, "Register shop");
    window.see(TERMINAL, "berth project add");
    window.enter("; exit");
    window.wait_for_no_terminal();
    window.see(STATUS, "no servers");

    // Registering edits the policy, and a claim adds a variable. The status bar shows this server
    // only once the terminals have followed both.
    let api = human.berth(&shop, "claim --role api").port();
    let _api = human.serve(&shop, api);
    window.see(STATUS, format!("api:{api}"));
    window.step("press", json!(["Control+Shift+Backquote"]));
    let own = window.terminal_variables();
    assert_eq!(own["PORT"], machine.port(1, 0, 0).to_string());
    assert_eq!(own["API_PORT"], api.to_string());
    assert_eq!(own["DB_PORT"], "");
    assert!(own["LD_PRELOAD"].starts_with("libm.so.6:"), "{own:?}");
    assert_contains(&own["LD_PRELOAD"], "/berth-preload/libberth.so");
    assert!(!own.contains_key(OVERRIDE));

    // Events that change no variable start no process.
    let before = berth_tests::read(&calls);
    let spare = machine.spare_port(0);
    let _spare = human.serve(&shop, spare);
    window.see(STATUS, spare);
    assert_eq!(berth_tests::read(&calls), before);

    // The editor would give a terminal in the inner worktree the variables of the folder.
    window.click(".activitybar .codicon-explorer-view-icon", "");
    window.click(ROW, "inner");
    window.step("press", json!([IN_TERMINAL]));
    let inside = machine.port(1, 1, 0).to_string();
    window.see(TERMINAL, format!("[{inside}]"));
    let inner = window.terminal_variables();
    assert_eq!(inner["PORT"], inside);
    assert_eq!([inner.get("API_PORT"), inner.get("DB_PORT")], [None, None]);
    assert_contains(&inner["LD_PRELOAD"], "/berth-preload/libberth.so");
}
