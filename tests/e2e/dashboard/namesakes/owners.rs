//! Whose a server, a command or an event is.

use berth_tests::{assert_contains, write};
use serde_json::json;

use super::{Namesakes, card, row};

pub fn only_the_server_whose_agent_ended_is_left_behind(it: &mut Namesakes) {
    let (port, gone) = (it.machine.spare_port(1), it.machine.agent("gone"));
    it.human.serve_as("persons", &it.shop, &port.to_string());
    gone.serve_as("agents", &it.blog, &format!("{port} --address 127.0.0.2"));
    it.human.berth(&it.shop, "ls").ok();
    gone.die();
    it.page.see(".server:has([data-tag='left behind'])", "agents");
    assert_eq!(it.page.texts(".server [data-tag='left behind']").len(), 1);
    let record = it.human.who(&it.shop, port);
    for holder in [&record["live"], &record["others"][0]] {
        assert_eq!(holder["leftBehind"], holder["holder"] == "agents", "{record}");
    }
    let listed = it.human.berth(&it.shop, "ls").ok();
    let words = Vec::from_iter(listed.split_whitespace()).join(" ");
    assert_contains(words, "claude-code gone conflict, left behind");

    it.page.press("4");
    it.page.see(".cards .card:has(header [data-tag='left behind']) .facts", "Projectblog");
    it.page.press("1");
}

pub fn a_squatter_from_another_project_is_named_with_it(it: &mut Namesakes) {
    let squatter = it.human.serve_as("astro", &it.blog, &it.machine.port(1, 0, 1).to_string());
    it.page.see(&row("shop", "main"), "Taken by astro from blog · main");
    it.page.see(&row("blog", "main"), "astro is on a port of shop · main");
    it.page.see("[data-filter=attention]", "2 checkouts");
    squatter.stop();
}

pub fn an_adopter_is_not_the_starter_and_has_one_id(it: &mut Namesakes) {
    let (port, starter) = (it.machine.port(1, 1, 1), it.machine.agent("starter"));
    starter.serve(&it.shop_cart, port);
    it.human.berth(&it.shop, "ls").ok();
    starter.die();
    let mut heir = it.machine.agent("");
    for id in ["before-clear", "after-clear"] {
        heir = heir.with("CLAUDE_CODE_SESSION_ID", id);
        let input = json!({"session_id": id, "hook_event_name": "SessionStart", "source": "clear"});
        heir.berth(&it.shop_cart, "context").stdin(input.to_string()).ok();
        if id == "before-clear" {
            heir.berth(&it.shop_cart, &format!("adopt {port} --owner session")).ok();
        }
    }
    it.page.click(&format!(".checkout [data-port='{port}']"));
    it.page.see("#drawer .facts", "Adopted byclaude-code after-clear");
    it.page.see("#drawer .timeline", "adopted");
    let drawer = &it.page.texts("#drawer")[0];
    assert!(!drawer.contains("before-clear") && !drawer.contains("Started by"), "{drawer}");
    it.page.press("Escape");
}

pub fn workers_and_logs_are_shown_as_text(it: &mut Namesakes) {
    let agent = it.machine.agent("queue");
    let script = r#"printf "\033[32m<b>ready</b>\033[0m\n"; until [ -e done ]; do sleep 0.2; done"#;
    agent.berth(&it.shop_cart, &format!("run --detach -- sh -c '{script}'")).ok();
    it.page.see(&format!("{} .worker", row("shop", "cart")), "sh claude-code queue");
    assert_eq!(it.page.texts(".worker").len(), 1);
    it.page.click(&format!("{} .name", row("shop", "cart")));
    it.page.see("#drawer .run .output", "ready");
    assert_eq!(it.page.texts("#drawer .output")[0].lines().last(), Some("<b>ready</b>"));
    it.page.see("#drawer .focus", "leads to main");
    it.page.see("#drawer .command", "berth focus ~/shop-wt");
    assert_eq!(it.page.step(json!(["violations"])), json!([]));

    write(it.shop_cart.join("done"), "");
    it.page.see("#drawer .run:has([data-tag=ended]) .output", "<b>ready</b>");
    it.page.press("Escape");
}

pub fn a_branch_is_found_during_a_rebase(it: &mut Namesakes) {
    it.machine.git(&it.blog_cart, "switch --quiet --create rebasing");
    write(it.blog_cart.join("post"), "");
    it.machine.commit(&it.blog_cart);
    let rebase = "-c sequence.editor='echo break >' rebase --quiet --interactive main";
    it.machine.git(&it.blog_cart, rebase);
    assert_eq!(it.machine.git(&it.blog_cart, "branch --show-current").trim(), "");
    // Once this shows, so does all that went before it.
    let server = it.human.serve_as("witness", &it.blog_cart, &it.machine.spare_port(2).to_string());
    it.page.see(&row("blog", "rebasing"), "witness");
    server.stop();
    it.machine.git(&it.blog_cart, "rebase --abort");
}

pub fn a_new_worktree_inherits_nothing_from_a_removed_one(it: &mut Namesakes) {
    let (path, old) = (it.blog_cart.display().to_string(), it.machine.agent("old"));
    old.berth(&it.blog_cart, "claim --role api").ok();
    it.page.see(&row("blog", "rebasing"), "claude-code old");
    it.machine.git(&it.blog, &format!("worktree remove --force {path}"));
    it.machine.git(&it.blog, &format!("worktree add --quiet -b fresh {path}"));
    it.human.berth(&it.blog_cart, "env").ok();

    it.page.click(&format!("{} .name", row("blog", "fresh")));
    it.page.see("#drawer", "Nothing is on record");
    assert_eq!(it.page.texts("#drawer .agent"), [""; 0]);
    it.page.click(&format!("{}:has([data-tag=removed]) .name", row("blog", "rebasing")));
    it.page.see("#drawer .agent", "claude-code old");
    it.page.see("#drawer .timeline", "witness");
    it.page.press("Escape");
}

pub fn a_moved_repository_is_not_called_removed(it: &mut Namesakes) {
    let notes = it.machine.project("notes");
    it.human.berth(&notes, "env").ok();
    it.page.see(&card("notes"), "main");
    let moved = it.machine.home.join("elsewhere");
    std::fs::rename(&notes, &moved).unwrap();
    it.page.see(&row("notes", "main"), "moved or deleted");
    it.human.serve_as("astro", &moved, &it.machine.spare_port(3).to_string());
    it.page.see(&format!("{}:not(:has(.title .tag))", row("notes", "main")), "astro");
}
