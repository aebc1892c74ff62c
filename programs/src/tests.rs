use crate::*;

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn default_port(line: &str) -> Option<u16> {
    resolve(&words(line))?.tool?.server()?.default_port
}

#[test]
fn a_row_is_found_by_program_and_verb_behind_any_wrapper() {
    assert_eq!(default_port("vite --mode preview"), Some(5173));
    assert_eq!(default_port("A=1 sudo -u me npx -y vite@8 preview"), Some(4173));
    assert_eq!(default_port("timeout 5 uv run python3.12 -u -m http.server"), Some(8000));
    assert_eq!(default_port("php8.2 artisan serve"), Some(8000));
    for line in ["vite build", "vite --help", "vitest", "php artisan migrate", "python -c vite"] {
        assert_eq!(default_port(line), None, "{line}");
    }
}

#[test]
fn a_projects_own_code_is_not_taken_for_a_tool_of_the_same_name() {
    for line in ["node serve.js", "cargo run -- serve", "go run ./postgres", "python -m serve"] {
        assert_eq!(default_port(line), None, "{line}");
    }
    assert_eq!(process_name("node", &["node", "/shop/serve.js"]), "serve.js");
}

#[test]
fn a_watcher_is_not_named_after_the_file_that_it_watches() {
    for line in [
        "node /a/node_modules/.bin/tsx watch a.ts",
        "node /a/node_modules/.bin/../tsx/dist/cli.mjs a.ts",
    ] {
        assert_eq!(process_name("node", &words(line)), "tsx");
    }
}

#[test]
fn a_port_is_read_from_the_tools_own_flag_or_operand() {
    for line in [
        "vite --port 1 --port=4321",
        "flask run -p4321",
        "mkdocs serve -a [::1]:4321",
        "puma -b tcp://0.0.0.0:4321",
        "php -S localhost:4321 router.php",
        "django-admin runserver --verbosity 2 0:4321",
    ] {
        let words = words(line);
        let call = resolve(&words).unwrap();
        let given = call.tool.unwrap().given_port(call.arguments).unwrap();
        assert_eq!(port_in(given.value), Some(4321), "{line}");
        assert!(call.arguments[given.index].ends_with(given.value), "{line}");
    }
}

#[test]
fn a_host_is_kept_unless_a_shell_fills_it_in() {
    let hosts = ["tcp://[::1]:1", ":1", "0.0.0.0:${PORT:-1}", "${PORT:-1}", "$HOST:1", "1"];
    assert_eq!(hosts.map(host_in), [Some("[::1]"), Some(""), Some("0.0.0.0"), None, None, None]);
}

#[test]
fn a_config_is_known_by_the_end_of_its_path() {
    let config = Config { files: Names("vite.config.* supabase/config.toml"), keys: Names::NONE };
    assert!(config.is_for("a/vite.config.ts") && config.is_for("/a/supabase/config.toml"));
    assert!(!config.is_for("config.toml") && !config.is_for("my-vite.config.ts"));
}

#[test]
fn a_process_gets_the_name_that_people_know() {
    for (name, argv, known) in [
        ("MainThread", &["node", "/a/node_modules/.bin/vite", "--port", "1"][..], "vite"),
        ("MainThread", &["node", "--watch", "/a/server.js", "--token", "x"], "server.js"),
        ("node", &["node", "/a/node_modules/.pnpm/x/node_modules/@nuxt/cli/dev.mjs"], "nuxt"),
        ("node", &["node", "/a/node_modules/storybook/dist/bin/core.js", "dev"], "storybook"),
        ("MainThread", &["node", "-e", "secret"], "node"),
        ("node", &["node", "--unknown", "user:secret"], "node"),
        ("next-server (v1", &["next-server (v16.1.0)"], "next"),
        ("ruby3.1", &["puma 5.6.5 (tcp://0.0.0.0:9292) [shop/a]"], "puma"),
        ("python3", &["/v/bin/python3", "manage.py", "runserver"], "django"),
        ("python3", &["python3", "-m", "http.server"], "http.server"),
        ("php8.2", &["php", "-S", "localhost:1"], "php"),
        ("nginx", &["nginx: master process"], "nginx"),
        ("sshd", &[], "sshd"),
    ] {
        assert_eq!(process_name(name, argv), known);
    }
}

#[test]
fn the_port_change_is_the_flag_or_the_edit() {
    let port_change =
        |line| port_change("", &words(line), 7).map(|it| it.to_string()).unwrap_or_default();
    assert_eq!(port_change("node /a/.bin/vite"), "start it with `--port 7`");
    assert_eq!(port_change("gunicorn -b 0.0.0.0:80 a:b"), "start it with `--bind 0.0.0.0:7`");
    assert_eq!(port_change("node react-scripts start"), "start it with `PORT=7`");
    assert!(
        port_change("node src/server.js")
            .starts_with("make server.js listen on `process.env.PORT`")
    );
    assert_eq!(port_change("celery flower"), "start it with `--port=7`");
    assert_eq!(port_change("./mvnw spring-boot:run"), "start it with `SERVER_PORT=7`");
    assert_eq!(port_change("./mystery"), "");
}
