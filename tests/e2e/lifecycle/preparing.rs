//! The ignored files that a worktree gets at its first use.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use berth_tests::{Machine, assert_contains, eventually, files_under, fill, read, write};

use crate::agents::hooks::{start_session, start_subagent};

const IGNORED: &str = ".env\n.env.*\n!.env.example\n.dev.vars\n*.key\nnode_modules/\nsecrets/\n";

/// A registered repository whose main checkout has these untracked files.
fn shop(machine: &Machine, untracked: &[(&str, &str)]) -> PathBuf {
    let main = machine.repo("shop");
    fill(&main, &[(".gitignore", IGNORED), ("apps/web/index.js", ""), (".env.example", "A=")]);
    machine.commit(&main);
    machine.human().berth(&main, "project add").ok();
    fill(&main, untracked);
    main
}

/// What `berth env` says on stderr.
fn first_use(machine: &Machine, worktree: &Path) -> String {
    machine.human().berth(worktree, "env").run().expect(0).stderr
}

fn ignored_files(machine: &Machine, worktree: &Path) -> Vec<String> {
    assert_eq!(machine.git(worktree, "status --porcelain"), "");
    let listed = machine.git(worktree, "ls-files --others --ignored --exclude-standard");
    listed.lines().map(Into::into).collect()
}

