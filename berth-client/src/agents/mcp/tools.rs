//! The six tools: what a model reads about each, and the arguments that it may pass.

use std::num::NonZeroU32;

use berth_proto::limits::{DYNAMIC_PORTS, NOTE_CHARS};
use berth_proto::text::shorten;
use berth_proto::{Error, Name, Note, Port, Result};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};

/// The longest message about a bad argument. Without a limit it could quote the whole argument.
const COMPLAINT_CHARS: usize = 300;

/// A call of one tool, with every argument but `cwd`. No argument forces anything or names a
/// session.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ToolCall {
    #[serde(rename = "berth_check")]
    Check {},
    #[serde(rename = "berth_who")]
    Who { port: Port },
    #[serde(rename = "berth_ls")]
    Ls { project: Option<Name>, all: Option<bool> },
    #[serde(rename = "berth_claim")]
    Claim {
        role: Option<Name>,
        extra: Option<Name>,
        port: Option<Port>,
        dynamic: Option<NonZeroU32>,
        note: Option<Note>,
    },
    #[serde(rename = "berth_release")]
    Release { port: Option<Port>, all: Option<bool> },
    #[serde(rename = "berth_env")]
    Env {},
}

impl ToolCall {
    pub fn parse(tool: &str, arguments: JsonObject) -> Result<Self> {
        serde_path_to_error::deserialize(json!({ tool: arguments })).map_err(|cause| {
            Error::invalid(shorten(&cause.to_string(), COMPLAINT_CHARS))
                .hint("The tool's input schema lists its arguments.")
        })
    }
}

pub fn is_tool(name: &str) -> bool {
    all().iter().any(|tool| tool.name == name)
}

pub fn all() -> Vec<Tool> {
    let reads = || ToolAnnotations::new().read_only(true);
    let writes = |idempotent| {
        ToolAnnotations::new().read_only(false).destructive(false).idempotent(idempotent)
    };
    let port =
        |about| json!({ "type": "integer", "minimum": 1, "maximum": 65535, "description": about });
    let text = |about| json!({ "type": "string", "description": about });
    let flag = |about| json!({ "type": "boolean", "description": about });
    vec![
        tool(
            "berth_check",
            "Summarise this machine's ports, and list those that need attention with advice.",
            reads(),
            json!({}),
            &[],
        ),
        tool(
            "berth_who",
            "Say who holds a port and whether it is yours. Use it when an address is in use.",
            reads(),
            json!({ "port": port("Any TCP port") }),
            &["port"],
        ),
        tool(
            "berth_ls",
            "List leased and listening ports, with their project, role and owner.",
            reads(),
            json!({
                "project": text("Only this project's ports"),
                "all": flag("Include idle declared ports and unrelated listeners"),
            }),
            &[],
        ),
        tool(
            "berth_claim",
            "Lease ports for this session. Give exactly one of role, extra, port and dynamic.",
            writes(false),
            json!({
                "role": text("This checkout's port for a role, such as web, api or db"),
                "extra": text("This checkout's port for a named extra, added to the project if new"),
                "port": port("One of this checkout's ports, or one in the dynamic pool"),
                "dynamic": {
                    "type": "integer", "minimum": 1, "maximum": DYNAMIC_PORTS,
                    "description": "This many short-lived ports",
                },
                "note": { "type": "string", "maxLength": NOTE_CHARS, "description": "What it is for" },
            }),
            &[],
        ),
        tool(
            "berth_release",
            "Give up this session's own leases. Stops no server. Give port or all.",
            writes(true),
            json!({
                "port": port("The lease on this port"),
                "all": flag("All of your leases in this checkout"),
            }),
            &[],
        ),
        // This tool is not read-only, because a worktree's first call gives the worktree a slot.
        tool(
            "berth_env",
            "Get this checkout's port for each role, and its environment variables.",
            writes(true),
            json!({}),
            &[],
        ),
    ]
}

fn tool(
    name: &'static str,
    description: &'static str,
    annotations: ToolAnnotations,
    mut properties: Value,
    required: &[&str],
) -> Tool {
    properties["cwd"] =
        json!({ "type": "string", "description": "Your working directory, as an absolute path" });
    let schema = [
        ("type", json!("object")),
        ("properties", properties),
        ("required", json!(required)),
        ("additionalProperties", json!(false)),
    ];
    let schema: JsonObject = schema.into_iter().map(|(key, value)| (key.into(), value)).collect();
    Tool::new(name, description, schema).annotate(annotations.open_world(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_advertised_argument_is_accepted() {
        for tool in all() {
            let properties = tool.input_schema["properties"].as_object().unwrap();
            let arguments =
                properties.iter().filter(|(name, _)| *name != "cwd").map(|(name, it)| {
                    let sample = match it["type"].as_str().unwrap() {
                        "integer" => json!(1),
                        "boolean" => json!(true),
                        _ => json!("a"),
                    };
                    (name.clone(), sample)
                });
            assert_eq!(ToolCall::parse(&tool.name, arguments.collect()).err(), None);
        }
    }
}
