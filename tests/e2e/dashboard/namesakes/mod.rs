//! The page on a machine whose two projects share a usual port and their branches' names.

mod owners;
mod routing;

use std::path::{Path, PathBuf};

use berth_proto::rail::OVERRIDE;
use berth_tests::browser::Browser;
use berth_tests::{Actor, Child, Machine, private_network};
use serde_json::json;

use super::Dashboard;

struct Namesakes<'a> {
    machine: &'a Machine,
    human: Actor<'a>,
    /// The usual port of both projects.
    usual: u16,
    shop: PathBuf,
    shop_cart: PathBuf,
    blog: PathBuf,
    blog_cart: PathBuf,
    page: Browser,
    _dashboard: Dashboard,
}

/// A selector for a project's card in the list of checkouts.
fn card(project: &str) -> String {
    format!(".card[data-key={project}]")
}

fn row(project: &str, branch: &str) -> String {
    format!("{} .checkout:has(.name:text-is('{branch}'))", card(project))
}

impl<'a> Namesakes<'a> {
    fn new(machine: &'a Machine) -> Self {
        let (human, usual) = (machine.human(), machine.spare_port(0));
        let [(shop, shop_cart), (blog, blog_cart)] = ["shop", "blog"].map(|name| {
            let (main, cart) = (machine.project(name), machine.home.join(format!("{name}-wt")));
            machine
                .configure(&format!("projects.{name}"), &format!("usual = {{ {usual} = 'web' }}"));
            machine.git(&main, &format!("worktree add --quiet -b cart {}", cart.display()));
            for checkout in [&main, &cart] {
                human.berth(checkout, "env").ok();
            }
            (main, cart)
        });
        let dashboard = Dashboard::start(machine, &human, "");
        let mut page = Browser::open(machine, &dashboard.url);
        page.step(json!(["resize", 1440, 900]));
        Self {
            machine,
            human,
            usual,
            shop,
            shop_cart,
            blog,
            blog_cart,
            page,
            _dashboard: dashboard,
        }
    }

    /// Starts a server that asks for the usual port.
    fn serve(&self, checkout: &Path) -> Child {
        let server = self.human.serve_as("vite", checkout, &format!("{} --moved", self.usual));
        self.human.berth(checkout, &format!("wait {}", self.usual)).ok();
        server
    }

    /// Runs the command that the page offers somewhere, as a person would.
    fn follow(&mut self, selector: &str, command: &str) {
        self.page.see(&format!("{selector} .command code"), command);
        self.human.sh(&self.machine.home, command).env(OVERRIDE, 1).ok();
    }
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn the_page_tells_two_projects_with_one_number_and_the_same_branches_apart() {
    private_network();
    let machine = Machine::new();
    let mut it = Namesakes::new(&machine);

    routing::a_shared_number_leads_to_one_checkout_and_there_is_a_way_back(&mut it);
    routing::a_number_that_leads_nowhere_is_not_ok(&mut it);
    owners::only_the_server_whose_agent_ended_is_left_behind(&mut it);
    owners::a_squatter_from_another_project_is_named_with_it(&mut it);
    owners::an_adopter_is_not_the_starter_and_has_one_id(&mut it);
    owners::workers_and_logs_are_shown_as_text(&mut it);
    owners::a_branch_is_found_during_a_rebase(&mut it);
    owners::a_new_worktree_inherits_nothing_from_a_removed_one(&mut it);
    owners::a_moved_repository_is_not_called_removed(&mut it);
    assert_eq!(it.page.step(json!(["record"])), json!({"loads": 1, "mishaps": []}));
}