#[test]
fn env_files_are_copied_once_at_any_depth_with_their_modes() {
    let machine = Machine::new();
    let saved = "\u{feff}A=1\r\n";
    let wanted = [".env", ".env.local", "apps/web/.dev.vars", "only/ignored/.env"];
    let main = shop(&machine, &wanted.map(|file| (file, saved)));
    let deployed = [".env.production", ".env.PROD", ".env.staging", ".env.live"];
    for unwanted in deployed.into_iter().chain(["node_modules/x/.env", "master.key"]) {
        write(main.join(unwanted), saved);
    }
    fs::set_permissions(main.join(".env"), Permissions::from_mode(0o600)).unwrap();
    machine.worktree(&main, "shop/nested");
    write(main.join("nested/.env"), saved);
    let fix = machine.worktree(&main, "fix");
    write(fix.join(".env.local"), "mine");

    let said = first_use(&machine, &fix);
    assert_eq!(
        said,
        "berth: prepared this worktree: copied .env, apps/web/.dev.vars, only/ignored/.env from ~/shop\n"
    );
    assert_eq!(ignored_files(&machine, &fix), wanted);
    assert_eq!([read(fix.join(".env")), read(fix.join(".env.local"))], [saved, "mine"]);
    assert_eq!(fix.join(".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    write(fix.join(".env"), "edited");
    fs::remove_file(fix.join("apps/web/.dev.vars")).unwrap();
    machine.git(&main, "worktree move ../fix ../moved");
    let moved = machine.home.join("moved");
    assert_eq!(first_use(&machine, &moved), "");
    assert_eq!(read(moved.join(".env")), "edited");
    assert!(!moved.join("apps/web/.dev.vars").exists());
}

#[test]
fn each_way_of_meeting_a_worktree_prepares_it() {
    let machine = Machine::new();
    let (human, main) = (machine.human(), shop(&machine, &[(".env", "A=1")]));
    let [run, shell, session, subagent] =
        ["run", "shell", "session", "subagent"].map(|name| machine.worktree(&main, name));
    assert_eq!(human.berth(&run, "run -- cat .env").ok(), "A=1");
    let hooked = human.command(&shell, "bash").arg("-c").arg("eval \"$(berth shell-init bash)\"");
    assert_contains(hooked.run().expect(0).stderr, "copied .env from ~/shop");
    assert_contains(start_session(&machine.agent("a"), &session), "copied .env from ~/shop");
    start_subagent(&machine.agent("a"), &subagent);
    for worktree in [shell, session, subagent] {
        eventually("the copy", || worktree.join(".env").exists());
    }
}

#[test]
fn the_policy_beats_worktreeinclude_which_beats_the_usual_files() {
    let machine = Machine::new();
    let files = [".env", "config/master.key", "secrets/a/b", "node_modules/x/y.key", "notes.txt"];
    let main = shop(&machine, &files.map(|file| (file, "x")));
    let copied_to = |name: &str| {
        let worktree = machine.worktree(&main, name);
        first_use(&machine, &worktree);
        ignored_files(&machine, &worktree)
    };
    write(
        main.join(".worktreeinclude"),
        "\u{feff}*.key\r\n# A comment\r\nsecrets/\r\nnotes.txt\r\n",
    );
    assert_eq!(copied_to("included"), ["config/master.key", "secrets/a/b"]);
    machine.configure("projects.shop", "copy = [\"./.env\", \"node_modules/x/y.key\"]");
    assert_eq!(copied_to("named"), [".env", "node_modules/x/y.key"]);
    let policy = read(machine.policy());
    write(machine.policy(), policy.replace("\"./.env\", \"node_modules/x/y.key\"", ""));
    assert_eq!(copied_to("off"), [""; 0]);
}

#[test]
fn a_file_that_the_worktrees_branch_does_not_ignore_is_not_copied() {
    let machine = Machine::new();
    let main = shop(&machine, &[(".env", "A=1"), (".dev.vars", "B=1")]);
    let fix = machine.worktree(&main, "fix");
    write(fix.join(".gitignore"), ".dev.vars\n");
    machine.commit(&fix);
    first_use(&machine, &fix);
    assert_eq!(ignored_files(&machine, &fix), [".dev.vars"]);
}

#[test]
fn the_main_checkouts_own_ports_are_left_out_of_a_copy() {
    let machine = Machine::new();
    let main = shop(&machine, &[]);
    let ports = machine.human().berth(&main, "env --dotenv").ok();
    write(main.join(".env"), format!("A=1\r\n{}B=2", ports.replace('\n', "\r\n")));
    let fix = machine.worktree(&main, "fix");
    first_use(&machine, &fix);
    assert_eq!(read(fix.join(".env")), "A=1\r\nB=2");
}

#[test]
fn a_file_that_cannot_be_copied_is_named_once_and_the_rest_are_copied() {
    let machine = Machine::new();
    let main = shop(&machine, &[(".env", "A=1"), ("apps/web/.env", "B=1")]);
    let outside = machine.home.join("outside");
    write(outside.join("secret"), "secret");
    symlink(outside.join("secret"), main.join(".env.outside")).unwrap();
    symlink(".env", main.join(".env.inside")).unwrap();
    write(main.join(".env.huge"), vec![b'x'; 5 << 20]);
    nix::unistd::mkfifo(&main.join(".env.pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let fix = machine.worktree(&main, "fix");
    fs::remove_dir_all(fix.join("apps/web")).unwrap();
    symlink(&outside, fix.join("apps/web")).unwrap();

    let said = first_use(&machine, &fix);
    for expected in [
        ".env.outside was not copied: it is a symlink that leads out of the repository",
        ".env.huge was not copied: it is larger than the 4 MiB limit",
        ".env.pipe was not copied: it is not a regular file",
        "apps/web/.env was not copied: apps/web is a symlink in this worktree",
        "copied .env, .env.inside from",
    ] {
        assert_contains(&said, expected);
    }
    assert_eq!(files_under(&outside), [outside.join("secret")]);
    assert_eq!(first_use(&machine, &fix), "");
}

#[test]
fn a_bare_repository_has_nothing_to_copy_from() {
    let machine = Machine::new();
    machine.repo("origin");
    machine.git(&machine.home, "clone --quiet --bare origin shop.git");
    let first = machine.worktree(&machine.home.join("shop.git"), "first");
    let said = machine.human().berth(&first, "run -- true").run().expect(0).stderr;
    assert_contains(said, "copied nothing, since the repository has no main checkout");
    assert_eq!(first_use(&machine, &first), "");
}

#[test]
fn of_ten_first_uses_at_once_one_prepares_and_all_find_the_files() {
    let machine = Machine::new();
    let (human, main) = (machine.human(), shop(&machine, &[("apps/web/.env", "A=1")]));
    let fix = machine.worktree(&main, "fix");
    let all: [_; 10] =
        std::array::from_fn(|_| human.berth(&fix, "run -- cat apps/web/.env").spawn());
    let all = all.map(|it| it.wait().expect(0));
    assert!(all.iter().all(|it| it.stdout == "A=1"), "{all:?}");
    assert_eq!(all.iter().filter(|it| !it.stderr.is_empty()).count(), 1, "{all:?}");
    assert_eq!(ignored_files(&machine, &fix), ["apps/web/.env"]);
}

#[test]
#[ignore = "needs unshare and user namespaces, to mount a small disk"]
fn a_full_or_read_only_worktree_is_a_warning_and_is_prepared_once_it_can_be() {
    let machine = Machine::new();
    shop(&machine, &[(".env", &"A=1\n".repeat(4000))]);
    let script = r#"
        mkdir disk; mount -t tmpfs -o size=256k tmpfs disk
        berth daemon restart; trap 'berth daemon stop' EXIT
        git -C shop worktree add -q ../disk/fix; cd disk/fix
        mount -o remount,ro ~/disk; berth run -- echo ran read-only
        mount -o remount,rw ~/disk; cat /dev/zero >../filler; berth run -- echo ran full
        echo "left: $(git status --porcelain --ignored)."
        rm ../filler; berth run -- cmp .env ~/shop/.env && echo copied
    "#;
    let human = machine.human();
    let unshare = human.command(&machine.home, "unshare").args("--mount --map-root-user sh -c");
    let outcome = unshare.arg(script).run();
    assert_contains(&outcome.stdout, "ran read-only\nran full\nleft: .\ncopied\n");
    assert_contains(&outcome.stderr, ".env was not copied: read-only filesystem");
    assert_contains(&outcome.stderr, ".env was not copied: no storage space; berth will try again");
}
