use std::ffi::OsString;
use std::fs;
use std::path::Path;

use berth_proto::Port;
use berth_proto::ops::Exported;
use berth_proto::records::Variables;
use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::advice::{Advisor, Line};
use super::changes::Changes;
use crate::repo::command::Analysis;
use crate::repo::command::class::{Class, Offer, classify};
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

/// What `berth run` makes of a command on port 7.
struct Outcome {
    command: Vec<OsString>,
    variables: Variables,
    said: String,
}

fn run_in(root: &Path, line: &str) -> Outcome {
    let (mut command, port) = (words(line), Port::new(7).unwrap());
    let analysis = Analysis::of(&command, root);
    let variables = Variables::from([("PORT".into(), "7".into()), ("API_PORT".into(), "8".into())]);
    let offer = Offer { port, role: Some("web"), variables: &variables };
    let classes: Vec<Class> = classify(&analysis.servers, &offer);
    let mut changes = Changes::default();
    for (server, class) in analysis.servers.iter().zip(&classes) {
        changes.move_server(server, class);
        changes.keep_private(server, port);
    }
    changes.apply(&mut command);

    let exported = Exported { checkout: None, registered: false, apps: [].into(), variables };
    let advisor = Advisor { port, role: None, exported: &exported, here: root, records: [].into() };
    let lines = advisor.about(&analysis, &classes).into_iter().map(|line| match line {
        Line::Note(text) => text,
        Line::Warning(text) => format!("warning: {text}"),
    });
    let said = lines.collect::<Vec<_>>().join("\n");
    Outcome { command, variables: changes.variables(|_| None), said }
}

/// Runs `line` in a workspace that also has `files`.
fn run_with(files: &[(&str, &str)], dev: &str, line: &str) -> Outcome {
    let root = workspace(dev);
    for (path, text) in files {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), text).unwrap();
    }
    run_in(root.path(), line)
}

fn placed(dev: &str, line: &str) -> Vec<OsString> {
    run_with(&[], dev, line).command
}

#[track_caller]
fn assert_says(files: &[(&str, &str)], dev: &str, line: &str, expected: &str) {
    let said = run_with(files, dev, line).said;
    assert!(said.contains(expected), "{line}, where dev is {dev}, says:\n{said}");
    assert_eq!(
        said.contains("warning"),
        !expected.contains("is moved") && !expected.contains("unknown whether the"),
        "{said}"
    );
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
        assert_adds("", line, "");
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
        ("FOO=$(git describe --tags) vite", "npm run dev", "--"),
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
        let analysis = Analysis::of(&words(line), root.path());
        assert!(analysis.servers[0].reach.is_some(), "{line}");
        assert_eq!(analysis.directory, root.path().join("apps/admin"), "{line}");
    }
}

#[test]
fn pnpm_can_ask_for_the_workspaces_own_script() {
    let root = workspace("turbo dev");
    fs::write(root.path().join("pnpm-workspace.yaml"), "").unwrap();
    let analysis = Analysis::of(&words("pnpm -w dev"), &root.path().join("apps/admin"));
    assert_eq!(analysis.unread_runner, Some("turbo"));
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
        assert_adds("vite --port 4000", line, "");
        assert_says(&[], "vite --port 4000", line, "you typed, 3000; leave it out to get 7");
    }
}

#[test]
fn a_scripts_port_is_overruled_only_where_that_is_safe() {
    assert_adds("vite --port 3000", "pnpm dev", VITE);
    assert_adds("next dev -p 3000", "pnpm dev", "--port 7");
    assert_adds("PORT=3000 astro dev", "pnpm dev", "--port 7");
    assert_adds("astro dev --port ${PORT:-3000}", "pnpm dev", "");
    assert_says(
        &[],
        "astro dev --port ${PORT:-3000}",
        "pnpm dev",
        "is moved there because package.json:1",
    );
    for dev in ["astro dev --port 3000", "cross-env PORT=3000 node .", "django runserver 3000"] {
        assert_says(&[], dev, "pnpm dev", "written at package.json:1; write ${PORT:-3000} there");
    }
}

#[test]
fn what_no_flag_can_reach_is_named() {
    for dev in ["vite | tee log", "vite & node api", "(vite)", "vite # ui", "sh -c vite", "vite --"]
    {
        assert_adds(dev, "npm run dev", "");
        assert_says(
            &[],
            dev,
            "npm run dev",
            "add `--port $PORT --strictPort` to it at package.json:1",
        );
    }
    for (dev, runner) in [
        ("turbo run dev", "turbo"),
        ("npx nx serve shop", "nx"),
        ("pnpm -r dev", "pnpm"),
        ("pnpm --filter './apps/*' dev", "pnpm"),
        ("npm run dev --workspaces", "npm"),
    ] {
        assert_says(&[], dev, "npm run dev", &format!("cannot pass a port flag through {runner},"));
    }
}

