//! The direction of imports in both programs, as `docs/dev/architecture.md` draws it.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use imports::Imports;

/// The top-level modules of a program, from the top down. A module may use only those in the rows
/// below its own.
type Layers = &'static [&'static [&'static str]];

const CLIENT: Layers = &[
    &["commands"],
    &["dashboard", "doctor", "manual"],
    &["agents", "run"],
    &["env", "names", "scan", "visit", "worktree"],
    &["compose"],
    &["context"],
    &["daemon"],
    &["repo"],
    &["term"],
    &["mover", "pattern", "private", "programs"],
];

const DAEMON: Layers = &[
    &["lifecycle", "diagnose"],
    &["api"],
    &["engine"],
    &["keeper", "store", "switchboard"],
    &["observe"],
    &["domain"],
];

#[test]
fn each_layer_of_the_client_uses_only_those_below_it() {
    assert_none(layer_faults(&program("berth-client"), CLIENT));
}

#[test]
fn each_layer_of_the_daemon_uses_only_those_below_it() {
    assert_none(layer_faults(&program("berthd"), DAEMON));
}

#[test]
fn no_sibling_modules_of_the_client_import_each_other_in_a_circle() {
    assert_none(circles(&program("berth-client")));
}

#[test]
fn no_sibling_modules_of_the_daemon_import_each_other_in_a_circle() {
    assert_none(circles(&program("berthd")));
}

/// The movers see what a command starts, so `run` has no need to read the repository for it.
#[test]
fn run_imports_nothing_from_the_scan() {
    let imports = program("berth-client");
    let of_run = imports.iter().filter(|(module, _)| module.first().is_some_and(|it| it == "run"));
    let paths = Vec::from_iter(of_run.flat_map(|(_, paths)| paths).map(|path| path.join("::")));
    assert!(!paths.is_empty(), "the imports of run were not found");
    assert_none(paths.into_iter().filter(|path| path.starts_with("scan")).collect());
}

fn program(package: &str) -> Imports {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src");
    let imports = imports::of_program(|file| std::fs::read_to_string(source.join(file)).ok());
    assert!(imports.values().flatten().count() > 100, "the imports of {package} were not found");
    imports
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

/// Describes each import that does not point down, and each top-level module that has no layer.
fn layer_faults(imports: &Imports, layers: Layers) -> Vec<String> {
    let row_of = |name: &str| layers.iter().position(|row| row.contains(&name));
    let mut faults = BTreeSet::new();
    for (module, paths) in imports {
        let Some(layer) = module.first() else { continue };
        let Some(row) = row_of(layer) else {
            faults.insert(format!("{layer} is in no layer; add it to this test and to the docs"));
            continue;
        };
        for used in paths.iter().filter_map(|path| path.first()).filter(|used| *used != layer) {
            if row_of(used).is_none_or(|used| used <= row) {
                faults.insert(format!("{} uses {used}, which is not below it", module.join("::")));
            }
        }
    }
    faults.into_iter().collect()
}

/// Describes each import between siblings that is part of a circle. What a module's children
/// import counts as the module's own.
fn circles(imports: &Imports) -> Vec<String> {
    let mut uses: BTreeMap<&[String], BTreeSet<&[String]>> = BTreeMap::new();
    for (module, paths) in imports {
        for path in paths {
            let fork = module.iter().zip(path).position(|(ours, theirs)| ours != theirs);
            if let Some(fork) = fork.filter(|fork| imports.contains_key(&path[..=*fork])) {
                uses.entry(&module[..=fork]).or_default().insert(&path[..=fork]);
            }
        }
    }
    let leads_to = |start: &[String], goal: &[String]| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            next.extend(uses.get(module).into_iter().flatten().filter(|it| seen.insert(**it)));
        }
        seen.contains(goal)
    };
    let pairs = uses.iter().flat_map(|(user, used)| used.iter().map(move |used| (user, used)));
    pairs
        .filter(|(user, used)| leads_to(used, user))
        .map(|(user, used)| format!("{} uses {} in a circle", user.join("::"), used.join("::")))
        .collect()
}

/// The rules, tried on small programs that break them.
mod samples {
    use super::*;

    const LAYERS: Layers = &[&["top"], &["absent"], &["left", "right"]];

    fn sample(files: &[(&str, &str)]) -> Imports {
        imports::of_program(|name| files.iter().find(|it| it.0 == name).map(|it| it.1.into()))
    }

    fn faults_of_left(code: &str) -> Vec<String> {
        let program = sample(&[
            ("main.rs", "mod left; mod right; mod top;"),
            ("top.rs", "use crate::{left, right};"),
            ("left.rs", code),
            ("right.rs", ""),
        ]);
        layer_faults(&program, LAYERS)
    }

    #[test]
    fn an_import_from_above_is_found_however_it_is_written() {
        for code in [
            "use crate::top::Item;",
            "use super::top::*;",
            "use crate::{\n    left::{self as me, Own},\n    top::{A, B},\n};",
            "fn f() { crate::top::call::<u8>(); }",
            "#[cfg(test)]\nmod tests {\n}\nuse crate::top;",
        ] {
            assert_eq!(faults_of_left(code), ["left uses top, which is not below it"], "{code}");
        }
    }

    #[test]
    fn a_module_may_use_neither_its_own_row_nor_main() {
        assert_eq!(
            faults_of_left("use crate::{right, run};"),
            ["left uses right, which is not below it", "left uses run, which is not below it"]
        );
    }

    #[test]
    fn comments_and_tests_may_name_anything() {
        let code = "/// See [`crate::top`].\n#[cfg(test)]\nmod tests {\n    use crate::top;\n}";
        assert_none(faults_of_left(code));
    }

    #[test]
    fn a_module_in_no_layer_is_a_fault() {
        let faults = layer_faults(&sample(&[("main.rs", "mod new;"), ("new.rs", "")]), LAYERS);
        assert_eq!(faults, ["new is in no layer; add it to this test and to the docs"]);
    }

    #[test]
    fn a_circle_is_found_through_a_child_and_through_the_parent() {
        let circles_with = |c| {
            circles(&sample(&[
                ("main.rs", "mod m;"),
                ("m/mod.rs", "mod a; mod b; mod c; pub use self::a::Item; struct Shared;"),
                ("m/a.rs", "use super::b;"),
                ("m/b/mod.rs", "mod child;"),
                ("m/b/child.rs", "use super::super::c::Thing;"),
                ("m/c.rs", c),
            ]))
        };
        assert_none(circles_with("use super::Shared;"));
        assert_eq!(
            circles_with("use super::Item;"),
            [
                "m::a uses m::b in a circle",
                "m::b uses m::c in a circle",
                "m::c uses m::a in a circle"
            ]
        );
    }
}
