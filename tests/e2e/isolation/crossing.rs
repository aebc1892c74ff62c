//! Nothing reaches a neighbour: not from a client that exits at once, under load, or after a fault.

use berth_tests::{assert_contains, read, write};

use super::*;

const MESSAGES: usize = 100;

fn burst<'a>(actor: &'a Actor, cwd: &Path, arguments: &str) -> Command<'a> {
    actor.command(cwd, "berth-puppet").args(&format!("web burst {arguments}"))
}

#[test]
fn a_client_that_writes_and_exits_reaches_no_neighbour_and_with_a_mover_loses_nothing() {
    let shop = Shop::new();
    let (home, human) = (&shop.machine.home, shop.machine.human());
    let [main, linked] = [&shop.main, &shop.linked].map(|it| shop.serve_web(it, shop.web, ""));
    let sends = |number| {
        format!(
            "for _ in $(seq {MESSAGES}); do (cd linked && berth-puppet web send {number}); done"
        )
    };
    human.sh(home, &sends(shop.web)).ok();
    // This one is answered after any of those that is still on its way.
    assert_contains(burst(&human, &shop.main, &format!("1 {}", shop.web)).ok(), "1 /");
    assert!(!main.stdout().contains("SENT"), "{}", main.stdout());
    println!("without a mover, {} of {MESSAGES} arrived", linked.stdout().matches("SENT").count());

    if cfg!(target_os = "linux") {
        let api = shop.serve_web(&shop.linked, shop.api, "");
        human.berth(&shop.linked, "run -- sh -c").arg(format!("cd; {}", sends(shop.api))).ok();
        eventually("every message", || api.stdout().matches("SENT").count() == MESSAGES);
    }
}

/// Starts a server on one number in each of `count` new worktrees at once, and asks each.
#[cfg(target_os = "linux")]
pub(super) fn start_together(machine: &Machine, main: &Path, count: usize, numbers: [u16; 2]) {
    let human = machine.human();
    let checkouts = Vec::from_iter((0..count).map(|it| machine.worktree(main, &format!("w{it}"))));
    let [usual, other] = numbers;
    let script = format!("berth-puppet web serve {other} & exec berth-puppet web serve {usual}");
    let start = |checkout: &PathBuf| human.berth(checkout, "run -- sh -c").arg(&script).spawn();
    let servers = Vec::from_iter(checkouts.iter().map(start));
    for server in &servers {
        server.wait_for_output("listening\nlistening");
    }
    for (checkout, number) in checkouts.iter().flat_map(|it| numbers.map(|number| (it, number))) {
        let answer = burst(&human, checkout, &format!("1 {number}")).ok();
        assert_eq!(answer, format!("opened\n1 {}\n", checkout.display()));
    }
    assert_eq!(human.berth(main, "check").json()["summary"]["attention"], 0);
    let lines = human.berth(main, &format!("who {usual}")).ok();
    assert!(lines.lines().count() <= 20, "{lines}");
}

#[test]
#[cfg(target_os = "linux")]
fn servers_that_start_together_are_all_moved() {
    let shop = Shop::new();
    start_together(&shop.machine, &shop.main, 40, [shop.web, shop.machine.spare_port(5)]);
}

#[test]
fn a_checkout_that_git_has_lost_does_not_follow_the_focus() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let _main = shop.serve(&human, &shop.main, shop.web);
    let dial = format!("exec berth-puppet dial {}", shop.web);
    for (name, is_known) in [("known", true), ("unknown", false), ("shop/inner", false)] {
        for (fate, loss) in [
            ("removed", "git worktree remove --force ."),
            ("pruned", "rm -r \"$(git rev-parse --git-dir)\""),
        ] {
            let checkout = machine.worktree(&shop.main, &format!("{name}-{fate}"));
            if is_known {
                human.berth(&checkout, "env").ok();
            }
            let answer = human.sh(&checkout, &format!("{loss} && {dial}")).ok();
            assert_eq!(answer.trim(), "reset", "{name} and {fate}");
        }
    }
    std::fs::rename(&shop.main, machine.home.join("renamed")).unwrap();
    assert_eq!(shop.dial(&human, &shop.linked, shop.web), "reset");
}