#[test]
fn compose_is_known_by_any_of_its_names() {
    let start = |line| Analysis::of(&words(line), Path::new("/")).compose;
    assert_eq!(start("docker-compose up"), Some(1));
    assert_eq!(start("env A=1 docker --context x compose up"), Some(6));
    assert_eq!(start("podman compose"), Some(2));
    assert_eq!(start("docker run compose"), None);
}

#[test]
fn a_script_that_calls_itself_is_given_up_on() {
    assert_says(&[], "npm run dev; npm run dev", "npm run dev", "unknown whether the command");
}

#[test]
fn a_clients_port_is_not_taken_for_the_servers() {
    let source = [("server.js", "app.listen(process.env.PORT ?? 3000)")];
    for client in [
        "psql -p 5432 -f seed.sql",
        "pg_isready -p 5432",
        "redis-cli -p 6379 ping",
        "mysql --port 3306",
        "ssh -p 2222 -fN db",
        "docker run -d -p 5432 postgres",
        "./unheard-of --port 5432",
    ] {
        let dev = format!("{client} && node server.js");
        assert_says(
            &source,
            &dev,
            "npm run dev",
            "server.js is moved there because server.js:1 reads PORT",
        );
    }
    assert_says(&[], "psql -p 5432", "npm run dev", "unknown whether the command");
}

#[test]
fn a_move_keeps_the_host_that_the_server_had() {
    let adds = |files: &[(&str, &str)], dev, line: &str, added: &str| {
        assert_eq!(run_with(files, dev, line).command, words(&format!("{line} {added}")));
    };
    adds(&[], "", "gunicorn app:app", "--bind 127.0.0.1:7");
    adds(&[("gunicorn.conf.py", "bind = '0.0.0.0:8000'")], "", "gunicorn a:b", "--bind 0.0.0.0:7");
    adds(&[("g.py", "# x\r\nbind = ['[::1]:80']")], "", "gunicorn -c g.py a:b", "--bind [::1]:7");
    adds(&[("gunicorn.conf.py", "bind = 'unix:a.sock'")], "", "gunicorn a:b", "");
    adds(
        &[("config/puma.rb", "bind 'tcp://127.0.0.1:9292'")],
        "",
        "puma",
        "--bind tcp://127.0.0.1:7",
    );
    adds(&[("config/puma.rb", "port 3000")], "", "puma", "--port 7");
    adds(&[("mkdocs.yml", "dev_addr: 0.0.0.0:8001")], "", "mkdocs serve", "--dev-addr 0.0.0.0:7");
    adds(&[], "mkdocs serve -a localhost:1", "pnpm dev", "--dev-addr localhost:7");
    assert_eq!(placed("", "php -S 0.0.0.0:8000 a.php"), words("php -S 0.0.0.0:7 a.php"));
}

#[test]
fn a_variable_moves_a_server_that_no_flag_reaches() {
    let makefile = [("Makefile", "RUN = uv run\ndev: deps\n\t@$(RUN) uvicorn a:b\ndeps:\n\t./x")];
    assert_eq!(run_with(&makefile, "", "make dev").variables["UVICORN_PORT"], "7");
    for dev in ["gunicorn a:b | tee log", "gunicorn a:b & vite"] {
        let set = run_with(&[], dev, "npm run dev").variables;
        assert_eq!(set["GUNICORN_CMD_ARGS"], "--bind=127.0.0.1:7", "{dev}");
    }
}

#[test]
fn a_makefiles_edit_is_written_for_make() {
    for (makefile, expected) in [
        ("dev:\n\thugo server", "1313, its default; add `--port $$PORT` to it at Makefile:2"),
        ("dev:\n\thugo server \\\n -p 81", "Makefile:2; write $${PORT:-81} there"),
        ("PORT := 81\ndev:\n\thugo server -p $(PORT)", "Makefile:1; assign it with `?=` there"),
        (
            "PORT ?= 81\ndev:\n\thugo server -p $(PORT)",
            "is moved there because Makefile:3 reads PORT",
        ),
        ("dev:\n\t$(MAKE) up\nup:\n\thugo server -p $$PORT", "is moved there because Makefile:4"),
        ("include other.mk", "cannot pass a port flag through make"),
    ] {
        assert_says(&[("Makefile", makefile)], "", "make dev", expected);
    }
}

