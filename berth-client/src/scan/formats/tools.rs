//! Configs that keep their ports under a few known keys, or in commands.

use berth_proto::records::Variables;

use super::{addresses, command, environment};
use crate::compose::model::mapping::Mapping;
use crate::pattern::regex;
use crate::repo::findings::{Findings, Notes, address, number};
use crate::repo::syntax::dotenv::Assignment;
use crate::repo::syntax::{Fault, Node, continued_lines, json, toml};

pub fn package(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let package = json::parse(text)?;
    let config = package.entries_at("config").filter_map(|(key, node)| {
        Some((format!("npm_package_config_{}", key.replace('-', "_")), node.text()?.into()))
    });
    let variables: Variables = config.collect();
    for (name, script) in package.entries_at("scripts") {
        // The script is on one line of the file, whatever line ends it holds.
        let text = script.text().unwrap_or_default().replace('\n', " ; ");
        command::read(&text, &variables, script.line, name, notes);
    }
    // Create React App and Preact take their proxy's target from here.
    let proxies = package.entries_at("proxy").filter_map(|(_, route)| route.get("target"));
    for proxy in proxies.chain(package.get("proxy")) {
        notes.setting(None, proxy.text().unwrap_or_default(), proxy.line);
    }
    Ok(())
}

pub fn procfile(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    for (line, process) in (1..).zip(text.lines()) {
        if let Some(parts) = regex!(r"^\s*([\w-]+)\s*:(.*)").captures(process) {
            command::read(&parts[2], &Variables::new(), line, &parts[1], notes);
        }
    }
    // The Procfile's runner gives each process a `PORT`.
    notes.findings.port_reads.retain(|place| place.file != notes.file);
    Ok(())
}

/// Reads each recipe, with the plain variables filled in. make's functions are not evaluated.
pub fn makefile(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let for_shell = |text: &str| regex!(r"\$\((\w+)\)").replace_all(text, "$${$1}").into_owned();
    let assignment = regex!(r"^\s*(?:(?:export|override)\s+)*(\w+)\s*[:?]*=([^#]*)");
    let (mut assignments, mut recipes, mut target) = (Vec::new(), Vec::new(), String::new());
    for (line, text) in continued_lines(text, 1) {
        if let Some(recipe) = text.strip_prefix('\t').filter(|_| !target.is_empty()) {
            let recipe = for_shell(recipe.trim_start_matches(['@', '-', '+', ' ', '\t']));
            recipes.push((line, target.clone(), recipe.replace("$$", "$")));
        } else if let Some(parts) = assignment.captures(&text) {
            let (name, written) = (parts[1].into(), for_shell(parts[2].trim()));
            assignments.push(Assignment { name, written, literal: false, line });
        } else if let Some(parts) = regex!(r"^([^\s#:=]+)[^#:=]*:").captures(&text) {
            target = parts[1].into();
        }
    }
    let variables = environment::note_all(&assignments, notes);
    for (line, target, recipe) in recipes {
        command::read(&recipe, &variables, line, &target, notes);
    }
    Ok(())
}

/// Reads the script that starts a project for development.
pub fn dev_script(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    if regex!(r"^#!.*\b(ba|z|da)?sh\b").is_match(text) {
        command::read(text, &Variables::new(), 1, "dev", notes);
    }
    Ok(())
}

/// Reads only what a shell script connects to, since many such scripts run inside a container.
pub fn shell_script(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let mut own = Findings::default();
    command::read(
        text,
        &Variables::new(),
        1,
        "",
        &mut Notes { file: notes.file, findings: &mut own },
    );
    notes.findings.probes.append(&mut own.probes);
    notes.findings.settings.append(&mut own.settings);
    notes.findings.read_variables.append(&mut own.read_variables);
    Ok(())
}

