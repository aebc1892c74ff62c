//! A Vite monorepo with Storybook, whose Playwright tests reuse whichever server is on 4200.

use berth_tests::{Machine, private_network};

use super::Application;
use crate::trial::Trial;

pub const APPLICATION: Application = Application {
    name: "nx",
    about: "Nx 23.2.1's React monorepo with Vite, Storybook and Playwright (TypeScript)",
    install: r#"
        export CI=true NX_DAEMON=false npm_config_frozen_lockfile=false
        pnpm dlx create-nx-workspace@23.2.1 shop --preset=react-monorepo --appName=web \
            --bundler=vite --style=css --unitTestRunner=none --e2eTestRunner=none --linter=none \
            --formatter=none --packageManager=pnpm --nxCloud=skip --skipGit --no-analytics \
            --interactive=false
        cd shop
        pnpm add --save-dev --workspace-root @nx/playwright@23.2.1 @nx/storybook@23.2.1 \
            @playwright/test@1.66.1
        pnpm nx generate @nx/playwright:configuration --project=@shop/web --no-interactive \
            --skipInstall --linter=none --webServerCommand='pnpm exec nx dev web' \
            --webServerAddress=http://localhost:4200
        pnpm nx generate @nx/react:storybook-configuration --project=@shop/web --no-interactive \
            --interactionTests=false
        rm -rf .nx node_modules apps/*/node_modules
    "#,
    trial,
};

/// Debian's Chromium stands where Playwright 1.66.1 would download its own.
const BROWSER: &str = ".cache/ms-playwright/chromium_headless_shell-1260/\
    chrome-headless-shell-linux64/chrome-headless-shell";

const TEST: &str = "berth run -- pnpm nx e2e web -- --project=chromium";

fn trial(application: &Application) {
    private_network();
    let machine = Machine::new();
    let browser = machine.home.join(BROWSER);
    std::fs::create_dir_all(browser.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/usr/bin/chromium", browser).unwrap();
    let trial = Trial::new(&machine, application);
    trial.mark("apps/web/src/app/nx-welcome.tsx", "Hello there");
    trial.mark("apps/web/e2e/example.spec.ts", "Welcome");
    trial.each("pnpm install --offline --frozen-lockfile");

    trial.each("berth run --detach -- pnpm nx dev web");
    trial.each("berth run --detach -- pnpm nx storybook web --port 6006 --no-open");
    let story = "/iframe.html?id=nxwelcome--primary";
    trial.check("Storybook's story", &trial.browse(&trial.urls(6006), story).texts("#welcome"));
    let mut tabs = trial.browse(&trial.urls(4200), "/");
    trial.check("the page", &tabs.texts("#welcome"));
    trial.check_focus(&mut tabs, "http://localhost:4200", "#welcome");

    for output in trial.each(TEST) {
        berth_tests::assert_contains(output, "1 passed");
    }
    println!("   own: Playwright's tests, each of which expects its branch's heading");
    trial.finish(4200);
}
