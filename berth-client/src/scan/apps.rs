//! Which directories of a monorepo run a server, and the role that each should have.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use berth_programs::{Runtime, START_SCRIPTS, Tool};
use berth_proto::Name;

use crate::compose::model::roles::{Taken, synonym};
use crate::pattern::regex;
use crate::repo::findings::{Start, relative};
use crate::repo::syntax::{json, read_text};
use crate::repo::walk::{is_aside, is_under, name_of};

/// This limit leaves most of a project's 90 extras to people.
const MOST_APPS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Frontend,
    Backend,
}

/// The role of each app's directory. It is empty unless the checkout has several apps.
pub fn propose(root: &Path, files: &[PathBuf], starts: &[Start]) -> BTreeMap<String, Name> {
    let mut scripts: HashMap<&Path, Vec<&Start>> = HashMap::new();
    for start in starts.iter().filter(|start| START_SCRIPTS.contains(&&*start.label)) {
        scripts.entry(&start.place.file).or_default().push(start);
    }
    let mut apps = BTreeMap::new();
    for file in files.iter().filter(|file| !is_aside(file, root)) {
        let starts = scripts.get(file.as_path()).map_or(&[][..], Vec::as_slice);
        if let Some((directory, kind)) = app_of(file, root, starts) {
            apps.entry(relative(directory, root)).or_insert(kind);
        }
    }
    if apps.len() < 2 { BTreeMap::new() } else { name(apps) }
}

/// The tool whose app `file` shows to be there, and that app's directory.
pub fn marked(file: &Path) -> Option<(&'static Tool, &Path)> {
    static MARKS: LazyLock<Vec<(&str, &Tool)>> = LazyLock::new(|| {
        berth_programs::all().flat_map(|tool| tool.marks.iter().map(move |it| (it, tool))).collect()
    });
    let bytes = file.as_os_str().as_encoded_bytes();
    let (mark, tool) =
        MARKS.iter().find(|(mark, _)| bytes.ends_with(mark.as_bytes()) && file.ends_with(mark))?;
    Some((tool, file.ancestors().nth(mark.split('/').count())?))
}

/// The app that `file` shows to be there. `starts` are the commands of its start scripts.
fn app_of<'a>(file: &'a Path, root: &Path, starts: &[&Start]) -> Option<(&'a Path, Kind)> {
    let directory = file.parent()?;
    let above = |levels: &str| {
        let found = directory.ancestors().find(|it| it.ends_with(levels))?;
        found.ancestors().nth(levels.split('/').count()).filter(|it| it.starts_with(root))
    };
    // A manifest alone may be a library's, so where it lies counts too.
    let is_placed_as_app = || {
        is_under(directory, root, &["apps", "services"])
            || directory != root && synonym(&name_of(directory)).is_some()
    };
    let depends_on = |packages: &[&str]| {
        let text = read_text(file).unwrap_or_default().to_lowercase();
        packages.iter().any(|name| has_word(&text, name))
    };
    let backend = match &*name_of(file) {
        "package.json" => {
            return Some((directory, package_kind(file, starts, is_placed_as_app())?));
        }
        "main.go" => Some(directory).filter(|_| is_placed_as_app()),
        "pyproject.toml" | "requirements.txt" => {
            Some(directory).filter(|_| depends_on(&frameworks(Runtime::Python)))
        }
        "launchSettings.json" => above("Properties"),
        "application.yml" | "application.yaml" | "application.properties" => {
            above("src/main/resources")
        }
        _ => marked(file).and_then(|(tool, directory)| {
            let packages: Vec<&str> = tool.packages.iter().collect();
            let is_app = match tool.server() {
                // A repository's documentation usually lies at its root, beside its real app.
                Some(server) => server.role != "docs",
                None => is_placed_as_app() && (packages.is_empty() || depends_on(&packages)),
            };
            is_app.then_some(directory)
        }),
    };
    Some((backend?, Kind::Backend))
}

/// The dependencies that show that a program of this runtime is a server.
fn frameworks(runtime: Runtime) -> Vec<&'static str> {
    let tools = berth_programs::all().filter(|tool| tool.runtime == runtime);
    tools.flat_map(|tool| tool.packages.iter()).collect()
}

fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    })
}

fn package_kind(file: &Path, starts: &[&Start], is_placed_as_app: bool) -> Option<Kind> {
    starts.first()?;
    let package = json::parse(&read_text(file).ok()?).ok()?;
    let plays = |start: &Start, roles: &[&str]| {
        start.tool.and_then(Tool::server).is_some_and(|server| roles.contains(&server.role))
    };
    if package.get("workspaces").is_some() || file.with_file_name("pnpm-workspace.yaml").exists() {
        // A workspace's root only starts its members, unless its main script is a front end.
        let main = START_SCRIPTS.iter().find_map(|name| package.get("scripts")?.text_at(name))?;
        let words = shlex::split(main)?;
        let server = berth_programs::resolve(&words)?.tool?.server()?;
        return (server.role == "web").then_some(Kind::Frontend);
    }
    if starts.iter().any(|start| plays(start, &["web", "docs"])) {
        return Some(Kind::Frontend);
    }
    let frameworks = frameworks(Runtime::Node);
    let has_framework = package.entries_at("dependencies").any(|(it, _)| frameworks.contains(&it));
    let is_server = |start: &&Start| {
        plays(start, &["api"]) || has_framework || is_placed_as_app && start.runtime.is_some()
    };
    starts.iter().any(is_server).then_some(Kind::Backend)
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
