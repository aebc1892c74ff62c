//! The six tools: what a model reads about each, and the arguments that it may pass.

use std::num::NonZeroU32;

use berth_proto::limits::{DYNAMIC_PORTS, NOTE_CHARS};
use berth_proto::text::shorten;
use berth_proto::{Error, Name, Note, Port, Result};
use rmcp::model::{JsonObject, Tool, ToolAnnotations, object};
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

/// What a model reads about one tool.
struct Offer {
    name: &'static str,
    description: &'static str,
    effect: Effect,
    /// Each argument's name, type and description.
    arguments: &'static [(&'static str, Type, &'static str)],
    required: &'static [&'static str],
}

enum Effect {
    Reads,
    Writes { is_idempotent: bool },
}

#[derive(Clone, Copy)]
enum Type {
    Text,
    Flag,
    Port,
    PortCount,
    Note,
}

const OFFERS: [Offer; 6] = [
    Offer {
        name: "berth_check",
        description: "Summarise this machine's ports, and list those that need attention with advice.",
        effect: Effect::Reads,
        arguments: &[],
        required: &[],
    },
    Offer {
        name: "berth_who",
        description: "Say who holds a port and whether it is yours. Use it when an address is in use.",
        effect: Effect::Reads,
        arguments: &[("port", Type::Port, "Any TCP port")],
        required: &["port"],
    },
    Offer {
        name: "berth_ls",
        description: "List claimed and listening ports, with their project, role and owner.",
        effect: Effect::Reads,
        arguments: &[
            ("project", Type::Text, "Only this project's ports"),
            (
                "all",
                Type::Flag,
                "Include unused hardcoded ports and other programs' temporary ones",
            ),
        ],
        required: &[],
    },
    Offer {
        name: "berth_claim",
        description: "Claim ports for this session. Give exactly one of role, extra, port and dynamic.",
        effect: Effect::Writes { is_idempotent: false },
        arguments: &[
            ("role", Type::Text, "This checkout's port for a role, such as web, api or db"),
            (
                "extra",
                Type::Text,
                "This checkout's port for a named extra, added to the project if new",
            ),
            ("port", Type::Port, "One of this checkout's ports, or a spare one"),
            ("dynamic", Type::PortCount, "This many short-lived ports"),
            ("note", Type::Note, "What it is for"),
        ],
        required: &[],
    },
    Offer {
        name: "berth_release",
        description: "Give back ports that this session claimed. Stops no server. Give port or all.",
        effect: Effect::Writes { is_idempotent: true },
        arguments: &[
            ("port", Type::Port, "Only this port"),
            ("all", Type::Flag, "All that you claimed in this checkout"),
        ],
        required: &[],
    },
    Offer {
        name: "berth_env",
        description: "Get this checkout's port for each role, and its environment variables.",
        // A worktree's first call gives the worktree a slot.
        effect: Effect::Writes { is_idempotent: true },
        arguments: &[],
        required: &[],
    },
];

pub fn is_tool(name: &str) -> bool {
    OFFERS.iter().any(|offer| offer.name == name)
}

pub fn all() -> Vec<Tool> {
    OFFERS.iter().map(Offer::tool).collect()
}

impl Offer {
    fn tool(&self) -> Tool {
        let cwd = ("cwd", Type::Text, "Your working directory, as an absolute path");
        let arguments = self.arguments.iter().copied().chain([cwd]);
        let properties: JsonObject =
            arguments.map(|(name, kind, about)| (name.into(), kind.schema(about))).collect();
        let schema = object(json!({
            "type": "object",
            "properties": properties,
            "required": self.required,
            "additionalProperties": false,
        }));
        let annotations = ToolAnnotations::new().open_world(false);
        Tool::new(self.name, self.description, schema).annotate(match self.effect {
            Effect::Reads => annotations.read_only(true),
            Effect::Writes { is_idempotent } => {
                annotations.read_only(false).destructive(false).idempotent(is_idempotent)
            }
        })
    }
}

impl Type {
    fn schema(self, description: &str) -> Value {
        let from_one_to = |most: Value| json!({ "type": "integer", "minimum": 1, "maximum": most });
        let mut schema = match self {
            Self::Text => json!({ "type": "string" }),
            Self::Flag => json!({ "type": "boolean" }),
            Self::Port => from_one_to(u16::MAX.into()),
            Self::PortCount => from_one_to(DYNAMIC_PORTS.into()),
            Self::Note => json!({ "type": "string", "maxLength": NOTE_CHARS }),
        };
        schema["description"] = description.into();
        schema
    }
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
