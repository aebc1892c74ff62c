//! The homes that earlier releases left, as `tests/fixtures/homes/record` recorded them.

use std::path::PathBuf;

use berth_tests::{Machine, assert_contains, files_under, read, workspace};
use serde_json::{Value, json};

/// Where each home was when it was recorded.
const FORMER_HOME: &str = "/home/user";

#[test]
fn a_home_that_0_1_0_has_used_opens_whole() {
    Home::restore("0.1.0").assert_whole();
}

#[test]
fn a_home_that_0_2_0_has_used_opens_whole() {
    let home = Home::restore("0.2.0");
    home.assert_whole();
    let (then, now) = (home.said("shop", "focus --show"), home.says("shop", "focus --show"));
    assert_eq!(then[0]["focus"], "/home/user/feature");
    assert_eq!(now[0]["focus"], then[0]["focus"]);
}

struct Home {
    machine: Machine,
    answers: Vec<Value>,
}

impl Home {
    fn restore(version: &str) -> Self {
        let (machine, fixtures) =
            (Machine::without_policy(), workspace().join("tests/fixtures/homes"));
        let (home, archive) = (&machine.home, fixtures.join(format!("{version}.tar.gz")));
        machine.human().command(home, "tar").args("--no-same-owner -xzf").arg(archive).ok();
        machine
            .git(&home.join("shop"), "worktree repair ../fix ../feature .claude/worktrees/agent-1");
        machine.git(&home.join("blog"), "worktree repair ../draft");
        let answers = read(fixtures.join(format!("{version}.jsonl")));
        Self {
            machine,
            answers: answers.lines().map(|it| serde_json::from_str(it).unwrap()).collect(),
        }
    }

    /// What the release answered.
    fn said(&self, directory: &str, command: &str) -> &Vec<Value> {
        let is_it = |it: &&Value| it["in"] == directory && it["command"] == command;
        let said = self.answers.iter().find(is_it).unwrap()["said"].as_array().unwrap();
        assert!(!said.is_empty(), "{command}");
        said
    }

    /// What this release answers, as if the home were where it was.
    fn says(&self, directory: &str, command: &str) -> Value {
        let (home, human) = (&self.machine.home, self.machine.human());
        let outcome = human.berth(&home.join(directory), command).arg("--json").run().expect(0);
        assert!(!outcome.stderr.contains("warning"), "{command}: {}", outcome.stderr);
        serde_json::from_str(&outcome.stdout.replace(home.to_str().unwrap(), FORMER_HOME)).unwrap()
    }

    /// The files that a person may have edited, or that another program reads.
    fn settings(&self) -> Vec<(PathBuf, String)> {
        let files = [".config", ".claude"].map(|it| files_under(&self.machine.home.join(it)));
        files.into_iter().flatten().map(|file| (file.clone(), read(file))).collect()
    }

    fn assert_whole(&self) {
        let settings = self.settings();
        for answer in self.answers.iter().filter(|it| it["command"] == "env") {
            let now = self.says(answer["in"].as_str().unwrap(), "env");
            assert_includes(&now, &answer["said"]);
        }
        // A project that never said otherwise is isolated now.
        let mut projects = self.said(".", "project list").clone();
        projects[1]["isolate"] = true.into();
        assert_includes(&self.says(".", "project list"), &json!(projects));
        for command in ["audit", "history"] {
            assert_includes(&self.says(".", command), &json!(self.said(".", command)));
        }
        let slots = |all: &Vec<Value>| {
            let slot = |it: &Value| json!([it["project"], it["W"], it["worktree"], it["ports"]]);
            Vec::from_iter(all.iter().map(slot))
        };
        let now = self.says(".", "worktrees list");
        assert_eq!(slots(now.as_array().unwrap()), slots(self.said(".", "worktrees list")));
        self.assert_has_leases();
        assert_eq!(self.settings(), settings);

        // The slot of the worktree that was removed stays taken until a person tidies.
        let (human, shop) = (self.machine.human(), self.machine.home.join("shop"));
        assert_eq!(human.berth(&self.machine.worktree(&shop, "new"), "env").json()["W"], 4);
        let started =
            human.berth(&self.machine.home.join("fix"), "run --role api -- printenv PORT").ok();
        assert_eq!(started, "11101\n");
        assert_contains(read(self.machine.policy()), "# written by hand");
    }

    fn assert_has_leases(&self) {
        let (records, history) = (self.says(".", "ls --all"), self.says(".", "history"));
        let leases = self.said(".", "ls --all").iter().map(|it| &it["lease"]);
        let leases = Vec::from_iter(leases.filter(|lease| lease.is_object()));
        assert_eq!(leases.len(), 8);
        for lease in leases {
            let about_it = |it: &&Value| it["port"] == lease["port"];
            let last = history.as_array().unwrap().iter().rfind(about_it).unwrap();
            // A lease that has expired, or whose agent has gone, is dropped after a day.
            let may_lapse = lease["owner"]["tool"] != "human" || lease["expires"].is_string();
            if !(may_lapse && last["kind"] == "expired") {
                let record = records.as_array().unwrap().iter().find(about_it).unwrap();
                assert_includes(&record["lease"], lease);
            }
        }
    }
}

/// Later releases may add keys to an object, and items after those of a list.
#[track_caller]
fn assert_includes(actual: &Value, expected: &Value) {
    assert!(super::store::includes(actual, expected), "{actual}\nlacks some of\n{expected}");
}
