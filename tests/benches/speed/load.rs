//! A busy developer machine: at scale 1, 1,000 processes of 40 descriptors each, 200 of
//! them listening, and 2,000 open loopback connections.

use std::fs::File;
use std::io::PipeWriter;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::{Child, Command};

use nix::fcntl::{F_SETFD, FdFlag, fcntl};

const FIRST_PORT: u16 = 20000;

pub struct Load {
    pub ports: Vec<u16>,
    pub processes: Vec<Child>,
    /// The processes are `cat`s of this pipe, so they end however the benchmark does.
    lifeline: Option<PipeWriter>,
}

pub fn inheritable<T: AsFd>(descriptor: T) -> T {
    fcntl(&descriptor, F_SETFD(FdFlag::empty())).unwrap();
    descriptor
}

/// A listener on the first free port from 20000 up.
pub fn listen(from: u16) -> TcpListener {
    (from.max(FIRST_PORT)..).find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).unwrap()
}

impl Load {
    pub fn start(scale: usize) -> Self {
        let (reader, lifeline) = std::io::pipe().unwrap();
        let hold = || Command::new("cat").stdin(reader.try_clone().unwrap()).spawn().unwrap();
        let (mut ports, mut processes) = (Vec::new(), Vec::new());

        let files: Vec<_> =
            (0..40).map(|_| inheritable(File::open("/dev/null").unwrap())).collect();
        for index in 0..1000 * scale {
            let listener = (index % 5 == 0)
                .then(|| inheritable(listen(ports.last().map_or(0, |last| last + 1))));
            ports.extend(listener.as_ref().map(|it| it.local_addr().unwrap().port()));
            processes.push(hold());
        }
        drop(files);

        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        for _ in 0..10 * scale {
            let connect = |_| {
                let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
                [client, server.accept().unwrap().0].map(inheritable)
            };
            let _ends: Vec<_> = (0..200).map(connect).collect();
            processes.push(hold());
        }
        Self { ports, processes, lifeline: Some(lifeline) }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.lifeline = None;
        self.processes.iter_mut().for_each(|process| drop(process.wait()));
    }
}
