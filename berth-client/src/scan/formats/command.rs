//! Ports in shell commands, as scripts, Procfiles, Makefiles and tasks hold them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use berth_programs::arguments::leading_options;
use berth_programs::{
    Call, Client, Given, Kind, Names, Runtime, Tasks, Tool, find, port_in, program, resolve,
};
use berth_proto::Port;
use berth_proto::records::Variables;
use berth_proto::roles::by_customary_port;
use regex_lite::Captures;

use super::environment;
use crate::compose::model::mapping::Mapping;
use crate::pattern::regex;
use crate::repo::findings::{Notes, Probe, Start, StartPort, address, local_ports, number};
use crate::repo::packages::Package;
use crate::repo::syntax::dotenv::Assignment;
use crate::repo::syntax::variables::expand;
use crate::repo::words::commands;

/// Commands quoted inside commands are followed this far.
const QUOTING_DEPTH: usize = 4;

/// The words of the shell's own grammar that may stand before a command.
const KEYWORDS: Names = Names("if then else elif while until do ! {");

/// Notes what `script`, which starts on `line`, listens on and connects to.
pub fn read(script: &str, variables: &Variables, line: usize, name: &str, notes: &mut Notes<'_>) {
    notes.reads_variables_in(script);
    // A port's variable that has no value stays in the command, to show that a port is passed.
    let kept = regex!(r"\$\$|\$(\w*PORT)\b|\$\{(\w*PORT)\}").replace_all(
        script,
        |found: &Captures<'_>| match found.get(1).or(found.get(2)).map(|name| name.as_str()) {
            Some(name) if !variables.contains_key(name) => format!("$${name}"),
            _ => found[0].into(),
        },
    );
    let directory = notes.file.ancestors().skip(1).find(|it| !it.ends_with("bin"));
    let directory = directory.map(PathBuf::from).unwrap_or_default();
    let mut reader = Script { name, line, directory, sets_port: false, notes };
    reader.read(&expand(&kept, variables).text, 0);
}

/// Notes the ports that the arguments of `docker run` publish.
pub fn note_published(arguments: &[&str], line: usize, name: &str, notes: &mut Notes<'_>) {
    let published = flags(arguments).filter(|(flag, _)| matches!(*flag, "-p" | "--publish"));
    for mapping in published.filter_map(|(_, value)| Mapping::parse(value)) {
        if let Some(ports) = mapping.host.fixed() {
            notes.listens_on(ports, &mapping.protocol, line, name);
        }
    }
}

struct Script<'a, 'b> {
    name: &'a str,
    line: usize,
    /// The directory that the current command runs in.
    directory: PathBuf,
    /// The script has given `PORT` a value.
    sets_port: bool,
    notes: &'a mut Notes<'b>,
}

impl Script<'_, '_> {
    fn read(&mut self, script: &str, depth: usize) {
        let (first_line, directory) = (self.line, self.directory.clone());
        for command in commands(script) {
            self.line = first_line + command.lines_before;
            let words = command.words();
            let words = words.iter().map(String::as_str);
            self.command(
                &words.skip_while(|word| KEYWORDS.contains(word)).collect::<Vec<_>>(),
                depth,
            );
        }
        (self.line, self.directory) = (first_line, directory);
    }

    fn command(&mut self, words: &[&str], depth: usize) {
        if let ["cd", directory] = words {
            self.directory = self.directory.join(directory).components().collect();
            return;
        }
        self.sets_port |= words.iter().any(|word| word.starts_with("PORT=") && !word.contains('$'));
        if !self.sets_port && words.iter().any(|word| word.contains("$PORT")) {
            let place = self.notes.place(self.line);
            self.notes.findings.port_reads.push(place);
        }
        let call = self.resolve(words);
        match call.as_ref().and_then(|call| Some((call, call.tool?.kind))) {
            Some((call, Kind::Engine | Kind::Compose)) => {
                // Every other port on the line is inside the container.
                let mut arguments = call.arguments.iter();
                if arguments.any(|word| matches!(*word, "run" | "create")) {
                    note_published(arguments.as_slice(), self.line, self.name, self.notes);
                }
            }
            Some((call, Kind::Client(kind @ (Client::Plain | Client::Probe)))) => {
                self.client(call, kind);
            }
            _ => self.server(words, call.as_ref(), depth),
        }
    }

