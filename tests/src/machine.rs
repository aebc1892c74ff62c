//! A private home, state directory and range of ports, with everything that runs in them.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::ChildStdin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::ports::Range;
use crate::{Actor, bin_dir, read, write};

pub struct Machine {
    pub home: PathBuf,
    /// Projects 1 and 2 are at `base + 1000` and `base + 2000`; the pools lie in block 0.
    pub base: u16,
    root: PathBuf,
    counter: AtomicUsize,
    groups: Mutex<Vec<i32>>,
    lifelines: Mutex<Vec<ChildStdin>>,
    _directory: TempDir,
    _ports: Range,
}

impl Default for Machine {
    fn default() -> Self {
        Self::new()
    }
}

impl Machine {
    /// A machine whose policy keeps it to its own ports.
    pub fn new() -> Self {
        let machine = Self::without_policy();
        let base = machine.base;
        let pools = format!(
            "dynamic = \"{base}-{}\"\noverflow = \"{}-{}\"",
            base + 199,
            base + 200,
            base + 899
        );
        let scheme = format!("base = {base}\nproject_max = 2");
        write(
            machine.policy(),
            format!("[scheme]\n{scheme}\n[pools]\n{pools}\n[reserved]\nlint = []\n"),
        );
        machine
    }

    /// A machine with berth's defaults. Bind only [`Machine::spare_port`]s on it.
    pub fn without_policy() -> Self {
        bin_dir();
        // Not in TMPDIR, which may be too deep for a socket's address.
        let directory = tempfile::Builder::new().prefix("berth-").tempdir_in("/tmp").unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["home", "run", "bin"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        let ports = Range::take();
        Self {
            home: root.join("home"),
            base: ports.base,
            root,
            counter: AtomicUsize::new(0),
            groups: Mutex::default(),
            lifelines: Mutex::default(),
            _directory: directory,
            _ports: ports,
        }
    }

    pub fn policy(&self) -> PathBuf {
        self.home.join(".config/berth/policy.toml")
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/berth")
    }

    pub fn socket(&self) -> PathBuf {
        self.state().join("berthd.sock")
    }

    /// Where its daemon looks for a container engine. Nothing is there until a test puts it.
    pub fn engine_socket(&self) -> PathBuf {
        self.root.join("engine.sock")
    }

    /// A directory that comes first on `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// Puts a shell script first on `PATH`.
    pub fn install(&self, name: &str, script: &str) {
        // Another test's child could hold a file that this process wrote, and make it too busy to
        // run.
        let mut writer = std::process::Command::new("sh");
        writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod 755 "$0""#]);
        assert!(writer.arg(self.bin().join(name)).arg(script).status().unwrap().success());
    }

    pub fn port(&self, project: u16, worktree: u16, role: u16) -> u16 {
        self.base + 1000 * project + 100 * worktree + role
    }

    /// One of a hundred ports that berth never allocates here.
    pub fn spare_port(&self, index: u16) -> u16 {
        self.base + 900 + index
    }

    /// Sets keys in a table of the policy, which is added at the end if it is new.
    pub fn configure(&self, table: &str, lines: &str) {
        let (header, policy) = (format!("[{table}]\n"), read(self.policy()));
        let policy = if policy.contains(&header) { policy } else { format!("{policy}\n{header}") };
        let (before, rest) = policy.split_once(&header).unwrap();
        let (own, after) = rest.split_at(rest.find("\n[").unwrap_or(rest.len()));
        let key = |line: &str| Some(line.split_once('=')?.0.trim().to_owned());
        let keys = Vec::from_iter(lines.lines().filter_map(key));
        let is_kept = |line: &&str| key(line).is_none_or(|key| !keys.contains(&key));
        let kept: String = own.split_inclusive('\n').filter(is_kept).collect();
        write(self.policy(), format!("{before}{header}{lines}\n{kept}{after}"));
    }

    /// A person's shell, with no agent above it.
    pub fn human(&self) -> Actor<'_> {
        self.actor("shell")
    }

