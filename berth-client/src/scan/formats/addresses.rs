//! Addresses on this machine, in settings whose format berth does not otherwise know.

use crate::pattern::regex;
use crate::repo::findings::{Notes, local_ports, may_name_local_port, number};
use crate::repo::syntax::Fault;

/// A longer line is a program's output, such as a bundle.
pub const LONGEST_LINE: usize = 1000;

/// Whether a file with this name holds settings, as `tauri.conf.json` and `pytest.ini` do.
pub fn is_for(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let Some((stem, extension)) = name.rsplit_once('.') else { return name == "caddyfile" };
    let words = ["conf", "settings", "proxy", "env", "cypress", "tauri", "wails", "pyproject"];
    match extension {
        "ini" | "cfg" | "conf" => true,
        "json" | "jsonc" | "json5" | "toml" | "yml" | "yaml" | "xml" | "properties" => {
            // The addresses in a Compose file are those that a container sees.
            !stem.contains("compose") && words.iter().any(|word| stem.contains(word))
        }
        _ => false,
    }
}

/// Notes each line that names a local port, unless it is a comment or prints a message.
pub fn read(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    for (line, whole) in (1..).zip(text.lines()) {
        if whole.len() > LONGEST_LINE
            || !may_name_local_port(whole) && !whole.contains("targetPort")
        {
            continue;
        }
        let code =
            regex!(r"(^|\s)(//|#|/\*|<!--)|^\s*[*;]").split(whole).next().unwrap_or_default();
        // Netlify's `targetPort` is the one common setting that gives a bare number.
        let bare =
            regex!(r"^\s*targetPort\s*=\s*(\d+)").captures(code).and_then(|it| number(&it[1]));
        let prints =
            regex!(r"(?i)\b(console\.\w+|log(ger|ging)?\.\w+|f?print\w*!?|echo)\s*\(|\bputs\b");
        if prints.is_match(code) {
            continue;
        }
        let read = regex!(
            r#"(?:\benv\.|(?:env|environ|ENV)\[['"]|(?:get|[gG]etenv|fetch)\(\s*['"])([A-Z][A-Z\d_]*)\b"#
        );
        let variable = read.captures(code).and_then(|it| it.get(1)).map(|it| it.as_str());
        let addresses =
            code.split(['"', '\'', '`', '<', '>']).filter(|it| local_ports(it).next().is_some());
        for address in addresses.map(Into::into).chain(bare.map(|port| format!("localhost:{port}")))
        {
            // Without quotes, the line's key still stands before the address.
            let value = regex!(r"^\s*[\w.-]+\s*(=|: )\s*").replace(&address, "");
            notes.setting(variable, value.trim(), line);
        }
    }
    Ok(())
}
