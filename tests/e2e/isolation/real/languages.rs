//! A server in each language, on a number that no scan could find, in three checkouts at once.

use berth_tests::{assert_contains, bin_dir, write};

use super::*;

/// Each server listens on 7000 + 7 × 11, and answers with the text of the file `where`.
const NUMBER: u16 = 7077;

const NODE: &str = "require('http').createServer((_, reply) =>
    reply.end(require('fs').readFileSync('where'))).listen(7000 + 7 * 11)";
const BUN: &str =
    "Bun.serve({ port: 7000 + 7 * 11, fetch: () => new Response(Bun.file('where')) })";
const DENO: &str =
    "Deno.serve({ port: 7000 + 7 * 11 }, () => new Response(Deno.readTextFileSync('where')))";
const PYTHON: &str = "from http.server import *
HTTPServer(('', 7000 + 7 * 11), SimpleHTTPRequestHandler).serve_forever()";
const GEVENT: &str = "from gevent import monkey; monkey.patch_all()
from gevent.pywsgi import WSGIServer
def app(_, start):
    start('200 OK', [])
    return [open('where', 'rb').read()]
WSGIServer(('127.0.0.1', 7000 + 7 * 11), app).serve_forever()";
const RUBY: &str = "require 'webrick'
WEBrick::HTTPServer.new(Port: 7000 + 7 * 11, DocumentRoot: '.').start";
const JAVA: &str = r#"class Server {
    public static void main(String[] arguments) throws Exception {
        var server = com.sun.net.httpserver.HttpServer.create(new java.net.InetSocketAddress(7000 + 7 * 11), 0);
        server.createContext("/", exchange -> {
            var body = java.nio.file.Files.readAllBytes(java.nio.file.Path.of("where"));
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();
    }
}"#;

/// Starts the command in a repository that berth has never met: under `run` in two checkouts at
/// once, and then plainly in a hooked shell in the third.
fn serves_three_checkouts(file: (&str, &str), line: &str) {
    let machine = machine();
    let human = runtimes(&machine);
    let main = machine.repo("shop");
    fill(&main, &[file]);
    let checkouts = unregistered::<3>(&machine, &main);
    let address = format!("localhost:{NUMBER}/where");
    let mut servers =
        Vec::from([0, 1].map(|index| command(&human, &checkouts[index], Way::Run, line).spawn()));
    for server in &servers {
        server.wait_for_output(&format!("port {NUMBER} of this checkout is at http://localhost:"));
    }
    servers.push(command(&human, &checkouts[2], Way::Shell, line).spawn());
    for (checkout, server) in checkouts.iter().zip(&servers) {
        assert_eq!(first_answer(&human, checkout, server, &address), mark(checkout));
    }
    for checkout in &checkouts {
        let moved = command(&human, checkout, Way::Run, &format!("curl -s {address}"));
        assert_eq!(
            [moved.ok(), curl(&human, checkout, &address).ok()],
            [(); 2].map(|()| mark(checkout))
        );
    }
    assert_eq!(human.berth(&checkouts[0], "project list").json()[0]["usual"], json!({}));
    assert_eq!(human.berth(&checkouts[0], "check").json()["summary"]["attention"], 0);
}

macro_rules! languages {
    ($($test:ident: $file:expr, $line:expr;)*) => {$(
        #[test]
        #[ignore = "needs root and .ci/programs/{runtimes,servers}"]
        fn $test() {
            serves_three_checkouts($file, $line);
        }
    )*};
}

languages! {
    node: ("start.cjs", NODE), "node start.cjs";
    bun: ("start.ts", BUN), "bun start.ts";
    deno: ("start.ts", DENO), "deno run --allow-net --allow-read=where start.ts";
    python: ("start.py", PYTHON), "python start.py";
    python_that_ignores_its_environment: ("start.py", PYTHON), "python -I start.py";
    gevent: ("start.py", GEVENT), &format!("env PYTHONPATH={} python start.py", runtime("python").display());
    ruby: ("start.rb", RUBY), "ruby start.rb";
    java: ("Server.java", JAVA), "java -XX:TieredStopAtLevel=1 -Xshare:auto Server.java";
    php: ("start", "exec php -S localhost:$((7000 + 7 * 11))"), "sh start";
}

#[test]
#[ignore = "needs root"]
fn rust() {
    let machine = machine();
    let human = machine.human();
    let checkouts = unregistered::<3>(&machine, &machine.repo("shop"));
    let line = format!("{} serve {NUMBER}", bin_dir().join("berth-puppet").display());
    let start = |(checkout, way): (&PathBuf, Way)| {
        let server = command(&human, checkout, way, &line).spawn();
        server.wait_for_output("listening");
        server
    };
    let servers = Vec::from_iter(checkouts.iter().zip([Way::Run, Way::Run, Way::Shell]).map(start));
    for (checkout, server) in checkouts.iter().zip(&servers) {
        let answer =
            command(&human, checkout, Way::Run, &format!("berth-puppet dial {NUMBER}")).ok();
        assert_eq!(answer.trim(), server.pid.to_string());
    }
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn a_debuggers_port_reaches_the_callers_own_process_and_takes_no_role() {
    let machine = machine();
    let human = servers::human(&machine);
    let checkouts = repository::<3>(&machine, &[("start.cjs", NODE)]);
    let starts = [
        (Way::Run, "node --inspect start.cjs"),
        (Way::Run, "node --inspect=9229 start.cjs"),
        (Way::Shell, "node --inspect start.cjs"),
    ];
    let mut servers = Vec::new();
    for (checkout, (way, line)) in checkouts.iter().zip(starts) {
        let server = command(&human, checkout, way, line).spawn();
        first_answer(&human, checkout, &server, &format!("localhost:{NUMBER}"));
        servers.push(server);
    }
    for checkout in &checkouts {
        let targets = curl(&human, checkout, "127.0.0.1:9229/json").ok();
        assert_contains(targets, format!("file://{}/start.cjs", mark(checkout)));
    }
    let web = human.berth(&checkouts[1], "url").ok();
    assert_eq!(curl(&human, &machine.home, web.trim()).ok(), mark(&checkouts[1]));
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn debugpy_listens_in_each_checkout() {
    let machine = machine();
    let human = servers::human(&machine);
    let checkouts = repository::<2>(&machine, &[("start.py", PYTHON)]);
    let line = "python -m debugpy --listen 5678 start.py";
    for checkout in &checkouts {
        let server = command(&human, checkout, Way::Run, line).spawn();
        first_answer(&human, checkout, &server, &format!("localhost:{NUMBER}/where"));
        let adapter = human.berth(checkout, "wait 5678").json();
        assert_eq!(
            [&adapter["kind"], &adapter["live"]["cwd"]],
            [&json!("dynamic"), &json!(checkout)]
        );
    }
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn a_database_under_run_leaves_the_web_port_alone() {
    let machine = machine();
    let human = servers::human(&machine);
    let checkouts = repository::<2>(&machine, &[]);
    for checkout in &checkouts {
        let redis = command(&human, checkout, Way::Run, "redis-server --save ''").spawn();
        redis.wait_for_output("Ready to accept");
        assert_eq!(human.berth(checkout, "wait --role cache").json()["movedFrom"], 6379);
        let directory = command(&human, checkout, Way::Run, "redis-cli config get dir").ok();
        assert_eq!(directory, format!("dir\n{}\n", mark(checkout)));
    }
    assert_eq!(human.who(&checkouts[0], machine.port(1, 0, 0))["state"], "free");
}

#[test]
#[ignore = "needs root and .ci/programs/{hosts,servers}"]
fn each_app_of_one_pm2_is_in_the_checkout_that_it_was_started_from() {
    let machine = machine();
    let human = servers::human(&machine);
    let checkouts = repository::<2>(&machine, &[("start.cjs", NODE)]);
    let pm2 = workspace().join("target/tools/hosts/node_modules/.bin/pm2").display().to_string();
    // A first start would ask pm2's makers for their latest version.
    write(machine.home.join(".pm2/touch"), "");
    let start = |(index, checkout): (usize, &PathBuf)| {
        command(&human, checkout, Way::Run, &format!("{pm2} start start.cjs --name app{index}"))
            .run();
        human.berth(checkout, &format!("wait {NUMBER}")).run();
    };
    checkouts.iter().enumerate().for_each(start);
    let line = format!("curl -s localhost:{NUMBER}");
    let answers = checkouts.each_ref().map(|it| command(&human, it, Way::Run, &line).run().stdout);
    // pm2's daemon has left every process group that ends with the machine.
    human.command(&machine.home, &pm2).arg("kill").ok();
    assert_eq!(answers, checkouts.each_ref().map(|it| mark(it)));
}
