use proptest::prelude::*;

use super::defaults::System;
use super::edit::{self, Addition};
use super::*;
use crate::domain::properties::seeded;

fn parse(text: &str) -> Policy {
    Policy::parse(text, &System::LINUX).unwrap()
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn numbering(policy: &Policy) -> String {
    format!("{} {} {}", policy.project_max, policy.dynamic, policy.overflow)
}

#[test]
fn defaults_avoid_each_systems_ephemeral_range() {
    assert_eq!(numbering(&parse("")), "21 61000-61999 62000-65535");
    let macos = Policy::parse("", &System::MACOS).unwrap();
    assert_eq!(numbering(&macos), "29 40000-41999 42000-48999");
}

#[test]
fn defaults_step_aside_for_explicit_keys() {
    for (text, expected) in [
        ("reserved.ranges = ['49152-65535']", "21 32000-32767 6464-9999"),
        ("scheme.base = 20000", "11 61000-61999 62000-65535"),
        ("pools.dynamic = '62000-62999'", "21 62000-62999 63000-65535"),
        ("pools.overflow = '20000-29999'", "9 61000-61999 20000-29999"),
        ("projects.a.P = 25", "25 61000-61999 62000-65535"),
    ] {
        assert_eq!(numbering(&parse(text)), expected, "{text}");
    }
}

#[test]
fn the_default_file_means_what_no_file_means() {
    let spelled = parse(&edit::spelled_out(&parse("")));
    assert_eq!(format!("{spelled:?}"), format!("{:?}", parse("")));
}

#[test]
fn a_problem_names_its_line() {
    for (text, line, cause) in [
        ("[scheme]\nbase = \n", 2, ""),
        ("[scheme]\n\nbase = 70000", 3, "70000 is not a port"),
        ("[scheme]\nbase\u{a0}= 1", 2, "no-break space"),
        ("[pools]\ndynamic = “1-2”", 2, "curly quotes"),
        ("[projects.a]\nP = 1\n[projects.a]", 3, "`[projects.a]` repeats"),
        ("[pools]\nttl_hours = '8'", 2, "expected a number"),
        ("[pools]\ndynamic = '9-1'", 2, "not a range"),
        ("[scheme]\nworktree_max = 12", 2, "at most 9"),
        ("[projects.a]\nP = 1\n[projects.b]\nP = 1", 4, "both have P = 1"),
        ("[projects.a]\nP = 99", 2, "past 65535"),
        ("[projects.a]\nextras = { x = 2 }", 2, "both have the offset 2"),
        ("[projects.a]\nextras = { mail_ui = 10 }", 2, "MAIL_UI_PORT"),
        ("[projects.a.env]\n'A B' = 'x'", 2, "environment variable"),
    ] {
        let problem = Policy::parse(text, &System::LINUX).unwrap_err();
        assert_eq!(problem.line, Some(line), "{problem}");
        assert!(problem.message.contains(cause), "{problem}");
    }
}

#[test]
fn unknown_keys_and_roles_are_warnings() {
    let policy = parse("[pools]\nttl = 1\n[projects.a]\nenv = { URL = '{apy}' }");
    let expected = [
        "line 2: unknown key `pools.ttl` is ignored",
        "line 4: URL is not set: `apy` is no role or extra of a",
    ];
    assert_eq!(policy.warnings, expected);
}

#[test]
fn an_edit_keeps_comments_order_and_line_endings() {
    let before =
        "\u{feff}# mine\r\n[projects.z]\r\nP = 2 # two\r\n\r\n[pools]\r\n# ttl_hours = 1\r\n";
    let addition = Addition { number: Some(1), ..Addition::default() };
    let after = edit::add(before, &name("a"), &addition).unwrap();
    assert_eq!(after, format!("{before}\r\n[projects.a]\r\nP = 1\r\n"));
}

#[test]
fn a_list_of_several_lines_keeps_each_comment_beside_its_port() {
    let addition = Addition { declared: Port::new(3).into_iter().collect(), ..Addition::default() };
    for comma in [",", ""] {
        let before = format!("[projects.a]\ndeclared = [\n    1, # db\n    2{comma} # redis\n]\n");
        let after = "[projects.a]\ndeclared = [\n    1, # db\n    2, # redis\n    3,\n]\n";
        assert_eq!(edit::add(&before, &name("a"), &addition).unwrap(), after);
    }
}

#[test]
fn likely_mistakes_are_warnings() {
    for (text, warning) in [
        ("projects.a.path = '/x'\nprojects.b.path = '/x'", "line 2: a has this path too"),
        ("shared.s.owner = 'a'", "line 1: no project is named a"),
        ("shared.s.ports.x = 1\nshared.t.ports.y = 1", "line 2: 1 is already x in s"),
        (
            "pools.dynamic = '11500-11600'\nprojects.a.P = 1",
            "line 2: the block of a overlaps a pool",
        ),
    ] {
        assert_eq!(parse(text).warnings, [warning]);
    }
}

#[test]
fn an_edit_works_in_any_style_of_table() {
    let addition = Addition { extras: vec![(name("admin"), 11)], ..Addition::default() };
    for text in [
        "projects = { a = { extras = { x = 10 } } }",
        "projects.a.extras.x = 10",
        "[projects.a.extras]\nx = 10",
        "[projects]\na = { P = 1 }",
    ] {
        for project in [name("a"), name("b")] {
            let policy = parse(&edit::add(text, &project, &addition).unwrap());
            assert_eq!(policy.project(&project).unwrap().extras["admin"], 11, "{text}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_note_or_path_reads_back(text in "(?s).{0,40}", start in "(# a\r\n)?") {
        let (note, path) = (Some(text.clone()), Some(text));
        let addition = Addition { note: note.clone(), path: path.clone(), ..Addition::default() };
        let policy = parse(&edit::add(&start, &name("a"), &addition).unwrap());
        prop_assert_eq!((&policy.projects[0].note, &policy.projects[0].path), (&note, &path));
    }

    #[test]
    fn any_numbers_give_a_problem_or_a_numbering_that_decodes(base in 1u16.., p: u8, max: u8) {
        let text = format!("scheme = {{ base = {base}, project_max = {max} }}\nprojects.a.P = {p}");
        if let Ok(policy) = Policy::parse(&text, &System::LINUX) {
            let decoded = Decoded { p, w: 0, r: 0 };
            prop_assert_eq!(policy.decode(policy.encode(decoded).unwrap()), Some(decoded));
        }
    }
}
