//! Spring's `application.yml` and `application.properties`.

use std::collections::HashMap;

use crate::pattern::regex;
use crate::repo::findings::{Notes, number};
use crate::repo::syntax::properties::{self, Property};
use crate::repo::syntax::variables::split_at_closing_brace;
use crate::repo::syntax::{Fault, Node, yaml};

/// Most keys named `port` are a client's. These are servers'.
const LISTENERS: [&str; 11] = [
    "server.port",
    "management.server.port",
    "management.port",
    "grpc.server.port",
    "spring.grpc.server.port",
    "spring.rsocket.server.port",
    "spring.devtools.livereload.port",
    "micronaut.server.port",
    "quarkus.http.port",
    "%dev.quarkus.http.port",
    "quarkus.management.port",
];

/// Placeholders that name each other are followed this far.
const INDIRECTIONS: usize = 8;

pub fn properties(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    note(&properties::parse(text), notes);
    Ok(())
}

pub fn yaml(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    // The build fills in `@project.version@`; until then it is not YAML.
    let text = regex!(r"(?m)([\s\[,])@([\w.-]+)@").replace_all(text, "${1}_${2}_");
    let mut properties = Vec::new();
    for document in yaml::parse(&text)? {
        flatten("", &document, &mut properties);
    }
    note(&properties, notes);
    Ok(())
}

fn flatten(key: &str, node: &Node, properties: &mut Vec<Property>) {
    if let Some(value) = node.text() {
        properties.push(Property { key: key.into(), value: value.into(), line: node.line });
    }
    for (name, child) in node.entries() {
        flatten(format!("{key}.{name}").trim_start_matches('.'), child, properties);
    }
}

fn note(properties: &[Property], notes: &mut Notes<'_>) {
    let values: HashMap<&str, &str> =
        properties.iter().rev().map(|it| (it.key.as_str(), it.value.as_str())).collect();
    for Property { key, value, line } in properties {
        let (placeholder, value) = resolve(value, &values);
        if LISTENERS.contains(&key.as_str()) {
            number(value).into_iter().for_each(|port| notes.listens(port, *line, key));
            continue;
        }
        let host = key.strip_suffix("port").map(|prefix| values.get(&*format!("{prefix}host")));
        let is_local = |host: &&str| matches!(resolve(host, &values).1, "localhost" | "127.0.0.1");
        if number(value).is_none() || host.is_some_and(|host| host.is_none_or(is_local)) {
            // Spring lets a variable override any property.
            let variable = placeholder.unwrap_or(key).replace('.', "_").replace('-', "");
            notes.setting(Some(&variable.to_ascii_uppercase()), value, *line);
        }
    }
}

/// For a value that is one `${name:default}`: the name, and what it comes to in this file.
fn resolve<'a>(value: &'a str, values: &HashMap<&str, &'a str>) -> (Option<&'a str>, &'a str) {
    let (mut first, mut value) = (None, value.trim().trim_matches(['"', '\'']));
    for _ in 0..INDIRECTIONS {
        let inside = value.strip_prefix("${").and_then(split_at_closing_brace);
        let Some((inside, "")) = inside else { break };
        let (name, default) = inside.split_once(':').unwrap_or((inside, ""));
        first = first.or(Some(name));
        value = values.get(name).filter(|it| **it != value).unwrap_or(&default).trim();
    }
    (first, value)
}
