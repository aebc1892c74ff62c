//! berth's entries in `.claude/launch.json`, among other people's entries and comments.

use berth_proto::Port;
use berth_proto::records::CheckoutPorts;
use berth_proto::text::split_mark;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};

use crate::repo::apps::App;
use crate::repo::syntax::{Fault, json};

/// Starts the name of each of berth's entries. The role follows.
const PREFIX: &str = "berth-";
const EMPTY: &str = "{\n  \"version\": \"0.0.1\",\n  \"configurations\": []\n}\n";
pub const GUESS: [&str; 3] = ["npm", "run", "dev"];

pub struct Merged<'a> {
    pub text: String,
    /// The apps that had no entry.
    pub added: Vec<&'a App>,
}

/// `existing` with an entry for each app. One that is there already has only its port changed,
/// so a command that someone has corrected stays.
pub fn merge<'a>(
    existing: &str,
    apps: &'a [App],
    checkout: &CheckoutPorts,
) -> Result<Merged<'a>, Fault> {
    let (mark, body) = split_mark(existing);
    let body = if body.trim().is_empty() { EMPTY } else { body };
    // This parser refuses a missing comma, and knows its lines.
    json::parse(body)?;
    let fault = |message: &str| Fault { line: None, message: message.into() };
    let root =
        CstRootNode::parse(body, &Default::default()).map_err(|it| fault(&it.to_string()))?;
    let entries = root
        .object_value_or_create()
        .ok_or_else(|| fault("it must hold an object"))?
        .array_value_or_create("configurations")
        .ok_or_else(|| fault("`configurations` must be a list"))?;

    let mut present = Vec::new();
    for entry in entries.elements().iter().filter_map(|element| element.as_object()) {
        let name = text(&entry, "name").unwrap_or_default();
        if let Some(role) = name.strip_prefix(PREFIX)
            && let Some(port) = checkout.port(role)
        {
            set_port(&entry, port);
            present.push(role.to_owned());
        }
    }
    let mut added = Vec::new();
    for app in apps {
        let role = app.role.to_string();
        if let Some(port) = checkout.port(&role).filter(|_| !present.contains(&role)) {
            entries.ensure_multiline();
            entries.append(entry(app, port));
            present.push(role);
            added.push(app);
        }
    }
    Ok(Merged { text: format!("{mark}{root}"), added })
}

fn text(entry: &CstObject, key: &str) -> Option<String> {
    entry.get(key)?.value()?.as_string_lit()?.decoded_value().ok()
}

fn set_port(entry: &CstObject, port: Port) {
    let number = u32::from(port.get()).into();
    let Some(property) = entry.get("port") else { return drop(entry.append("port", number)) };
    let old = property.value().map(|old| format!(":{old}"));
    property.set_value(number);
    // A local `url` must name the same port.
    if let Some(((url, old), property)) = text(entry, "url").zip(old).zip(entry.get("url"))
        && url.contains(&old)
    {
        property.set_value(url.replacen(&old, &format!(":{port}"), 1).into());
    }
}

fn entry(app: &App, port: Port) -> CstInputValue {
    let command = app.command.as_deref().unwrap_or(&GUESS);
    let arguments = [&["run", "--role", app.role.as_str(), "--"], command].concat();
    let mut fields = vec![
        ("name", format!("{PREFIX}{}", app.role).into()),
        ("runtimeExecutable", "berth".into()),
        ("runtimeArgs", arguments.into()),
        ("port", u32::from(port.get()).into()),
        ("autoPort", false.into()),
    ];
    fields.extend((app.directory != ".").then(|| ("cwd", app.directory.as_str().into())));
    CstInputValue::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
}
