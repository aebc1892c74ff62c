use std::ffi::OsString;
use std::fs;
use std::path::Path;

use berth_proto::Port;
use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::trace::{Finding, Trace};
use crate::testing::seeded;

const VITE: &str = "--port 7 --strictPort";

fn package(directory: &Path, name: &str, scripts: &Value) {
    fs::create_dir_all(directory).unwrap();
    let manifest = json!({"name": name, "scripts": scripts});
    fs::write(directory.join("package.json"), format!("\u{feff}{manifest}\r\n")).unwrap();
}

/// A workspace whose `dev` script is `dev`.
fn workspace(dev: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    let scripts = json!({"dev": dev, "start": "vite", "serve": "vite", "build": "vite build"});
    package(root.path(), "shop", &scripts);
    package(&root.path().join("apps/admin"), "@shop/admin", &json!({"dev": "astro dev"}));
    root
}

fn words(line: &str) -> Vec<OsString> {
    shlex::split(line).unwrap().into_iter().map(Into::into).collect()
}

fn finding(dev: &str, line: &str) -> Finding {
    Trace::of(&words(line), workspace(dev).path()).finding
}

/// The command as it is run on port 7.
fn placed(dev: &str, line: &str) -> Vec<OsString> {
    let mut command = words(line);
    if let Finding::Server(placement) = finding(dev, line) {
        placement.apply(&mut command, Port::new(7).unwrap());
    }
    command
}

#[track_caller]
fn assert_adds(dev: &str, line: &str, added: &str) {
    assert_eq!(placed(dev, line), words(&format!("{line} {added}")), "{line}, where dev is {dev}");
}

#[test]
fn each_server_gets_its_own_flags() {
    for (line, added) in [
        ("vite", VITE),
        ("vite --mode build ./site", VITE),
        ("vite preview --strictPort", "--port 7"),
        ("react-router dev", VITE),
        ("astro dev", "--port 7"),
        ("ng serve shop", "--port 7"),
        ("rsbuild", "--port 7"),
        ("expo start --web", "--port 7"),
        ("storybook dev", "--port 7 --exact-port"),
        ("docusaurus start", "--port 7"),
        ("wrangler pages dev public", "--port 7"),
        ("uvicorn app:app --workers 2", "--port 7"),
        ("flask --app shop run", "--port 7"),
        ("python3.12 -u manage.py runserver --verbosity 2", "7"),
        ("python -m http.server --bind ::1", "7"),
    ] {
        assert_adds("", line, added);
    }
}

#[test]
fn what_does_not_serve_or_reads_port_is_left_alone() {
    for line in [
        "vite build",
        "vite --mode dev build",
        "vite --help",
        "vitest",
        "npm run build",
        "npm install vite",
        "pnpm add vite",
        "npm run missing",
        "astro check",
        "wrangler pages deploy",
        "flask --app run shell",
        "python manage.py migrate",
        "echo vite",
        "next dev",
    ] {
        assert_eq!(finding("", line), Finding::Nothing, "{line}");
    }
}

#[test]
fn wrappers_are_seen_through() {
    for line in [
        "npx -y vite@8",
        "npx -p vite vite",
        "pnpm exec vite",
        "pnpm vite",
        "yarn vite",
        "bunx --bun vite",
        "npm exec -- vite",
        "env -u A B=1 cross-env C=2 vite",
        "dotenv -e .env.local -- vite",
        "node --no-warnings node_modules/vite/bin/vite.js",
    ] {
        assert_adds("", line, VITE);
    }
    assert_adds("", "npm exec vite", &format!("-- {VITE}"));
    assert_adds("", "yarn exec vite", &format!("-- {VITE}"));
    assert_adds("", "uv run --with flask flask run", "--port 7");
    assert_adds("", "poetry run python -m uvicorn app:app", "--port 7");
}

#[test]
fn each_package_manager_gets_the_separators_that_it_swallows() {
    for (dev, line, separators) in [
        ("vite", "npm run dev", "--"),
        ("vite", "npm --silent start", "--"),
        ("vite", "npm run dev -- --host", ""),
        ("vite", "pnpm dev", ""),
        ("vite", "yarn dev", ""),
        ("vite", "bun run dev", ""),
        ("FOO=1 vite", "npm run dev", "--"),
        ("echo 'a; b' && vite build && vite preview > log 2>&1", "npm run dev", "--"),
        ("turbo build && wait-port -p 5432 && vite", "npm run dev", "--"),
        ("npm run serve", "npm run dev", "-- --"),
        ("npm run serve --", "npm run dev", "--"),
        ("npm run serve", "pnpm dev", "--"),
        ("npm run serve", "yarn dev", "-- --"),
        ("pnpm serve", "npm run dev", "--"),
    ] {
        assert_adds(dev, line, &format!("{separators} {VITE}"));
    }
}

