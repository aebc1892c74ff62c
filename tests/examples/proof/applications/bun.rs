//! A Bun monorepo, whose one command starts a front end and an API.

use berth_tests::{Machine, private_network};

use super::{Application, todos};
use crate::trial::Trial;

pub const APPLICATION: Application = Application {
    name: "bun",
    about: "Better-T-Stack 3.44.1 on Bun 1.5.0, with Elysia, Vite and SQLite (TypeScript)",
    install: r#"
        pnpm dlx create-better-t-stack@3.44.1 create shop --frontend tanstack-router \
            --backend elysia --runtime bun --package-manager bun --addons none --api trpc \
            --database sqlite --orm drizzle --db-setup none --examples todo --auth none \
            --payments none --web-deploy none --server-deploy none --no-git --no-install \
            --disable-analytics
        cd shop
        bun install
        rm -rf node_modules {apps,packages}/*/node_modules
    "#,
    trial,
};

fn trial(application: &Application) {
    private_network();
    let machine = Machine::new();
    let trial = Trial::new(&machine, application);
    trial.mark("apps/web/src/routes/todos.tsx", "Todo List");
    trial.each("berth run -- bun install --frozen-lockfile");
    trial.each("berth run -- bun run db:push");
    trial.each("berth run --detach -- bun run dev");
    todos::check(&trial);
    trial.finish(3000);
}
