//! The programs that are no servers themselves: they start one, or talk to one.

use crate::Client::{Plain, Probe, TestRunner};
use crate::Environment::{DroppedWith, DroppedWithout};
use crate::Runtime::{Bun, Deno, Native, Node, Python, Ruby};
use crate::row::{client, interpreter, runner, second, tool, wrapper};
use crate::{Kind, Names, Second, Tasks, Tool};

const INSPECT: &str = "--inspect --inspect-brk --inspect-wait";

const NODE_INSPECTOR: Second =
    second("inspector", 9229).opened_by(INSPECT).variable("NODE_OPTIONS", "--inspect-port={port}");

const NODE_VALUED: &str = "-r --require --import --loader --experimental-loader --env-file \
    --env-file-if-exists --conditions -C --watch-path --inspect-port --title --tsconfig";

const UV_VALUED: &str = "--with -w --with-editable --with-requirements --from --python -p \
    --project --package --extra --group --only-group --no-group --env-file --index --directory";

#[rustfmt::skip]
pub const ROWS: &[Tool] = &[
    interpreter("node nodejs", Node, "-e --eval -p --print --run --test -v --version")
        .valued(NODE_VALUED).seconds(&[NODE_INSPECTOR])
        .packages("express fastify koa hono elysia @hapi/hapi @apollo/server @nestjs/core"),
    interpreter("tsx ts-node ts-node-dev", Node, "-e --eval -p --print --test").only(&["watch", ""])
        .valued(NODE_VALUED).seconds(&[NODE_INSPECTOR]),
    interpreter("nodemon", Node, "-x --exec").valued("-w --watch -e --ext -i --ignore -d --delay -r")
        .seconds(&[NODE_INSPECTOR]),
    interpreter("python", Python, "-c -V --version").valued("-W -X"),
    interpreter("ruby", Ruby, "-e -v --version").valued("-I -r -C"),
    interpreter("php", Native, "-r -v --version").valued("-d -c"),
    interpreter("deno", Deno, "").only(&["run", "serve"]).valued("-c --config --port")
        .seconds(&[second("inspector", 9229).opened_by(INSPECT)]),
    interpreter("java", Native, "-version").valued("-cp -classpath --class-path -p --module-path")
        .compiles(),
    interpreter("cargo", Native, "").only(&["run", "r"]).valued("-p --package --bin --features -F")
        .compiles().marked_by("Cargo.toml").started_with("cargo run").packages("axum actix-web rocket warp"),
    interpreter("go", Native, "").only(&["run"]).valued("-tags -ldflags -C")
        .compiles().marked_by("go.mod").started_with("go run ."),

    tool("sh bash zsh dash", Kind::Shell).valued("-o"),
    tool("npm", Kind::PackageManager)
        .valued("--prefix -C --workspace -w --loglevel --package --script-shell"),
    tool("pnpm yarn", Kind::PackageManager)
        .valued("--dir -C --cwd --filter -F --package --reporter --loglevel --env-file"),
    tool("bun", Kind::PackageManager).on(Bun).valued("--cwd --filter -F --env-file")
        .complains(&[" in use?"]),
    tool("docker-compose podman-compose", Kind::Compose),
    tool("docker", Kind::Engine).valued("--context -c --host -H --config --log-level -l")
        .complains(&["is already allocated", "ports are not available"]),
    tool("podman nerdctl", Kind::Engine).valued("--log-level --connection -c --url"),

    wrapper("env").valued("-u --unset -C --chdir").directory("-C --chdir")
        .environment(DroppedWith(Names("-i --ignore-environment -"))),
    wrapper("sudo doas").valued("-u --user -g --group -D --chdir").directory("-D --chdir")
        .environment(DroppedWithout(Names("-E --preserve-env"))),
    wrapper("cross-env exec time nohup nice setsid caffeinate").valued("-n"),
    wrapper("command").valued("-v -V"),
    wrapper("timeout").valued("-s --signal -k --kill-after").after_operands(1),
    wrapper("dotenv env-cmd").valued("-e -v -f --file").separated(),
    wrapper("dotenvx doppler infisical op").only(&["run"]).separated(),
    wrapper("mise").only(&["exec", "x"]).separated(),
    wrapper("direnv").only(&["exec"]).after_operands(1),
    wrapper("npx pnpx bunx").valued("-p --package"),
    wrapper("uvx").valued(UV_VALUED).directory("--directory"),
    wrapper("uv").only(&["run"]).valued(UV_VALUED).directory("--directory"),
    wrapper("poetry").only(&["run"]).valued("-C --directory -P --project").directory("-C --directory"),
    wrapper("pipenv pdm hatch rye pipx pixi").only(&["run"]).valued("--spec"),
    wrapper("bundle bundler").only(&["exec"]),

    runner("concurrently conc", Tasks::Commands),
    runner("foreman honcho overmind goreman forego nf", Tasks::Procfile).only(&["start", "s"])
        .valued("-f --procfile -p --port -e --env -d --root --app-root -m --formation -c -t"),
    runner("hivemind", Tasks::Procfile),
    runner("make gmake npm-run-all npm-run-all2 run-p run-s turbo nx lerna rush moon wireit mprocs \
        pm2 just task process-compose", Tasks::Elsewhere),
    runner("air watchexec entr reflex cargo-watch modd watchfiles watchmedo", Tasks::Elsewhere),
    runner("mise composer", Tasks::Elsewhere).only(&["run", "run-script", "dev"]),
    runner("deno", Tasks::Elsewhere).only(&["task"]),

    client("nc wait-on wait-port wait-for wait-for-it wait-for-it.sh wait-for.sh await-url \
        detect-port is-port-reachable pg_isready", Probe),
    client("playwright", TestRunner).complains(&["is already used"]),
    client("cypress vitest jest mocha pytest rspec", TestRunner),
    client("psql pg_dump pg_dumpall pg_restore createdb dropdb mysql mysqldump mysqladmin mariadb \
        mongo mongosh mongodump mongorestore mongoimport mongoexport redis-cli valkey-cli \
        pgcli pgbench pg_basebackup mycli mysqlsh sqlcmd clickhouse-client cqlsh flyway liquibase \
        sequelize-auto typeorm-model-generator", Plain),
    client("curl wget ssh scp adb open open-cli xdg-open ngrok lt localtunnel cloudflared untun \
        smee smee-client stripe wscat lighthouse autocannon rsync sftp telnet", Plain),
    client("ps kill lsof fuser fkill kill-port killport", Plain),
    client("tsc tailwindcss postcss sass eslint prettier sidekiq celery", Plain),
    client("react-native", Plain).only(&["run-ios", "run-android"]),
    client("echo printf mkdir cp mv rm touch cat tee tail head grep sed sleep wait trap set true \
        false test [ [[ exit git gem", Plain),
];
