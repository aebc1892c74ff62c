//! Just enough HTTP to talk to the daemon without berth's client.

use std::io::{self, Read, Write};

use serde_json::Value;

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let text = text.replace("\r\n", "\n");
        let (head, body) =
            text.split_once("\n\n").unwrap_or_else(|| panic!("no response: {text:?}"));
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Self { status, head: head.into(), body: body.into() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|cause| panic!("{cause} in {self:?}"))
    }

    /// The status and the error's code.
    #[track_caller]
    pub fn refusal(&self) -> (u16, String) {
        (self.status, self.json()["error"]["code"].as_str().unwrap_or_default().into())
    }
}

/// `request` is a method and a path, and may go on with a line for each header.
pub fn send(stream: &mut impl Write, request: &str, body: &[u8]) -> io::Result<()> {
    let (line, headers) = request.split_once('\n').unwrap_or((request, ""));
    let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
    let headers: String = headers.lines().flat_map(|header| [header, "\r\n"]).collect();
    let length = body.len();
    let head = format!(
        "{line} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n"
    );
    stream.write_all(&[head.as_bytes(), body].concat())
}

#[track_caller]
pub fn exchange(mut stream: impl Read + Write, request: &str, body: &[u8]) -> Response {
    // A daemon that has refused a large body may hang up before all of it is sent.
    let mut answer = Vec::new();
    let _ = send(&mut stream, request, body);
    let _ = stream.read_to_end(&mut answer);
    Response::parse(&String::from_utf8_lossy(&answer))
}