#[test]
fn a_dropped_variable_moves_nothing_but_a_flag_still_does() {
    let source = [("server.js", "const port = process.env.PORT || 3000;\napp.listen(port)")];
    assert_says(&source, "", "sudo node server.js", "sudo drops PORT, so it stays on 3000; write");
    assert_says(&source, "", "env -u PORT node server.js", "drops PORT");
    assert_says(&source, "", "sudo --preserve-env=PORT node server.js", "is moved");
    assert_says(&source, "sudo PORT=$PORT node server.js", "npm run dev", "is moved");
    assert_says(&[], "sudo astro dev --port $PORT", "npm run dev", "is moved");
    assert_adds("", "sudo next dev", "--port 7");
}

#[test]
fn a_port_in_source_or_in_a_config_is_named_with_its_line() {
    for (file, text, line, expected) in [
        (
            "a.js",
            "// listen(1)\nx.listen(3000, f)",
            "node a",
            "3000, which is written at a.js:2; listen",
        ),
        (
            "a.ts",
            "const port: number = 81\nBun.serve({ port, f })",
            "bun a.ts",
            "81, which is written at a.ts:1",
        ),
        (
            "a.py",
            "app.run(debug=True, port=5001)",
            "python3 a.py",
            "5001, which is written at a.py:1",
        ),
        (
            "main.go",
            "http.ListenAndServe(\":8080\", nil)",
            "go run .",
            "listen on `os.Getenv(\"PORT\")`",
        ),
        ("a.py", "p = int(os.environ.get('PORT', 81))\nrun(a, port=p)", "python a.py", "is moved"),
        (
            "vite.config.ts",
            "x({ a: {port: 1},\nserver: { port: 81 } })",
            "sh -c '(vite)'",
            "81, which is written at vite.config.ts:2",
        ),
        (
            "firebase.json",
            r#"{"emulators": {"auth": {"port": 9099}}}"#,
            "firebase emulators:start",
            "9099, which is written at firebase.json:1",
        ),
        (
            "supabase/config.toml",
            "[api]\nport = 54321",
            "supabase start",
            "written at supabase/config.toml:2",
        ),
    ] {
        assert_says(&[(file, text)], "", line, expected);
    }
}

#[test]
fn what_berth_cannot_read_or_has_not_checked_is_unknown() {
    let files =
        [("a.js", "x.listen(settings.port)"), ("go", "#!/bin/sh\ncase $1 in\na) vite;;\nesac")];
    for line in ["node a.js", "./go test", "mvn spring-boot:run", "dotnet run", "mystery"] {
        let outcome = run_with(&files, "", line);
        assert!(outcome.said.contains("it is unknown whether"), "{line}: {}", outcome.said);
        assert_eq!((outcome.command, outcome.variables.len()), (words(line), 0));
    }
}

#[test]
fn a_command_for_one_server_leaves_out_the_port_that_would_keep_it_put() {
    let procfile =
        "a: bin/rails server -p 3000 -e dev\nb: django-admin runserver 8001\nc: node a.js";
    let files = [("Procfile", procfile), ("a.js", "x.listen(81)")];
    for expected in
        ["-- bin/rails server -e dev\n", "-- django-admin runserver\n", "a.js:1; listen on"]
    {
        assert_says(&files, "", "foreman start", expected);
    }
}

#[test]
fn isolation_is_offered_only_where_it_would_help() {
    let files = [("a.js", "x.listen(81)"), ("main.go", "ListenAndServe(\":81\", nil)")];
    let offers = |line| run_with(&files, "", line).said.contains("--isolate");
    assert!(offers("node a.js"));
    for line in ["go run .", "bun a.js", "sudo node a.js", "vite", "vite --port 81", "mystery"] {
        assert!(!offers(line), "{line}");
    }
}

#[test]
fn several_servers_are_moved_only_if_each_has_a_port_of_its_own() {
    let files = [("api.js", "x.listen(process.env.PORT ?? 3001)")];
    let apart = "concurrently -n a,b 'vite --port $PORT' 'PORT=$API_PORT node api.js'";
    assert_says(&files, apart, "npm run dev", "api.js (package.json:1) is moved to 8");
    for dev in ["node api.js & vite", "run-p serve & node api.js", "next dev & node api.js"] {
        assert_says(&files, dev, "npm run dev", "api.js:1 reads PORT, so it takes 7");
    }
    assert_adds("node api.js & vite", "pnpm dev", VITE);
    assert_eq!(
        run_with(&files, "node api.js & redis-server", "pnpm dev").command,
        words("pnpm dev")
    );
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
