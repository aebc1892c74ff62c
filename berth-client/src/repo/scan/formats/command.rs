//! Ports in shell commands, as scripts, Procfiles and tasks hold them.

use berth_proto::Port;
use berth_proto::records::Variables;

use super::environment;
use crate::pattern::regex;
use crate::repo::compose::mapping::Mapping;
use crate::repo::findings::{Notes, address, number};
use crate::repo::syntax::dotenv::Assignment;
use crate::repo::syntax::variables::expand;

/// Commands quoted inside commands are followed this far.
const QUOTING_DEPTH: usize = 4;

/// Programs whose port is someone else's, or whose `-p` is no port.
fn is_client(program: &str) -> bool {
    regex!(
        r"(?x) ^(
            echo | printf | mkdir | cp | ps | kill | lsof | fuser | fkill | kill-?port\S* | curl | wget
          | nc | ssh | scp | adb | open | open-cli | wait-on | wait-port | wait-for\S* | await-url
          | detect-port | is-port-reachable | ngrok | lt | localtunnel | cloudflared | untun | smee\S*
          | stripe | psql | pg_\w+ | createdb | dropdb | mysql(dump|admin)? | mariadb | mongo(sh)?
          | mongo(dump|restore|import|export) | (redis|valkey)-cli | sequelize-auto | wscat | cypress
          | typeorm-model-generator | lighthouse | autocannon | tsc | run-(ios|android)
        ) (@\S+)? $"
    )
    .is_match(program)
}

/// Notes the ports that `script`, which starts on `line`, listens on.
pub fn read(script: &str, variables: &Variables, line: usize, name: &str, notes: &mut Notes<'_>) {
    Script { name, line, notes }.read(&expand(script, variables).text, 0);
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
    notes: &'a mut Notes<'b>,
}

impl Script<'_, '_> {
    fn read(&mut self, script: &str, depth: usize) {
        for words in simple_commands(script).into_iter().filter_map(shlex::split) {
            self.command(&words.iter().map(String::as_str).collect::<Vec<_>>(), depth);
        }
    }

    fn command(&mut self, words: &[&str], depth: usize) {
        let runs = |wanted: fn(&str) -> bool| programs(words).any(wanted);
        if runs(|it| matches!(it, "docker" | "podman" | "nerdctl" | "docker-compose")) {
            // Every other port on the line is inside the container.
            if let Some(run) = words.iter().position(|word| matches!(*word, "run" | "create")) {
                note_published(&words[run..], self.line, self.name, self.notes);
            }
            return;
        }
        if runs(is_client) {
            return;
        }
        for word in words {
            if let Some(parts) = regex!(r"(?s)^([A-Z_][A-Z0-9_]*)=(.*)$").captures(word) {
                self.assignment(&parts[1], &parts[2], depth);
            } else if word.trim().contains(' ') && depth < QUOTING_DEPTH {
                self.read(word, depth + 1);
            }
        }
        let by_flag = flags(words).flat_map(|(flag, value)| flag_ports(flag, value));
        for port in by_flag.chain(positional_ports(words)) {
            self.notes.listens(port, self.line, self.name);
        }
    }

    fn assignment(&mut self, name: &str, value: &str, depth: usize) {
        if name == "NODE_OPTIONS" && depth < QUOTING_DEPTH {
            return self.read(value, depth + 1);
        }
        let (name, written) = (name.into(), value.into());
        let assignment = Assignment { name, written, literal: true, line: self.line };
        environment::note(&assignment, &Variables::new(), self.name, self.notes);
    }
}

/// The words that may name a program: the first, and each that follows a wrapper.
fn programs<'a>(words: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    let wrapper = regex!(
        r"(?x) ^[A-Z_]\w*= | ^(
            npx | pnpx | bunx | uvx | pnpm | yarn | bun | exec | dlx | run | env | cross-env | dotenv
          | sudo | time | until | while | if | then | do | ! | react-native | -y | --yes | --
        )$"
    );
    let wrapped = words.windows(2).filter(|pair| wrapper.is_match(pair[0])).map(|pair| &pair[1]);
    words.first().into_iter().chain(wrapped).filter_map(|word| word.rsplit('/').next())
}

/// The script cut at each unquoted `;`, `&`, `|`, parenthesis and line end.
pub fn simple_commands(script: &str) -> Vec<&str> {
    let (mut quote, mut escaped) = (None, false);
    let is_boundary = |c: char| {
        match (c, quote) {
            _ if escaped => escaped = false,
            ('\\', None | Some('"')) => escaped = true,
            ('"' | '\'', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            (';' | '&' | '|' | '(' | ')' | '\n', None) => return true,
            _ => {}
        }
        false
    };
    script.split(is_boundary).collect()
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

fn flag_ports(flag: &str, value: &str) -> Vec<Port> {
    // Short flags also count processes and levels.
    let plausible = |port: &Port| port.get() >= 80;
    // `celery -b redis://…` and `locust --host http://…` dial theirs.
    let is_address =
        value.contains(':') && !regex!(r"^(https?|redis|amqp|wss?)s?://").is_match(value);
    let port = match flag {
        "-p" | "-P" => number(value).filter(plausible),
        "-l" => address(value).filter(plausible),
        "-b" | "-S" | "-a" | "--http" | "--addr" | "--address" | "--dev-addr" | "--host" => {
            address(value).filter(|_| is_address)
        }
        "--listen" | "--bind" | "--inspect" | "--inspect-brk" | "--inspect-wait" => address(value),
        "--urls" => return value.split(';').filter_map(address).collect(),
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

/// The ports of servers that take theirs without a flag.
fn positional_ports(words: &[&str]) -> Vec<Port> {
    let is_server =
        |word: &&str| regex!(r"^(runserver\w*|http\.server|SimpleHTTPServer)$").is_match(word);
    if let Some(server) = words.iter().position(is_server) {
        return words[server..].iter().find_map(|word| address(word)).into_iter().collect();
    }
    let forwarded = words.iter().skip_while(|word| **word != "port-forward");
    forwarded.filter_map(|word| number(word.split(':').next()?)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_unquoted_operators_cut_a_script(word in "[a;&|()'\"\\\\ \né]*") {
            let quoted = shlex::try_quote(&word).unwrap();
            let script = format!("a {quoted};b");
            prop_assert_eq!(simple_commands(&script), [&format!("a {quoted}"), "b"]);
        }
    }
}
