//! A stand-in for a model's API, on loopback. It holds each request until a test answers it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::Value;

use super::protocols::{Protocol, ToolCall};

pub struct Model {
    pub url: String,
    turns: Receiver<Turn>,
}

/// A request to which the model may answer with a tool's call.
pub struct Turn {
    pub request: Value,
    protocol: Protocol,
    connection: TcpStream,
}

impl Model {
    pub fn start(protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, turns) = channel();
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let sender = sender.clone();
                std::thread::spawn(move || receive(connection, protocol, &sender));
            }
        });
        Self { url, turns }
    }

    /// The latest request that waits. An agent that tires of waiting sends its request again.
    pub fn turn(&self) -> Option<Turn> {
        self.turns.try_iter().last()
    }
}

impl Turn {
    /// Answers with a call, or with none to end the turn.
    pub fn answer(mut self, call: Option<&ToolCall>) {
        // An agent that has gone shows in the test's next step.
        let _ = self.connection.write_all(self.protocol.events(call).as_bytes());
    }
}

fn receive(mut connection: TcpStream, protocol: Protocol, turns: &Sender<Turn>) -> io::Result<()> {
    let mut reader = BufReader::new(connection.try_clone()?);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length = |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let body = reader.take(head.iter().find_map(length).unwrap_or(0));
    let request: Value = serde_json::from_reader(body).unwrap_or_default();
    let line = head.first().map_or("", String::as_str);
    if request["stream"] != true && !line.contains("stream") {
        return connection.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n");
    }
    connection.write_all(
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n",
    )?;
    let turn = Turn { request, protocol, connection };
    // Requests on the side, as for a session's title, offer no tools.
    match turn.request["tools"].as_array().is_some_and(|tools| !tools.is_empty()) {
        true => drop(turns.send(turn)),
        false => turn.answer(None),
    }
    Ok(())
}
