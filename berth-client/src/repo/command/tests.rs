use std::ffi::OsString;
use std::fs;

use berth_tools::Runtime;
use tempfile::TempDir;

use super::Analysis;
use super::server::{Barrier, PreloadObstacle};

fn analyse(files: &[(&str, &str)], line: &str) -> Analysis {
    let root = TempDir::new().unwrap();
    for (path, text) in files {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    let command: Vec<OsString> = shlex::split(line).unwrap().into_iter().map(Into::into).collect();
    Analysis::of(&command, root.path())
}

/// Each server's name, and the port that it takes without berth.
fn usual_ports(files: &[(&str, &str)], line: &str) -> String {
    let servers = analyse(files, line).servers;
    let ports = servers.iter().filter_map(|it| Some(format!("{}:{}", it.name, it.port()?.number?)));
    ports.collect::<Vec<_>>().join(" ")
}

const WORKSPACE: [(&str, &str); 5] = [
    ("package.json", r#"{"workspaces": ["apps/*", "!apps/old"]}"#),
    ("turbo.json", r#"{"tasks": {"dev": {}}}"#),
    ("apps/a/package.json", r#"{"name": "@x/a", "scripts": {"dev": "next dev -p 3005"}}"#),
    ("apps/b/package.json", r#"{"name": "b", "scripts": {"dev": "flask run"}}"#),
    ("apps/old/package.json", r#"{"name": "old", "scripts": {"dev": "vite"}}"#),
];

#[test]
fn a_workspaces_runner_starts_the_members_that_it_selects() {
    for (line, expected) in [
        ("turbo run dev", "next:3005 flask:5000"),
        ("npm run dev --workspaces", "next:3005 flask:5000"),
        ("pnpm --filter './apps/*' dev", "next:3005 flask:5000"),
        ("turbo dev --filter=@x/a", "next:3005"),
        ("turbo b#dev", "flask:5000"),
    ] {
        assert_eq!(usual_ports(&WORKSPACE, line), expected, "{line}");
    }
    assert_eq!(analyse(&WORKSPACE, "turbo dev -F b...").unread_runner, Some("turbo"));
}

#[test]
fn a_procfiles_ports_follow_its_lines_behind_a_script() {
    let script = "#!/usr/bin/env sh\nif ! gem list foreman -i --silent; then\n  gem install foreman\n\
                  fi\n# Rails' default\nexport PORT=\"${PORT:-3000}\"\nexec foreman start -f Procfile.dev \"$@\"\n";
    let procfile = "css: bin/rails tailwindcss:watch\n# a comment\nweb: bin/rails server\njs: vite";
    let files = [("bin/dev", script), ("Procfile.dev", procfile), ("Procfile", "a: next start")];
    assert_eq!(usual_ports(&files, "bin/dev"), "rails:3100 vite:5173");
    assert_eq!(usual_ports(&files, "sh bin/dev web -p 4000"), "rails:4100");
    assert_eq!(usual_ports(&files, "honcho start -f Procfile.dev web"), "rails:5000");
    assert_eq!(usual_ports(&files, "foreman start"), "next:5000");
}

#[test]
fn what_a_preload_cannot_reach_is_recorded() {
    use PreloadObstacle::{Option, Runtime as Of, Variable};
    for (line, expected) in [
        ("npx vite", None),
        ("sh -c 'NODE_OPTIONS=\"$NODE_OPTIONS --x\" node a.js'", None),
        ("python3 -u a.py", None),
        ("turbo dev -F @x/a", None),
        ("go run .", Some(Of(Some(Runtime::Native)))),
        ("bunx --bun vite", Some(Of(Some(Runtime::Bun)))),
        ("deno run -A a.ts", Some(Of(Some(Runtime::Deno)))),
        ("mystery", Some(Of(None))),
        ("python3 -uI -m http.server", Some(Option("-I"))),
        ("env RUBYOPT=-w puma", Some(Variable("RUBYOPT", Barrier::Overwritten(None)))),
        ("turbo dev -F b", Some(Variable("PYTHONPATH", Barrier::DroppedBy("turbo")))),
    ] {
        assert_eq!(analyse(&WORKSPACE, line).servers[0].preload_obstacle(), expected, "{line}");
    }
}

#[test]
fn a_shell_script_that_has_a_tools_name_is_read() {
    let files = [("scripts/serve", "#!/bin/sh\nhugo server"), ("bin/rails", "#!/usr/bin/env ruby")];
    assert_eq!(usual_ports(&files, "scripts/serve"), "hugo:1313");
    assert_eq!(usual_ports(&files, "bin/rails s"), "rails:3000");
}
