//! The web servers and site generators of Ruby, PHP, Go, Rust, the JVM, .NET, Elixir and Dart.

use crate::Runtime::{Native, Ruby};
use crate::row::{config, second, server};
use crate::{Config, Tool};

const SPRING: &[Config] = &[config(
    "src/main/resources/application.properties src/main/resources/application.y*ml",
    "server.port",
)];

const fn back_end(programs: &'static str, default_port: u16) -> Tool {
    server(programs, Native, "api", default_port)
}

const fn spring(programs: &'static str) -> Tool {
    back_end(programs, 8080).called("spring-boot").variable("SERVER_PORT").configured(SPRING).read()
}

const fn quarkus(programs: &'static str) -> Tool {
    back_end(programs, 8080).called("quarkus").variable("QUARKUS_HTTP_PORT")
}

#[rustfmt::skip]
pub const ROWS: &[Tool] = &[
    server("rails", Ruby, "api", 3000).only(&["server", "s"]).flag("--port -p").reads_port()
        .marked_by("bin/rails").started_with("bin/rails server").read(),
    server("puma", Ruby, "api", 9292).flag("--port -p")
        .or_with_host("--bind -b", "tcp://{host}:{port}").valued("-C")
        .configured(&[config("config/puma/development.rb config/puma.rb", "port bind")])
        .titled("puma puma:").run(),
    server("rackup", Ruby, "api", 9292).flag("--port -p").last_flag_wins()
        .marked_by("config.ru").started_with("rackup").run(),
    server("jekyll", Ruby, "docs", 4000).only(&["serve", "server", "s"]).flag("--port -P")
        .last_flag_wins().configured(&[config("_config.yml", "port")])
        .seconds(&[second("LiveReload", 35729).opened_by("--livereload -l").flag("--livereload-port")])
        .run(),

    back_end("php", 0).with_option("-S").address("-S", "{host}:{port}").needs_port()
        .options_first().run(),
    back_end("artisan", 8000).only(&["serve"]).flag("--port").variable("SERVER_PORT")
        .marked_by("artisan").started_with("php artisan serve").read(),
    back_end("symfony", 8000).only(&["serve", "server:start"]).flag("--port"),

    server("hugo", Native, "docs", 1313).only(&["server", "serve"]).valued("--source -s")
        .flag("--port -p").last_flag_wins().run(),
    server("mdbook", Native, "docs", 3000).only(&["serve"]).flag("--port -p"),
    server("zola", Native, "docs", 1111).only(&["serve"]).flag("--port -p"),
    server("caddy", Native, "web", 80).only(&["file-server"]).address("--listen", "{host}:{port}")
        .host("").last_flag_wins().run(),
    server("trunk", Native, "web", 8080).only(&["serve"]).flag("--port"),

    spring("mvn mvnw").only(&["spring-boot:run"]),
    spring("gradle gradlew").only(&["bootRun"]),
    quarkus("mvn mvnw").only(&["quarkus:dev"]),
    quarkus("gradle gradlew quarkus").only(&["quarkusDev", "dev"]),
    back_end("dotnet", 5000).only(&["run", "watch"]).valued("--project")
        .address("--urls", "http://{host}:{port}").host("localhost").read(),
    back_end("mix", 4000).called("phoenix").only(&["phx.server"]).reads_port().read(),
    server("flutter", Native, "web", 0).only(&["run"]).flag("--web-port"),
];
