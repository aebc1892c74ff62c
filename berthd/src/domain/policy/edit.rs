//! Writing the policy file: the default text, and edits that keep what people wrote.

use berth_proto::error::Cannot;
use berth_proto::text::{list, split_mark};
use berth_proto::{Error, Name, Port, Result};
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, Table, TableLike, Value};

use super::Policy;

/// Keys to set in one project's table. Nothing is ever removed.
#[derive(Debug, Default, PartialEq)]
pub struct Addition {
    pub number: Option<u8>,
    pub path: Option<String>,
    pub declared: Vec<Port>,
    pub extras: Vec<(Name, u8)>,
    pub apps: Vec<(String, Name)>,
    pub isolate: Option<bool>,
    /// With an empty list, the key is still written.
    pub usual: Option<Vec<(Port, Name)>>,
    pub note: Option<String>,
}

/// A file that spells out `policy`'s settings.
pub fn spelled_out(policy: &Policy) -> String {
    let quoted = |texts: Vec<String>| list(texts.into_iter().map(Value::from));
    let roles = policy.roles_of(None).into_iter().map(|(role, r)| format!("{role} = {r}"));
    format!(
        r#"# berth's policy. Every table and key is optional, and an edit applies to the next request.

[scheme]                # port = base + 1000 * project + 100 * worktree + role
base = {}
project_max = {}
worktree_max = {}
throwaway = [{}]   # these worktrees take no permanent slot
roles = {{ {} }}

[pools]                 # keep these outside the system's ephemeral range, {}
dynamic = "{}"
overflow = "{}"
ttl_hours = {}

[reserved]              # never allocated
ranges = [{}]
ports = [{}]
lint = [{}]
ignore_processes = [{}]   # hidden unless they collide with something

[names]
provider = "portless"   # or "none"

[actors]                # chat-driven agents that may use berth; empty lists admit nobody
system = []
trusted_rooms = []
"#,
        policy.base,
        policy.project_max,
        policy.worktree_max,
        quoted(policy.throwaway.clone()),
        list(roles),
        policy.ephemeral,
        policy.dynamic,
        policy.overflow,
        policy.ttl.as_secs_f64() / 3600.0,
        quoted(policy.reserved_ranges.iter().map(ToString::to_string).collect()),
        list(&policy.reserved_ports),
        list(&policy.lint),
        quoted(policy.ignore_processes.clone()),
    )
}

/// `text` with the addition made to the project's table, which is created if need be.
pub fn add(text: &str, project: &Name, addition: &Addition) -> Result<String> {
    let mut document: DocumentMut = text.parse().cannot("edit the policy")?;
    let is_new = document.get("projects").and_then(|it| it.get(project.as_str())).is_none();
    let mut table = Table::new();
    if is_new && !document.get("projects").is_some_and(Item::is_inline_table) {
        // Comments at the end of the file would otherwise slide below the new table.
        let trailing = document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
        document.set_trailing("");
        let gap = if trailing.is_empty() { "" } else { "\n" };
        table.decor_mut().set_prefix(format!("{trailing}{gap}\n"));
        table.set_position(isize::MAX);
    }
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let projects = child(document.as_table_mut(), "projects", Item::Table(implicit))?;
    fill(child(projects, project.as_str(), Item::Table(table))?, addition)?;
    Ok(saved_like(text, &document))
}

/// `text` without the tables of these projects.
pub fn without_projects(text: &str, names: &[Name]) -> Result<String> {
    let mut document: DocumentMut = text.parse().cannot("edit the policy")?;
    if let Some(projects) = document.get_mut("projects").and_then(Item::as_table_like_mut) {
        names.iter().for_each(|name| drop(projects.remove(name.as_str())));
    }
    Ok(saved_like(text, &document))
}

/// The document with the line endings and the byte-order mark of `text`.
fn saved_like(text: &str, document: &DocumentMut) -> String {
    let mut edited = document.to_string();
    if text.contains("\r\n") {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    [split_mark(text).0, split_mark(&edited).1].concat()
}

fn fill(table: &mut dyn TableLike, addition: &Addition) -> Result<()> {
    if let Some(number) = addition.number {
        set(table, "P", i64::from(number).into());
    }
    if let Some(path) = &addition.path {
        set(table, "path", one_line(path));
    }
    if !addition.declared.is_empty() {
        let declared = table.entry("declared").or_insert(Array::new().into()).as_array_mut();
        let declared = declared.ok_or_else(|| Error::failed("`declared` is not a list"))?;
        addition.declared.iter().for_each(|port| push(declared, i64::from(port.get()).into()));
    }
    for (extra, offset) in &addition.extras {
        append(table, "extras", extra.as_str(), i64::from(*offset).into())?;
    }
    for (directory, role) in &addition.apps {
        append(table, "apps", directory, role.as_str().into())?;
    }
    if let Some(isolate) = addition.isolate {
        set(table, "isolate", isolate.into());
    }
    if addition.usual.is_some() {
        child(table, "usual", InlineTable::new().into())?;
    }
    for (number, role) in addition.usual.iter().flatten() {
        append(table, "usual", &number.to_string(), role.as_str().into())?;
    }
    if let Some(note) = &addition.note {
        set(table, "note", one_line(note));
    }
    Ok(())
}

/// In a list of several lines the item gets its own, below any comment on the last.
fn push(list: &mut Array, item: Value) {
    let text =
        |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or_default().to_owned();
    let last = list.len().saturating_sub(1);
    let decor = list.get(last).map(Value::decor).cloned().unwrap_or_default();
    let tail = text(decor.suffix()) + &text(Some(list.trailing()));
    let Some((comments, before_bracket)) = tail.rsplit_once('\n') else { return list.push(item) };
    let before = text(decor.prefix());
    let indent = before.rsplit_once('\n').map_or("  ", |(_, indent)| indent);
    if let Some(last) = list.get_mut(last) {
        last.decor_mut().set_suffix("");
    }
    list.push_formatted(item.decorated(format!("{comments}\n{indent}"), ""));
    list.set_trailing_comma(true);
    list.set_trailing(format!("\n{before_bracket}"));
}

/// A string whose line breaks are escapes, so that the file's line endings cannot change it.
fn one_line(text: &str) -> Value {
    let quoted = serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f");
    quoted.parse().unwrap_or_else(|_| text.into())
}

fn append(table: &mut dyn TableLike, name: &str, key: &str, value: Value) -> Result<()> {
    set(child(table, name, InlineTable::new().into())?, key, value);
    if let Some(inline) = table.get_mut(name).and_then(Item::as_inline_table_mut) {
        inline.fmt();
    }
    Ok(())
}

/// Sets a key, keeping any comment beside it.
fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

fn child<'a>(table: &'a mut dyn TableLike, key: &str, new: Item) -> Result<&'a mut dyn TableLike> {
    if !table.contains_key(key) {
        table.insert(key, new);
    }
    let child = table.get_mut(key).and_then(Item::as_table_like_mut);
    child.ok_or_else(|| Error::failed(format!("`{key}` in the policy is not a table")))
}
