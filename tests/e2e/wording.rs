//! What a newcomer reads: the help, and the everyday commands.

use berth_tests::{Machine, assert_contains};

/// The starts of words that only berth's own code and JSON may use.
const JARGON: &str = "declared drift lease lessee mover overflow overstay preload rail slot \
    squatter switchboard tombstone";

#[track_caller]
fn assert_plain(text: &str) {
    let lowered = text.to_lowercase();
    let mut words = lowered.split(|it: char| !it.is_alphabetic());
    let found = words.find(|word| JARGON.split(' ').any(|jargon| word.starts_with(jargon)));
    assert_eq!(found, None, "in:\n{text}");
}

#[track_caller]
fn assert_fits(text: &str) {
    assert!(text.lines().all(|line| line.chars().count() <= 100), "too wide:\n{text}");
}

#[test]
fn the_help_leads_with_the_everyday_commands_and_hides_the_hooks() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let help = human.berth(home, "--help").ok();
    let first_group = help.split("\n\n").nth(2).unwrap().lines().skip(1);
    let names = Vec::from_iter(first_group.filter_map(|line| line.split_whitespace().next()));
    assert_eq!(names, ["run", "ls", "who", "check", "focus", "free"]);
    assert_fits(&help);
    assert_eq!(human.berth(home, "").fails(2), help);

    // The reference has the help of every command.
    let reference = human.berth(home, "man --markdown").ok();
    assert_plain(&(help.clone() + &reference));
    for name in reference.lines().filter_map(|line| line.strip_prefix("## berth ")) {
        assert_contains(&help, format!("\n  {name} "));
    }
    for hook in ["context", "session-end", "tool-hook"] {
        assert!(!help.contains(hook), "{help}");
        assert_contains(human.berth(home, hook).arg("--help").ok(), "always exits 0");
    }
}

#[test]
fn everyday_output_has_no_jargon_and_its_tables_fit_with_nothing_cut() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let (number, unmoved) = (machine.spare_port(0), machine.spare_port(1));
    let ports = format!("usual = {{ {number} = 'web', {unmoved} = 'api' }}\ndeclared = [{number}]");
    machine.configure("projects.shop", &ports);
    let long = machine.worktree(&shop, "shop/.claude/worktrees/refactor-the-checkout-page");
    let gone = machine.worktree(&shop, "gone");
    let agent = machine.agent("0f3ea7c4-5362-4b1d-9a77-0123456789ab");
    let mut servers = Vec::new();
    for (actor, checkout) in [(&human, &shop), (&agent, &long), (&human, &gone)] {
        servers.push(actor.serve_as("a-long-name", checkout, &format!("{number} --moved")));
        actor.berth(checkout, &format!("wait {number}")).ok();
    }
    // One server is not moved, one is on another checkout's port, and one loses its checkout.
    let taken = human.berth(&shop, "claim --role docs --note 'for the manual'").port();
    servers.extend([human.serve(&shop, unmoved), agent.serve(&long, taken + 1)]);
    machine.git(&shop, "worktree remove ../gone");
    let briefing = agent.berth(&long, "context").stdin("{}").ok();
    assert_contains(&briefing, "has its own ports");
    assert_plain(&briefing);
    agent.die();

    let tables = "ls --project shop, worktrees list, project list, project add, data, doctor --all, \
        tidy --dry-run --project shop";
    for line in tables.split(", ") {
        let shown = human.berth(&shop, line).ok();
        assert_plain(&shown);
        let rows = shown.lines().filter(|line| line.trim().contains("  "));
        rows.for_each(assert_fits);
        assert!(!shown.contains('…'), "{shown}");
    }
    let listed = human.berth(&shop, "ls --project shop").ok();
    assert_fits(&listed);
    for state in ["mismatch", "wrong checkout", "checkout gone", "left behind"] {
        assert_contains(&listed, state);
    }
    assert_contains(human.berth(&shop, "ls --state mismatch").ok(), unmoved.to_string());
    let records = human.berth(&shop, "ls --project shop").json();
    let whos = records.as_array().unwrap().iter().map(|it| format!("who {}", it["port"]));
    let others =
        ["focus --show".into(), "focus".into(), format!("free {number}"), "history".into()];
    for line in whos.chain(others) {
        let said = human.berth(&shop, &line).at_terminal().run();
        assert_plain(&(said.stdout + &said.stderr));
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root, to keep the servers that other tests leave behind out of sight"]
fn when_all_is_well_check_says_one_line() {
    berth_tests::private_network();
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let _own = human.serve(&shop, human.berth(&shop, "claim --role web").port());
    let _other = human.serve(&machine.home, machine.spare_port(0));
    let said = human.berth(&shop, "check").run().expect(0);
    assert_contains(&said.stdout, "Nothing needs attention.");
    assert_eq!((said.stdout.lines().count(), &*said.stderr), (1, ""), "{}", said.stdout);
}
