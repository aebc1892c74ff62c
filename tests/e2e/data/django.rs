//! A real Django application with a Redis queue, unedited, in three checkouts.

use std::path::{Path, PathBuf};

use berth_tests::databases::{PASSWORD, installed, start_redis};
use berth_tests::{Actor, Command, files_under, workspace, write};

use super::Shop;

const RENAME: &str = "from django.db import migrations
class Migration(migrations.Migration):
    dependencies = [('shop', '0001_initial')]
    operations = [migrations.RunSQL('ALTER TABLE shop_item RENAME TO shop_product')]
";

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Socket,
    Url,
}

fn manage<'a>(human: &'a Actor, checkout: &Path, line: &str) -> Command<'a> {
    human.berth(checkout, &format!("run -- python3 manage.py {line}"))
}

fn python<'a>(human: &'a Actor, checkout: &Path, code: &str) -> Command<'a> {
    manage(human, checkout, "shell --no-imports -c").arg(format!("from shop.jobs import *; {code}"))
}

/// Starts a command in each checkout before it waits for any.
fn at_once<'a>(checkouts: &[PathBuf], command: impl Fn(&Path) -> Command<'a>) -> Vec<String> {
    let running = Vec::from_iter(checkouts.iter().map(|it| command(it).spawn()));
    running.into_iter().map(|child| child.wait().expect(0).stdout.trim().into()).collect()
}

fn runs_in_three_checkouts(form: Form, mover: &str) {
    let shop = Shop::new();
    let (machine, main) = (&shop.machine, &shop.main);
    let protected = format!("--requirepass {PASSWORD}");
    let _redis = start_redis(machine, if form == Form::Url { &protected } else { "" });
    let source = workspace().join("tests/fixtures/django-shop");
    for file in files_under(&source) {
        write(main.join(file.strip_prefix(&source).unwrap()), std::fs::read(&file).unwrap());
    }
    if form == Form::Url {
        let database = format!("DATABASE_URL=postgres://shop:{PASSWORD}@localhost:5432/shop");
        write(
            main.join(".env"),
            format!("{database}\r\nREDIS_URL=redis://:{PASSWORD}@localhost/3\r\n"),
        );
    }
    machine.commit(main);
    let checkouts = [main.clone(), machine.worktree(main, "b"), machine.worktree(main, "c")];
    let human = machine.human().with("PYTHONPATH", installed("python").display());
    let human = human.with("BERTH_MOVER", mover);
    let reports = || at_once(&checkouts, |it| python(&human, it, "report()"));

    manage(&human, main, "migrate").ok();
    python(&human, main, "Item.objects.create(name='seed'); enqueue(34)").ok();
    assert_eq!(reports(), ["seed:1 queued:34", "seed:1 queued:0", "seed:1 queued:0"]);

    at_once(&checkouts[1..], |it| python(&human, it, "enqueue(33)"));
    at_once(&checkouts, |it| manage(&human, it, "test --noinput"));
    let worked = at_once(&checkouts, |it| python(&human, it, "work(); enqueue(1); report()"));
    let expected =
        ["seed:1 shop>shop:34 queued:1", "b>b:33 seed:1 queued:1", "c>c:33 seed:1 queued:1"];
    assert_eq!(worked, expected);

    let destroy = "Item.objects.all().delete(); redis.flushall(); report()";
    assert_eq!(python(&human, &checkouts[1], destroy).ok(), "queued:0\n");
    write(checkouts[1].join("shop/migrations/0002_rename.py"), RENAME);
    manage(&human, &checkouts[1], "migrate").ok();
    let others = [checkouts[0].clone(), checkouts[2].clone()];
    assert_eq!(at_once(&others, |it| python(&human, it, "report()")), [expected[0], expected[2]]);
    assert_eq!(shop.copies().len(), 4);
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn django_runs_in_three_checkouts_by_unix_socket_with_no_url() {
    runs_in_three_checkouts(Form::Socket, "");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn django_runs_in_three_checkouts_by_tcp_with_a_password() {
    runs_in_three_checkouts(Form::Url, "");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn with_the_preloads_django_reaches_its_copy_by_unix_socket() {
    runs_in_three_checkouts(Form::Socket, "preloads");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn with_the_preloads_django_reaches_its_copy_by_tcp() {
    runs_in_three_checkouts(Form::Url, "preloads");
}
