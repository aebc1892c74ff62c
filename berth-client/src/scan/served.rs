//! Every port that a repository serves when it is started without berth.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use berth_programs::{Kind, PROCFILE_BASE, PROCFILE_STEP, Runtime, Tasks, Tool};
use berth_proto::{Name, Port};
use serde::{Serialize, Serializer};

use super::formats::tabled::configs_for;
use super::{Line, Reading, apps, is_for_other_machines};
use crate::compose::model::roles::{self, Published, Taken, synonym};
use crate::pattern::regex;
use crate::repo::findings::{Listener, Literal, SourceLine, Start, StartPort, relative};
use crate::repo::syntax::read_text;
use crate::repo::walk::{is_aside, name_of};
use crate::scan::config;

/// The files that show the root of the app that a source file or a config belongs to.
const MANIFESTS: [&str; 7] = [
    "package.json",
    "pyproject.toml",
    "requirements.txt",
    "Gemfile",
    "go.mod",
    "pom.xml",
    "build.gradle",
];

/// The words in the name of a script or a target that starts the app itself.
const STARTING: [&str; 8] =
    ["dev", "develop", "start", "serve", "server", "run", "runserver", "web"];

#[derive(Clone, Debug, Serialize)]
pub struct Served {
    pub port: Port,
    #[serde(flatten)]
    pub at: Line,
    pub origin: Origin,
    /// Why it is listed, as a phrase such as `vite's default`.
    pub reason: String,
    /// The directory of its app, relative to the checkout. It is `.` for the root.
    pub directory: String,
    /// A standard role or a name for an extra, which no other port in the list has.
    pub role: Name,
    /// What binds the port, if that is known. Containers, debuggers and Go are `Native`.
    #[serde(serialize_with = "runtime_name")]
    pub runtime: Option<Runtime>,
}

const FIXED_IN_SOURCE: &str = "a number in";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A Compose file publishes it.
    Compose,
    /// A script, a config or a variable names it.
    Config,
    /// Nothing names it: it is the default of a tool that the repository starts.
    Default,
    /// A Procfile's runner gives it to a process.
    Procfile,
    /// A server's source names it.
    Source,
    /// A tool opens it besides its main port, for a debugger for example.
    Second,
}

fn runtime_name<S: Serializer>(
    runtime: &Option<Runtime>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    runtime.map(|it| format!("{it:?}").to_lowercase()).serialize(serializer)
}

/// The order in which ports choose their roles. Of several mentions of one port, the first is kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Compose,
    /// It is a process of a Procfile that the repository runs.
    Process,
    /// It is the server of a script such as `dev`.
    Started,
    /// It is an app's own port, but berth saw no command that starts it.
    Main,
    /// It is a side tool's, such as a preview's or a debugger's.
    Side,
}

struct Candidate {
    port: Port,
    place: SourceLine,
    origin: Origin,
    reason: String,
    directory: PathBuf,
    runtime: Option<Runtime>,
    rank: Rank,
    /// The name of its script, process, variable or service.
    label: String,
    /// The role that its tool usually plays.
    usual_role: &'static str,
}

