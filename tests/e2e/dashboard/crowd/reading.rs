//! What is shown can be read, by the person who is reading it.

use std::net::TcpStream;

use serde_json::json;

use super::{ABANDONED, ASIDE, Crowd, NARROW, WIDE, branch, row};

/// The elements whose text is cut off, or runs out of the window.
const CLIPPED: &str = "[...document.querySelectorAll('#head *, main *, #drawer *')]
    .filter((it) => it.checkVisibility({ visibilityProperty: true }) && it.textContent)
    .filter((it) => it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > innerWidth)
    .map((it) => it.outerHTML.slice(0, 200)).slice(0, 3)";

/// An expression for whether the middle of an element is on the screen, with nothing over it.
pub fn is_uncovered(selector: &str) -> String {
    format!(
        "{{ const it = document.querySelector({}), box = it.getBoundingClientRect();
           it.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)) }}",
        json!(selector)
    )
}

/// An agent started this dashboard.
pub fn advice_and_links_are_for_the_reader(it: &mut Crowd) {
    it.visit(&format!("checkouts?port={}", it.contested));
    it.page.see("#drawer .command", format!("berth free {} --force", it.contested));
    it.visit("checkouts?state=left-behind");
    assert_eq!(it.texts(".checkout .name"), [branch(ABANDONED)]);
    it.page.click(&format!("{} .problem", row(ABANDONED)));
    it.page.see("#drawer .advice", "Stop it if it is not needed");

    it.visit(&format!("checkouts?q={}", branch(ASIDE)));
    let address = it.page.evaluate("document.querySelector('.checkout .open').host");
    assert!(address.as_str().unwrap().starts_with("127.0.0.2:"), "{address}");
    TcpStream::connect(address.as_str().unwrap()).unwrap();
}

pub fn the_drawer_and_the_headings_hide_nothing(it: &mut Crowd) {
    it.visit(&format!("checkouts?port={}", it.contested));
    it.page.evaluate("scrollTo(0, 0)");
    it.page.until(&is_uncovered(".flagged:last-child .why"));
    it.visit("map");
    it.page.evaluate("scrollTo(0, 900)");
    it.page.until("scrollY > 800");
    it.page.until(&is_uncovered(".columns"));
}

pub fn every_view_is_accessible_in_both_themes_and_at_420_px(it: &mut Crowd) {
    let routes = [
        ("checkouts".into(), ".checkout"),
        ("map".into(), ".cells .port[data-state=ok]"),
        ("ports".into(), ".ports .holder"),
        ("sessions".into(), ".held"),
        ("activity".into(), ".log"),
        ("policy".into(), ".findings"),
        (format!("sessions?port={}", it.contested), "#drawer .timeline"),
        (format!("sessions?checkout={}", it.worktrees[ABANDONED].display()), "#drawer .problem"),
        ("checkouts?q=no-such-thing".to_owned(), ".empty"),
    ];
    let mut faults = Vec::new();
    for (size, theme) in [(NARROW, "light"), (WIDE, "dark"), (WIDE, "light")] {
        it.resize(size);
        it.page.step(json!(["theme", theme]));
        for (route, content) in &routes {
            it.visit(route);
            it.page.see(content, "");
            it.page.evaluate("scrollTo(0, 0)");
            let found = [it.page.evaluate(CLIPPED), it.page.step(json!(["violations"]))];
            let found = found.iter().flat_map(|it| it.as_array().unwrap());
            faults.extend(found.map(|fault| format!("{route}, {theme}, {size:?}: {fault}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
