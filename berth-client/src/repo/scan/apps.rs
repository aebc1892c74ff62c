//! Which directories of a monorepo run a server, and the role that each should have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use berth_proto::Name;

use crate::pattern::regex;
use crate::repo::apps::SCRIPTS;
use crate::repo::compose::roles::{Taken, synonym};
use crate::repo::findings::relative;
use crate::repo::syntax::{json, read_text};
use crate::repo::walk::{is_aside, is_under, name_of};

/// Leaves most of a project's 90 extras to people.
const MOST_APPS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Frontend,
    Backend,
}

/// Directory to role. Empty unless the checkout has several apps.
pub fn propose(root: &Path, files: &[PathBuf]) -> BTreeMap<String, Name> {
    let own = files.iter().filter(|file| !is_aside(file, root));
    let mut apps = BTreeMap::new();
    for (directory, kind) in own.filter_map(|file| app_of(file, root)) {
        apps.entry(relative(directory, root)).or_insert(kind);
    }
    if apps.len() < 2 { BTreeMap::new() } else { name(apps) }
}

/// The app that `file` shows to be there.
fn app_of<'a>(file: &'a Path, root: &Path) -> Option<(&'a Path, Kind)> {
    let directory = file.parent()?;
    let above = |levels: &str| {
        let found = directory.ancestors().find(|it| it.ends_with(levels))?;
        found.ancestors().nth(levels.split('/').count()).filter(|it| it.starts_with(root))
    };
    // A manifest alone may be a library's.
    let is_placed_as_app = is_under(directory, root, &["apps", "services"])
        || directory != root && synonym(&name_of(directory)).is_some();
    let mentions =
        |pattern: &regex_lite::Regex| read_text(file).is_ok_and(|it| pattern.is_match(&it));
    let backend = match &*name_of(file) {
        "package.json" => return Some((directory, package_kind(file, is_placed_as_app)?)),
        "manage.py" | "config.ru" | "artisan" => Some(directory),
        "go.mod" | "main.go" => Some(directory).filter(|_| is_placed_as_app),
        "pyproject.toml" | "requirements.txt" => Some(directory)
            .filter(|_| mentions(regex!(r"(?i)\b(fastapi|flask|uvicorn|gunicorn|litestar)\b"))),
        "Cargo.toml" => Some(directory)
            .filter(|_| is_placed_as_app && mentions(regex!(r"\b(axum|actix-web|rocket|warp)\b"))),
        "launchSettings.json" => above("Properties"),
        "application.yml" | "application.yaml" | "application.properties" => {
            above("src/main/resources")
        }
        _ => None,
    };
    Some((backend?, Kind::Backend))
}

fn package_kind(file: &Path, is_placed_as_app: bool) -> Option<Kind> {
    let package = json::parse(&read_text(file).ok()?).ok()?;
    let scripts = SCRIPTS.iter().filter_map(|name| package.get("scripts")?.text_at(name));
    let scripts = scripts.collect::<Vec<_>>().join(" ; ");
    let serving = regex!(r"\S+ build\b").replace_all(&scripts, "");
    let frontend = regex!(
        r#"(?x) (^|[\s"']) (
            vite | next | astro | nuxt | nuxi | remix | react-router | react-scripts | craco | ng
          | vue-cli-service | rsbuild | rspack | webpack(-dev-server|\ serve) | parcel | gatsby | expo
          | docusaurus | vitepress | storybook | svelte-kit | vinxi | quasar | ember | eleventy
        ) ([\s"']|$)"#
    );
    let backend = regex!(
        r#"(?x) (^|[\s"']) (node | nodemon | tsx | ts-node(-dev)? | bun | deno | uvicorn | fastify)
        ([\s"']|$)"#
    );
    let frameworks =
        ["express", "fastify", "koa", "hono", "elysia", "@hapi/hapi", "@apollo/server"];
    let has_framework = package.entries_at("dependencies").any(|(it, _)| frameworks.contains(&it));
    if package.get("workspaces").is_some() || file.with_file_name("pnpm-workspace.yaml").exists() {
        // A workspace's root starts its members, unless it is plainly an app itself.
        return regex!(r"^(vite|next|astro|nuxt)( dev)?( -[^;]*)?( ;|$)")
            .is_match(&scripts)
            .then_some(Kind::Frontend);
    }
    if frontend.is_match(&serving) {
        return Some(Kind::Frontend);
    }
    let is_server = regex!(r"\b(nest start|wrangler|strapi)\b").is_match(&serving)
        || backend.is_match(&serving) && (is_placed_as_app || has_framework);
    is_server.then_some(Kind::Backend)
}

fn name(mut apps: BTreeMap<String, Kind>) -> BTreeMap<String, Name> {
    let mut roles = BTreeMap::new();
    let mut taken = Taken::default();
    // An app at the root needs no entry: it has web by default.
    if apps.remove("").is_some() {
        taken.role("web");
    }
    let own_name = |directory: &str| name_of(Path::new(directory)).to_lowercase();
    let is_secondary = |name: &str| regex!("admin|docs|storybook|playground|demo").is_match(name);
    let mut order: Vec<(&String, &Kind)> = apps.iter().take(MOST_APPS).collect();
    order.sort_by_key(|(directory, _)| {
        let name = own_name(directory);
        (synonym(&name) != Some(&name), synonym(&name).is_none(), is_secondary(&name))
    });
    for (directory, kind) in &order {
        let name = own_name(directory);
        let wish = match (synonym(&name), kind) {
            (Some(role @ ("web" | "api" | "docs" | "worker")), _) => role,
            (_, Kind::Frontend) => "web",
            (_, Kind::Backend) => "api",
        };
        let role = taken.role(wish).unwrap_or_else(|| taken.extra(&[&name, directory]));
        roles.insert((*directory).clone(), role);
    }
    roles
}

#[cfg(test)]
mod tests {
    use super::Kind::{Backend, Frontend};
    use super::*;

    fn names(apps: &[(&str, Kind)]) -> Vec<String> {
        let roles = name(apps.iter().map(|(path, kind)| (path.to_string(), *kind)).collect());
        roles.iter().map(|(directory, role)| format!("{directory}={role}")).collect()
    }

    #[test]
    fn the_main_front_end_gets_web_whatever_the_alphabet_says() {
        let apps = [("apps/admin", Frontend), ("apps/shop", Frontend), ("svc/orders", Backend)];
        assert_eq!(names(&apps), ["apps/admin=admin", "apps/shop=web", "svc/orders=api"]);
    }

    #[test]
    fn no_two_apps_share_a_role() {
        let apps = [("", Frontend), ("a/api", Backend), ("b/api", Backend), ("db", Frontend)];
        assert_eq!(names(&apps), ["a/api=api", "b/api=b-api", "db=db-2"]);
    }
}
