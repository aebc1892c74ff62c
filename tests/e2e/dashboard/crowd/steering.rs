//! Back, the focus and the keyboard.

use serde_json::json;

use super::{Crowd, NARROW, WIDE, branch, row};

pub fn back_undoes_each_step(it: &mut Crowd) {
    it.visit("checkouts");
    it.page.click("h1");
    it.page.press("2");
    it.page.press("3");
    it.page.press("/");
    it.page.step(json!(["type", "astro"]));
    it.page.click(".ports .number");
    it.page.see("#drawer:focus h2", it.contested);

    it.page.step(json!(["back"]));
    it.page.see(".ports .number:focus", it.contested);
    it.page.until("document.getElementById('drawer').hidden");
    for view in ["Ports", "Map", "Checkouts"] {
        it.page.step(json!(["back"]));
        it.page.see("#tabs [aria-current]", view);
        it.page.until("document.getElementById('search').value == ''");
    }

    it.page.evaluate("scrollTo(0, 600)");
    it.page.evaluate("document.querySelector('#tabs [href=\"#map\"]').click()");
    it.page.see("#tabs [aria-current]", "Map");
    it.page.until("scrollY == 0");
    it.page.step(json!(["back"]));
    it.page.until("scrollY > 400");
}

pub fn tab_stays_in_a_drawer_that_fills_the_window(it: &mut Crowd) {
    it.resize(NARROW);
    it.visit("checkouts");
    it.page.click(&format!("{} .problem", row(super::VICTIM)));
    it.page.see("#drawer[aria-modal=true] .timeline", "claimed");
    let stops = it.texts("#drawer :is(a, button)").len();
    for key in ["Tab", "Shift+Tab"] {
        for _ in 0..=stops {
            it.page.press(key);
            assert_eq!(it.texts("#drawer :focus").len(), 1);
        }
    }
    it.page.press("Escape");
    it.page.see(&format!("{} .problem:focus", row(super::VICTIM)), it.contested);
    it.resize(WIDE);
}

pub fn the_focus_outlasts_updates(it: &mut Crowd) {
    it.visit("checkouts");
    let port = it.first.0;
    it.page
        .evaluate(&format!("document.querySelector('.checkout [data-port=\"{port}\"]').focus()"));
    it.machine.worktree(&it.shop, "a-row-above");
    it.human.serve(&it.worktrees[0], 4000);
    it.page.see(".checkout .name", "a-row-above");
    it.page.see(&format!("{} .server", row(0)), 4000);
    it.page.see(".server :focus", port);

    it.first.1.signal(nix::sys::signal::Signal::SIGKILL);
    it.page.see(".name:focus", branch(0));
}