    /// A stand-in for Claude Code, whose commands get the markers that the real one gives.
    pub fn agent(&self, session: &str) -> Actor<'_> {
        let agent = self.actor("claude");
        let pid = agent.pid;
        agent.with("CLAUDECODE", 1).with("CLAUDE_CODE_SESSION_ID", session).with("CLAUDE_PID", pid)
    }

    /// A detached process with this name.
    pub fn actor(&self, name: &str) -> Actor<'_> {
        let (actor, lifeline) = Actor::start(self, name);
        self.lifelines.lock().unwrap().push(lifeline);
        actor
    }

    /// A repository with one commit, at `name` under the home directory.
    pub fn repo(&self, name: impl AsRef<Path>) -> PathBuf {
        let repo = self.home.join(name);
        std::fs::create_dir_all(&repo).unwrap();
        self.git(&repo, "init --quiet --initial-branch main");
        self.commit(&repo);
        repo
    }

    /// A repository that is registered.
    pub fn project(&self, name: &str) -> PathBuf {
        let repo = self.repo(name);
        self.human().berth(&repo, "project add").ok();
        repo
    }

    /// A registered repository in which no hardcoded port is moved.
    pub fn project_without_isolation(&self, name: &str) -> PathBuf {
        let repo = self.project(name);
        self.configure(&format!("projects.{name}"), "isolate = false");
        repo
    }

    /// A linked worktree at `name` under the home directory, on a branch named after it.
    pub fn worktree(&self, repo: &Path, name: &str) -> PathBuf {
        let path = self.home.join(name);
        self.git(
            repo,
            &format!("worktree add --quiet {}", shlex::try_quote(path.to_str().unwrap()).unwrap()),
        );
        path
    }

    pub fn commit(&self, repo: &Path) {
        self.git(repo, "add --all");
        self.git(
            repo,
            "-c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m test",
        );
    }

    #[track_caller]
    pub fn git(&self, directory: &Path, line: &str) -> String {
        let mut git = std::process::Command::new("git");
        // Maintenance would go on writing in the background.
        git.args(["-c", "maintenance.auto=false"]);
        git.args(shlex::split(line).unwrap()).current_dir(directory).env_clear();
        let output = git.envs(self.environment()).output().unwrap();
        assert!(output.status.success(), "git {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// The entries of the audit log.
    pub fn audit(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.state().join("audit.log")).unwrap_or_default();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The daemon that holds this machine's lock.
    pub fn daemon_pid(&self) -> Option<Pid> {
        let lock = std::fs::File::open(self.state().join("berthd.lock")).ok()?;
        lock.try_lock_shared().err()?;
        Some(Pid::from_raw(std::io::read_to_string(lock).ok()?.parse().ok()?))
    }

    /// The puppet under another name, which is then its process's name.
    pub fn program_named(&self, name: &str) -> PathBuf {
        let directory = self.scratch("bin");
        std::fs::create_dir(&directory).unwrap();
        let (puppet, named) = (bin_dir().join("berth-puppet"), directory.join(name));
        // macOS names a process after the file that a symlink leads to.
        if cfg!(target_os = "macos") {
            std::fs::copy(puppet, &named).unwrap();
        } else {
            symlink(puppet, &named).unwrap();
        }
        named
    }

    /// What every command's environment starts from.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let inherited = std::env::var("PATH").unwrap_or_default();
        let variables = [
            ("HOME", self.home.display().to_string()),
            ("PATH", format!("{}:{}:{inherited}", self.bin().display(), bin_dir().display())),
            ("DOCKER_HOST", format!("unix://{}", self.engine_socket().display())),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm".into()),
            ("NO_COLOR", "1".into()),
        ];
        variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    /// A new path outside the home directory.
    pub fn scratch(&self, extension: &str) -> PathBuf {
        self.root.join(format!("run/{}.{extension}", self.counter.fetch_add(1, Ordering::Relaxed)))
    }

    pub(crate) fn end_later(&self, group: i32) {
        let mut groups = self.groups.lock().unwrap();
        // The number of a group that has ended may come to be someone else's.
        groups.retain(|group| {
            kill(Pid::from_raw(-group), None).is_ok() || kill(Pid::from_raw(*group), None).is_ok()
        });
        groups.push(group);
    }

    /// The processes that run in a checkout, where `/proc` shows them. A detached command and a
    /// shell's job are among them, although they have left their group.
    fn processes_in_checkouts(&self) -> impl Iterator<Item = Pid> {
        let is_here = |cwd: PathBuf| cwd.starts_with(&self.home) && !cwd.starts_with(self.state());
        let all = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        all.filter(move |it| it.path().join("cwd").read_link().is_ok_and(is_here))
            .filter_map(|it| Some(Pid::from_raw(it.file_name().to_str()?.parse().ok()?)))
            .filter(|pid| *pid != Pid::this())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for group in self.groups.get_mut().into_iter().flat_map(|groups| groups.drain(..)) {
            let _ = kill(Pid::from_raw(-group), Signal::SIGKILL);
        }
        for pid in self.processes_in_checkouts() {
            let _ = kill(pid, Signal::SIGKILL);
        }
        // Through these links the switchboard would start another daemon.
        let _ = std::fs::remove_dir_all(self.state().join("bin"));
        if let Some(daemon) = self.daemon_pid() {
            let _ = kill(daemon, Signal::SIGKILL);
        }
    }
}