#[test]
fn a_half_written_policy_changes_no_route() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let [_main, linked] = [&shop.main, &shop.linked].map(|it| shop.serve(&human, it, shop.web));
    human.berth(&shop.main, "focus --show").ok();
    // The lines before the first project follow every listener on the machine.
    let routes =
        || read(machine.state().join("moves")).split_once("\nproject\n").unwrap().1.to_owned();
    let (whole, table) = (read(machine.policy()), routes());

    write(machine.policy(), "");
    assert_contains(human.berth(&shop.main, "check").run().stderr, "it is empty");
    assert_eq!(shop.dial(&human, &shop.linked, shop.web), pid(&linked));
    assert_eq!(routes(), table);

    write(machine.policy(), &whole);
    human.berth(&shop.main, "ls").ok();
    write(machine.policy(), whole.split("[projects.shop]").next().unwrap());
    let asked = human.berth(&shop.linked, &format!("who {} --json", shop.web)).spawn();
    std::thread::sleep(std::time::Duration::from_millis(100));
    write(machine.policy(), &whole);
    assert_eq!(asked.wait().expect(0).json()["movedTo"], machine.port(1, 1, 0));
}

#[test]
fn a_burst_is_all_answered_and_a_neighbour_meanwhile_too() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let _servers = [&shop.main, &shop.linked].map(|it| shop.serve_web(it, shop.web, ""));
    let many = burst(&human, &shop.linked, &format!("2000 {}", shop.web)).spawn();
    let one = burst(&human, &shop.main, &format!("1 {}", shop.web)).ok();
    assert_eq!(one, format!("opened\n1 {}\n", shop.main.display()));
    assert_eq!(many.wait().expect(0).stdout, format!("opened\n2000 {}\n", shop.linked.display()));
}

#[test]
fn running_out_of_descriptors_is_reported_and_spares_the_other_checkouts() {
    let shop = Shop::new();
    let human = shop.machine.human();
    human.sh(&shop.main, "berth daemon stop && ulimit -n 512 && berth ls").ok();
    let _servers = [&shop.main, &shop.linked].map(|it| shop.serve_web(it, shop.web, ""));
    let holder = burst(&human, &shop.linked, &format!("600 --hold {}", shop.web)).spawn();
    holder.wait_for_output("opened");
    eventually("the report", || {
        human.berth(&shop.main, "check").json()["warnings"].to_string().contains("~/linked had")
    });
    let answer = burst(&human, &shop.main, &format!("20 {}", shop.web)).ok();
    assert_eq!(answer, format!("opened\n20 {}\n", shop.main.display()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_number_is_kept_when_another_listener_appears_beside_it() {
    let shop = Shop::new();
    let human = shop.machine.human();
    let own = shop.serve(&human, &shop.linked, shop.web);
    let _beside =
        human.serve_as("beside", &shop.machine.home, &format!("{} --address 127.0.0.2", shop.web));
    let record = human.who(&shop.linked, shop.web);
    assert_contains(record["evidence"].to_string(), "beside (pid");
    assert_eq!(shop.dial(&human, &shop.linked, shop.web), pid(&own));
}

#[test]
fn a_caller_that_follows_the_focus_reaches_a_passing_number_wherever_it_is_served() {
    let shop = Shop::new();
    let (home, human, callback) =
        (&shop.machine.home, shop.machine.human(), shop.machine.spare_port(5));
    let _focused = shop.serve(&human, &shop.main, shop.web);
    let login = shop.serve(&human, &shop.linked, callback);
    assert_eq!(shop.dial(&human, home, callback), pid(&login));
    assert_eq!(shop.dial(&human, &shop.main, callback), "reset");
    login.stop();
    eventually("the number to be let go", || shop.dial(&human, home, callback) == "refused");
}

#[test]
fn playwrights_webkit_helper_is_placed_only_while_one_playwright_runs() {
    let shop = Shop::new();
    let (home, human) = (&shop.machine.home, shop.machine.human());
    let _servers = [&shop.main, &shop.linked].map(|it| shop.serve_web(it, shop.web, ""));
    let helper = shop.machine.program_named("com.apple.WebKit.Networking.Development");
    let browse = || {
        let helper = human.command(home, &helper).args(&format!("web talk {}", shop.web));
        helper.stdin("GET / HTTP/1.0\r\n\r\n").ok()
    };
    let playwright =
        |cwd, index| human.serve_as("Playwright", cwd, &shop.machine.spare_port(index).to_string());
    let _first = playwright(&shop.linked, 5);
    assert_contains(browse(), format!("\n{}\n", shop.linked.display()));
    let _second = playwright(&shop.main, 6);
    assert_eq!(browse().trim(), "reset");
}
