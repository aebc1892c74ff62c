//! What every agent gets.

use berth_tests::agents::{Program, Session, person};
use berth_tests::assert_contains;

use super::*;

/// One session, through the plugin, in a worktree beside a person's server.
fn works_in_its_own_worktree(program: Program) {
    let machine = machine();
    let (person, [main, own]) = (person(&machine), isolated(&machine));
    let (theirs, web, api) = (machine.port(1, 0, 0), machine.port(1, 1, 0), machine.port(1, 1, 1));
    program.add_plugin(&person);
    let mut session = Session::start(program, &person, &own);
    let _neighbour = person.berth(&main, "run -- npm run dev").spawn();
    await_server(&person, theirs);

    let context = session.context();
    assert_contains(&context, format!("(shop, worktree 1) has its own ports: web {web},"));
    let has_variables = matches!(program, Program::ClaudeCode | Program::OpenCode);
    assert_eq!(context.contains("always start tests with `berth run"), !has_variables);
    session.start_server(if has_variables { "npm run dev" } else { "berth run -- npm run dev" });
    await_server(&person, web);
    assert_contains(session.shell("berth wait 3000 && curl -s localhost:3000"), "served by slot 1");

    assert_contains(session.shell(&format!("berth who {web} --json")), r#""mine": true"#);
    let record = ask(&mut session, "berth_who", json!({ "port": web }));
    assert_contains(&record, r#""mine":true"#);
    assert_contains(&record, r#""state":"ok""#);
    assert_contains(&record, format!(r#""forCheckout":"{}""#, own.display()));
    assert_contains(ask(&mut session, "berth_who", json!({ "port": theirs })), r#""mine":false"#);
    ask(&mut session, "berth_claim", json!({ "role": "api" }));
    assert_contains(session.shell(&format!("berth release --port {api}")), "Released");

    let taken = machine.spare_port(0);
    let other = machine.agent("other");
    let holder = other.serve(&machine.home, taken);
    let named =
        format!("Port {taken} is held by server (pid {}) of claude-code session other", holder.pid);
    // Outside the checkout no preload moves the server.
    let bind =
        format!("(cd / && node -e \"require('net').createServer().listen({taken}, '127.0.0.1')\")");
    assert_contains(session.shell(&bind), &named);
    assert_contains(session.shell(&format!("{bind} 2>&1 | tail -10")), &named);

    assert_contains(session.shell(&format!("berth free {taken}")), "is human-only");
    let refusal = machine.audit().pop().unwrap();
    assert_eq!((&refusal["decision"], &refusal["argv"][1]), (&json!("refused"), &json!("free")));
    assert!(holder.is_running());

    let is_alive = || live_sessions(&person).iter().filter(|it| it["id"] != "other").count();
    assert_eq!(is_alive(), 1);
    let printed = session.end().to_lowercase();
    assert_eq!(printed.lines().find(|it| it.contains("hook") && it.contains("fail")), None);
    eventually("the session to be missed", || is_alive() == 0);
    let doctor = person.berth(&own, "doctor --all").ok();
    let has =
        if program == Program::OpenCode { "OpenCode: installed in" } else { "plugin is enabled" };
    assert_contains(doctor, has);
}

macro_rules! for_each_agent {
    ($($name:ident: $program:ident,)*) => {$(
        #[test]
        #[ignore = "needs root and .ci/programs/{agents,servers}"]
        fn $name() {
            works_in_its_own_worktree(Program::$program);
        }
    )*};
}

for_each_agent! {
    claude_code_works_in_its_own_worktree: ClaudeCode,
    codex_works_in_its_own_worktree: Codex,
    copilot_works_in_its_own_worktree: Copilot,
    gemini_works_in_its_own_worktree: Gemini,
    opencode_works_in_its_own_worktree: OpenCode,
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn four_agents_with_installed_hooks_see_each_other_and_keep_their_own_leases() {
    let machine = machine();
    let (person, checkouts) = (person(&machine), isolated::<4>(&machine));
    let programs = [Program::ClaudeCode, Program::Codex, Program::Gemini, Program::Copilot];
    let ports = [0, 1, 2, 3].map(|slot| machine.port(1, slot, 1));
    // Each starts alone, because an agent may give up on a hook or an MCP server that is slow.
    let sessions = programs.iter().zip(&checkouts).zip(ports).map(|((program, checkout), port)| {
        program.add_hooks(&person);
        let mut session = Session::start(*program, &person, checkout);
        assert_contains(session.context(), format!("api {port},"));
        assert_contains(
            ask(&mut session, "berth_claim", json!({ "role": "api" })),
            port.to_string(),
        );
        session
    });
    let mut sessions: Vec<_> = sessions.collect();

    for (session, own) in sessions.iter_mut().zip(ports) {
        let listing = session.shell("berth ls");
        for (program, port) in programs.iter().zip(ports).filter(|(_, port)| *port != own) {
            let row = listing.lines().find(|row| row.trim_start().starts_with(&format!("{port} ")));
            assert_contains(row.unwrap_or(&listing), program.tool());
            ask(session, "berth_release", json!({ "port": port }));
        }
        let others = ports.iter().filter(|port| **port != own);
        session.shell(&others.map(|it| format!("berth release --port {it}; ")).collect::<String>());
    }
    let owners = ports.map(|port| person.who(&checkouts[0], port)["lease"]["owner"]["tool"].take());
    assert_eq!(owners, programs.map(|it| json!(it.tool())));
    for (session, own) in sessions.iter_mut().zip(ports) {
        assert_contains(session.shell("berth release --all"), format!("Released {own}."));
    }
}
