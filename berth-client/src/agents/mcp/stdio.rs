//! MCP's stdio transport, one request at a time.
//!
//! `rmcp`'s own transport leaves a client waiting when a request is too large or does not parse,
//! and it reads ahead without bound. Here each request is answered before the next is read, so
//! calls take effect in order and a flood of requests waits in the pipe.

use std::convert::Infallible;
use std::io::{self, BufRead, Read};
use std::sync::mpsc;

use berth_proto::limits::MESSAGE_BYTES;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};

use crate::pattern::regex;
use crate::term::output::{self, Stdout};

/// How much of each end of an unreadable message is searched for its id.
const EDGE_BYTES: usize = 512;
const LARGEST_BATCH: usize = 100;

/// The server's channels to the thread that reads stdin and writes stdout.
pub struct Stdio {
    requests: tokio::sync::mpsc::Receiver<ClientJsonRpcMessage>,
    responses: mpsc::Sender<ServerJsonRpcMessage>,
}

struct Exchange {
    requests: tokio::sync::mpsc::Sender<ClientJsonRpcMessage>,
    responses: mpsc::Receiver<ServerJsonRpcMessage>,
}

pub fn open() -> Stdio {
    let (requests, responses) = (tokio::sync::mpsc::channel(1), mpsc::channel());
    let exchange = Exchange { requests: requests.0, responses: responses.1 };
    std::thread::spawn(move || exchange.converse());
    Stdio { requests: requests.1, responses: responses.0 }
}

impl Transport<RoleServer> for Stdio {
    type Error = Infallible;

    fn send(
        &mut self,
        response: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        // If the thread has ended, `receive` is about to say so.
        let _ = self.responses.send(response);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.requests.recv().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl Exchange {
    fn converse(&self) {
        let mut stdin = io::stdin().lock();
        while let Ok(Some(line)) = InputLine::read(&mut stdin) {
            if let Some(reply) = self.reply_to_line(&line)
                && !matches!(output::raw(format!("{reply}\n")), Ok(Stdout::Open))
            {
                return;
            }
        }
    }

    fn reply_to_line(&self, line: &InputLine) -> Option<Value> {
        if line.oversized {
            let why = "the message is larger than the 1 MiB limit";
            return Some(refusal(line.id(), ErrorCode::INVALID_REQUEST, why));
        }
        let text = line.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line.bytes);
        match serde_json::from_slice(text) {
            Err(_) if text.trim_ascii().is_empty() => None,
            Err(cause) => {
                let why = format!("the message is not valid JSON: {cause}");
                Some(refusal(line.id(), ErrorCode::PARSE_ERROR, &why))
            }
            Ok(Value::Array(batch)) if (1..=LARGEST_BATCH).contains(&batch.len()) => {
                let replies: Vec<_> =
                    batch.into_iter().filter_map(|it| self.reply_to(it)).collect();
                (!replies.is_empty()).then(|| replies.into())
            }
            Ok(message) => self.reply_to(message),
        }
    }

    /// Answers one message. Responses are ignored, because berth sends no requests. So are
    /// notifications, because the request that one refers to has already been answered.
    fn reply_to(&self, message: Value) -> Option<Value> {
        let has = |key| message.get(key).is_some();
        let is_notification = has("method") && !has("id");
        let is_response = !has("method") && (has("result") || has("error"));
        if is_notification || is_response {
            return None;
        }
        let id = message.get("id").filter(|id| id.is_string() || id.is_number()).cloned();
        let Ok(request @ ClientJsonRpcMessage::Request(_)) = serde_json::from_value(message) else {
            let why =
                format!("expected a JSON-RPC 2.0 request, or a batch of 1 to {LARGEST_BATCH}");
            return Some(refusal(id, ErrorCode::INVALID_REQUEST, &why));
        };
        self.requests.blocking_send(request).ok()?;
        self.responses.iter().map(|sent| json!(sent)).find(|sent| sent.get("method").is_none())
    }
}

/// The id is left out if it is unknown, because MCP allows no null there.
fn refusal(id: Option<Value>, code: ErrorCode, message: &str) -> Value {
    let mut refusal = json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } });
    if let Some(id) = id {
        refusal["id"] = id;
    }
    refusal
}

struct InputLine {
    /// The line's bytes. If the line is oversized, only its two ends are kept.
    bytes: Vec<u8>,
    oversized: bool,
}

impl InputLine {
    fn read(input: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut line = Self { bytes: Vec::new(), oversized: false };
        let most = MESSAGE_BYTES + 1;
        while input.take(most as u64).read_until(b'\n', &mut line.bytes)? == most
            && !line.bytes.ends_with(b"\n")
        {
            line.oversized = true;
            line.bytes.drain(EDGE_BYTES..line.bytes.len() - EDGE_BYTES);
        }
        Ok(Some(line).filter(|line| !line.bytes.is_empty()))
    }

    /// Finds the id of a message that cannot be parsed. Clients put the id either before `params`
    /// or after it, so both ends of the line are searched.
    fn id(&self) -> Option<Value> {
        let edge = self.bytes.len().min(EDGE_BYTES);
        let head = String::from_utf8_lossy(&self.bytes[..edge]);
        let tail = String::from_utf8_lossy(&self.bytes[self.bytes.len() - edge..]);
        let first =
            regex!(r#"^\s*\{(?:\s*"\w+"\s*:\s*"[^"]*"\s*,)*\s*"id"\s*:\s*("[^"]*"|-?\d+)\s*,"#);
        let last =
            regex!(r#",\s*"id"\s*:\s*("[^"]*"|-?\d+)(?:\s*,\s*"\w+"\s*:\s*"[^"]*")*\s*\}\s*$"#);
        serde_json::from_str(&first.captures(&head).or_else(|| last.captures(&tail))?[1]).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

        #[test]
        fn a_line_of_any_length_keeps_its_id_and_spares_the_next(
            length in (1..4usize, 0..5usize).prop_map(|(mib, off)| mib * (MESSAGE_BYTES + 1) + off - 3),
            id in prop_oneof![any::<u32>().prop_map(Value::from), "[a-z-]{1,36}".prop_map(Value::from)],
            id_first in any::<bool>(),
        ) {
            let (id_member, params) = (format!(r#""id":{id}"#), r#""params":{"id":0,"x":"@"}"#);
            let members = if id_first { [&id_member, params] } else { [params, &id_member] };
            let frame = format!(r#"{{"method":"m",{},"jsonrpc":"2.0"}}"#, members.join(","));
            let text = frame.replace('@', &"x".repeat(length + 1 - frame.len())) + "\nnext";
            let mut input = text.as_bytes();
            let line = InputLine::read(&mut input).unwrap().unwrap();
            prop_assert_eq!((line.oversized, line.id()), (length > MESSAGE_BYTES, Some(id)));
            prop_assert!(line.bytes.len() <= MESSAGE_BYTES + 1 + 2 * EDGE_BYTES);
            prop_assert_eq!(InputLine::read(&mut input).unwrap().unwrap().bytes, b"next");
        }
    }
}