    /// Finds the program that `words` come down to, also behind `pnpm exec` or `yarn`.
    fn resolve<'w>(&self, words: &'w [&'w str]) -> Option<Call<'w, &'w str>> {
        let call = resolve(words)?;
        let Some(manager) = call.tool.filter(|it| it.kind == Kind::PackageManager) else {
            return Some(call);
        };
        let operands = leading_options(call.arguments, |it| manager.is_valued(it)).1;
        let (is_program, rest) = match operands {
            ["exec" | "dlx" | "x", "--", rest @ ..] | ["exec" | "dlx" | "x", rest @ ..] => {
                (true, rest)
            }
            ["run", rest @ ..] => (false, rest),
            rest => (false, rest),
        };
        let Some(inner) = resolve(rest).filter(|inner| inner.tool.is_some()) else {
            return Some(call);
        };
        // `yarn serve` runs the package's script of that name, if there is one.
        let is_script =
            || Package::at(&self.directory).is_some_and(|it| it.script(inner.word).is_some());
        let is_client = inner.tool.is_some_and(|it| it.is_client() || it.kind == Kind::Engine);
        Some(if is_program || is_client || call.program != "npm" && !is_script() {
            inner
        } else {
            call
        })
    }

    fn client(&mut self, call: &Call<'_, &str>, kind: Client) {
        if matches!(call.program, "echo" | "printf") {
            return;
        }
        let mut ports: Vec<Port> = call.arguments.iter().flat_map(|it| local_ports(it)).collect();
        ports.extend(bare_ports(call.arguments, kind));
        for port in ports {
            self.notes.setting(None, &format!("localhost:{port}"), self.line);
            if kind == Client::Probe {
                let (place, program) = (self.notes.place(self.line), call.program.into());
                self.notes.findings.probes.push(Probe { port, place, program });
            }
        }
    }

    /// Reads a command that may listen. Most programs have no row, so common flags count too.
    fn server(&mut self, words: &[&str], call: Option<&Call<'_, &str>>, depth: usize) {
        for word in words {
            if let Some(parts) = regex!(r"(?s)^([A-Z_][A-Z0-9_]*)=(.*)$").captures(word) {
                self.assignment(&parts[1], &parts[2], depth);
            } else if depth < QUOTING_DEPTH && (word.trim().contains(' ') || is_task(word, call)) {
                self.read(word, depth + 1);
            } else if word.contains("//") {
                self.notes.setting(None, word, self.line);
            }
        }
        let by_flag = flags(words).flat_map(|(flag, value)| flag_ports(flag, value));
        let forwarded = words.iter().skip_while(|word| **word != "port-forward");
        let forwarded = forwarded.filter_map(|word| number(word.split(':').next()?));
        for port in by_flag.chain(port_by_row(words)).chain(forwarded) {
            self.notes.listens(port, self.line, self.name);
        }
        if let Some(call) = call.filter(|call| !call.tool.is_some_and(Tool::is_client)) {
            let start = self.start(words, call);
            self.notes.findings.starts.push(start);
        }
    }

    fn start(&self, words: &[&str], call: &Call<'_, &str>) -> Start {
        let server = call.tool.and_then(Tool::server);
        let given = match call.tool.filter(|_| server.is_some()) {
            Some(tool) => tool.given_port(call.arguments),
            None => Given::by_flag(call.arguments, Names("--port -p")),
        };
        let obeys = |name: &str| match server {
            Some(it) => {
                name == "PORT" && (it.reads_port || it.is_exposed_by_port)
                    || it.variable.is_some_and(|variable| variable.name == name)
            }
            None => name == "PORT",
        };
        let assigned = words.iter().filter_map(|word| word.split_once('=')).find(|it| obeys(it.0));
        let passes_variable = || words.iter().any(|word| word.contains("$PORT"));
        let port = match given.map(|it| it.value).or(assigned.map(|it| it.1)) {
            Some(value) => {
                port_in(value).and_then(Port::new).map_or(StartPort::Variable, StartPort::Number)
            }
            None if passes_variable() => StartPort::Variable,
            None => StartPort::Unnamed,
        };

        let seconds = call.tool.into_iter().chain(call.interpreter).flat_map(|tool| tool.seconds);
        let seconds = seconds.filter(|second| second.is_opened(words)).filter_map(|second| {
            let given = second.given_port(words).map(|it| port_in(it.value));
            Some((second, Port::new(given.unwrap_or(Some(second.default_port))?)?))
        });
        let runs_code = |tool: &&Tool| tool.server().is_some() || tool.runtime == Runtime::Bun;
        Start {
            place: self.notes.place(self.line),
            label: self.name.into(),
            directory: self.directory.clone(),
            tool: call.tool,
            runtime: call
                .tool
                .filter(runs_code)
                .or(call.interpreter)
                .or(interpreter(call))
                .map(|it| it.runtime),
            port,
            seconds: seconds.collect(),
        }
    }

    fn assignment(&mut self, name: &str, value: &str, depth: usize) {
        if name == "NODE_OPTIONS" && depth < QUOTING_DEPTH {
            let words: Vec<&str> = value.split_whitespace().collect();
            return self.server(&words, None, depth + 1);
        }
        let (name, written) = (name.into(), value.into());
        let assignment = Assignment { name, written, literal: true, line: self.line };
        environment::note(&assignment, &Variables::new(), self.name, self.notes);
    }
}

