//! The policy is a file that people edit and keep in their dotfiles.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use berth_tests::{Machine, assert_contains, read, write};

#[test]
fn the_first_write_spells_out_the_defaults() {
    let machine = Machine::without_policy();
    machine.project("shop");
    let policy = read(machine.policy());
    for line in
        ["base = 10000\n", "ttl_hours = 8\n", "\n[projects.shop]\nP = 1\npath = \"~/shop\"\n"]
    {
        assert_contains(&policy, line);
    }
}

#[test]
fn a_write_keeps_comments_symlinks_and_the_mode() {
    let machine = Machine::without_policy();
    let real = machine.home.join("dotfiles/berth.toml");
    let original =
        "# Zoë's ports\n[projects.old]  # keep\nP = 1\n\n[pools]\nttl_hours = 2 # short\n";
    write(&real, original);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir_all(machine.policy().parent().unwrap()).unwrap();
    symlink("../../dotfiles/berth.toml", machine.policy()).unwrap();

    let shop = machine.project("shop");
    assert_eq!(
        read(&real),
        format!("{original}\n[projects.shop]\nP = 2\npath = \"~/shop\"\nusual = {{}}\n")
    );
    assert!(machine.policy().is_symlink());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);

    fs::set_permissions(&real, fs::Permissions::from_mode(0o440)).unwrap();
    let human = machine.human();
    assert_contains(human.berth(&shop, "claim --extra admin").fails(1), "read-only");
    assert_eq!(human.who(&shop, 12010)["lease"], serde_json::Value::Null);
}

#[test]
fn berths_own_last_write_is_the_last_good_policy_and_allocates_nothing() {
    let machine = Machine::new();
    let (human, shop, blog) = (machine.human(), machine.project("shop"), machine.repo("blog"));
    // This role of shop's then needs a port from a pool.
    machine.configure("reserved", &format!("ports = [{}]", machine.port(1, 0, 1)));
    human.berth(&blog, "project add").ok();
    write(machine.policy(), read(machine.policy()) + "[projects.blog]\n");

    for _ in 0..2 {
        assert_eq!(human.berth(&blog, "env").json()["block"], machine.port(2, 0, 0));
        assert_eq!(human.berth(&shop, "env").error()["code"], "bad_policy");
        human.berth(&shop, "daemon restart").ok();
    }
}

#[test]
fn a_broken_policy_names_its_line_and_stops_only_allocation() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let web = agent.berth(&shop, "claim --role web").port();
    let (good, fix) = (read(machine.policy()), machine.worktree(&shop, "fix"));
    let broken = format!("{good}declared = [54");
    let line = format!("line {}", broken.lines().count());
    write(machine.policy(), &broken);

    for _ in 0..2 {
        let env = agent.berth(&shop, "env").run().expect(0);
        assert_contains(env.stdout, format!("export PORT={web}"));
        assert_contains(env.stderr, &line);
        assert_contains(agent.berth(&shop, "check").json()["warnings"][0].as_str().unwrap(), &line);
        for (checkout, command) in
            [(&shop, "claim --dynamic 1"), (&fix, "env"), (&shop, "project add")]
        {
            assert_contains(agent.berth(checkout, command).fails(1), &line);
        }
        agent.berth(&shop, "daemon restart").ok();
    }
    agent.berth(&shop, "release --all").ok();
    assert_eq!(read(machine.policy()), broken);
    write(machine.policy(), good);
    assert_eq!(agent.berth(&fix, "claim --role web").run().expect(0).stderr, "");
}

#[test]
fn a_policy_caught_half_saved_costs_no_slot_or_lease() {
    let machine = Machine::new();
    let (agent, shop) = (machine.agent("a"), machine.project("shop"));
    let fix = machine.worktree(&shop, "fix");
    let web = agent.berth(&fix, "claim --role web").port();
    let whole = read(machine.policy());
    for length in (0..whole.len()).step_by(9) {
        write(machine.policy(), &whole[..length]);
        for command in ["env", "compact"] {
            let outcome = agent.berth(&fix, command).run();
            let cause = if length == 0 { "it is empty" } else { "line " };
            assert!(outcome.code == 0 || outcome.stderr.contains(cause), "{outcome:?}");
        }
    }
    write(machine.policy(), whole);
    assert_eq!(agent.berth(&fix, "env").json()["block"], web);
    assert_eq!(agent.who(&fix, web)["state"], "idle");
}

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("café"));
    machine.configure("projects.caf", "note = 'Zoë'\nenv = { URL = 'http://é:{api}' }");
    let clean = read(machine.policy());
    let answers = || ["env", "project list"].map(|line| human.berth(&shop, line).run().expect(0));
    let expected = format!("{:?}", answers());
    assert_contains(&expected, format!("http://é:{}", machine.port(1, 0, 1)));

    let spaced = clean.replace('\n', " \t\n  ").replace(" = ", "\t=  ");
    for saved in
        [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), spaced, clean.trim().into()]
    {
        write(machine.policy(), &saved);
        assert_eq!(format!("{:?}", answers()), expected, "{saved:?}");
    }
    let latin1: Vec<u8> = clean.chars().map(|c| c as u8).collect();
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (saved, cause) in [(latin1, "UTF-8"), (utf16, "UTF-8"), (vec![b'#'; 5 << 20], "4 MiB")] {
        write(machine.policy(), saved);
        assert_contains(human.berth(&shop, "claim --role web").fails(1), cause);
    }
}

#[test]
fn unknown_keys_and_another_policy_path_are_pointed_out() {
    let machine = Machine::new();
    let human = machine.human();
    machine.configure("pools", "ttl_huors = 1");
    assert_contains(human.berth(&machine.home, "who 1").fails(0), "unknown key `pools.ttl_huors`");
    let elsewhere = human.berth(&machine.home, "who 1").env("BERTH_CONFIG_DIR", "~/other").fails(0);
    assert_contains(
        elsewhere,
        "uses the policy ~/.config/berth/policy.toml, not ~/other/policy.toml",
    );
}

#[test]
fn berth_writes_neither_the_wrong_file_nor_over_a_persons_edit() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    let edited = read(machine.policy()).replace("~/shop", "~/not-yet");
    write(machine.policy(), &edited);
    human.berth(&shop, "env").ok();
    let init = human.berth(&shop, "init --force").env("BERTH_POLICY", "~/other.toml");
    assert_contains(init.at_terminal().fails(1), "uses another policy");
    assert_eq!(read(machine.policy()), edited);
}
