//! Servers that run on Node, those of desktop and mobile apps included.

use crate::Runtime::{Native, Node};
use crate::row::{config, second, server};
use crate::{Config, Tool};

const VITE_DEV: &[Config] = &[config("vite.config.*", "server.port")];
const VITE_PREVIEW: &[Config] = &[config("vite.config.*", "preview.port")];
const WRANGLER_FILES: &str = "wrangler.toml wrangler.json wrangler.jsonc";

/// Starts the row of a front end's server that takes `--port`.
const fn front_end(programs: &'static str, default_port: u16) -> Tool {
    server(programs, Node, "web", default_port).flag("--port -p")
}

const fn docs(programs: &'static str, default_port: u16) -> Tool {
    server(programs, Node, "docs", default_port).flag("--port -p")
}

/// Starts the row of a tool that hands its options to Vite.
const fn on_vite(programs: &'static str, default_port: u16, configs: &'static [Config]) -> Tool {
    front_end(programs, default_port).strict("--strictPort").configured(configs)
}

/// wrangler's Node process binds neither port: workerd does.
const fn wrangler(default_port: u16) -> Tool {
    const INSPECTOR: &[crate::Second] = &[second("inspector", 9229)
        .flag("--inspector-port")
        .configured(&[config(WRANGLER_FILES, "dev.inspector_port")])];
    const CONFIGS: &[Config] = &[config(WRANGLER_FILES, "dev.port")];
    server("wrangler", Native, "api", default_port)
        .flag("--port")
        .configured(CONFIGS)
        .seconds(INSPECTOR)
        .titled("workerd")
}

#[rustfmt::skip]
pub const ROWS: &[Tool] = &[
    on_vite("vite", 4173, VITE_PREVIEW).only(&["preview"]).last_flag_wins().run(),
    on_vite("vite", 5173, VITE_DEV).unless("build optimize").last_flag_wins().run(),
    on_vite("react-router", 5173, VITE_DEV).only(&["dev"]).last_flag_wins().read(),
    on_vite("remix", 5173, VITE_DEV).only(&["vite:dev"]).last_flag_wins().read(),
    on_vite("vp", 5173, VITE_DEV).only(&["dev"]).read(),
    on_vite("vp", 4173, VITE_PREVIEW).only(&["preview"]).read(),
    front_end("vike", 3000).only(&["dev", "preview"]).read(),
    server("vitest", Node, "web", 51204).with_option("--ui").flag("--api.port --api")
        .strict("--api.strictPort").run(),
    front_end("next", 3000).only(&["", "dev", "start"]).last_flag_wins().reads_port()
        .seconds(&[second("inspector", 9229).opened_by("--inspect").flag("--inspect")])
        .titled("next-server").run(),
    front_end("nuxt nuxi", 3000).only(&["dev", "preview"]).reads_port()
        .configured(&[config("nuxt.config.*", "devServer.port")]).read(),
    front_end("astro", 4321).only(&["dev", "preview"])
        .configured(&[config("astro.config.*", "server.port")]).run(),
    // From Angular 22 `PORT` beats even the flag, so `run` gives both the same port.
    front_end("ng", 4200).only(&["serve", "s", "dev"]).reads_port()
        .configured(&[config("angular.json", "projects.*.architect.serve.options.port")]).read(),
    front_end("quasar", 9000).only(&["dev"])
        .configured(&[config("quasar.config.*", "devServer.port")]).read(),
    front_end("vue-cli-service", 8080).only(&["serve"]).reads_port()
        .configured(&[config("vue.config.*", "devServer.port")]).read(),
    server("react-scripts craco", Node, "web", 3000).only(&["start"]).reads_port()
        .complains(&["already running on port"]).read(),
    front_end("gatsby", 8000).only(&["develop"]).read(),
    front_end("gatsby", 9000).only(&["serve"]).read(),
    front_end("parcel", 1234).unless("build watch help").reads_port().read(),
    front_end("rsbuild", 3000).unless("build inspect")
        .configured(&[config("rsbuild.config.*", "server.port")]).run(),
    front_end("rspack", 8080).only(&["serve", "server", "s", "dev", "preview"])
        .configured(&[config("rspack.config.*", "devServer.port")]).run(),
    front_end("webpack webpack-cli", 8080).only(&["serve", "server", "s"])
        .configured(&[config("webpack.config.*", "devServer.port")]).run(),
    front_end("webpack-dev-server", 8080)
        .configured(&[config("webpack.config.*", "devServer.port")]).run(),
    front_end("ember", 4200).only(&["serve", "server", "s"]),
    front_end("vinxi", 3000).only(&["dev", "start"]),
    front_end("svelte-kit", 3000).only(&["dev", "preview"]),
    front_end("netlify ntl", 8888).only(&["dev"])
        .configured(&[config("netlify.toml", "dev.port")]).read(),
    server("vercel vc", Node, "web", 3000).only(&["dev"]).flag("--listen -l"),
    wrangler(8787).only(&["dev"]).run(),
    wrangler(8788).only(&["pages dev"]).run(),

    // Static files and stand-ins for an API.
    front_end("http-server", 8080).reads_port().run(),
    server("serve", Node, "web", 3000).flag("--listen -l -p").reads_port().run(),
    front_end("browser-sync", 3000).unless("init reload recipe")
        .seconds(&[second("UI", 3001).flag("--ui-port")]).read(),
    server("json-server", Node, "api", 3000).flag("--port -p").read(),
    server("nest", Node, "api", 0).only(&["start"]),
    server("strapi", Node, "api", 1337).only(&["develop", "dev", "start"]).reads_port(),

    // Documentation and component galleries.
    docs("storybook", 0).only(&["dev"]).strict("--exact-port").last_flag_wins().run(),
    docs("start-storybook", 0).called("storybook").last_flag_wins().read(),
    docs("docusaurus", 3000).only(&["start", "serve"]).last_flag_wins().read(),
    docs("vitepress", 4173).only(&["preview", "serve"]).strict("--strictPort").read(),
    docs("vitepress", 5173).unless("build init").strict("--strictPort").read(),
    docs("slidev", 3030).unless("build export export-notes format theme").read(),
    docs("eleventy", 8080).with_option("--serve").run(),

    // Mobile and desktop apps.
    front_end("expo", 8081).only(&["", "start"]).last_flag_wins().read(),
    front_end("react-native", 8081).only(&["start"]).read(),
    front_end("ionic", 8100).only(&["serve"]),
    server("tauri cargo-tauri", Native, "web", 0).only(&["dev"]),
    server("electron-vite", Node, "web", 5173).only(&["", "dev"]),

    // Database consoles.
    front_end("drizzle-kit", 4983).only(&["studio"]).read(),
    // Before Prisma 7 it was 5555, which is moved like any other number.
    front_end("prisma", 51212).only(&["studio"]),
];
