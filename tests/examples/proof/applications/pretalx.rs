//! A packaged Django application on the machine's Postgres, by TCP, with Celery on its Redis.

use berth_tests::databases::{Postgres, debians_postgres, seclude, start_redis};
use berth_tests::{Machine, wait_for};
use serde_json::json;

use super::Application;
use crate::trial::Trial;

pub const APPLICATION: Application = Application {
    name: "pretalx",
    about: "pretalx 2025.2.2, on Django and Celery (Python)",
    install: r#"
        debian postgresql python3-venv redis-server
        python3 -m venv programs
        programs/bin/pip install 'pretalx[postgres,redis]==2025.2.2'
        mkdir shop
        echo /data >shop/.gitignore
        printf '%s\n' >shop/pretalx.cfg \
            [filesystem] data=data \
            [site] debug=true url=http://localhost:8000 \
            [database] backend=postgresql name=shop user=shop password=hunter2-s3cret host=localhost \
            [redis] location=redis://localhost/1 \
            [celery] broker=redis://localhost/2 backend=redis://localhost/3
    "#,
    trial,
};

/// Adds a user, and an event for the front page.
const ROWS: &str = r#"
import datetime, os
from pretalx.event.models import Event
from pretalx.person.models import User
mark = os.environ["MARK"]
User.objects.create_user(email=f"{mark}@example.org", password="unused")
day = datetime.date.today()
Event.objects.create(name=mark, slug=mark, is_public=True, date_from=day, date_to=day)
"#;

fn trial(application: &Application) {
    seclude();
    let machine = Machine::new();
    let _postgres = Postgres::install(&machine, debians_postgres(), "");
    let _redis = start_redis(&machine, "");
    berth_tests::write(machine.home.join("rows.py"), ROWS);
    let trial = Trial::new(&machine, application);
    // The worktrees never migrate, so they work only if they get a copy of main's database.
    trial.only(0, "berth run -- python -m pretalx migrate");
    trial.each("berth run --detach -- python -m pretalx runserver");
    trial.each("berth run --detach -- celery --app pretalx.celery_app worker --concurrency 1");
    let urls = trial.urls(8000);
    trial.each("berth run -- python -m pretalx shell --unsafe-disable-scopes <~/rows.py");

    let mut tabs = trial.browse(&urls, "/");
    trial.check("events on the front page", &tabs.texts("main"));
    tabs.go_to("/orga/reset/");
    tabs.each(|browser, mark| {
        browser.step(json!(["fill", "[name=login_email]", format!("{mark}@example.org")]));
        browser.press("Enter");
        browser.see(".card", "we will send you an email");
    });
    // In development, the worker prints a mail instead of sending it.
    let mails = wait_for("the mails", || {
        let mails = trial.at_once("berth logs --lines 1000 | grep To:").map(|it| it.stdout);
        (mails.concat().lines().count() >= mails.len()).then_some(mails)
    });
    trial.check("mails that a form queued and a worker sent", &mails);
    trial.check_focus(&mut tabs, "http://localhost:8000", "main");
    trial.finish(8000);
}
