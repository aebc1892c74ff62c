//! The rows of the table of tools that say they were run, each checked against the real program.
//! Isolation is off, so that only the row's flag or variable can move the server.

use std::collections::BTreeSet;
use std::net::TcpStream;

use berth_programs::{Evidence, resolve};
use berth_tests::{Machine, assert_contains, eventually, fill, private_network};

use berth_tests::servers::{self, bound_address};

type Files<'a> = &'a [(&'a str, &'a str)];

/// Declares a test for each command, which is run in a repository that has the files.
macro_rules! servers {
    ($($test:ident: $command:literal, $files:expr;)*) => {
        const COMMANDS: &[&str] = &[$($command),*];
        $(
            #[test]
            #[ignore = "needs root and .ci/programs/servers"]
            fn $test() {
                listens_on_the_claimed_port($command, $files);
            }
        )*
    };
}

const PAGE: Files = &[("index.html", "<p>shop</p>"), ("dist/index.html", ""), ("src/index.js", "")];
const ASGI: Files = &[("app.py", "import fastapi\napp = fastapi.FastAPI()")];
const WSGI: Files = &[("app.py", "import flask\napp = flask.Flask('shop')")];
const RACK: (&str, &str) = ("config.ru", "run ->(_) { [200, {}, []] }");
const WORKER: Files = &[
    (
        "wrangler.toml",
        "name = 'a'\nmain = 'a.js'\ncompatibility_date = '2025-01-01'\n[dev]\nport = 8790",
    ),
    ("a.js", "export default { fetch: () => new Response('') }"),
];

servers! {
    vite: "vite", &[("vite.config.mjs", "export default { server: { port: 5180 } }")];
    vite_preview: "vite preview", PAGE;
    vitest: "vitest --ui --watch --open=false", &[("a.test.js", "")];
    next: "next dev", &[("pages/index.js", "export default () => null")];
    astro: "astro dev", &[("src/pages/index.astro", "")];
    rsbuild: "rsbuild dev", PAGE;
    rspack: "rspack preview", &[PAGE[1], ("rspack.config.js", "module.exports = {}")];
    webpack: "webpack-cli serve --mode development", PAGE;
    webpack_dev_server: "webpack-dev-server --mode development", PAGE;
    wrangler: "wrangler dev", WORKER;
    wrangler_pages: "wrangler pages dev dist", PAGE;
    http_server: "http-server", PAGE;
    serve: "serve --no-clipboard", PAGE;
    eleventy: "eleventy --serve", PAGE;
    storybook: "storybook dev --ci --no-version-updates", &[
        ("package.json", r#"{"type": "module"}"#),
        (".storybook/main.js", "export default { stories: ['../*.stories.js'], framework: '@storybook/html-vite' }"),
        ("a.stories.js", "export default { title: 'A' }; export const A = { render: () => 'a' }"),
    ];
    django: "django-admin runserver --pythonpath . --settings shop", &[
        ("shop.py", "DEBUG = True\nSECRET_KEY = 'a'\nROOT_URLCONF = 'shop'\nurlpatterns = []"),
    ];
    flask: "flask run", WSGI;
    fastapi: "fastapi dev app.py", ASGI;
    uvicorn: "uvicorn app:app", ASGI;
    gunicorn: "gunicorn app:app", &[WSGI[0], ("gunicorn.conf.py", "bind = '127.0.0.1:8010'")];
    hypercorn: "hypercorn app:app", ASGI;
    daphne: "daphne app:app", ASGI;
    waitress: "waitress-serve app:app", WSGI;
    granian: "granian --interface asgi app:app", ASGI;
    python_http_server: "python3 -m http.server", PAGE;
    jupyter: "jupyter lab --allow-root --no-browser", &[];
    jupyter_server: "jupyter-server --allow-root", &[];
    mkdocs: "mkdocs serve", &[("mkdocs.yml", "site_name: a\ndev_addr: 127.0.0.1:8010"), ("docs/index.md", "")];
    sphinx: "sphinx-autobuild docs out", &[("docs/conf.py", ""), ("docs/index.rst", "")];
    puma: "puma", &[RACK, ("config/puma.rb", "port 3000")];
    rackup: "rackup", &[RACK];
    jekyll: "jekyll serve", &[("_config.yml", "port: 4010")];
    php: "php -S localhost:8000", PAGE;
    hugo: "hugo server", &[("config.toml", "title = 'a'")];
    caddy: "caddy file-server", PAGE;
    memcached: "memcached --user root --listen 127.0.0.1", &[];
    redis: "redis-server redis.conf", &[("redis.conf", "port 6380\nbind 127.0.0.1")];
}

fn listens_on_the_claimed_port(command: &str, files: Files<'_>) {
    // Some of these open a second port, which stays on its number.
    private_network();
    let machine = Machine::new();
    let (human, shop) = (servers::human(&machine), machine.project_without_isolation("shop"));
    servers::link_packages(&machine);
    fill(&shop, files);
    let port = machine.port(1, 0, 0);
    let server = human.berth(&shop, &format!("run -- {command}")).spawn();
    bound_address(&human, &shop, &server, port);
    // Some servers listen for an instant to try a port, and `wait` looks twice.
    human.berth(&shop, "wait --role web").ok();
    eventually("a connection", || TcpStream::connect(("localhost", port)).is_ok());
}

#[test]
fn a_row_says_that_it_was_run_exactly_if_it_has_a_test_here() {
    let row = |command: &&str| {
        let words: Vec<&str> = command.split(' ').collect();
        format!("{:?}", resolve(&words).unwrap().tool.unwrap())
    };
    let tested: BTreeSet<String> = COMMANDS.iter().map(row).collect();
    for tool in berth_programs::all() {
        let is_tested = tested.contains(&format!("{tool:?}"));
        assert_eq!(tool.evidence == Evidence::Run, is_tested, "{}", tool.name);
    }
}

#[test]
#[ignore = "needs .ci/programs/servers"]
fn a_server_on_loopback_stays_there() {
    let machine = Machine::new();
    let (human, shop) = (servers::human(&machine), machine.project("shop"));
    fill(&shop, &[WSGI[0], RACK, ("config/puma.rb", "bind 'tcp://127.0.0.1:9292'")]);
    fill(&shop, &[("Makefile", "dev:\n\tgunicorn app:app")]);
    let port = machine.port(1, 0, 0);
    for line in [
        "-- gunicorn app:app",
        "-- make dev",
        "--no-claim -- gunicorn app:app",
        "--role web -- gunicorn app:app",
        "--role web -- make dev",
        "--role web -- sh -c 'gunicorn app:app'",
        "-- puma",
    ] {
        let server = human.berth(&shop, &format!("run {line}")).spawn();
        assert_contains(bound_address(&human, &shop, &server, port), "127.0.0.1");
        server.stop();
        eventually("the server's end", || human.who(&shop, port)["live"].is_null());
    }
}
