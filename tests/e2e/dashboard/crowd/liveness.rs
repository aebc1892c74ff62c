//! The page is current, or says that it is not. The benchmark times how soon.

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::reading::is_uncovered;
use super::{Crowd, NARROW, QUIET, UNUSED, WIDE, branch, row};

pub fn branch_switches_and_removals_show(it: &mut Crowd) {
    it.visit("checkouts");
    it.machine.git(&it.worktrees[QUIET], "switch --quiet --create hotfix");
    it.page.see(".checkout .name", "hotfix");
    for index in [QUIET, UNUSED] {
        it.machine.git(&it.shop, &format!("worktree remove {}", it.worktrees[index].display()));
    }
    it.page.see(".checkout:has([data-tag=removed]) .name", "hotfix");
    it.page.until(&format!("!document.body.textContent.includes('{}')", branch(UNUSED)));
}

pub fn a_suspended_server_is_not_live(it: &mut Crowd) {
    it.visit("checkouts");
    it.page.see("#link", "Live");
    it.dashboard.process.signal(Signal::SIGSTOP);
    it.page.see("#outage", "The dashboard's server is not answering");
    it.page.see("#link", "Disconnected");
    it.human.serve(&it.worktrees[1], 4001);
    it.dashboard.process.signal(Signal::SIGCONT);
    it.page.see("#link", "Live");
    it.page.see(&format!("{} .server", row(1)), 4001);
}

pub fn a_suspended_daemon_is_not_live_and_can_be_restarted(it: &mut Crowd) {
    kill(it.machine.daemon_pid().unwrap(), Signal::SIGSTOP).unwrap();
    it.page.see("#outage", "The daemon is not answering");
    it.page.see("#link", "Disconnected");
    it.page.click(&format!("{} .port", row(1)));
    it.page.see("#drawer .facts", "127.0.0.1:4001");
    for size in [NARROW, WIDE] {
        it.resize(size);
        it.page.until(&is_uncovered("#outage"));
    }
    it.visit("sessions");
    assert_eq!(it.page.step(json!(["violations"])), json!([]));

    it.human.berth(&it.shop, "daemon restart").ok();
    it.page.see("#link", "Live");
    it.visit("checkouts");
    it.human.serve(&it.worktrees[2], 4002);
    it.page.see(&format!("{} .server", row(2)), 4002);
}
