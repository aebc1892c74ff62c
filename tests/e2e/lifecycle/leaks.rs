//! berth opens no server to the network, and shows no secret to other users.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use berth_tests::{Machine, assert_contains, read, wait_for, write};

use crate::agents::hooks::start_session;

#[test]
fn a_checkout_that_has_gunicorn_is_given_no_port_unasked() {
    let machine = Machine::new();
    let (human, shop, file) = (machine.human(), machine.project("shop"), machine.scratch("env"));
    let agent = machine.agent("a").with("CLAUDE_ENV_FILE", file.display());
    let ports = || {
        write(&file, "");
        start_session(&agent, &shop);
        let scripts = [
            "eval \"$(berth shell-init bash)\"; printenv PORT",
            &format!(". {}; printenv PORT", file.display()),
            "berth run -- env | grep ^PORT= | cut -d= -f2",
        ];
        scripts.map(|it| human.command(&shop, "bash").arg("-c").arg(it).run().stdout)
    };
    assert_eq!(ports(), [(); 3].map(|()| format!("{}\n", machine.port(1, 0, 0))));
    write(shop.join("api/requirements.txt"), "flask\r\ngunicorn==23.0.0\r\n");
    assert_eq!(ports(), [""; 3]);
}

#[test]
fn the_dashboards_token_is_on_no_command_line() {
    let machine = Machine::new();
    let (human, given) = (machine.human(), machine.home.join("given"));
    machine.install("a-browser", "echo \"$@\" >~/.given; mv ~/.given ~/given");
    let line = format!("ui --open --port {}", machine.spare_port(0));
    let ui = human.berth(&machine.home, &line).env("BROWSER", "a-browser").spawn();
    let given = wait_for("the browser", || std::fs::read_to_string(&given).ok());
    let url = ui.stdout().trim().to_owned();
    assert!(!given.contains(url.rsplit('/').nth(1).unwrap()), "{given}");
    let page = Path::new(given.trim().strip_prefix("file://").unwrap());
    assert_contains(read(page), format!("url={url}"));
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
