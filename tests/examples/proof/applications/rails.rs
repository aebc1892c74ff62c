//! Rails on the machine's Postgres, by its Unix socket, with Sidekiq on the machine's Redis.

use berth_tests::databases::{Postgres, debians_postgres, seclude, start_redis};
use berth_tests::{Machine, assert_contains, wait_for};
use serde_json::json;

use super::Application;
use crate::trial::{MARKS, Trial};

pub const APPLICATION: Application = Application {
    name: "rails",
    about: "Debian's Rails 6.1 with Sidekiq, from `rails new` and a scaffold (Ruby)",
    install: r##"
        debian bundler postgresql puma redis-server \
            ruby-{byebug,pg,rails,railties,sidekiq,web-console}
        rails new shop --database=postgresql \
            --skip-{action-mailbox,action-text,bootsnap,javascript,jbuilder,listen,spring,sprockets,system-test}
        cd shop
        rm -rf .git
        echo "gem 'sidekiq'" >>Gemfile
        bundle install --local
        echo 'Rails.application.config.active_job.queue_adapter = :sidekiq' >config/initializers/jobs.rb
        export DISABLE_SPRING=1
        bin/rails generate scaffold item name
        bin/rails generate job stamp
        sed -i 's/# Do something later/Item.create!(name: "#{args[0]} done by WORKER")/' app/jobs/stamp_job.rb
    "##,
    trial,
};

const JOBS: usize = 20;

fn trial(application: &Application) {
    seclude();
    let machine = Machine::new();
    let _postgres = Postgres::install(&machine, debians_postgres(), "");
    let _redis = start_redis(&machine, "");
    let trial = Trial::new(&machine, application);
    trial.mark("app/views/items/index.html.erb", "Items");
    trial.mark("app/jobs/stamp_job.rb", "WORKER");
    trial.mark("test/fixtures/items.yml", "MyString");
    trial.only(0, "berth run -- bin/rails db:prepare");
    trial.each("berth run -- bin/rails db:prepare");
    trial.each("berth run --detach -- bin/rails server");
    trial.each("berth run --detach -- bundle exec sidekiq");

    let mut tabs = trial.browse(&trial.urls(3000), "/items");
    trial.check("the page", &tabs.texts("h1"));
    tabs.each(|browser, mark| {
        browser.click("text=New Item");
        browser.step(json!(["fill", "#item_name", mark]));
        browser.click("[type=submit]");
        browser.see("#notice", "successfully created");
    });
    tabs.go_to("/items");
    trial.check("rows from the form", &tabs.texts("tbody"));

    let enqueue = format!(r#"{JOBS}.times {{ StampJob.perform_later ENV["MARK"] }}"#);
    trial.each(&format!("berth run -- bin/rails runner '{enqueue}'"));
    let rows = |database| {
        let psql =
            format!("berth run -- psql {database} -P pager=off -Atc 'SELECT name FROM items'");
        trial.at_once(&psql).map(|outcome| outcome.expect(0).stdout)
    };
    let done = wait_for("the jobs", || {
        let rows = rows("shop_development");
        (rows.concat().matches("done by").count() >= JOBS * MARKS.len()).then_some(rows)
    });
    trial.check("jobs, each of which says who queued it and who ran it", &done);
    assert_eq!(done.map(|rows| rows.matches("done by").count()), [JOBS; 3]);

    for output in trial.each("berth run -- bin/rails test") {
        assert_contains(output, "7 runs, 9 assertions, 0 failures, 0 errors");
    }
    trial.check("the fixtures that the tests left", &rows("shop_test-0"));
    trial.check_focus(&mut tabs, "http://localhost:3000/items", "tbody");
    trial.finish(3000);
}
