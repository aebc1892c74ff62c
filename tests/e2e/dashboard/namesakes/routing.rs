//! Where the number that both projects use leads.

use berth_proto::rail::OVERRIDE;
use berth_tests::assert_contains;
use serde_json::json;

use super::{Namesakes, card, row};

pub fn a_shared_number_leads_to_one_checkout_and_there_is_a_way_back(it: &mut Namesakes) {
    for checkout in [&it.shop, &it.blog] {
        it.serve(checkout);
        it.human.berth(checkout, "focus").env(OVERRIDE, 1).ok();
    }
    let [shop, blog] = ["shop", "blog"].map(|name| format!("{} .focus", card(name)));
    it.page.see(&shop, "leads to blog · main");
    it.page.see(&blog, "leads to main");
    it.page.see(&row("blog", "main"), "in focus");
    assert_eq!(it.page.texts("[data-tag='in focus']").len(), 1);
    assert_contains(it.human.berth(&it.shop, "focus --show").ok(), "leads to ~/blog, of blog");

    it.page.click(&format!("{shop} .port"));
    it.page.see("#drawer .route:has([data-tag='in focus'])", "blog ·main");
    assert_eq!(it.page.texts("#drawer [data-tag='in focus']").len(), 1);
    it.page.see(&format!("{shop} .command"), "berth focus ~/shop");
    it.follow("#drawer .route", "berth focus ~/shop");
    it.page.see(&blog, "leads to shop · main");
}

pub fn a_number_that_leads_nowhere_is_not_ok(it: &mut Namesakes) {
    it.human.berth(&it.shop_cart, "focus").env(OVERRIDE, 1).ok();
    let shop = format!("{} .focus", card("shop"));
    it.page.see(&shop, "leads nowhere: cart is in focus");
    it.page.see(&format!("{shop} .port[data-state=drift]"), it.usual);
    it.page.see("#drawer .advice", "It leads nowhere");
    let record = it.human.who(&it.shop, it.usual);
    assert_eq!(record["advisory"]["command"], format!("berth focus {}", it.shop.display()));
    assert_contains(it.human.berth(&it.shop, "ls").ok(), "none in focus");
    assert_contains(it.human.berth(&it.shop, "check").run().stdout, "browsers reach nothing");
    assert_eq!(it.machine.agent("a").who(&it.shop, it.usual)["advisory"]["command"], "berth url");
    assert_eq!(it.page.step(json!(["violations"])), json!([]));

    it.follow(&shop, "berth focus ~/shop");
    it.page.see(&format!("{shop} .port[data-state=ok]"), it.usual);
    it.page.press("Escape");
}
