//! Whether a Compose command drives another machine's engine, as a deployment does.

use std::env::var;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use berth_programs::arguments::{Names, leading_options, values};

use crate::pattern::regex;

const HOST: Names = Names("-H --host --url");
const CONTEXT: Names = Names("-c --context");
const OTHER_VALUED: Names = Names("--config -l --log-level --connection -f --file -p");

/// Whether an option that comes before an engine's verb takes a value.
pub fn is_valued(option: &str) -> bool {
    [HOST, CONTEXT, OTHER_VALUED].iter().any(|names| names.contains(option))
}

/// `command` starts with the program, such as `docker`, and goes on with that program's options.
pub fn is_remote(command: &[OsString]) -> bool {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let Some((program, arguments)) = words.split_first() else { return false };
    let (options, _) = leading_options(arguments, is_valued);
    let variable = |name| var(name).ok().filter(|value| !value.is_empty());
    let host = match (values(&options, HOST).pop(), values(&options, CONTEXT).pop()) {
        (Some(host), _) => Some(host.into()),
        _ if !program.starts_with("docker") => variable("CONTAINER_HOST"),
        (None, Some(context)) => endpoint(Some(context)),
        (None, None) => variable("DOCKER_HOST").or_else(|| endpoint(None)),
    };
    host.is_some_and(|host| !is_local(&host))
}

/// The engine of a Docker context, or of the current one. Docker reads only its own files for this.
fn endpoint(context: Option<&str>) -> Option<String> {
    let mut docker = Command::new("docker");
    docker.args(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).args(context);
    let said = docker.stdin(Stdio::null()).output().ok()?.stdout;
    Some(String::from_utf8_lossy(&said).trim().to_owned()).filter(|it| it.contains("://"))
}

fn is_local(host: &str) -> bool {
    regex!(r"^(unix|fd)://|^(\w+://)?([^@/]*@)?(localhost|127(\.\d+){3}|\[::1\])(:\d|/|$)")
        .is_match(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_is_local_by_its_socket_or_a_loopback_address() {
        for host in ["unix:///a.sock", "tcp://localhost:2375", "ssh://core@127.0.0.1:50022/a"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["ssh://deploy@example.com", "tcp://localhost.example.com:2376", "build:2375"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
