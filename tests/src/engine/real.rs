//! Real engines, each of one test alone. They need root and Linux.
//!
//! Each has one image, `bb`: busybox, with a page in /www.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;

use super::{installed, provide_compose};
use crate::{Machine, eventually, private_network, read, write};

const IMAGE: &str = r#"set -e
    mkdir -p "$1/bin" "$1/www" && cp /bin/busybox "$1/bin" && echo hi >"$1/www/index.html"
    for applet in cat httpd sh sleep wget; do ln -s busybox "$1/bin/$applet"; done
    tar -C "$1" -c . | "$0" import - "$2""#;

/// Runs an engine in a process namespace that ends when this shell's stdin closes.
const ENGINE: &str = r#"exec 3<&0
    "$@" & engine=$!
    { cat <&3; kill -CONT $engine; kill $engine; } &
    wait $engine"#;

/// A machine on which this thread, and all that it starts, has a network of its own, and sees
/// none of the sockets or data of the engines that are installed.
pub fn private_machine() -> Machine {
    private_network();
    #[cfg(target_os = "linux")]
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).expect("this test needs root");
    let hide = r#"set -e; mount --make-rprivate /
        for directory in /run /var/lib /dev/shm /etc/docker /etc/cni /etc/containers/networks; do
            [ ! -d $directory ] || mount -t tmpfs tmpfs $directory
        done"#;
    assert!(Command::new("sh").args(["-c", hide]).status().unwrap().success());
    Machine::new()
}

/// A process with the machine's environment, and the programs that an engine itself needs.
fn command(machine: &Machine, program: &str) -> Command {
    let mut command = Command::new(program);
    let environment = machine.environment();
    let path = format!("{}:/usr/sbin:/sbin", environment["PATH"]);
    command.env_clear().envs(environment).env("PATH", path).current_dir("/");
    command
}

fn import_image(machine: &Machine, program: &str, name: &str) {
    let mut import = command(machine, "sh");
    let done = import.args(["-c", IMAGE, program]).arg(machine.scratch("image")).arg(name).output();
    assert!(done.as_ref().unwrap().status.success(), "{done:?}");
}

/// An engine's API on the machine's engine socket.
struct Service(Child);

impl Service {
    fn start(machine: &Machine, wrapper: &[&str], engine: &[&str]) -> Self {
        let log = machine.scratch("log");
        let mut shell = command(machine, "env");
        shell.args(wrapper).args(["sh", "-c", ENGINE, "sh"]).args(engine);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(&log).unwrap());
        let mut service = Self(shell.spawn().unwrap());
        eventually("the engine", || {
            assert!(service.0.try_wait().unwrap().is_none(), "{}", read(&log));
            UnixStream::connect(machine.engine_socket()).is_ok()
                && command(machine, "docker").arg("ps").output().unwrap().status.success()
        });
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // This closes its stdin first.
        let _ = self.0.wait();
    }
}

pub struct Docker<'a> {
    machine: &'a Machine,
    service: Option<Service>,
}

impl<'a> Docker<'a> {
    /// Starts Docker on a [`private_machine`].
    pub fn on(machine: &'a Machine) -> Self {
        provide_compose(machine);
        let mut docker = Self { machine, service: None };
        docker.start();
        import_image(machine, "docker", "bb:latest");
        docker
    }

    pub fn start(&mut self) {
        let host = &self.machine.environment()["DOCKER_HOST"];
        // The pids in these files were those of another namespace.
        let _ = std::fs::remove_dir_all("/run/docker");
        let namespace = ["unshare", "--pid", "--mount-proc", "--fork", "--kill-child"];
        let dockerd = ["dockerd", "--host", host, "--pidfile=/run/docker/pid"];
        self.service = Some(Service::start(self.machine, &namespace, &dockerd));
    }

    /// Stops the engine, and its containers with it.
    pub fn stop(&mut self) {
        self.service = None;
    }

    /// Signals the process that listens on this engine's socket.
    pub fn signal(&self, signal: Signal) {
        let connection = UnixStream::connect(self.machine.engine_socket()).unwrap();
        #[cfg(target_os = "linux")]
        let pid =
            nix::sys::socket::getsockopt(&connection, nix::sys::socket::sockopt::PeerCredentials)
                .map(|peer| peer.pid());
        #[cfg(not(target_os = "linux"))]
        let pid =
            nix::sys::socket::getsockopt(&connection, nix::sys::socket::sockopt::LocalPeerPid);
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.unwrap()), signal).unwrap();
    }
}

pub struct Podman<'a> {
    machine: &'a Machine,
    _service: Service,
}

impl<'a> Podman<'a> {
    /// Starts Podman's API on a [`private_machine`], and provides both Compose programs.
    pub fn on(machine: &'a Machine) -> Self {
        provide_compose(machine);
        let podman_compose = installed("python/bin/podman-compose");
        symlink(podman_compose, machine.bin().join("podman-compose")).unwrap();
        let settings = machine.scratch("conf");
        write(
            &settings,
            "[containers]\ndefault_ulimits = []\n\
             [engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'file'\n",
        );
        let wrapper = format!(
            "CONTAINERS_CONF={} PATH=$PATH:/usr/sbin:/sbin exec /usr/bin/podman \"$@\"",
            settings.display()
        );
        machine.install("podman", &wrapper);
        import_image(machine, "podman", "docker.io/library/bb:latest");
        let host = &machine.environment()["DOCKER_HOST"];
        let api = ["podman", "system", "service", "--time=0", host];
        Self { machine, _service: Service::start(machine, &[], &api) }
    }
}

impl Drop for Podman<'_> {
    fn drop(&mut self) {
        let _ = command(self.machine, "podman").args(["rm", "-af", "--time=0"]).output();
    }
}