/// The row of an interpreter that is given no file, as nodemon often is.
fn interpreter(call: &Call<'_, &str>) -> Option<&'static Tool> {
    call.tool.filter(|tool| matches!(tool.kind, Kind::Interpreter(_)))
}

/// Whether `word` is a whole command by itself, as `vite` is in `concurrently vite "tsc -w"`.
fn is_task(word: &str, call: Option<&Call<'_, &str>>) -> bool {
    call.is_some_and(|call| {
        call.tool.is_some_and(|it| it.kind == Kind::TaskRunner(Tasks::Commands))
            && call.arguments.contains(&word)
            && find(word, &[""; 0]).is_some_and(|it| it.server().is_some())
    })
}

/// The port that a server in the table is given, even behind a wrapper that berth does not know.
fn port_by_row(words: &[&str]) -> Option<Port> {
    // Every word of every script is looked up, and searching the table for each would be slow.
    static SERVERS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let servers = berth_programs::all().filter(|tool| tool.server().is_some());
        servers.flat_map(|tool| tool.programs.iter()).collect()
    });
    (0..words.len()).filter(|index| SERVERS.contains(program(words[*index]))).find_map(|index| {
        let arguments = &words[index + 1..];
        let given = find(program(words[index]), arguments)?.given_port(arguments)?;
        Port::new(port_in(given.value)?)
    })
}

/// The local ports that a client is given without a host beside them, as in `nc -z localhost 80`.
fn bare_ports(arguments: &[&str], kind: Client) -> Vec<Port> {
    let is_local = |host: &str| matches!(host, "localhost" | "127.0.0.1" | "::1" | "0.0.0.0");
    let arguments = arguments.split(|word| *word == "--").next().unwrap_or_default();
    if flags(arguments).any(|(flag, host)| matches!(flag, "-h" | "--host") && !is_local(host)) {
        return Vec::new();
    }
    let named = flags(arguments).filter(|(flag, _)| matches!(*flag, "-p" | "-P" | "--port"));
    let named = named.filter_map(|(_, value)| number(value));
    if kind != Client::Probe {
        // For most other clients, `-p` is a process or a path.
        return named.filter(|port| by_customary_port(port.get()).is_some()).collect();
    }
    let operands = (0..arguments.len()).filter_map(|index| {
        let before = index.checked_sub(1).map(|it| arguments[it]);
        match regex!(r"^(tcp:|:)?(\d+)$").captures(arguments[index])? {
            parts if parts.get(1).is_some() || before.is_none_or(is_local) => number(&parts[2]),
            _ => None,
        }
    });
    named.chain(operands).collect()
}

/// Each flag with what may be its value: `--port=1`, `--port 1` or `-p1`.
fn flags<'a>(words: &'a [&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let flags = words.iter().enumerate().filter(|(_, word)| word.starts_with('-'));
    flags.filter_map(|(index, word)| match word.split_once('=') {
        Some(pair) => Some(pair),
        None if regex!(r"^-p\d").is_match(word) => Some(word.split_at(2)),
        None => Some((*word, *words.get(index + 1)?)),
    })
}

/// The ports that `flag` names by the conventions that most servers follow.
fn flag_ports(flag: &str, value: &str) -> Vec<Port> {
    if !value.contains(|c: char| c.is_ascii_digit()) {
        return Vec::new();
    }
    // A short flag with a small number counts processes or levels.
    let plausible = |port: &Port| port.get() >= 80;
    // `celery -b redis://…` and `locust --host http://…` name what they connect to.
    let is_address =
        value.contains(':') && !regex!(r"^(https?|redis|amqp|wss?)s?://").is_match(value);
    let opens_debugger = || {
        berth_programs::named("node")
            .flat_map(|it| it.seconds)
            .any(|it| it.opened_by.contains(flag))
    };
    let port = match flag {
        "-p" | "-P" => number(value).filter(plausible),
        "-l" => address(value).filter(plausible),
        "-b" | "-a" | "--http" | "--addr" | "--address" | "--host" => {
            address(value).filter(|_| is_address)
        }
        "--listen" | "--bind" => address(value),
        "--urls" => return value.split(';').filter_map(address).collect(),
        _ if opens_debugger() => address(value),
        _ => {
            let name = flag.strip_prefix("-D").unwrap_or(flag).trim_start_matches('-');
            let name = regex!("([a-z])Port$").replace(name, "${1}_port").replace(['-', '.'], "_");
            let is_own = !regex!("^(api|backend|client|app)_").is_match(&name);
            let ports = environment::listening_ports(&name, value, &Variables::new());
            return if is_own { ports } else { Vec::new() };
        }
    };
    port.into_iter().collect()
}
