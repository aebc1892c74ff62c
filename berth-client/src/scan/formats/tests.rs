//! Each format as people write it: what is a listener, and what only looks like one.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// Each port with its line, in order of port.
fn found(name: &str, text: &str) -> Vec<(u16, usize)> {
    let (file, mut findings) = (Path::new("/repo").join(name), Findings::default());
    reader_for(&file).unwrap()(text, &mut Notes { file: &file, findings: &mut findings }).unwrap();
    let listeners = findings.listeners.iter();
    let mut found: Vec<_> =
        listeners.flat_map(|it| it.ports.clone().map(|port| (port, it.place.line))).collect();
    found.sort_unstable();
    found.dedup();
    found
}

#[track_caller]
fn check(name: &str, cases: &[(&str, &[u16])]) {
    for (text, expected) in cases {
        let ports: Vec<u16> = found(name, text).into_iter().map(|(port, _)| port).collect();
        assert_eq!(ports, *expected, "{text}");
    }
}

#[test]
fn commands_give_the_ports_of_servers() {
    let cases: &[(&str, &[u16])] = &[
        ("vite --port 3001", &[3001]),
        ("echo --port 1234&&next dev -p3002|tee log", &[3002]),
        ("cross-env PORT=3003 DB_PORT=5432 node .", &[3003]),
        ("next dev --port=${PORT:-3004}", &[3004]),
        (r#"concurrently "vite --port 3005" 'wait-on tcp:9 && serve -l 3006'"#, &[3005, 3006]),
        ("NODE_OPTIONS='--inspect=0.0.0.0:9230 --max-old-space-size=4096' nuxt", &[9230]),
        ("wrangler dev --port 8788 --inspector-port 9231", &[8788, 9231]),
        ("gunicorn app -w 4 -b 0.0.0.0:8001 --timeout 120", &[8001]),
        ("python manage.py runserver 0:8002", &[8002]),
        ("python3 -m http.server 8003; php -S localhost:8004", &[8003, 8004]),
        ("java -Dserver.port=8005 -jar a.jar --spring.redis.port=6379", &[8005]),
        ("docker run -e PORT=80 -p 127.0.0.1:8006:80 -p 81 app --port 82", &[8006]),
        ("kubectl port-forward svc/db 8007:5432", &[8007]),
        ("storybook dev -p 6006 --no-open", &[6006]),
        ("http-server ./cypress -p 3007", &[3007]),
        ("start-test 'serve -p 3008' 3008 cypress", &[3008]),
        ("dotenv -e .env -- psql -p 5432; A=1 npx --yes lt --port 3000", &[]),
        ("celery -b redis://localhost:6379/0; locust --host http://localhost:8000", &[]),
        ("puma -b tcp://0.0.0.0:3009", &[3009]),
        ("redis-server --port 6380", &[6380]),
        ("rails s -p $PORT # was -p 3000", &[]),
        ("npx kill-port --port 3000; psql -p 5432; redis-cli -p 6379; mkdir -p 2024", &[]),
        ("sudo -u postgres psql -p 5432; timeout 5 ssh -p 2222 a; pnpm exec psql -p 5432", &[]),
        ("until pg_isready -p 5432; do sleep 1; done; node . --port 3010", &[3010]),
        (
            "coverage run manage.py runserver 3011; yarn docker run -p 3012:80 a -p 81",
            &[3011, 3012],
        ),
        ("docker compose -p 2024 exec web rails s -p 3000", &[]),
        ("cli --db-port 5432 --report 2024 --viewport 1280 --port 70000 -p 4", &[]),
    ];
    for (command, ports) in cases {
        check("Procfile.dev", &[(&format!("# old: a --port 1\nweb: {command}"), ports)]);
    }
}

#[test]
fn scripts_take_values_from_config_and_nothing_else_counts() {
    let package = r#"{
      "config": {"port": 4100, "unused_port": 4101},
      "proxy": "http://localhost:5000",
      "scripts": {"dev": "vite --port $npm_package_config_port", "odd": 3}
    }"#;
    assert_eq!(found("package.json", package), [(4100, 4)]);
}

