//! An installed Go server on the machine's Postgres. Its git hooks call it back on its number.

use berth_tests::Machine;
use berth_tests::databases::{Postgres, debians_postgres, seclude};

use super::Application;
use crate::trial::Trial;

pub const APPLICATION: Application = Application {
    name: "gitea",
    about: "Gitea 1.25.5 (Go)",
    install: r#"
        debian postgresql
        micromamba create --yes --no-deps --prefix "$PWD/programs" --channel conda-forge gitea=1.25.5
        mkdir -p shop/custom/conf
        printf '%s\n' /data /log >shop/.gitignore
        printf '%s\n' >shop/custom/conf/app.ini APP_NAME=TITLE I_AM_BEING_UNSAFE_RUNNING_AS_ROOT=true \
            [server] HTTP_PORT=3000 DISABLE_SSH=true \
            [database] DB_TYPE=postgres HOST=localhost:5432 NAME=shop USER=shop PASSWD=hunter2-s3cret \
            [security] INSTALL_LOCK=true \
            [repository] ENABLE_PUSH_CREATE_USER=true DEFAULT_PUSH_CREATE_PRIVATE=false
    "#,
    trial,
};

const GITEA: &str = r#"gitea --work-path "$PWD""#;

fn trial(application: &Application) {
    seclude();
    let machine = Machine::new();
    let _postgres = Postgres::install(&machine, debians_postgres(), "");
    let trial = Trial::new(&machine, application);
    trial.mark("custom/conf/app.ini", "TITLE");
    trial.only(0, &format!("berth run -- {GITEA} migrate"));
    let user = "--username ada --password lovelace --email ada@example.org --admin";
    trial.only(0, &format!("berth run -- {GITEA} admin user create {user}"));
    trial.each(&format!("berth run --detach -- {GITEA} web"));
    let urls = trial.urls(3000);
    trial.each("berth run -- git push http://ada:lovelace@localhost:3000/ada/$MARK.git HEAD:main");

    let mut tabs = trial.browse(&urls, "/");
    trial.check("the page", &tabs.texts("h1"));
    tabs.go_to("/explore/repos");
    trial.check("repositories that were pushed to localhost:3000", &tabs.texts(".flex-list"));
    tabs.go_to("/ada?tab=activity");
    trial.check("what git's hooks and the queue made of each push", &tabs.texts("#activity-feed"));
    trial.check_focus(&mut tabs, "http://localhost:3000", "h1");
    trial.finish(3000);
}
