//! macOS's movers, in each way that their five runtimes open a socket.

use std::os::unix::fs::symlink;

use berth_tests::{assert_contains, eventually, read, write};
use nix::sys::signal::{Signal, kill};

use super::*;

/// Each program listens on 3000, connects to 3000, and prints the ports of both sockets.
const PROGRAMS: &[(&str, &str, &str)] = &[
    ("node", "a.cjs", "const net = require('net'), s = net.createServer().listen('3000', () => {
        const c = net.connect(3000, 'localhost', () => { console.log(s.address().port, c.remotePort); process.exit() }) })"),
    ("node", "b.mjs", "import { createServer, get } from 'node:http';
        const s = createServer((_, r) => r.end()).listen(Object.freeze({ port: 3000, host: '127.0.0.1' }), () =>
          get('http://127.0.0.1:3000', (r) => { console.log(s.address().port, r.socket.remotePort); process.exit() }))"),
    ("node", "c.mjs", "import { createServer } from 'node:http';
        const s = createServer((q, r) => r.end(`${q.socket.localPort}`)).listen(3000);
        console.log(s.address().port, await (await fetch('http://localhost:3000')).text()); process.exit()"),
    ("node", "cluster.cjs", "const cluster = require('cluster'), ports = [];
        if (cluster.isWorker) require('net').createServer().listen(3000);
        else for (const _ of [1, 2]) cluster.fork().on('listening', ({ port }) => {
          if (ports.push(port) === 2) { console.log(...ports); cluster.disconnect() } })"),
    ("node", "worker.cjs", "const { Worker, isMainThread } = require('worker_threads'), net = require('net');
        if (isMainThread) new Worker(__filename);
        else { const s = net.createServer().listen(3000), c = net.connect(3000, () => {
          console.log(s.address().port, c.remotePort); c.destroy(); s.close() }) }"),
    ("bun", "own.js", "const s = Bun.serve({ fetch: () => new Response(s.url.port) });
        console.log(String(s.port), await (await fetch('http://localhost:3000')).text()); process.exit()"),
    ("bun", "web.mjs", WEB),
    ("deno run -A", "web.mjs", WEB),
    ("deno run -A", "own.ts", "const s = Deno.serve({ port: 3000, onListen() {} }, () => new Response(s.addr.port));
        console.log(s.addr.port, await (await fetch('http://localhost:3000')).text()); Deno.exit()"),
    ("PYTHONPATH=$PYTHONPATH:$GEVENT python", "green.py", "from gevent import monkey\nmonkey.patch_all()\nimport a"),
    ("python", "a.py", "import socket\ns = socket.create_server(('', 3000))\n\
        print(s.getsockname()[1], socket.create_connection(('localhost', 3000)).getpeername()[1])"),
    ("python", "b.py", "import asyncio\nfrom streams import main\nasyncio.run(main())"),
    ("ruby -w", "a.rb", "require 'socket'; s = TCPServer.new('127.0.0.1', 3000)
        puts \"#{s.addr[1]} #{TCPSocket.new('localhost', '3000').peeraddr[1]}\""),
    ("ruby -w", "b.rb", "require 'socket'; s = Socket.tcp_server_sockets('127.0.0.1', 3000)[0]
        puts \"#{s.local_address.ip_port} #{Socket.tcp('127.0.0.1', 3000, connect_timeout: 5).remote_address.ip_port}\""),
];
const WEB: &str = "import { createServer } from 'node:http';
    const s = createServer((q, r) => q.pipe(r)).listen(3000, '127.0.0.1', async () => {
      const r = await fetch(new Request('http://127.0.0.1:3000', { method: 'POST', body: '3000' }));
      s.on('upgrade', async () => { console.log(new URL(r.url).port, await r.text()); process.exit() });
      new WebSocket('ws://127.0.0.1:3000') })";
const STREAMS: &str = "import asyncio
async def main():
    server = await asyncio.start_server(lambda reader, writer: None, '127.0.0.1', 3000)
    _, writer = await asyncio.open_connection('localhost', 3000)
    print(server.sockets[0].getsockname()[1], writer.get_extra_info('peername')[1])";

fn shop(machine: &Machine) -> PathBuf {
    let shop = super::super::isolated(machine, "shop", "3000 = 'web'");
    PROGRAMS.iter().for_each(|(_, file, text)| write(shop.join(file), text));
    write(shop.join("streams.py"), STREAMS);
    shop
}

/// The first program of each language.
fn simplest() -> impl Iterator<Item = String> {
    PROGRAMS
        .iter()
        .filter(|it| it.1.starts_with("a."))
        .map(|(runtime, file, _)| format!("{runtime} {file}"))
}

fn tools(name: &str) -> PathBuf {
    workspace().join("target/tools").join(name)
}

/// A person who has macOS's movers, and all five runtimes.
fn on_a_mac(machine: &Machine) -> Actor<'_> {
    runtimes(machine)
        .with("BERTH_MOVER", "preloads")
        .with("NO_COLOR", 1)
        .with("GEVENT", runtime("python").display())
        .with("OLD", tools("preloads/old/bin").display())
}

/// `actor` with the variables that load the preloads, and no berth in between.
fn with_preloads<'a>(actor: Actor<'a>, checkout: &Path) -> Actor<'a> {
    let listing = actor.berth(checkout, "run --no-claim -- env").ok();
    let variables = listing.lines().filter_map(|line| line.split_once('='));
    let preloads = variables.filter(|(_, value)| value.contains("/berth-preload/"));
    preloads.fold(actor, |actor, (name, value)| actor.with(name, value))
}

fn run<'a>(human: &'a Actor, checkout: &Path, line: &str) -> Command<'a> {
    human.berth(checkout, "run -- sh -c").arg(line)
}

