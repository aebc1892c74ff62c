//! Programs that berth knows only by the name of their process.

use crate::port_in;

/// Names of processes. One that ends in `*` is only the start of a name.
#[derive(Clone, Copy)]
pub struct Processes(&'static [&'static str]);

impl Processes {
    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.iter().copied()
    }

    /// Whether it has this name, in any case.
    pub fn contains(self, name: &str) -> bool {
        self.iter().any(|entry| match entry.strip_suffix('*') {
            Some(start) => name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
            None => name.eq_ignore_ascii_case(entry),
        })
    }
}

/// Browsers and their networking helpers.
#[rustfmt::skip]
pub const BROWSERS: Processes = Processes(&[
    "arc", "brave", "brave browser*", "browser helper*", "chrome", "chrome-headless*", "chromium*",
    "com.apple.webki*", "firefox*", "google chrome*", "headless_shell", "librewolf",
    "microsoft edge*", "minibrowser", "msedge", "opera", "opera helper*", "safari",
    "socket process", "vivaldi*", "webkitnetwork*", "wpenetwork*", "zen",
]);

/// Programs that hold a port only on a container's behalf.
#[rustfmt::skip]
pub const CONTAINER_FORWARDERS: Processes = Processes(&[
    "com.docker.*", "conmon*", "containerd*", "docker-proxy*", "dockerd*", "gvproxy*", "limactl*",
    "orbstack*", "passt*", "pasta*", "podman*", "rootlesskit*", "rootlessport*", "slirp4netns*",
    "vpnkit*", "wslrelay*",
]);

/// Programs that carry connections to and from other machines.
#[rustfmt::skip]
pub const TUNNELS: Processes = Processes(&[
    "alloydb-auth-pr*", "autossh", "cloud-sql-proxy", "cloud_sql_proxy", "code-tunnel", "flyctl",
    "kubectl", "oc", "session-manager*", "ssh", "sshd", "sshd-session", "tailscale*", "tsh",
]);

/// Multiplexers, process managers and terminals.
#[rustfmt::skip]
const HOSTS: Processes = Processes(&[
    "abduco", "alacritty", "dtach", "emacs", "foot", "ghostty", "gnome-terminal*", "iterm2",
    "itermserver*", "kitty", "konsole", "nvim", "pm2 v*", "ptyxis*", "screen", "sshd",
    "sshd-session", "supervisord", "terminal", "tmux", "tmux:*", "vim", "wezterm*",
    "xfce4-terminal", "xterm", "zellij",
]);

/// Editors that have terminals, and that forward ports too.
#[rustfmt::skip]
pub const GRAPHICAL_EDITORS: Processes = Processes(&[
    "code", "code helper*", "code-insiders", "code-server", "codium", "cursor", "cursor helper*",
    "windsurf", "windsurf helper*", "zed", "zed-*",
]);

/// Whether it is a long-lived program that starts commands for whoever asks.
pub fn is_shared_host(name: &str) -> bool {
    HOSTS.contains(name) || GRAPHICAL_EDITORS.contains(name)
}

/// Programs of which one serves the whole machine, wherever it happened to be started.
#[rustfmt::skip]
const MACHINE_WIDE: Processes = Processes(&[
    "adb", "berth", "berthd", "emulator", "epmd", "ollama", "qemu-system*", "sccache",
]);

/// `go`, and the Go or static programs that start it with no shell in between.
#[rustfmt::skip]
pub const GO_STARTERS: Processes = Processes(&[
    "asdf", "go", "gotestsum", "gow", "mage", "mise", "modd", "reflex", "richgo", "task", "wgo",
]);

/// Go programs that have a database driver, but whose work is to set machines up. They may start
/// `sudo`, which the filter would break.
#[rustfmt::skip]
pub const PROVISIONERS: Processes = Processes(&[
    "helm", "k3s", "minikube", "packer", "pulumi", "terraform", "tofu",
]);

/// The programs that are in no checkout wherever they start, and so are never moved.
pub const UNMOVED: [Processes; 3] = [CONTAINER_FORWARDERS, TUNNELS, MACHINE_WIDE];

pub fn is_never_moved(name: &str) -> bool {
    UNMOVED.iter().any(|list| list.contains(name))
}

/// Where the debuggers of Delve, the JVM, debugpy, Bun, Chromium, Node and Ruby listen by default.
const DEBUGGER_PORTS: [u16; 8] = [2345, 5005, 5678, 6499, 9222, 9229, 9230, 12345];
const DEBUGGER_OPTIONS: [&str; 5] =
    ["--inspect", "--debug-port", "--remote-debugging-port", "-agentlib:jdwp", "-Xrunjdwp"];
const DEBUGGERS: [&str; 3] = ["debugpy", "dlv", "rdbg"];

/// Whether a process with these arguments binds this number for a debugger.
pub fn is_debugger_port(argv: &[String], number: u16) -> bool {
    let is_debugger = argv.iter().take(4).any(|word| DEBUGGERS.iter().any(|it| word.contains(it)));
    let opens = |option: &str| {
        DEBUGGER_OPTIONS.iter().any(|it| option.starts_with(it))
            || (is_debugger && option.starts_with("--listen"))
    };
    let names = |word: &String| word.split(['=', ',']).any(|it| port_in(it) == Some(number));
    // The number is in the option's own word, or in the next.
    let mut options = argv.iter().enumerate().filter(|(_, word)| opens(word));
    DEBUGGER_PORTS.contains(&number)
        || options.any(|(index, _)| argv.iter().skip(index).take(2).any(names))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debuggers_port_is_known_by_its_number_or_by_its_option() {
        let is_debuggers = |line: &str, number| {
            is_debugger_port(&Vec::from_iter(line.split(' ').map(String::from)), number)
        };
        assert!(is_debuggers("node app.js", 9229));
        assert!(is_debuggers("node --inspect=127.0.0.1:7001 app.js", 7001));
        assert!(is_debuggers("python -m debugpy --listen 7001 app.py", 7001));
        assert!(is_debuggers(
            "java -agentlib:jdwp=transport=dt_socket,address=*:7001,server=y",
            7001
        ));
        assert!(!is_debuggers("node --inspect=7001 app.js --port 7002", 7002));
        assert!(!is_debuggers("serve --listen 7001", 7001));
    }
}
