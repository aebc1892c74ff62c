//! Native drivers and the env files of tests, with the movers that macOS has.

use berth_tests::databases::{PASSWORD, installed};
use berth_tests::{Actor, write};

use super::{ITEMS, NAMES, Shop, psql};

fn with_preloads(shop: &Shop) -> Actor<'_> {
    let human = shop.machine.human().with("BERTH_MOVER", "preloads").with("PGPASSWORD", PASSWORD);
    let human = human.with("NODE_PATH", installed("node_modules").display());
    human.with("PYTHONPATH", installed("python").display())
}

#[test]
#[ignore = "needs root, ruby and .ci/programs/data"]
fn with_the_preloads_a_driver_whose_host_is_written_in_code_reaches_the_copy() {
    let shop = Shop::new();
    let human = with_preloads(&shop);
    shop.sql(&shop.linked, "UPDATE items SET name = 'linked'");
    let python = format!(
        "import asyncio, psycopg, psycopg2, sys
async def later(address):
    return await (await (await psycopg.AsyncConnection.connect(address)).execute({NAMES:?})).fetchone()
for address in sys.argv[1:]:
    cursor = psycopg2.connect(address).cursor()
    cursor.execute({NAMES:?})
    print(*cursor.fetchone(), *psycopg.connect(address).execute({NAMES:?}).fetchone())
    print(*asyncio.run(later(address)))"
    );
    let ruby = format!(
        "require 'pg'; ARGV.each {{ |it| puts PG.connect(it).exec({NAMES:?}).getvalue(0, 0) }}"
    );
    let addresses = [
        "host=localhost user=shop",
        "postgres://shop@127.0.0.1:5432/shop",
        "host=/var/run/postgresql/ dbname=shop",
        "host=/nowhere,localhost port=5432 user=shop",
        "host=db.invalid hostaddr=127.0.0.1 user=shop",
    ];
    for (checkout, data, expected) in
        [(&shop.linked, "", "linked"), (&shop.linked, "shared", "main"), (&shop.main, "", "main")]
    {
        for (line, code, each) in
            [("python3 -c", &python, 3), ("ruby -e", &ruby, 1), ("ruby -rpg -e", &ruby, 1)]
        {
            let run = human.berth(checkout, &format!("run -- {line}")).env("BERTH_DATA", data);
            let said = addresses.iter().fold(run.arg(code), |run, it| run.arg(it)).ok();
            let said = Vec::from_iter(said.split_whitespace());
            assert_eq!(said, vec![expected; each * addresses.len()], "{line}");
        }
    }
}

#[test]
#[ignore = "needs root, node, ruby and .ci/programs/data"]
fn with_the_preloads_a_test_suite_gets_the_database_that_its_env_file_names() {
    let shop = Shop::new();
    let (human, linked) = (with_preloads(&shop), &shop.linked);
    shop.original("CREATE DATABASE shop_test OWNER shop");
    shop.postgres.sql(&human, "shop_test", ITEMS);
    for database in ["shop", "shop_test"] {
        psql(&human, linked, database, "UPDATE items SET name = 'copy:' || current_database()")
            .ok();
    }
    write(linked.join(".env"), "OWNER=shop\nDATABASE_URL=postgres://shop@localhost/shop\n");
    write(linked.join(".env.test"), "DATABASE_URL=postgres://${OWNER}@localhost/shop_test\r\n");
    // `psql` has no preload, like Prisma's engine or a Go program.
    write(linked.join("ask"), format!("psql -XAt \"$DATABASE_URL\" -c \"{NAMES}\"\n"));
    let ask = "require('child_process').execSync('sh ask', {env: process.env, stdio: 'inherit'})";
    let load = |file: &str| format!("require('dotenv').config({{path: {file}, quiet: true}});");
    let settings = "import os, pydantic_settings
class Settings(pydantic_settings.BaseSettings, env_file='.env.test'):
    database_url: str
os.environ['DATABASE_URL'] = Settings().database_url
os.system('sh ask')";
    for (name, code) in [
        ("dev.js", load("'.env'") + ask),
        ("suite.js", load("['.env.test', '.env']") + ask),
        ("bare.js", ask.into()),
        ("a.test.js", format!("{} test('it', () => {{ {ask} }})", load("'.env.test'"))),
        (
            "suite.py",
            "import dotenv, os; dotenv.load_dotenv('.env.test'); os.system('sh ask')".into(),
        ),
        ("settings.py", settings.into()),
        ("suite.rb", "require 'dotenv'; Dotenv.load('.env.test', '.env'); system('sh ask')".into()),
        ("package.json", "{}".into()),
    ] {
        write(linked.join(name), code);
    }

    let jest = format!("node {}", installed("node_modules/jest/bin/jest.js").display());
    let hooked = |line: &str| {
        let script = format!("eval \"$(berth shell-init bash)\"\n{line}");
        human.command(linked, "bash").arg("-c").arg(script).ok()
    };
    for line in [
        "node suite.js",
        "node --env-file=.env.test bare.js",
        &jest,
        "python3 suite.py",
        "berth run -- python3 settings.py",
        "ruby suite.rb",
        "berth run -- sh ask test",
        "APP_ENV=test berth run -- sh ask",
    ] {
        assert_eq!(hooked(line), "copy:shop_test\n", "{line}");
    }
    let given = "DATABASE_URL=postgres://localhost/shop?user=shop berth run -- node suite.js";
    for line in ["node dev.js", "berth run -- sh ask", given] {
        assert_eq!(hooked(line), "copy:shop\n", "{line}");
    }
}
