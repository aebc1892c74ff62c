//! The page on a machine with 40 worktrees of long, similar names, and 60 servers. That machine
//! takes a while to build, so one test takes it through every check.

mod finding;
mod liveness;
mod reading;
mod steering;

use std::path::PathBuf;

use berth_tests::browser::Browser;
use berth_tests::{Actor, Child, Machine, private_network};
use serde_json::json;

use super::Dashboard;

const WORKTREES: usize = 40;
/// The first this many worktrees run two servers each, on their own ports.
const BUSY: usize = 27;
const NOTE: &str = "the lessee's own note";
const WIDE: [u32; 2] = [1440, 900];
const NARROW: [u32; 2] = [420, 800];

// The worktrees in which something else is going on.
const STRAY: usize = 30;
const VICTIM: usize = 31;
const INTRUDER: usize = 32;
const CLEARED: usize = 33;
const ASIDE: usize = 34;
const ABANDONED: usize = 35;
const QUIET: usize = 36;
const UNUSED: usize = 37;
const DETACHED: [usize; 2] = [38, 39];

fn branch(index: usize) -> String {
    format!("feature/PLAT-12{index:02}-migrate-the-checkout-service-to-the-new-gateway")
}

/// A selector for the row of a worktree in the list of checkouts.
fn row(index: usize) -> String {
    format!(".checkout:has(.name:text-is('{}'))", branch(index))
}

struct Crowd<'a> {
    machine: &'a Machine,
    human: Actor<'a>,
    shop: PathBuf,
    worktrees: Vec<PathBuf>,
    /// The victim's web port, which the intruder's server is on.
    contested: u16,
    /// The first worktree's web server.
    first: (u16, Child),
    dashboard: Dashboard,
    page: Browser,
}

impl<'a> Crowd<'a> {
    fn gather(machine: &'a Machine) -> Self {
        let (human, shop) = (machine.human(), machine.project("shop"));
        let add = |index| {
            let path = machine.home.join(format!("worktrees/{index:04x}/shop"));
            let head = match DETACHED.contains(&index) {
                true => "--detach".into(),
                false => format!("-b {}", branch(index)),
            };
            machine.git(&shop, &format!("worktree add --quiet {head} {}", path.display()));
            path
        };
        let worktrees: Vec<PathBuf> = (0..WORKTREES).map(add).collect();
        let port = |index: usize, role: usize| {
            let port = human.berth(&worktrees[index], "env").json()["ports"][role]["port"].take();
            u16::try_from(port.as_u64().unwrap()).unwrap()
        };
        let serve = |(index, role): (usize, usize)| {
            let (name, port) = (["vite", "uvicorn"][role], port(index, role));
            (port, human.serve_as(name, &worktrees[index], &port.to_string()))
        };
        let first = serve((0, 0));
        // The history is to hold hundreds of events after the first server's.
        human.berth(&shop, "history").ok();
        let roles = (0..BUSY).flat_map(|index| [(index, 0), (index, 1)]);
        roles.skip(1).map(serve).for_each(drop);
        for _ in 0..5 {
            human.berth(&shop, "claim --dynamic 20").ok();
            human.berth(&shop, "release --all").ok();
        }

        human.serve_as("vite", &worktrees[STRAY], "5173");
        let claim = format!("claim --role web --note \"{NOTE}\"");
        let contested = machine.agent("victim").berth(&worktrees[VICTIM], &claim).port();
        machine.agent("intruder").serve_as("astro", &worktrees[INTRUDER], &contested.to_string());
        let mut cleared = machine.agent("");
        for (id, role) in [("before-clear", 0), ("after-clear", 1)] {
            cleared = cleared.with("CLAUDE_CODE_SESSION_ID", id);
            let input =
                json!({"session_id": id, "hook_event_name": "SessionStart", "source": "clear"});
            cleared.berth(&worktrees[CLEARED], "context").stdin(input.to_string()).ok();
            cleared.serve(&worktrees[CLEARED], port(CLEARED, role));
        }
        human.serve_as(
            "aside",
            &worktrees[ASIDE],
            &format!("{} --address 127.0.0.2 --http", port(ASIDE, 0)),
        );
        let gone = machine.agent("gone");
        gone.serve_as("storybook", &worktrees[ABANDONED], &port(ABANDONED, 0).to_string());
        human.berth(&shop, "ls").ok();
        gone.die();
        for index in [QUIET, DETACHED[0], DETACHED[1]] {
            port(index, 0);
        }

        let dashboard = Dashboard::start(machine, &machine.agent("starter"), "");
        let mut page = Browser::open(machine, &dashboard.url);
        page.step(json!(["resize", WIDE[0], WIDE[1]]));
        page.until("document.querySelectorAll('.checkout .server').length == 60");
        Self { machine, human, shop, worktrees, contested, first, dashboard, page }
    }

    /// Goes to a route such as `ports?q=vite`, and waits until the page has drawn it.
    fn visit(&mut self, route: &str) {
        let shown =
            "new Promise((done) => addEventListener('hashchange', () => done(), { once: true }))";
        let hash = json!(format!("#{route}"));
        self.page
            .evaluate(&format!("location.hash == {hash} || (location.hash = {hash}, {shown})"));
    }

    fn search(&mut self, query: &str) {
        self.page.step(json!(["fill", "#search", query]));
    }

    fn resize(&mut self, [width, height]: [u32; 2]) {
        self.page.step(json!(["resize", width, height]));
    }

    /// The text of each element that matches a CSS selector.
    fn texts(&mut self, selector: &str) -> Vec<String> {
        self.page.texts(selector)
    }
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn the_page_serves_forty_worktrees() {
    private_network();
    let machine = Machine::new();
    machine.configure("actors", "system = ['U-OPS']");
    machine.configure("projects.unplugged", "path = '/no/such/disk'");
    let mut crowd = Crowd::gather(&machine);

    finding::servers_are_shown_where_they_run(&mut crowd);
    finding::an_owner_is_one_agent_with_its_own_words(&mut crowd);
    finding::every_checkout_is_found_by_its_whole_name(&mut crowd);
    finding::the_search_covers_the_history_and_the_policy(&mut crowd);
    reading::advice_and_links_are_for_the_reader(&mut crowd);
    reading::the_drawer_and_the_headings_hide_nothing(&mut crowd);
    steering::back_undoes_each_step(&mut crowd);
    steering::tab_stays_in_a_drawer_that_fills_the_window(&mut crowd);
    steering::the_focus_outlasts_updates(&mut crowd);
    liveness::branch_switches_and_removals_show(&mut crowd);
    reading::every_view_is_accessible_in_both_themes_and_at_420_px(&mut crowd);
    assert_eq!(crowd.page.step(json!(["record"])), json!({"loads": 1, "mishaps": []}));
    liveness::a_suspended_server_is_not_live(&mut crowd);
    liveness::a_suspended_daemon_is_not_live_and_can_be_restarted(&mut crowd);
}
