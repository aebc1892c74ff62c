//! A Rust program that was written against the first release of berth-proto still builds.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use berth_tests::workspace;

/// Each public item of the berth-proto in a source tree, as one line.
fn items(source: &Path) -> BTreeSet<String> {
    let target = workspace().join("target/rustdoc");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["rustdoc", "--quiet", "--locked", "--package", "berth-proto", "--target-dir"]);
    cargo.arg(&target).args(["--", "-Z", "unstable-options", "--output-format", "json"]);
    // Both trees write one file, and cargo would take the other's for fresh.
    let json = target.join("doc/berth_proto.json");
    let _ = std::fs::remove_file(&json);
    assert!(cargo.env("RUSTC_BOOTSTRAP", "1").current_dir(source).status().unwrap().success());
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    api.unwrap().items().map(ToString::to_string).collect()
}

/// The type that a line adds a field or a variant to, if it adds one.
fn owner_of_member(item: &str) -> Option<&str> {
    let path = item.strip_prefix("pub ").filter(|it| it.starts_with("berth_proto::"))?;
    Some(path.split(['(', ' ']).next()?.trim_end_matches(':').rsplit_once("::")?.0)
}

#[test]
#[ignore = "needs .ci/programs/release, and a rustdoc whose JSON the public-api crate reads"]
fn nothing_is_removed_or_changed_and_no_released_type_gains_a_member() {
    let released = items(&workspace().join("target/tools/release-4f164e6/source"));
    let current = items(workspace());
    let lost: Vec<_> = released.difference(&current).collect();
    assert!(lost.is_empty(), "removed or changed: {lost:#?}");

    // Programs build these with every field, and match on every variant.
    let closed: BTreeSet<&str> = released.iter().filter_map(|it| owner_of_member(it)).collect();
    assert!(closed.contains("berth_proto::records::State"), "{closed:#?}");
    let mut gained: Vec<_> = current.difference(&released).collect();
    gained.retain(|item| owner_of_member(item).is_some_and(|owner| closed.contains(owner)));
    assert!(gained.is_empty(), "added to a released type: {gained:#?}");
}
