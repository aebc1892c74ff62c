//! berth inside the agents' own sandboxes.

use berth_tests::agents::{Program, person};
use berth_tests::{assert_contains, read};

use super::*;

const COMPOSE: &str = "services:\n  db:\n    image: postgres\n    ports: ['5432:5432']\n";

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn in_codexs_sandbox_leases_outlast_a_command_and_no_daemon_starts() {
    let machine = machine();
    let (person, shop) = (person(&machine), machine.project("shop"));
    write(shop.join("compose.yaml"), COMPOSE);
    Program::Codex.add_hooks(&person);
    let mut session = Session::start(Program::Codex, &person, &shop);
    assert_contains(session.shell("touch ~/written"), "Read-only file system");

    let api = machine.port(1, 0, 1);
    session.shell("berth claim --role api");
    assert_eq!(person.who(&shop, api)["state"], "idle");
    assert_eq!(machine.agent("other").berth(&shop, "claim --role api").error()["code"], "conflict");
    let applied =
        session.shell(r#"eval "$(berth env --compose-override)"; cat "${COMPOSE_FILE##*:}""#);
    assert_contains(applied, machine.port(1, 0, 2).to_string());
    let doctor = session.shell("berth doctor --all");
    assert!(
        doctor.contains("sandbox, which reaches the daemon") && !doctor.contains("chmod"),
        "{doctor}"
    );

    // Its own server runs in another command's sandbox, where no `kill` can reach.
    let web = machine.port(1, 0, 0);
    session.start_server(&format!("berth-puppet serve {web}"));
    await_server(&person, web);
    let record = session.shell(&format!("berth who {web} --json"));
    assert!(record.contains(r#""mine": true"#) && !record.contains("pids"), "{record}");

    person.berth(&shop, "daemon stop").ok();
    assert_contains(session.shell("berth ls"), "Any call of them starts the daemon");
    assert_eq!(machine.daemon_pid(), None);
    ask(&mut session, "berth_env", json!({}));
    assert_contains(session.shell(&format!("berth who {api} --json")), r#""mine": true"#);
    session.end();
    eventually("the lease to go stale", || person.who(&shop, api)["state"] == "stale");

    let settings = machine.home.join(".codex/config.toml");
    write(&settings, read(&settings).replace("network_access = true", ""));
    let mut session = Session::start(Program::Codex, &person, &shop);
    assert_contains(session.shell("berth ls"), "`network_access = true`");
}

#[test]
#[ignore = "needs root and .ci/programs/{agents,servers}"]
fn in_claude_codes_sandbox_berth_names_the_setting_and_then_works() {
    let machine = machine();
    let (person, shop) = (person(&machine), machine.project("shop"));
    let sandboxed = |allows_sockets: bool| {
        let sandbox =
            json!({ "enabled": true, "network": { "allowAllUnixSockets": allows_sockets } });
        write(
            machine.home.join(".claude/settings.json"),
            json!({ "sandbox": sandbox }).to_string(),
        );
        Session::start(Program::ClaudeCode, &person, &shop)
    };
    assert_contains(sandboxed(false).shell("berth ls"), "`sandbox.network.allowAllUnixSockets`");

    let mut session = sandboxed(true);
    assert_contains(session.shell("touch ~/written"), "Read-only file system");
    let web = machine.port(1, 0, 0);
    let serve =
        "berth run -- sh -c 'exec berth-puppet serve $PORT' & berth wait --role web; kill $!";
    assert_contains(session.shell(serve), format!("{web} is up"));
    // This session has no hooks, which would have written the shims.
    machine.install("docker", "");
    assert_contains(
        session.shell("berth run --no-claim -- true"),
        "hooks write those from outside",
    );
    let refusal = session.shell(&format!("berth free {web}"));
    assert!(refusal.contains("is human-only") && !refusal.contains("not on record"), "{refusal}");
    assert_eq!(machine.audit().pop().unwrap()["decision"], "refused");
}
