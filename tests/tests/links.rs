//! Every link in the documentation leads to a file of the repository, and to a heading in it.

use std::path::Path;

use berth_tests::{files_under, read, workspace};
use pulldown_cmark::{BrokenLink, Event, Options, Parser, Tag, TagEnd};

#[test]
fn every_link_in_the_documentation_resolves() {
    let mut pages = files_under(&workspace().join("docs"));
    pages.retain(|page| page.extension().is_some_and(|it| it == "md"));
    assert!(!pages.is_empty(), "the documentation was not found");
    pages.extend(["README.md", "CHANGELOG.md", "SECURITY.md"].map(|it| workspace().join(it)));
    let faults = Vec::from_iter(pages.iter().flat_map(|page| {
        broken_links(page).into_iter().map(move |link| format!("{}: {link}", page.display()))
    }));
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn a_missing_file_heading_or_definition_is_found() {
    let directory = tempfile::tempdir().unwrap();
    let page = directory.path().join("page.md");
    let text = "# Leave out `berth run`, too\n\n\
        [a](#leave-out-berth-run-too) [b](page.md) [c](https://example.com) `[d](code.md)`\n\
        [e](gone.md) [f](page.md#gone) ![g](gone.png) [`a/gone.rs`]";
    std::fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["gone.md", "page.md#gone", "gone.png", "`a/gone.rs`"]);
}

fn broken_links(page: &Path) -> Vec<String> {
    let text = read(page);
    // A path in brackets is meant as a link, so one with no definition is kept, and fails.
    let undefined = |link: BrokenLink| {
        link.reference.contains('/').then(|| (link.reference.to_string().into(), "".into()))
    };
    let events =
        Parser::new_with_broken_link_callback(&text, Options::ENABLE_TABLES, Some(undefined));
    let links = events.filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    links.filter(|link| !resolves(page, link)).map(|link| link.to_string()).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.into() } else { page.with_file_name(path) };
    link.contains("://")
        || (target.exists()
            && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)))
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let (mut anchors, mut words) = (Vec::new(), String::new());
    for event in Parser::new(&read(page)) {
        match event {
            Event::Start(Tag::Heading { .. }) => words.clear(),
            Event::Text(text) | Event::Code(text) => words.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = words.to_lowercase().replace(' ', "-");
                anchor.retain(|it| it.is_alphanumeric() || "-_".contains(it));
                anchors.push(anchor);
            }
            _ => {}
        }
    }
    anchors
}
