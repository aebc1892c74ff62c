//! The reader's place on the page: under the pointer, under the keys, and in the browser's history.

use berth_tests::browser::Browser;
use berth_tests::{Machine, private_network};
use serde_json::json;

use super::Dashboard;

const ROWS: &str = "document.querySelectorAll('.checkout').length";

fn branch(index: usize) -> String {
    format!("feature/{index:02}-migrate-the-checkout-service-to-the-new-gateway")
}

#[test]
#[ignore = "needs root, chromium, node and tests/node's packages"]
fn the_reader_keeps_their_place_in_a_long_list() {
    private_network();
    let machine = Machine::new();
    let (human, shop) = (machine.human(), machine.project("shop"));
    for (index, branch) in (0..51).map(branch).chain(["1234-rss".into()]).enumerate() {
        machine.git(&shop, &format!("worktree add --quiet -b {branch} ../w{index}"));
    }
    human.serve(&shop, 3000);
    human.serve(&shop, 13000);
    let dashboard = Dashboard::start(&machine, &human, "");
    let mut page = Browser::open(&machine, &dashboard.url);

    the_rest_is_counted_and_takes_the_focus_when_shown(&mut page);
    for width in [1024, 1280, 1440] {
        the_clicked_row_stays_under_the_pointer(&mut page, width);
    }
    back_and_reload_return_to_the_same_place(&mut page);
    the_keys_always_have_a_focus(&mut page);
    a_number_is_searched_whole_and_may_name_a_branch(&mut page);
    assert_eq!(page.step(json!(["record"]))["mishaps"], json!([]));
}

fn the_rest_is_counted_and_takes_the_focus_when_shown(page: &mut Browser) {
    page.see(".more", "Show more (3 left)");
    assert_eq!(page.evaluate(ROWS), 50);
    page.click(".more");
    page.until(&format!("{ROWS} == 53 && !document.querySelector('.more')"));
    assert_eq!(page.texts(":focus"), [branch(48)]);
}

fn the_clicked_row_stays_under_the_pointer(page: &mut Browser, width: u32) {
    page.step(json!(["resize", width, 800]));
    let point = page.evaluate(
        "{ const name = document.querySelectorAll('.checkout .name')[42];
           name.scrollIntoView({ block: 'center' });
           const box = name.getBoundingClientRect();
           [box.x + 20, box.y + box.height / 2] }",
    );
    let pointed = format!(
        "document.elementFromPoint(...{point}).closest('.checkout').querySelector('.name').textContent"
    );
    page.step(json!(["doubleClickAt", point[0], point[1]]));
    page.see("#drawer", "Nothing is on record");
    assert_eq!(page.texts("#drawer h2"), [branch(40)], "at {width} px");
    assert_eq!(page.evaluate(&pointed), branch(40), "at {width} px");
    page.press("Escape");
    assert_eq!(page.evaluate(&pointed), branch(40), "at {width} px");
    assert_eq!(page.texts(":focus"), [branch(40)]);
}

fn back_and_reload_return_to_the_same_place(page: &mut Browser) {
    page.evaluate("scrollTo(0, 1234)");
    let is_back = format!("{ROWS} == 53 && scrollY == 1234");
    page.press("3");
    page.see(".ports", 13000);
    page.step(json!(["back"]));
    page.until(&is_back);
    page.step(json!(["reload"]));
    page.until(&is_back);
}

fn the_keys_always_have_a_focus(page: &mut Browser) {
    page.click(".checkout [data-port='3000']");
    page.step(json!(["reload"]));
    page.see("#drawer:focus h2", 3000);
    page.press("Escape");
    page.see("#view [data-port]:focus", 3000);
    page.press("3");
    page.see("#tabs :focus", "Ports");
    page.press("ArrowDown");
    page.see(".ports .number:focus", 3000);
}

fn a_number_is_searched_whole_and_may_name_a_branch(page: &mut Browser) {
    page.step(json!(["fill", "#search", "3000"]));
    assert_eq!(page.texts(".ports .number"), ["3000"]);
    for (query, opened) in
        [("3000", "3000"), ("1234", "1234-rss"), ("1234-rss", "1234-rss"), (":1234", "1234")]
    {
        page.step(json!(["fill", "#search", query]));
        page.press("Enter");
        assert_eq!(page.texts("#drawer h2"), [opened]);
        page.press("Escape");
        page.until("document.activeElement.id == 'search'");
    }
}