#[test]
fn flags_go_where_the_server_reads_them() {
    assert_eq!(placed("vite", "pnpm dev -- x"), words(&format!("pnpm dev {VITE} -- x")));
    let script = "cd apps/admin && npm run dev";
    let expected = words(&format!("sh -ec '{script} -- --port 7' name"));
    assert_eq!(placed("", &format!("sh -ec '{script}' name")), expected);
}

#[test]
fn a_workspace_member_is_found_by_path_or_name() {
    let root = workspace("npm run dev -w @shop/admin");
    for line in [
        "npm run dev",
        "npm run dev --workspace=apps/admin",
        "npm --prefix apps/admin run dev",
        "pnpm --filter admin dev",
        "pnpm -C apps/admin run dev",
        "yarn workspace @shop/admin dev",
        "bun run --cwd apps/admin dev",
    ] {
        let trace = Trace::of(&words(line), root.path());
        assert!(matches!(trace.finding, Finding::Server(_)), "{line}");
        assert_eq!(trace.directory, root.path().join("apps/admin"), "{line}");
    }
}

#[test]
fn pnpm_can_ask_for_the_workspaces_own_script() {
    let root = workspace("turbo dev");
    fs::write(root.path().join("pnpm-workspace.yaml"), "").unwrap();
    let trace = Trace::of(&words("pnpm -w dev"), &root.path().join("apps/admin"));
    assert_eq!(trace.finding, Finding::Runner("turbo".into()));
}

#[test]
fn a_typed_port_stays() {
    for line in [
        "vite --port 3000",
        "vite --port=3000",
        "flask run -p3000",
        "npm run dev -- --port 3000",
        "npm run dev --port=3000",
        "yarn dev --port 3000",
        "env PORT=3000 next dev",
        "sh -c 'vite --port 3000'",
        "python manage.py runserver 0.0.0.0:3000",
        "python -m http.server 3000",
    ] {
        let found = finding("vite --port 4000", line);
        assert!(matches!(&found, Finding::Typed(it) if it.port() == Port::new(3000)), "{line}");
    }
}

#[test]
fn a_scripts_port_is_overruled_only_where_that_is_safe() {
    assert_adds("vite --port 3000", "pnpm dev", VITE);
    assert_adds("next dev -p 3000", "pnpm dev", "--port 7");
    assert_adds("PORT=3000 astro dev", "pnpm dev", "--port 7");
    assert_eq!(finding("astro dev --port ${PORT:-3000}", "pnpm dev"), Finding::Nothing);
    for dev in ["astro dev --port 3000", "cross-env PORT=3000 node .", "django runserver 3000"] {
        assert_eq!(finding(dev, "pnpm dev"), Finding::Hardcoded(Port::new(3000).unwrap()), "{dev}");
    }
}

#[test]
fn what_no_flag_can_reach_is_named() {
    for dev in ["vite | tee log", "vite & node api", "(vite)", "vite # ui", "sh -c vite", "vite --"]
    {
        assert!(matches!(finding(dev, "npm run dev"), Finding::OutOfReach(_)), "{dev}");
    }
    for (dev, runner) in [
        ("turbo run dev", "turbo"),
        ("npx nx serve shop", "nx"),
        ("concurrently 'vite' 'node api'", "concurrently"),
        ("pnpm -r dev", "pnpm"),
        ("pnpm --filter './apps/*' dev", "pnpm"),
        ("npm run dev --workspaces", "npm"),
    ] {
        assert_eq!(finding(dev, "npm run dev"), Finding::Runner(runner.into()), "{dev}");
    }
}

#[test]
fn compose_is_known_by_any_of_its_names() {
    assert_eq!(finding("", "docker-compose up"), Finding::Compose(1));
    assert_eq!(finding("", "env A=1 docker --context x compose up"), Finding::Compose(6));
    assert_eq!(finding("", "podman compose"), Finding::Compose(2));
    assert_eq!(finding("", "docker run compose"), Finding::Nothing);
}

#[test]
fn a_script_that_calls_itself_is_given_up_on() {
    assert_eq!(finding("npm run dev; npm run dev", "npm run dev"), Finding::Nothing);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn placing_a_flag_keeps_every_word_in_order(
        dev in r#"((vite|npm run|serve|sh -c|--|&&|[;|#'"(é]|--port|1) ){0,5}"#,
        line in "((npm run|yarn|env|sh -c|dev|vite|--|-w|-p|=) ){1,4}",
    ) {
        let after = placed(&dev, &line);
        let mut after = after.iter().map(|word| word.to_str().unwrap());
        for word in line.split_whitespace() {
            prop_assert!(after.any(|it| it.starts_with(word)));
        }
    }
}