/// Returns each port once, in order of number.
pub fn of(reading: &Reading) -> Vec<Served> {
    let Reading { root, findings, .. } = reading;
    let marked = marked_starts(reading);
    let starts = findings.starts.iter().chain(&marked);
    let starts: Vec<&Start> = starts.filter(|it| is_in_use(&it.place, root)).collect();
    let published = roles::assign(&reading.compose.services());

    let mut candidates = Vec::new();
    for start in &starts {
        candidates.extend(by_start(start, &findings.listeners));
    }
    candidates.extend(by_procfiles(reading, &starts));
    let literals = findings.literals.iter().filter(|it| is_in_use(&it.place, root));
    candidates.extend(literals.map(|literal| by_literal(literal, root)));
    for (index, listener) in findings.listeners.iter().enumerate() {
        let ports = listener.ports.clone().filter_map(Port::new);
        let is_served = listener.protocol == "tcp"
            && listener.ports.len() <= roles::WIDEST_MOVED_RANGE
            && is_in_use(&listener.place, root)
            // A dev container forwards what something else serves.
            && listener.service != "devcontainer";
        let is_published = index < reading.published;
        candidates.extend(
            ports.filter(|_| is_served).map(|it| by_listener(it, listener, is_published, root)),
        );
    }
    candidates.sort_by_key(|it| (it.rank, it.usual_role != "web"));
    let mut seen = HashSet::new();
    candidates.retain(|candidate| seen.insert(candidate.port));

    // The Compose override has chosen the roles of published ports already.
    let by_compose = |it: &Candidate| published.get(&Published::Port(it.port.get())).cloned();
    let mut taken = Taken::default();
    candidates.iter().filter_map(by_compose).for_each(|role| drop(taken.role(role.as_str())));
    let apps = apps::propose(root, &reading.files, &findings.starts);
    let mut served: Vec<Served> = candidates
        .iter()
        .map(|candidate| {
            let directory = Some(relative(&candidate.directory, root)).filter(|it| !it.is_empty());
            let app = directory.as_ref().and_then(|it| apps.get(it));
            Served {
                port: candidate.port,
                at: Line::of(&candidate.place, root),
                origin: candidate.origin,
                reason: candidate.reason.clone(),
                role: by_compose(candidate)
                    .unwrap_or_else(|| candidate.role(app, apps.is_empty(), &mut taken)),
                directory: directory.unwrap_or_else(|| ".".into()),
                runtime: candidate.runtime,
            }
        })
        .collect();
    served.sort_by_key(|it| it.port);
    served
}

fn is_in_use(place: &SourceLine, root: &Path) -> bool {
    !is_aside(&place.file, root) && !is_for_other_machines(&place.file)
}

