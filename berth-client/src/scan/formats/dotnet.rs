//! .NET's `launchSettings.json`.

use berth_proto::records::Variables;

use super::environment::listening_ports;
use crate::repo::findings::{Notes, address};
use crate::repo::syntax::{Fault, Node, json};

pub fn launch_settings(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let settings = json::parse(text)?;
    let iis = settings.at("iisSettings.iisExpress").map(|node| ("IIS Express", node));
    for (name, profile) in iis.into_iter().chain(settings.entries_at("profiles")) {
        for key in ["httpPort", "sslPort"] {
            notes.listens_at(profile.get(key), name);
        }
        // A container's profile publishes the two above; its URLs are the container's own.
        if !matches!(profile.text_at("commandName"), Some("Docker" | "SdkContainer")) {
            note_urls(name, profile, notes);
        }
    }
    Ok(())
}

fn note_urls(name: &str, profile: &Node, notes: &mut Notes<'_>) {
    if let Some(urls) = profile.get("applicationUrl") {
        let ports = urls.text().unwrap_or_default().split(';').filter_map(address);
        ports.for_each(|port| notes.listens(port, urls.line, name));
    }
    for (variable, node) in profile.entries_at("environmentVariables") {
        let ports = listening_ports(variable, node.text().unwrap_or_default(), &Variables::new());
        ports.into_iter().for_each(|port| notes.listens(port, node.line, name));
    }
}