#[test]
fn variables_give_a_server_s_port_but_not_a_client_s() {
    check(
        ".env.local",
        &[
            ("PORT=3000\nexport API_PORT='3001'\nVITE_PORT=3002 # dev", &[3000, 3001, 3002]),
            ("BASE=3003\nAPP_PORT=${BASE}\nAPP_HOST=shop.test", &[3003]),
            ("LISTEN_ADDR=127.0.0.1:3004\nHTTP_ADDR=:3005\nCORE_ADDR=core:1", &[3004, 3005]),
            ("BILLING_PORT=3006\nSEARCH_PORT=7700\nSEARCH_HOST=localhost", &[3006]),
            ("DB_PORT=5432\nPGPORT=5432\nREDIS_PORT=6379\nMAIL_PORT=2525\nMYSQL8_PORT=1", &[]),
            ("API_PORT=443\nAPI_HOST=api.example.com\nNEXT_PUBLIC_WS_PORT=3007", &[]),
            ("SES_PORT=587\nSESSIONS_PORT=6379\nFLUENTD_PORT=24224\nHTTPS_PORT=443", &[443]),
            ("URL=http://localhost:3000\nSUPPORT=2024\n#PORT=1\nPORT=", &[]),
        ],
    );
}

#[test]
fn a_js_config_gives_its_servers_ports_however_it_is_put() {
    check(
        "vite.config.mts",
        &[
            (
                "export default { server: { port: 3000 }, 'preview': { port: 4_000 } }",
                &[3000, 4000],
            ),
            (
                "defineConfig(({ mode }) => { return { server: { port: +env.P || 3001 } } })",
                &[3001],
            ),
            ("x({ server: { port: parseInt(process.env.PORT ?? '3002', 10) } })", &[3002]),
            ("const port: number = Number(e.P) || 3003\nx({ server: { port } })", &[3003]),
            ("const { PORT = 3004 } = env; x({ server: { port: PORT as number } })", &[3004]),
            ("const server = { port: 3005 }\nexport default { server }", &[3005]),
            ("const P = { a: 3006, b: 1 }; x({ server: { ...(y && { port: P.a }) } })", &[3006]),
            ("x({ server: { port: e.CI === '1' ? 3007 : 3008 } })", &[3007, 3008]),
            ("x({ server: { hmr: { port: 3009, clientPort: 443 } } })", &[3009]),
            ("let a: string\nconst b = 3011\nx({ server: { port: b } })", &[3011]),
            ("config.server.port = 3010", &[3010]),
            ("x({ server: { proxy: { '/a': { target: { port: 8080 } } } } })", &[]),
            ("x({ define: { server: { port: 1 } }, plugins: [y({ port: 2 })] })", &[]),
            (
                "// server: { port: 1 }\nx({ a: 'server: { port: 2 }', server: { port: 3 + n } })",
                &[],
            ),
            ("const a = b, b = a; x({ server: { port: a, ...a } })", &[]),
        ],
    );
    let astro = "export default defineConfig({
        server: ({ command }) => ({ port: command === 'dev' ? 4321 : 4000 }),
        vite: { preview: { port: 4400 } },
    })";
    assert_eq!(found("astro.config.mjs", astro), [(4000, 2), (4321, 2), (4400, 3)]);
    let next = "module.exports = { images: { remotePatterns: [{ port: '9000' }] } }";
    assert_eq!(found("next.config.js", next), []);
}

#[test]
fn spring_gives_its_servers_in_every_profile() {
    let yaml = "server:\n  port: ${PORT:${http:8081}}\nspring:\n  version: @project.version@\n  \
                redis: {port: 6379}\n---\nmanagement.server:\n  port: 8082\n---\nserver.port: 0";
    assert_eq!(found("application-dev.yml", yaml), [(8081, 2), (8082, 8)]);
    check(
        "application.properties",
        &[
            ("#server.port=1\nserver.port = 8083 \nspring.mail.port=25", &[8083]),
            ("shop.port=8084\nserver.port=${shop.port}\nmanagement.server.port=-1", &[8084]),
            ("server.port=\"8086\"", &[8086]),
            ("server.port=${server.port:8085}", &[8085]),
        ],
    );
}

