//! A stand-in for an engine in a virtual machine, whose ports `ssh` forwards or nothing holds. A
//! real engine on Linux cannot be made to do that.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

const VERSION: &str = "1.52";

#[derive(Clone, Default)]
pub struct FakeEngine {
    containers: Arc<Mutex<Vec<Value>>>,
    subscribers: Arc<Mutex<Vec<UnixStream>>>,
}

impl FakeEngine {
    pub fn listen(socket: &Path) -> Self {
        let (engine, listener) = (Self::default(), UnixListener::bind(socket).unwrap());
        let serving = engine.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|it| serving.answer(it)));
        engine
    }

    /// Starts a Compose service of the project in `directory` that publishes `port`.
    pub fn start(&self, directory: &Path, service: &str, port: u16) {
        let project = directory.file_name().unwrap().to_str().unwrap();
        let mapping =
            |ip| json!({"IP": ip, "PrivatePort": 5432, "PublicPort": port, "Type": "tcp"});
        self.containers.lock().unwrap().push(json!({
            "Id": format!("{port:064x}"),
            "Names": [format!("/{project}-{service}-1")],
            "State": "running",
            "Labels": {
                "com.docker.compose.project": project,
                "com.docker.compose.service": service,
                "com.docker.compose.project.working_dir": directory,
                "com.docker.compose.oneoff": "False",
            },
            "Ports": [mapping("0.0.0.0"), mapping("::"), {"PrivatePort": 9000, "Type": "tcp"}],
        }));
        self.announce("start");
    }

    /// Gives every container a status such as `Up 1 minute (healthy)`.
    pub fn set_status(&self, status: &str) {
        self.containers.lock().unwrap().iter_mut().for_each(|it| it["Status"] = status.into());
        self.announce("health_status");
    }

    pub fn stop_all(&self) {
        self.containers.lock().unwrap().clear();
        self.announce("die");
    }

    fn announce(&self, action: &str) {
        let event =
            json!({"Type": "container", "Action": action, "Actor": {"ID": "1"}}).to_string();
        let chunk = format!("{:x}\r\n{event}\n\r\n", event.len() + 1);
        self.subscribers.lock().unwrap().retain_mut(|it| it.write_all(chunk.as_bytes()).is_ok());
    }

    fn answer(&self, mut stream: UnixStream) {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let target =
            head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
        let (status, body) = match target.strip_prefix(&format!("/v{VERSION}")) {
            None if target == "/_ping" => (200, "OK".into()),
            Some("/containers/json") => (200, json!(*self.containers.lock().unwrap()).to_string()),
            Some("/volumes") => (200, r#"{"Volumes":null}"#.into()),
            Some("/events") => {
                let mut subscribers = self.subscribers.lock().unwrap();
                let _ = write!(stream, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
                return subscribers.push(stream);
            }
            _ => (400, r#"{"message":"unsupported version"}"#.into()),
        };
        let headers = format!(
            "Api-Version: {VERSION}\r\nConnection: close\r\nContent-Length: {}",
            body.len()
        );
        let _ = write!(stream, "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}");
    }
}