fn words(label: &str) -> impl Iterator<Item = &str> {
    label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

impl Candidate {
    /// `app` is the role that `project add` proposes for its directory.
    fn role(&self, app: Option<&Name>, is_only_app: bool, taken: &mut Taken) -> Name {
        let label = self.label.to_lowercase();
        let is_main = self.rank < Rank::Side;
        let is_store = !matches!(self.usual_role, "web" | "api" | "docs");
        let by_label = words(&label).find_map(synonym).filter(|_| self.origin != Origin::Second);
        let wishes = [
            Some(self.usual_role).filter(|_| is_store),
            by_label.filter(|_| self.rank == Rank::Process),
            app.map(Name::as_str).filter(|_| is_main),
            // Front ends choose first. If there is none, `berth run` gives the back end web.
            Some("web").filter(|_| {
                is_main && is_only_app && self.usual_role != "docs" && !label.contains("api")
            }),
            by_label,
            Some(self.usual_role).filter(|_| is_main),
        ];
        wishes.into_iter().flatten().find_map(|role| taken.role(role)).unwrap_or_else(|| {
            let is_plain = |word: &&str| !STARTING.contains(word) && *word != "port";
            let name = words(&label).filter(is_plain).collect::<Vec<_>>().join("-");
            let name = if name.is_empty() { self.usual_role } else { &name };
            taken.extra(&[name, &format!("{name}-{}", self.port)])
        })
    }
}

/// A start for each app that a file such as `manage.py` shows, and that no command starts.
fn marked_starts(reading: &Reading) -> Vec<Start> {
    let is_docs = |tool: &Tool| tool.server().is_some_and(|it| it.role == "docs");
    let mut starts: Vec<Start> = Vec::new();
    let marks = reading.files.iter().filter_map(|file| Some((file, apps::marked(file)?)));
    let mut marks: Vec<_> = marks.filter(|(_, (tool, _))| tool.server().is_some()).collect();
    // The table lists a framework before the plain server beneath it, as Rails before rackup.
    marks.sort_by_key(|(_, (tool, _))| {
        berth_programs::all().position(|row| std::ptr::eq(row, *tool))
    });
    for (file, (tool, directory)) in marks {
        let is_rival = |other: &Tool| {
            other.server().is_some()
                && other.runtime == tool.runtime
                && is_docs(other) == is_docs(tool)
        };
        let mut earlier = reading.findings.starts.iter().chain(&starts);
        let is_started =
            earlier.any(|it| it.directory == directory && it.tool.is_some_and(is_rival));
        let is_configured = reading.findings.listeners.iter().any(|it| {
            it.place.file.starts_with(directory)
                && configs_for(&it.place.file).any(|(other, _)| is_rival(other))
        });
        if !is_started && !is_configured {
            let seconds = tool.seconds.iter().filter(|it| it.role.is_some());
            starts.push(Start {
                place: SourceLine { file: file.clone(), line: 1 },
                label: String::new(),
                directory: directory.into(),
                tool: Some(tool),
                runtime: Some(tool.runtime),
                port: StartPort::Unnamed,
                seconds: seconds.filter_map(|it| Some((it, Port::new(it.default_port)?))).collect(),
            });
        }
    }
    starts
}

fn is_in_procfile(start: &Start) -> bool {
    name_of(&start.place.file).starts_with("Procfile")
}

/// Whether a Procfile's process listens on the `PORT` that its runner gives it.
fn takes_runners_port(start: &Start) -> bool {
    match (start.port, start.tool.and_then(Tool::server)) {
        (StartPort::Number(_), _) => false,
        (StartPort::Variable, _) => true,
        (StartPort::Unnamed, Some(server)) => server.reads_port || server.is_exposed_by_port,
        (StartPort::Unnamed, None) => matches!(synonym(&start.label), Some("web" | "api")),
    }
}

fn by_start(start: &Start, listeners: &[Listener]) -> Vec<Candidate> {
    let server = start.tool.and_then(|tool| Some((tool, tool.server()?)));
    let rank = match &*start.label {
        "" => Rank::Main,
        _ if is_in_procfile(start) => Rank::Started,
        label if words(label).any(|word| STARTING.contains(&word)) => Rank::Started,
        _ => Rank::Side,
    };
    let candidate = |port, origin, reason| Candidate {
        port,
        place: start.place.clone(),
        origin,
        reason,
        directory: start.directory.clone(),
        runtime: start.runtime,
        rank,
        label: start.label.clone(),
        usual_role: server.map_or("api", |(_, server)| server.role),
    };
    let main = match (start.port, server) {
        (StartPort::Number(port), _) => {
            let reason = match server {
                Some((tool, _)) => format!("given to {} by `{}`", tool.name, start.label),
                None => format!("named by `{}`", start.label),
            };
            Some(candidate(port, Origin::Config, reason))
        }
        _ if is_in_procfile(start) && takes_runners_port(start) => None,
        (StartPort::Unnamed, Some((tool, server))) => {
            let files = server.configs.iter().flat_map(|it| {
                config::files(it, &start.directory).into_iter().map(move |file| (file, it))
            });
            let has_variable = server.variable.is_some_and(|variable| {
                let mut beside =
                    listeners.iter().filter(|it| it.place.file.parent() == Some(&start.directory));
                beside.any(|it| it.service == variable.name)
            });
            match files.flat_map(|(file, it)| config::configured(&file, it)).next() {
                Some(setting) => setting.number.map(|port| {
                    let reason = format!("set in {}'s config", tool.name);
                    Candidate { place: setting.place, ..candidate(port, Origin::Config, reason) }
                }),
                None if has_variable => None,
                None => server.default_port.and_then(Port::new).map(|port| {
                    candidate(port, Origin::Default, format!("{}'s default", tool.name))
                }),
            }
        }
        _ => None,
    };
    let seconds = start.seconds.iter().map(|&(second, port)| match (second.role, start.tool) {
        (Some(usual_role), Some(tool)) => {
            let is_default = port.get() == second.default_port;
            let origin = if is_default { Origin::Default } else { Origin::Config };
            let reason = format!("{}'s {}", tool.name, second.name);
            Candidate { usual_role, ..candidate(port, origin, reason) }
        }
        _ => {
            let reason = format!("the {} that `{}` opens", second.name, start.label);
            Candidate {
                runtime: Some(Runtime::Native),
                rank: Rank::Side,
                label: second.name.into(),
                usual_role: "api",
                ..candidate(port, Origin::Second, reason)
            }
        }
    });
    main.into_iter().chain(seconds).collect()
}

/// The ports that foreman and its like count up, one step for each process of a Procfile.
fn by_procfiles(reading: &Reading, starts: &[&Start]) -> Vec<Candidate> {
    let mut procfiles: BTreeMap<&Path, &Path> = BTreeMap::new();
    for file in starts.iter().filter(|it| is_in_procfile(it)).map(|it| &*it.place.file) {
        let chosen = procfiles.entry(file.parent().unwrap_or(file)).or_insert(file);
        // Beside a `Procfile.dev`, the plain Procfile is the production host's.
        if name_of(file) == "Procfile.dev" {
            *chosen = file;
        }
    }
    let mut candidates = Vec::new();
    for (directory, file) in procfiles {
        let runner = starts.iter().find(|it| {
            it.directory == directory
                && it.tool.is_some_and(|it| it.kind == Kind::TaskRunner(Tasks::Procfile))
        });
        let sets_base = |it: &&Listener| {
            runner.is_some_and(|runner| runner.place == it.place)
                || it.place.file == directory.join("bin/dev")
                || it.place.file == directory.join(".env") && it.service == "PORT"
        };
        let base = reading
            .findings
            .listeners
            .iter()
            .filter(sets_base)
            .min_by_key(|it| it.service == "PORT");
        let base = base.map_or(PROCFILE_BASE, |it| *it.ports.start());
        let text = read_text(file).unwrap_or_default();
        let processes =
            (1..).zip(text.lines()).filter(|(_, it)| regex!(r"^\s*[\w-]+\s*:").is_match(it));
        let lines: BTreeSet<usize> = processes.map(|(line, _)| line).collect();
        for start in starts.iter().filter(|it| it.place.file == file && takes_runners_port(it)) {
            let steps = u16::try_from(lines.range(..start.place.line).count()).unwrap_or(u16::MAX);
            let port =
                PROCFILE_STEP.checked_mul(steps).and_then(|it| Port::new(base.checked_add(it)?));
            let is_run = runner.is_some() || lines.len() > 1;
            candidates.extend(port.map(|port| Candidate {
                port,
                place: start.place.clone(),
                origin: Origin::Procfile,
                reason: format!("the PORT that foreman gives `{}`", start.label),
                directory: start.directory.clone(),
                runtime: start.runtime,
                // A Procfile with one line is usually for a production host alone.
                rank: if is_run { Rank::Process } else { Rank::Side },
                label: start.label.clone(),
                usual_role: "api",
            }));
        }
    }
    candidates
}

fn by_literal(Literal { port, place, runtime, variable }: &Literal, root: &Path) -> Candidate {
    let source = if *runtime == Runtime::Native { "Go source" } else { "the source" };
    Candidate {
        port: *port,
        place: place.clone(),
        origin: Origin::Source,
        reason: match variable {
            Some(variable) => format!("the default for {variable} in {source}"),
            None => format!("{FIXED_IN_SOURCE} {source}"),
        },
        directory: app_around(&place.file, root),
        runtime: Some(*runtime),
        rank: Rank::Main,
        label: variable.clone().unwrap_or_default(),
        usual_role: "api",
    }
}

fn by_listener(port: Port, listener: &Listener, is_published: bool, root: &Path) -> Candidate {
    let Listener { place, service, .. } = listener;
    let tool = configs_for(&place.file).next().map(|(tool, _)| tool).filter(|_| !is_published);
    // One config may describe a whole suite of services, as Supabase's does.
    let is_main = tool.is_some_and(|tool| tool.name == service || tool.runtime != Runtime::Native)
        || matches!(&**service, "PORT" | "APP_PORT" | "server.port")
        || name_of(&place.file).eq_ignore_ascii_case("launchSettings.json");
    let rank = if is_main { Rank::Main } else { Rank::Side };
    let (origin, reason, rank) = match tool {
        _ if is_published => {
            (Origin::Compose, format!("published by the service {service}"), Rank::Compose)
        }
        Some(tool) => (Origin::Config, format!("set in {}'s config", tool.name), rank),
        None => (Origin::Config, format!("named by `{service}`"), rank),
    };
    Candidate {
        port,
        place: place.clone(),
        origin,
        reason,
        directory: app_around(&place.file, root),
        runtime: tool.map(|it| it.runtime).or(is_published.then_some(Runtime::Native)),
        rank,
        // Spring's `server.port` says nothing about the app's role.
        label: if service == "server.port" { String::new() } else { service.clone() },
        usual_role: tool.and_then(Tool::server).map_or("api", |server| server.role),
    }
}

/// The nearest directory around `file` that has a manifest, or else the root.
fn app_around(file: &Path, root: &Path) -> PathBuf {
    let mut around = file.ancestors().skip(1).take_while(|it| it.starts_with(root));
    let app = around.find(|it| MANIFESTS.iter().any(|name| it.join(name).exists()));
    app.unwrap_or(root).into()
}
