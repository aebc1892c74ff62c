//! Everything can be found, and is found where it is.

use berth_tests::assert_contains;

use super::{CLEARED, Crowd, INTRUDER, NOTE, QUIET, STRAY, UNUSED, VICTIM, WORKTREES, branch, row};

pub fn servers_are_shown_where_they_run(it: &mut Crowd) {
    it.visit("checkouts");
    it.page.see(&format!("{} .server", row(STRAY)), 5173);
    it.page.see(&format!("{} .server", row(INTRUDER)), it.contested);
    it.page.see(&format!("{} .problem", row(INTRUDER)), format!("on a port of {}", branch(VICTIM)));
    it.search(&branch(VICTIM));
    assert_eq!(it.texts(".checkout .name"), [branch(VICTIM)]);
    assert_eq!(it.texts(".checkout .server"), [""; 0]);
    it.page.see(".problem", format!("Taken by astro from {}", branch(INTRUDER)));

    it.visit(&format!("ports?q={}", branch(STRAY)));
    assert_eq!(it.texts(".ports .number"), ["5173"]);
    it.visit("sessions?q=intruder");
    assert_eq!(it.texts(".cards .name"), [branch(INTRUDER)]);
}

pub fn an_owner_is_one_agent_with_its_own_words(it: &mut Crowd) {
    it.visit("ports?state=conflict");
    assert_eq!(it.texts(".ports .lease"), [format!("claude-code victim{NOTE}")]);
    assert_contains(&it.texts(".ports td:nth-child(4)")[0], "claude-code intruder");

    it.visit("checkouts?q=before-clear");
    assert_eq!(it.texts(".checkout .name"), [branch(CLEARED)]);
    assert_eq!(it.texts(".agent"), ["claude-code after-clear"]);
    it.visit("ports?q=before-clear");
    assert_eq!(it.texts(".holder small"), ["claude-code after-clear"; 2]);
}

pub fn every_checkout_is_found_by_its_whole_name(it: &mut Crowd) {
    it.visit("checkouts");
    let names = it.texts(".checkout .name");
    let detached = ["0026/shop", "0027/shop", "main"].map(String::from);
    for name in (0..WORKTREES - 2).map(branch).chain(detached) {
        assert!(names.contains(&name), "{name} in {names:?}");
    }
    for index in [QUIET, UNUSED] {
        it.search(&format!("plat-12{index}"));
        assert_eq!(it.texts(".checkout .name"), [branch(index)]);
    }
    it.visit(&format!("map?q={}", branch(QUIET)));
    assert_eq!(it.texts(".row .name"), [branch(QUIET)]);
    assert_eq!(it.texts(".cells .port").len(), 10);
}

pub fn the_search_covers_the_history_and_the_policy(it: &mut Crowd) {
    let history = it.human.berth(&it.shop, "history --limit 200").json();
    assert!(history.as_array().unwrap().iter().all(|event| event["port"] != it.first.0));
    it.visit("activity");
    it.search(&format!("{} web", branch(0)));
    it.page.see(".log li:only-child", it.first.0);
    it.search(&format!("claimed {}", branch(VICTIM)));
    it.page.see(".log li:only-child", it.contested);

    it.visit("checkouts?q=U-OPS");
    it.page.click(".empty a:text-is('1 in Policy')");
    it.page.see(".card:has-text('Actors')", "U-OPS");
    it.page.see(".hiding", "The search hides");
    it.page.click(".hiding button");
    it.page.see(".findings", "/no/such/disk");
}
