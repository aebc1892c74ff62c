//! The least that each model API must stream for an agent to call a tool, or to stop.

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Protocol {
    Messages,
    Responses,
    GenerateContent,
    ChatCompletions,
}

pub struct ToolCall {
    pub id: String,
    /// The Responses API groups each MCP server's tools.
    pub namespace: Option<String>,
    pub name: String,
    pub arguments: Value,
}

const LAST_WORD: &str = "done";

impl Protocol {
    /// The body of an answer, as server-sent events.
    pub fn events(self, call: Option<&ToolCall>) -> String {
        let events = match self {
            Self::Messages => messages(call),
            Self::Responses => responses(call),
            Self::GenerateContent => generate_content(call),
            Self::ChatCompletions => chat_completions(call),
        };
        let frame = |event: &Value| match event["type"].as_str() {
            Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let end = matches!(self, Self::ChatCompletions).then(|| "data: [DONE]\n\n".into());
        events.iter().map(frame).chain(end).collect()
    }
}

fn messages(call: Option<&ToolCall>) -> Vec<Value> {
    let (block, delta, stop) = match call {
        Some(call) => (
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": call.arguments.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": LAST_WORD }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": format!("msg_{}", fastrand::u64(..)), "type": "message", "role": "assistant",
        "model": "scripted", "content": [], "usage": usage,
    });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn responses(call: Option<&ToolCall>) -> Vec<Value> {
    let item = match call {
        Some(call) => json!({
            "type": "function_call", "call_id": call.id, "namespace": call.namespace,
            "name": call.name, "arguments": call.arguments.to_string(),
        }),
        None => json!({
            "type": "message", "role": "assistant",
            "content": [{ "type": "output_text", "text": LAST_WORD }],
        }),
    };
    vec![
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "scripted" } }),
    ]
}

fn generate_content(call: Option<&ToolCall>) -> Vec<Value> {
    let part = call.map_or(json!({ "text": LAST_WORD }), |call| {
        json!({ "functionCall": { "id": call.id, "name": call.name, "args": call.arguments } })
    });
    let content = json!({ "role": "model", "parts": [part] });
    vec![json!({ "candidates": [{ "content": content, "finishReason": "STOP" }] })]
}

fn chat_completions(call: Option<&ToolCall>) -> Vec<Value> {
    let (delta, finish) = match call {
        Some(call) => {
            let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
            let calls =
                json!([{ "index": 0, "id": call.id, "type": "function", "function": function }]);
            (json!({ "role": "assistant", "tool_calls": calls }), "tool_calls")
        }
        None => (json!({ "role": "assistant", "content": LAST_WORD }), "stop"),
    };
    vec![json!({
        "id": "scripted", "object": "chat.completion.chunk", "created": 1, "model": "scripted",
        "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }],
    })]
}
