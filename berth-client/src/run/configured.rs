//! The number that a known server would take if its command named none.

use std::path::Path;

use berth_programs::arguments::{Names, partition, values};
use berth_programs::{Call, port_in};

use crate::pattern::regex;
use crate::repo::syntax::{json, properties, read_text, yaml};

/// The tools whose apps usually choose their own number. Where berth cannot find the app, it sets
/// no port: it could not route the number, and the app may be no server at all.
pub fn must_be_found(call: &Call<String>) -> bool {
    call.tool.is_some_and(|tool| ["dotnet", "spring-boot"].contains(&tool.name))
}

pub fn number(call: &Call<String>, directory: &Path) -> Option<u16> {
    let (tool, directory) = (call.tool?, directory.join(&call.directory));
    let default = tool.server()?.default_port;
    match tool.name {
        "spring-boot" => {
            let resources = directory.join("src/main/resources");
            spring(&resources).or(default).filter(|_| resources.is_dir())
        }
        "dotnet" => {
            let (options, _) = partition(call.arguments, |it| tool.is_valued(it));
            let project = directory.join(values(&options, Names("--project")).pop().unwrap_or(""));
            dotnet(if project.is_file() { project.parent()? } else { &project })
        }
        _ => default,
    }
}

fn spring(resources: &Path) -> Option<u16> {
    let text = |extension| read_text(&resources.join("application").with_extension(extension)).ok();
    let in_properties = || {
        let all = properties::parse(&text("properties")?);
        all.into_iter().find(|it| it.key == "server.port").map(|it| it.value)
    };
    let in_yaml = |extension| {
        let first = yaml::parse(&text(extension)?).ok()?.into_iter().next()?;
        Some(first.at("server.port").or(first.get("server.port"))?.text()?.to_owned())
    };
    let value = in_properties().or_else(|| in_yaml("yml")).or_else(|| in_yaml("yaml"))?;
    // It may be the default of a placeholder, as in `${PORT:9000}`.
    regex!(r"(\d+)\}?$").captures(value.trim())?[1].parse().ok()
}

/// `dotnet run` uses the first profile that starts the project itself.
fn dotnet(project: &Path) -> Option<u16> {
    let text = read_text(&project.join("Properties/launchSettings.json")).ok()?;
    let settings = json::parse(&text).ok()?;
    let mut profiles = settings.entries_at("profiles").map(|(_, profile)| profile);
    let urls = profiles.find(|it| it.text_at("commandName") == Some("Project"))?;
    // The flag names one plain address, and would take away any other.
    let url = urls.text_at("applicationUrl").filter(|it| !it.contains(';'))?;
    port_in(url.strip_prefix("http://")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number_in(line: &str, file: &str, text: &str) -> std::io::Result<Option<u16>> {
        let directory = tempfile::tempdir()?;
        berth_disk::files::replace(&directory.path().join(file), text.as_bytes(), 0o644)?;
        let words = Vec::from_iter(line.split(' ').map(String::from));
        Ok(berth_programs::resolve(&words).and_then(|call| number(&call, directory.path())))
    }

    #[test]
    fn spring_takes_its_configs_number_or_else_its_default() -> std::io::Result<()> {
        for (file, text, expected) in [
            ("src/main/resources/application.properties", "server.port=9000\r\n", Some(9000)),
            ("src/main/resources/application.yml", "server:\n  port: ${PORT:9001}", Some(9001)),
            ("src/main/resources/application.yml", "debug: true", Some(8080)),
            ("module/pom.xml", "", None),
        ] {
            assert_eq!(number_in("./mvnw spring-boot:run", file, text)?, expected, "{text}");
        }
        Ok(())
    }

    #[test]
    fn dotnet_is_a_server_only_if_its_profile_has_an_address() -> std::io::Result<()> {
        let file = "api/Properties/launchSettings.json";
        let text = "\u{feff}{\"profiles\": {\"http\": \
            {\"commandName\": \"Project\", \"applicationUrl\": \"http://localhost:5123\"}}}";
        assert_eq!(number_in("dotnet run --project api", file, text)?, Some(5123));
        assert_eq!(number_in("dotnet run", file, text)?, None);
        Ok(())
    }
}
