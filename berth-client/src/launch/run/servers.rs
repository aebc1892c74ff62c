//! The servers that berth knows how to give a port.

use berth_proto::Port;

use crate::pattern::regex;
use crate::repo::words::{Origin, Word, is_among, partition};

#[derive(Debug, PartialEq)]
pub struct Server {
    /// The names that it goes by.
    programs: &'static str,
    serves: Serves,
    /// None if the port is an operand.
    flag: Option<&'static str>,
    /// Makes it fail on a busy port instead of trying the next.
    strict: Option<&'static str>,
    /// Of two port flags, it obeys the second.
    pub last_flag_wins: bool,
    /// It needs the flag only to overrule a script.
    pub reads_port: bool,
}

/// Which sub-commands serve.
#[derive(Debug, PartialEq)]
enum Serves {
    /// `""` stands for no sub-command.
    Only(&'static [&'static str]),
    Unless(&'static str),
}

use Serves::{Only, Unless};

const SERVERS: &[Server] = &[
    server("vite", Unless("build optimize")).strict("--strictPort").last_flag_wins(),
    server("react-router", Only(&["dev"])).strict("--strictPort").last_flag_wins(),
    server("remix", Only(&["vite:dev"])).strict("--strictPort").last_flag_wins(),
    server("vitepress", Unless("build init")).strict("--strictPort"),
    server("vp", Only(&["dev", "preview"])).strict("--strictPort"),
    server("vike", Only(&["dev", "preview"])),
    server("astro", Only(&["dev", "preview"])),
    server("slidev", Unless("build export export-notes format theme")),
    server("quasar", Only(&["dev"])),
    server("ng", Only(&["serve", "s", "dev"])),
    server("rsbuild", Unless("build inspect")),
    server("rspack", Only(&["serve", "server", "s", "dev"])),
    server("webpack", Only(&["serve", "server", "s"])),
    server("webpack-dev-server", Unless("")),
    server("expo", Only(&["", "start"])).last_flag_wins(),
    server("storybook", Only(&["dev"])).strict("--exact-port").last_flag_wins(),
    server("start-storybook", Unless("")).last_flag_wins(),
    server("docusaurus", Only(&["start", "serve"])).last_flag_wins(),
    server("wrangler", Only(&["dev", "pages dev"])),
    server("next", Only(&["", "dev", "start"])).last_flag_wins().reads_port(),
    server("nuxt nuxi", Only(&["dev"])).reads_port(),
    server("uvicorn", Unless("")).last_flag_wins(),
    server("fastapi", Only(&["dev", "run"])).last_flag_wins(),
    server("flask", Only(&["run"])).last_flag_wins(),
    server("manage.py django-admin django", Only(&["runserver", "runserver_plus"])).by_operand(),
    server("http.server", Unless("")).by_operand(),
];

/// Options of these servers whose value could pass for a sub-command or a port.
const VALUED: &str = "--mode -m --config -c --base --root --cwd --logLevel --env --env-file -e \
    --app -A --settings --pythonpath --verbosity -v --bind -b --directory -d --port -p";

const fn server(programs: &'static str, serves: Serves) -> Server {
    let flag = Some("--port");
    Server { programs, serves, flag, strict: None, last_flag_wins: false, reads_port: false }
}

/// A port that a command already names.
#[derive(Clone, Debug, PartialEq)]
pub struct Given {
    pub value: String,
    pub origin: Origin,
}

impl Given {
    /// The last `--port` or `-p` among `words`.
    pub fn by_flag(words: &[Word]) -> Option<Self> {
        words.iter().enumerate().rev().find_map(|(index, word)| {
            let parts = regex!(r"^(?:--port|-p)(?:=(.*)|(\d+))?$").captures(&word.text)?;
            let attached = parts.get(1).or(parts.get(2)).map(|value| value.as_str());
            let value = attached.or(words.get(index + 1).map(|next| &*next.text))?;
            is_port(value).then(|| Self { value: value.into(), origin: word.origin })
        })
    }

    /// The port of a `PORT=…` word.
    pub fn by_assignment(word: &Word) -> Option<Self> {
        Some(Self { value: word.text.strip_prefix("PORT=")?.into(), origin: word.origin })
    }

    pub fn port(&self) -> Option<Port> {
        self.value.parse().ok()
    }

    /// Whether the shell fills it in from `PORT`.
    pub fn follows_port(&self) -> bool {
        regex!(r"\$\{?PORT\b").is_match(&self.value)
    }
}

/// A number, an address that ends in one, or something for a shell to fill in.
fn is_port(text: &str) -> bool {
    regex!(r"^(\S*:)?\d+$|[$`]").is_match(text)
}

impl Server {
    const fn strict(self, flag: &'static str) -> Self {
        Self { strict: Some(flag), ..self }
    }

    const fn last_flag_wins(self) -> Self {
        Self { last_flag_wins: true, ..self }
    }

    const fn reads_port(self) -> Self {
        Self { reads_port: true, ..self }
    }

    const fn by_operand(self) -> Self {
        Self { flag: None, ..self }
    }

    pub fn named(program: &str) -> Option<&'static Self> {
        SERVERS.iter().find(|server| is_among(program, server.programs))
    }

    /// For messages.
    pub fn name(&self) -> &'static str {
        self.programs.split(' ').next().unwrap_or_default()
    }

    pub fn serves(&self, arguments: &[Word]) -> bool {
        let (options, operands) = partition(arguments, VALUED);
        let operands: Vec<&str> = operands.iter().map(|word| &*word.text).collect();
        let starts_with = |command: &&str| match *command {
            "" => operands.is_empty(),
            _ => operands.starts_with(&command.split(' ').collect::<Vec<_>>()),
        };
        !options.iter().any(|(name, _)| is_among(name, "--help --version"))
            && match self.serves {
                Only(commands) => commands.iter().any(starts_with),
                Unless(commands) => !operands.iter().any(|operand| is_among(operand, commands)),
            }
    }

    pub fn given_port(&self, arguments: &[Word]) -> Option<Given> {
        if self.flag.is_some() {
            return Given::by_flag(arguments);
        }
        let operand = partition(arguments, VALUED).1.into_iter().find(|it| is_port(&it.text))?;
        Some(Given { value: operand.text.clone(), origin: operand.origin })
    }

    /// What makes it listen on `port`, less a strict flag that it has already.
    pub fn arguments(&self, port: impl ToString, is_strict: bool) -> Vec<String> {
        let strict = self.strict.filter(|_| !is_strict).map(Into::into);
        self.flag.map(Into::into).into_iter().chain([port.to_string()]).chain(strict).collect()
    }

    pub fn is_strict(&self, arguments: &[Word]) -> bool {
        arguments.iter().any(|word| word.text.split('=').next() == self.strict)
    }
}
