//! A Next monorepo under turbo, whose Compose file fixes its name, its container's and its port.

use berth_tests::engine::{Docker, private_machine};
use berth_tests::{Machine, eventually};

use super::{Application, todos};
use crate::install;
use crate::trial::Trial;

pub const APPLICATION: Application = Application {
    name: "compose",
    about: "Better-T-Stack 3.44.1 with Next, Hono, turbo and Postgres in Compose (TypeScript)",
    install: r#"
        "$WORKSPACE/.ci/programs/containers"
        debian postgresql-client

        # No image registry is used, so conda-forge's Postgres stands in for the image's.
        micromamba create --yes --prefix "$PWD/image/usr/local" --channel conda-forge postgresql=18.6
        mkdir -p image/{bin,etc,tmp,var/lib/postgresql}
        cp --parents --dereference /lib*/ld-linux* /lib/*/lib{c,m,dl,rt,pthread,resolv,util}.so.? image
        cp /bin/busybox image/bin/sh
        echo postgres:x:999:999::/var/lib/postgresql:/bin/sh >image/etc/passwd
        chown 999 image/{tmp,var/lib/postgresql}
        cat >image/start <<'END'
            set -e
            export PATH=/usr/local/bin PGDATA=/var/lib/postgresql/data
            echo "$POSTGRES_PASSWORD" >/tmp/password
            initdb --no-sync --no-locale --encoding UTF8 --pwfile /tmp/password
            echo 'host all all all scram-sha-256' >>$PGDATA/pg_hba.conf
            echo "CREATE DATABASE $POSTGRES_DB" | postgres --single
            exec postgres -h '*'
END
        # conda writes the directory that it installed to into its programs.
        mkdir -p "image$PWD/image" && ln -s /usr "image$PWD/image/usr"
        tar -C image -cf image.tar . && rm -rf image

        pnpm dlx create-better-t-stack@3.44.1 create shop --frontend next --backend hono \
            --runtime node --package-manager pnpm --addons turborepo --api trpc \
            --database postgres --orm drizzle --db-setup docker --examples todo --auth none \
            --payments none --web-deploy none --server-deploy none --no-git --no-install \
            --disable-analytics
        cd shop
        pnpm install --no-frozen-lockfile
        rm -rf node_modules {apps,packages}/*/node_modules
    "#,
    trial,
};

fn import_image(machine: &Machine, application: &Application) {
    let (admin, directory) = (machine.human(), install::directory(application));
    let import = r#"docker import -c 'USER 999' -c 'CMD ["sh", "/start"]' image.tar postgres:18"#;
    admin.sh(&directory, import).ok();
}

fn trial(application: &Application) {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    import_image(&machine, application);
    let trial = Trial::new(&machine, application);
    trial.mark("apps/web/src/app/todos/page.tsx", "Todo List");
    trial.each("berth run -- pnpm install --offline --frozen-lockfile");
    trial.each("berth run -- pnpm db:start");
    let is_ready = "berth run -- pg_isready --host localhost";
    eventually("the databases", || trial.at_once(is_ready).iter().all(|it| it.code == 0));
    // turbo runs this task only in its full-screen view.
    trial.each("berth run -- pnpm --filter @shop/db db:push");
    trial.each("berth run --detach -- pnpm dev");
    todos::check(&trial);
    let psql = "psql postgres://postgres:password@localhost:5432/shop -P pager=off -c 'TABLE todo'";
    trial.check("rows in the container's Postgres", &trial.each(&format!("berth run -- {psql}")));

    trial.only(1, "berth run -- pnpm db:down --volumes");
    let answers = trial.at_once(&format!("berth run -- {psql}")).map(|it| it.code == 0);
    assert_eq!(answers, [true, false, true], "CROSSED: whose database is up");
    println!("   own: taking a stack down");
    trial.finish(3000);
}