/// Another checkout of `shop`, which serves 3000 and has the focus.
fn neighbour(machine: &Machine, human: &Actor, shop: &Path) -> Child {
    let linked = machine.worktree(shop, "linked");
    let server = run(human, &linked, "exec python -m http.server 3000").spawn();
    human.berth(&linked, "wait 3000").ok();
    server
}

#[test]
#[ignore = "needs root and the outside programs"]
fn each_way_to_listen_and_connect_is_moved_and_is_shown_the_number_that_it_asked_for() {
    let machine = machine();
    let (human, shop) = (on_a_mac(&machine), shop(&machine));
    let _neighbour = neighbour(&machine, &human, &shop);
    let note = format!(
        "berth: port 3000 of this checkout is at http://localhost:{}\n",
        machine.port(1, 0, 0)
    );
    let others = [
        "$OLD/node a.cjs",
        "$OLD/ruby -w a.rb",
        "$OLD/ruby -w b.rb",
        "bun a.cjs",
        "bun b.mjs",
        "deno run -A a.cjs",
        "deno run -A b.mjs",
    ];
    let lines = PROGRAMS.iter().map(|(runtime, file, _)| format!("{runtime} {file}"));
    let said = |line: String| {
        let outcome = run(&human, &shop, &line).run();
        (outcome.stdout != "3000 3000\n" || outcome.stderr != note)
            .then(|| format!("{line}: {}{}", outcome.stdout, outcome.stderr))
    };
    let wrong = Vec::from_iter(lines.chain(others.map(String::from)).filter_map(said));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs root and the outside programs"]
fn a_number_that_only_a_neighbour_serves_is_refused_as_by_a_closed_port() {
    let machine = machine();
    let (human, shop) = (on_a_mac(&machine), shop(&machine));
    let _neighbour = neighbour(&machine, &human, &shop);
    let net = "require('net').connect(3000, '127.0.0.1').on('error', (it) => console.log(it.code, it.port))";
    fill(
        &shop,
        &[
            ("dial.cjs", net),
            (
                "dial.py",
                "import errno, socket\nprint(errno.errorcode[socket.socket().connect_ex(('127.0.0.1', 3000))], 3000)",
            ),
            (
                "loop.py",
                "import uvloop, asyncio\ntry: uvloop.run(asyncio.open_connection('127.0.0.1', 3000))\n\
            except ConnectionRefusedError: print('ECONNREFUSED 3000')",
            ),
            (
                "dial.rb",
                "require 'socket'; TCPSocket.new('127.0.0.1', 3000) rescue puts \"#{$!.class.name[7..-1]} 3000\"",
            ),
        ],
    );
    for line in [
        "node dial.cjs",
        "bun dial.cjs",
        "deno run -A dial.cjs",
        "python dial.py",
        "python loop.py",
        "ruby dial.rb",
        "$OLD/ruby dial.rb",
    ] {
        assert_eq!(run(&human, &shop, line).ok(), "ECONNREFUSED 3000\n", "{line}");
    }
}

#[test]
#[ignore = "needs root and the outside programs"]
fn a_new_number_in_a_new_worktree_is_moved_by_a_daemon_that_the_preload_starts() {
    let machine = machine();
    let shop = shop(&machine);
    let human = with_preloads(on_a_mac(&machine), &shop);
    for (index, line) in
        simplest().chain(["bun a.cjs", "deno run -A a.cjs"].map(String::from)).enumerate()
    {
        let (linked, file) =
            (machine.worktree(&shop, &format!("new-{index}")), line.rsplit(' ').next().unwrap());
        write(linked.join(file), read(shop.join(file)).replace("3000", "4567"));
        human.berth(&shop, "daemon stop").ok();
        let said = human.sh(&linked, &format!("{line} 2>&1")).at_terminal().run().expect(0).stdout;
        assert_contains(&said, "berth: port 4567 of this checkout is at http://localhost:");
        assert_contains(&said, "4567 4567");
    }
}

#[test]
#[ignore = "needs root and the outside programs"]
fn deno_is_never_made_to_ask_for_a_permission() {
    let machine = machine();
    let (human, shop) = (on_a_mac(&machine), shop(&machine));
    let moved = format!("is at http://localhost:{}", machine.port(1, 0, 0));
    for (flags, expected) in [
        ("--allow-net", "Deno needs `-RWE --allow-net`"),
        ("-R --allow-net=0.0.0.0:3000,localhost:3000", "is not moved"),
        ("-RWE --allow-net", &moved),
        ("-R --allow-net", &moved),
    ] {
        let line = format!("deno run {flags} own.ts 2>&1");
        let said = run(&human, &shop, &line).at_terminal().run().expect(0).stdout;
        assert_contains(&said, expected);
        assert_contains(&said, "3000 3000");
    }
}

#[test]
#[ignore = "needs root and the outside programs"]
fn next_15_is_moved_beside_a_second_require() {
    let machine = machine();
    let (human, shop) = (on_a_mac(&machine), shop(&machine));
    let _neighbour = neighbour(&machine, &human, &shop);
    symlink(tools("preloads/next/node_modules"), shop.join("node_modules")).unwrap();
    fill(
        &shop,
        &[
            ("debugger.cjs", ""),
            ("public/where", "next"),
            ("pages/.keep", ""),
            ("package.json", "{}"),
        ],
    );
    let server = run(&human, &shop, "exec node_modules/.bin/next dev --port 3000")
        .env("NODE_OPTIONS", format!("--require {}/debugger.cjs", shop.display()))
        .spawn();
    let address = format!("localhost:{}/where", machine.port(1, 0, 0));
    assert_eq!(first_answer(&human, &shop, &server, &address), "next");
}

#[test]
#[ignore = "needs root and the outside programs"]
fn storybook_takes_its_moved_port_for_the_one_that_it_asked_for() {
    let machine = machine();
    let (human, shop) = (on_a_mac(&machine), shop(&machine));
    let _neighbour = neighbour(&machine, &human, &shop);
    servers::link_packages(&machine);
    let config =
        "export default { framework: '@storybook/html-vite', stories: ['../*.stories.js'] }";
    fill(&shop, &[(".storybook/main.mjs", config), ("package.json", "{}")]);
    let server =
        run(&human, &shop, "exec storybook dev -p 3000 --exact-port --ci --no-version-updates")
            .spawn();
    let address = format!("localhost:{}/index.json", machine.port(1, 0, 0));
    assert_contains(first_answer(&human, &shop, &server, &address), "entries");
}

#[test]
#[ignore = "needs root and the outside programs"]
fn granian_is_moved_although_its_rust_core_opens_the_socket() {
    let machine = machine();
    let shop = shop(&machine);
    let app = "from granian import Granian
def app(environ, respond):
    respond('200 OK', [])
    return [b'granian']
if __name__ == '__main__':
    Granian('embedded:app', port=3000, interface='wsgi').serve()";
    write(shop.join("embedded.py"), app);
    let human = with_preloads(on_a_mac(&machine), &shop);
    let _server = human.sh(&shop, "exec python embedded.py").spawn();
    human.berth(&shop, "wait --role web --http /").ok();
    let real = format!("curl -sS localhost:{}", machine.port(1, 0, 0));
    assert_eq!(human.sh(&shop, &real).ok(), "granian");
}

#[test]
#[ignore = "needs root and the outside programs"]
fn they_work_from_an_awkward_home_and_keep_the_persons_own_settings() {
    let machine = machine();
    let shop = shop(&machine);
    let home = machine.home.join("a \"b\" #{c}: é");
    let state = home.join("long".repeat(30));
    let own = machine.home.join("own");
    fill(
        &own,
        &[
            ("own.cjs", "console.log('own')"),
            ("sitecustomize.py", "print('own')"),
            ("own.rb", "puts 'own'"),
        ],
    );
    let policy = home.join("policy.toml");
    write(&policy, read(machine.policy()).replace("~/", &format!("{}/", machine.home.display())));
    let human = on_a_mac(&machine)
        .with("HOME", home.display())
        .with("BERTH_STATE_DIR", state.display())
        .with("BERTH_POLICY", policy.display())
        .with("NODE_OPTIONS", format!("--require {}/own.cjs", own.display()))
        .with("PYTHONPATH", own.display())
        .with("RUBYOPT", format!("-r{}/own.rb", own.display()));
    let said: Vec<_> = simplest()
        .map(|line| {
            command(&human, &shop, Way::Shell, &format!("{line} 2>&1")).at_terminal().run().stdout
        })
        .collect();
    human.berth(&shop, "daemon stop").ok();
    let note = format!(
        "berth: port 3000 of this checkout is at http://localhost:{}",
        machine.port(1, 0, 0)
    );
    for said in said {
        for line in ["own", &note, "3000 3000"] {
            assert_contains(&said, line);
        }
    }
}

#[test]
#[ignore = "needs root and the outside programs"]
fn a_settled_number_needs_no_daemon_and_an_uninstalled_berth_moves_nothing() {
    let machine = machine();
    let shop = shop(&machine);
    let human = with_preloads(on_a_mac(&machine), &shop);
    let each_is_moved = |cwd: &Path| {
        Vec::from_iter(simplest().map(|line| {
            let line = line.replace(" a.", &format!(" {}/a.", shop.display()));
            let line = format!("PATH=$(dirname $(command -v python)):$(dirname $(command -v node)):/usr/bin; {line} 2>&1");
            let said = human.sh(cwd, &line).at_terminal().run().expect(0).stdout;
            assert_contains(&said, "3000 3000");
            said.contains(&format!("is at http://localhost:{}", machine.port(1, 0, 0)))
        }))
    };
    assert_eq!(each_is_moved(&machine.home), [false; 3]);
    let daemon = machine.daemon_pid().unwrap();
    kill(daemon, Signal::SIGSTOP).unwrap();
    let while_hung = each_is_moved(&shop);
    kill(daemon, Signal::SIGCONT).unwrap();
    assert_eq!(while_hung, [true; 3]);
    as_person(&human, &shop, "focus --none").ok();
    human.berth(&shop, "daemon stop").ok();
    eventually("the switchboard to let go", || std::net::TcpListener::bind("0.0.0.0:3000").is_ok());
    std::fs::remove_dir_all(machine.state().join("bin")).unwrap();
    assert_eq!(each_is_moved(&shop), [false; 3]);
}

#[test]
#[ignore = "needs root, zsh, fish and .ci/programs/servers"]
fn a_shell_has_the_preloads_exactly_while_it_is_in_an_isolated_checkout() {
    let machine = machine();
    let (human, shop, blog) =
        (on_a_mac(&machine), machine.project("shop"), machine.project("blog"));
    write(shop.join("package.json"), r#"{"scripts": {"dev": "vite"}}"#);
    for project in [&shop, &blog] {
        as_person(&human, project, "project add --no-isolate").ok();
    }
    for (shell, start) in [
        ("bash", "eval \"$(berth shell-init bash)\""),
        ("zsh", "eval \"$(berth shell-init zsh)\""),
        ("fish", "berth shell-init fish | source"),
    ] {
        let show = "sh -c 'echo \"${RUBYOPT-none}\"'";
        let steps = [
            "berth project add --isolate >/dev/null 2>&1; _berth_hook",
            "export RUBYOPT=\"$RUBYOPT -W0\"",
            &format!("cd {}", blog.display()),
            &format!("cd {}", shop.display()),
            "berth project add --no-isolate >/dev/null 2>&1; _berth_hook",
        ];
        let script = [start]
            .iter()
            .chain(&steps)
            .map(|step| format!("{step}; {show}\n"))
            .collect::<String>();
        let said = human
            .command(&shop, shell)
            .arg("-c")
            .arg(script)
            .env(berth_proto::rail::OVERRIDE, 1)
            .ok();
        let ours =
            format!("-r{}/.local/share/berth/berth-preload/berth.rb", machine.home.display());
        let expected = format!("none\n{ours}\n{ours} -W0\n-W0\n{ours} -W0\n-W0\n");
        assert_eq!(said, expected, "{shell}");
    }
    assert_contains(human.berth(&blog, "run -- sh -c 'echo ${NODE_OPTIONS-none}'").ok(), "none");
}

#[test]
#[ignore = "needs root and the outside programs"]
fn a_server_that_no_preload_reaches_is_moved_by_its_flag_or_variable_and_its_number_is_routed() {
    let machine = machine();
    let human = on_a_mac(&machine);
    let checkouts = repository::<2>(
        &machine,
        &[
            ("config.toml", "staticDir = 'files'"),
            ("files/.keep", ""),
            ("src/main/resources/application.properties", "server.port=8090"),
        ],
    );
    // Spring Boot and Phoenix cannot be installed here, so these read what their manuals say.
    machine.install("mvn", "exec php -S 127.0.0.1:${SERVER_PORT:-8090} -t files");
    machine.install("mix", "exec php -S 127.0.0.1:${PORT:-4000} -t files");
    for (line, number) in [
        ("php -S localhost:8001 -t files", 8001),
        ("hugo server", 1313),
        ("mvn spring-boot:run", 8090),
        ("mix phx.server", 4000),
    ] {
        let started = checkouts.each_ref().map(|checkout| {
            write(checkout.join("files/where.txt"), mark(checkout));
            command(&human, checkout, Way::Run, line).spawn()
        });
        for (checkout, server) in checkouts.iter().zip(&started) {
            let address = format!("localhost:{number}/where.txt");
            assert_eq!(first_answer(&human, checkout, server, &address), mark(checkout), "{line}");
        }
    }
}

#[test]
#[ignore = "needs root, Go and the outside programs"]
fn a_go_server_is_named_by_check_and_the_remedy_moves_it() {
    let machine = machine();
    let human = on_a_mac(&machine).with("GOCACHE", installed("go-cache").display());
    let [shop] = case(&machine, "go-and-vite");
    let server = command(&human, &shop, Way::Run, "go run .").spawn();
    first_answer(&human, &shop, &server, "localhost:3100/api");
    let said = human.berth(&shop, "check").run().stdout;
    let port = said.split("make it listen on ").nth(1).and_then(|it| it.get(..5)).expect(&said);
    server.stop();
    write(shop.join("main.go"), read(shop.join("main.go")).replace(":3100", &format!(":{port}")));
    let server = command(&human, &shop, Way::Run, "go run .").spawn();
    first_answer(&human, &shop, &server, &format!("localhost:{port}/api"));
    assert_eq!(first_answer(&human, &shop, &server, "localhost:3100/api"), mark(&shop));
}

#[test]
#[ignore = "needs root and the outside programs"]
fn a_container_is_given_its_own_checkouts_port_on_the_host() {
    let machine = machine();
    let (human, shop) = (on_a_mac(&machine), shop(&machine));
    let linked = machine.worktree(&shop, "linked");
    let compose = "services:\n  proxy:\n    image: nginx\n    environment:\n      \
        - APP=${APP:-http://host.docker.internal:3000/a}\n      - OTHER=host.docker.internal:30001\n";
    write(linked.join("compose.yaml"), compose);
    let files = human.berth(&linked, "env --compose-override").json();
    let text = read(files["COMPOSE_FILE"].as_str().unwrap().rsplit(':').next().unwrap());
    let app = format!("${{APP:-http://host.docker.internal:{}/a}}", machine.port(1, 1, 0));
    assert_contains(text, format!("    environment: {}\n", json!({ "APP": app })));
}