pub fn mise(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let config = toml::parse(text)?;
    environment::note_all(&mise_variables(&config), notes);
    let vars =
        config.entries_at("vars").filter_map(|(name, it)| Some((name.into(), it.text()?.into())));
    let vars: Variables = vars.collect();
    for (name, task) in config.entries_at("tasks") {
        environment::note_all(&mise_variables(task), notes);
        for script in task.get("run").unwrap_or(task).items() {
            for (line, joined) in continued_lines(script.text().unwrap_or_default(), script.line) {
                let joined = regex!(r"\{\{ *vars\.(\w+) *\}\}").replace_all(&joined, "$${$1}");
                command::read(&joined, &vars, line, name, notes);
            }
        }
    }
    Ok(())
}

/// `env` is a table or a list of them, and a value may be wrapped in options or a template.
fn mise_variables(owner: &Node) -> Vec<Assignment> {
    let default = regex!(r#"^\{\{.*\bdefault *(?:=|\(value *=) *['"]?(\d+).*\}\}$"#);
    let entries = owner.items_at("env").iter().flat_map(Node::entries);
    let assignments = entries.filter_map(|(name, node)| {
        let node = node.get("value").or(node.get("default")).unwrap_or(node);
        let written = default.replace(node.text()?, "$1").into();
        Some(Assignment { name: name.into(), written, literal: false, line: node.line })
    });
    assignments.collect()
}

pub fn wrangler_toml(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    wrangler(&toml::parse(text)?, notes);
    addresses::read(text, notes)
}

pub fn wrangler_json(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    wrangler(&json::parse(text)?, notes);
    addresses::read(text, notes)
}

fn wrangler(config: &Node, notes: &mut Notes<'_>) {
    let name = config.text_at("name").unwrap_or("wrangler");
    for scope in config.entries_at("env").map(|(_, scope)| scope).chain([config]) {
        for key in ["dev.port", "dev.inspector_port", "miniflare.port"] {
            notes.listens_at(scope.at(key), name);
        }
    }
}

pub fn supabase(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    let config = toml::parse(text)?;
    // Deeper tables, such as `auth.email.smtp`, are about other people's servers.
    let pooler = config.at("db.pooler").map(|table| ("db.pooler", table));
    for (name, table) in config.entries().chain(pooler) {
        if table.text_at("enabled") != Some("false") {
            let ports = table.entries().filter(|(key, _)| *key == "port" || key.ends_with("_port"));
            ports.for_each(|(_, port)| notes.listens_at(Some(port), name));
        }
    }
    addresses::read(text, notes)
}

pub fn angular(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    for (name, project) in json::parse(text)?.entries_at("projects") {
        for serve in ["architect.serve", "targets.serve"].iter().filter_map(|it| project.at(it)) {
            let variants = serve.entries_at("configurations").map(|(_, options)| options);
            for options in variants.chain(serve.get("options")) {
                notes.listens_at(options.get("port"), name);
            }
        }
    }
    Ok(())
}

pub fn devcontainer(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    const SERVICE: &str = "devcontainer";
    let config = json::parse(text)?;
    for forward in config.items_at("forwardPorts") {
        // A service's port, such as `db:5432`, is forwarded to the same number on the host.
        let port = forward.text().and_then(address);
        port.into_iter().for_each(|port| notes.listens(port, forward.line, SERVICE));
    }
    for publish in config.items_at("appPort") {
        let text = publish.text().unwrap_or_default();
        if let Some(port) = number(text) {
            notes.listens(port, publish.line, SERVICE);
        } else if let Some(mapping) = Mapping::parse(text)
            && let Some(ports) = mapping.host.fixed()
        {
            notes.listens_on(ports, &mapping.protocol, publish.line, SERVICE);
        }
    }
    let arguments = config.items_at("runArgs");
    for (index, flag) in arguments.iter().enumerate() {
        let value = arguments.get(index + 1).and_then(Node::text).filter(|it| !it.starts_with('-'));
        let words = flag.text().into_iter().flat_map(str::split_whitespace).chain(value);
        command::note_published(&words.collect::<Vec<_>>(), flag.line, SERVICE, notes);
    }
    Ok(())
}