#[test]
fn puma_gives_what_it_binds() {
    check(
        "config/puma.rb",
        &[
            ("threads 5, 5\nport        ENV.fetch(\"PORT\") { 3000 } # or 1", &[3000]),
            ("port(ENV.fetch('PORT', 3001), '::')", &[3001]),
            ("bind \"tcp://0.0.0.0:#{ENV['PORT'] || 3002}\"\nbind 'unix:///a/1.sock'", &[3002]),
            (
                "tls = ENV.fetch('TLS', '3003').to_i\nssl_bind '127.0.0.1',\n  tls, { a: 1 }",
                &[3003],
            ),
            ("bind 'tcp://[::1]:3004?backlog=2048'", &[3004]),
            ("# port 1\n=begin\nport 2\n=end\nport ENV['PORT'] if workers > 3", &[]),
        ],
    );
}

#[test]
fn mise_gives_variables_and_tasks() {
    let mise = r#"[env]
PORT = 3000
API_PORT = "{{ get_env(name='API_PORT', default='3001') }}"
PGPORT = 5432
[tasks]
docs = "mkdocs serve -a localhost:3002"
[tasks.dev]
run = """
echo starting
uvicorn app \
  --port 3003
"""
"#;
    assert_eq!(found(".mise.local.toml", mise), [(3000, 2), (3001, 3), (3002, 6), (3003, 10)]);
    check("mise.toml", &[("vars.p = 3004\ntasks.a = 'vite --port {{ vars.p }}'", &[3004])]);
}

#[test]
fn tools_give_only_their_own_keys() {
    let wrangler = "[dev]\nport = 8788\n[vars]\nport = 1";
    assert_eq!(found("wrangler.toml", wrangler), [(8788, 2)]);
    check("wrangler.jsonc", &[(r#"{/* a */ "dev": {"inspector_port": 9230,},}"#, &[9230])]);
    let supabase = "[db]\nport = 1\n[db.pooler]\nenabled = false\nport = 2\n\
                    [inbucket]\nsmtp_port = 3\n[auth.email.smtp]\nport = 587";
    check("supabase/config.toml", &[(supabase, &[1, 3])]);
    let devcontainer = r#"{"forwardPorts": [1, "db:2"], "appPort": ["3:80", 4],
        "runArgs": ["-p", "5:80", "--publish=6:80"], "portsAttributes": {"7": {}}}"#;
    check(".devcontainer.json", &[(devcontainer, &[1, 2, 3, 4, 5, 6])]);
    let angular = r#"{"projects": {"a": {"architect": {"serve": {"options": {"port": 4300}}}}}}"#;
    check("angular.json", &[(angular, &[4300])]);
}

#[test]
fn launch_settings_leave_out_the_inside_of_containers() {
    let settings = r#"{
      "iisSettings": {"iisExpress": {"applicationUrl": "http://localhost:1/", "sslPort": 0}},
      "profiles": {
        "a": {"applicationUrl": "https://*:2; http://[::1]:3", "launchUrl": "http://localhost:9"},
        "b": {"environmentVariables": {"ASPNETCORE_URLS": "http://+:4", "Api": "http://a:9"}},
        "c": {"commandName": "Docker", "httpPort": 5,
              "environmentVariables": {"ASPNETCORE_HTTP_PORTS": "8080"}}
      }
    }"#;
    check("launchSettings.json", &[(settings, &[1, 2, 3, 4, 5])]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn junk_yields_only_numbers_that_it_holds(
        name in "Procfile|puma\\.rb|vite\\.config\\.js|\\.env|application\\.properties",
        text in "(server|\\.|port|PORT|web| 3000 |const a|a|é| -p |\\$\\{|[-=:,?|(){}'\"# \n])*",
    ) {
        let (file, mut findings) = (Path::new("/repo").join(name), Findings::default());
        let _ = reader_for(&file).unwrap()(&text, &mut Notes { file: &file, findings: &mut findings });
        prop_assert!(findings.listeners.iter().all(|it| it.ports == (3000..=3000)));
    }
}
