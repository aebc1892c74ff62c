//! The preloads, in each way that the three languages open a socket.

use berth_tests::{assert_contains, eventually, read, write};
use nix::sys::signal::{Signal, kill};

use super::*;

/// Each program listens on 3000, connects to 3000, and prints the ports of both sockets.
const PROGRAMS: &[(&str, &str, &str)] = &[
    ("node", "a.cjs", "const net = require('net'), s = net.createServer().listen('3000'), { port } = s.address();
        const c = net.connect(3000, 'localhost', () => { console.log(port, c.remotePort); process.exit() })"),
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
    ("python", "a.py", "import socket\ns = socket.create_server(('', 3000))\n\
        print(s.getsockname()[1], socket.create_connection(('localhost', 3000)).getpeername()[1])"),
    ("python", "b.py", "import asyncio\nfrom streams import main\nasyncio.run(main())"),
    ("python", "c.py", "import uvloop\nfrom streams import main\nuvloop.run(main())"),
    ("ruby -w", "a.rb", "require 'socket'; s = TCPServer.new('127.0.0.1', 3000)
        puts \"#{s.addr[1]} #{TCPSocket.new('localhost', '3000').peeraddr[1]}\""),
    ("ruby -w", "b.rb", "require 'socket'; s = Socket.tcp_server_sockets('127.0.0.1', 3000)[0]
        puts \"#{s.local_address.ip_port} #{Socket.tcp('127.0.0.1', 3000, connect_timeout: 5).remote_address.ip_port}\""),
];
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

/// `actor` with the variables that `run` gives a command in `checkout`, and no berth in between.
fn with_preloads<'a>(actor: Actor<'a>, checkout: &Path) -> Actor<'a> {
    let listing = actor.berth(checkout, "run --no-claim -- env").ok();
    let variables = listing.lines().filter_map(|line| line.split_once('='));
    let preloads =
        variables.filter(|(name, _)| ["NODE_OPTIONS", "PYTHONPATH", "RUBYOPT"].contains(name));
    preloads.fold(actor, |actor, (name, value)| actor.with(name, value))
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn each_way_to_listen_and_connect_gets_the_real_port_and_says_so_once() {
    let machine = machine();
    let shop = shop(&machine);
    let (human, port) = (with_preloads(servers::human(&machine), &shop), machine.port(1, 0, 0));
    for (runtime, file, _) in PROGRAMS {
        let outcome = human.sh(&shop, &format!("{runtime} {file}")).run().expect(0);
        assert_eq!(outcome.stdout, format!("{port} {port}\n"), "{file}");
        let processes = if *file == "cluster.cjs" { 2 } else { 1 };
        let note = format!("berth: 3000 is moved to {port} in this checkout\n");
        assert_eq!(outcome.stderr, note.repeat(processes), "{file}");
    }
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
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
    let human = with_preloads(servers::human(&machine), &shop);
    let _server = human.sh(&shop, "exec python embedded.py").spawn();
    human.berth(&shop, "wait --role web --http /").ok();
    let real = format!("curl -sS localhost:{}", machine.port(1, 0, 0));
    assert_eq!(human.sh(&shop, &real).ok(), "granian");
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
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
    let human = servers::human(&machine)
        .with("HOME", home.display())
        .with("BERTH_STATE_DIR", state.display())
        .with("BERTH_POLICY", policy.display())
        .with("NODE_OPTIONS", format!("--require {}/own.cjs", own.display()))
        .with("PYTHONPATH", own.display())
        .with("RUBYOPT", format!("-r{}/own.rb", own.display()));
    let port = machine.port(1, 0, 0);
    let said: Vec<_> =
        simplest().map(|line| command(&human, &shop, Way::Shell, &line).run().stdout).collect();
    human.berth(&shop, "daemon stop").ok();
    assert_eq!(said, vec![format!("own\n{port} {port}\n"); 3]);
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn with_the_daemon_hung_stopped_or_uninstalled_a_program_serves_as_it_would_without_berth() {
    let machine = machine();
    let shop = shop(&machine);
    let human = with_preloads(servers::human(&machine), &shop);
    let each_serves = |cwd: &Path, expected: &str| {
        for line in simplest() {
            let outcome = human
                .sh(cwd, &line.replace(" a.", &format!(" {}/a.", shop.display())))
                .run()
                .expect(0);
            assert_eq!(
                (outcome.stdout.as_str(), outcome.stderr.as_str()),
                ("3000 3000\n", expected),
                "{line}"
            );
        }
    };
    each_serves(&machine.home, "");
    let daemon = machine.daemon_pid().unwrap();
    kill(daemon, Signal::SIGSTOP).unwrap();
    each_serves(&shop, "berth: the server on 3000 is not isolated: berthd does not answer\n");
    kill(daemon, Signal::SIGKILL).unwrap();
    eventually("the daemon's end", || machine.daemon_pid().is_none());
    each_serves(&shop, "");
    std::fs::remove_dir_all(machine.state()).unwrap();
    each_serves(&shop, "");
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn a_process_asks_nothing_until_it_opens_a_socket_and_then_once_a_second() {
    let machine = machine();
    let shop = shop(&machine);
    let human = with_preloads(servers::human(&machine), &shop);
    human.berth(&shop, "daemon stop").ok();
    human.berth(&shop, "ls").env("BERTH_LOG", "debug").ok();
    let asked = || {
        let log = read(machine.state().join("berthd.log"));
        log.lines()
            .filter(|it| {
                it.contains("started") && (it.contains("/v1/connect") || it.contains("/v1/bind"))
            })
            .count()
    };
    human
        .sh(&shop, "node -e 'require(\"http\")' && python -c 'import socket' && ruby -rsocket -e 0")
        .ok();
    assert_eq!(asked(), 0);
    for script in [
        "node -e 'for (let i = 0; i < 200; i++) require(\"net\").connect(9999).on(\"error\", () => {})'",
        "python -c 'import socket; [socket.socket().connect_ex((\"127.0.0.1\", 9999)) for _ in range(200)]'",
        "ruby -rsocket -e '200.times { TCPSocket.new(\"127.0.0.1\", 9999) rescue nil }'",
    ] {
        let (before, started) = (asked(), std::time::Instant::now());
        human.sh(&shop, script).ok();
        let most = started.elapsed().as_secs() as usize + 1;
        assert!(
            (1..=most).contains(&(asked() - before)),
            "{script} asked {} times",
            asked() - before
        );
    }
}

#[test]
#[ignore = "needs root, zsh, fish and .ci/programs/servers"]
fn a_shell_has_the_preloads_exactly_while_it_is_in_an_isolated_checkout() {
    let machine = machine();
    let (human, shop, blog) =
        (servers::human(&machine), machine.project("shop"), machine.project("blog"));
    write(shop.join("package.json"), r#"{"scripts": {"dev": "vite"}}"#);
    for (shell, start) in [
        ("bash", "eval \"$(berth shell-init bash)\""),
        ("zsh", "eval \"$(berth shell-init zsh)\""),
        ("fish", "berth shell-init fish | source"),
    ] {
        let show = "sh -c 'echo \"${PORT-none} ${RUBYOPT-none}\"'";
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
        let [web, blogs] = [1, 2].map(|project| machine.port(project, 0, 0));
        let expected = format!(
            "{web} none\nnone {ours}\nnone {ours} -W0\n{blogs} -W0\nnone {ours} -W0\n{web} -W0\n"
        );
        assert_eq!(said, expected, "{shell}");
    }
    assert_contains(human.berth(&blog, "run -- sh -c 'echo ${NODE_OPTIONS-none}'").ok(), "none");
}
