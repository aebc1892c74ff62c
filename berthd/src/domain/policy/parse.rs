//! From the policy file's text to a checked [`Policy`].

use std::fmt;
use std::path::{Component, Path};

use berth_proto::text::excerpt;
use berth_proto::{Name, Port, roles};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use jiff::SignedDuration;
use serde::de::IntoDeserializer;
use toml_edit::Document;

use super::defaults::{self, System};
use super::file::{self, File};
use super::range::Range;
use super::{Policy, Project};

/// Ten years: far enough for "never", and near enough to add to a date.
const LONGEST_TTL_HOURS: f64 = 87_600.0;

/// Something wrong in the policy file.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub line: Option<usize>,
    pub message: String,
}

impl Problem {
    pub fn at(text: &[u8], offset: Option<usize>, message: impl Into<String>) -> Self {
        let newlines = |offset| text.iter().take(offset).filter(|byte| **byte == b'\n').count();
        Self { line: offset.map(|offset| newlines(offset) + 1), message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The parsed document, which knows the line of each key.
pub(super) struct Source<'a>(Document<&'a str>);

impl Source<'_> {
    pub(super) fn problem(&self, keys: &[&str], message: impl Into<String>) -> Problem {
        let (mut item, mut offset) = (self.0.as_item(), None);
        for key in keys {
            let Some((key, next)) = item.as_table_like().and_then(|it| it.get_key_value(key))
            else {
                break;
            };
            (item, offset) = (next, key.span().map(|span| span.start).or(offset));
        }
        Problem::at(self.0.raw().as_bytes(), offset, message)
    }
}

impl Policy {
    pub fn parse(text: &str, system: &System) -> Result<Self, Problem> {
        let at = |span: Option<std::ops::Range<usize>>, message: &str| {
            let problem = Problem::at(text.as_bytes(), span.map(|span| span.start), "");
            let line = problem.line.and_then(|line| text.lines().nth(line - 1));
            Problem { message: in_plain_words(message, line.unwrap_or_default()), ..problem }
        };
        let source = Source(Document::parse(text).map_err(|it| at(it.span(), it.message()))?);
        let mut unknown = Vec::new();
        let document =
            Document::parse(text.to_owned()).map_err(|it| at(it.span(), it.message()))?;
        let file: File = serde_ignored::deserialize(document.into_deserializer(), |path| {
            unknown.push(path.to_string());
        })
        .map_err(|error| at(error.span(), error.message()))?;

        let mut policy = Self::with_defaults(file, system, &source)?;
        policy.check(&source)?;
        let unknown = unknown.iter().map(|path| {
            let keys: Vec<_> = path.split('.').collect();
            source.problem(&keys, format!("unknown key `{}` is ignored", excerpt(path)))
        });
        policy.warnings = unknown.chain(policy.doubts(&source)).map(|it| it.to_string()).collect();
        Ok(policy)
    }

    fn with_defaults(file: File, system: &System, source: &Source) -> Result<Self, Problem> {
        let File { scheme, pools, reserved, names, actors, shared, projects } = file;
        let strings = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
        let ports = |numbers: &[u16]| numbers.iter().copied().filter_map(Port::new).collect();

        let base = scheme.base.map_or(defaults::BASE, Port::get);
        let explicit: Vec<Range> = [pools.dynamic, pools.overflow].into_iter().flatten().collect();
        let highest = projects.values().filter_map(|project| project.number).max().unwrap_or(0);
        let project_max =
            scheme.project_max.unwrap_or_else(|| system.project_max(base, &explicit).max(highest));
        // A default reservation steps aside for an explicit pool or base.
        let blocks = scheme.base.map(|_| defaults::blocks(base, project_max));
        let wanted: Vec<Range> = explicit.iter().copied().chain(blocks).collect();
        let reserved_ranges = reserved.ranges.unwrap_or_else(|| {
            let [privileged, portless] = defaults::RESERVED_RANGES;
            [vec![privileged], portless.without(&wanted)].concat()
        });
        let mut taken = [&reserved_ranges[..], &explicit].concat();
        taken.push(defaults::blocks(base, project_max.max(highest)));
        let dynamic = pools.dynamic.unwrap_or_else(|| system.pool(system.dynamic, &taken));
        taken.push(dynamic);
        let overflow = pools.overflow.unwrap_or_else(|| system.pool(system.overflow, &taken));

        let hours = pools.ttl_hours.unwrap_or(defaults::TTL_HOURS);
        if hours.is_nan() || hours < 0.0 {
            return Err(source.problem(&["pools", "ttl_hours"], "ttl_hours must not be negative"));
        }
        let throwaway = scheme.throwaway.unwrap_or_else(|| strings(&defaults::THROWAWAY));
        let standard_roles = || roles::STANDARD.map(|role| Name::nearest(role, "")).into_iter();
        Ok(Self {
            base,
            project_max,
            worktree_max: scheme.worktree_max.unwrap_or(defaults::WORKTREE_MAX),
            throwaway_globs: globs(&throwaway)
                .map_err(|error| source.problem(&["scheme", "throwaway"], error.to_string()))?,
            throwaway,
            roles: scheme.roles.unwrap_or_else(|| standard_roles().zip(0..).collect()),
            dynamic,
            overflow,
            ttl: SignedDuration::from_secs_f64(hours.min(LONGEST_TTL_HOURS) * 3600.0),
            reserved_ranges,
            reserved_ports: reserved.ports.unwrap_or_else(|| ports(&defaults::RESERVED_PORTS)),
            lint: reserved.lint.unwrap_or_else(|| ports(&defaults::LINT)),
            ignore_processes: reserved
                .ignore_processes
                .unwrap_or_else(|| strings(&defaults::IGNORE_PROCESSES)),
            names_provider: names.provider,
            actors,
            shared,
            projects: projects
                .into_iter()
                .map(|(name, table)| project(name, table, source))
                .collect::<Result<_, _>>()?,
            ephemeral: system.ephemeral,
            warnings: Vec::new(),
        })
    }
}

/// The parser's complaint about a line, without Rust's types, and with causes that are hard to see.
fn in_plain_words(message: &str, line: &str) -> String {
    let message = message.trim().replace("f64", "a number").replace("i64", "a whole number");
    let message = message.replace("expected u8", "expected a number from 0 to 255");
    if line.contains('\u{a0}') {
        format!("{message} (the line has a no-break space)")
    } else if line.contains(['“', '”', '‘', '’']) {
        format!("{message} (the line has curly quotes)")
    } else if message == "duplicate key" {
        format!("{message}: `{}` repeats an earlier line, so merge the two", excerpt(line.trim()))
    } else {
        message
    }
}

fn project(name: Name, table: file::Project, source: &Source) -> Result<Project, Problem> {
    let file::Project {
        number,
        path,
        declared,
        extras,
        apps,
        env,
        isolate,
        data,
        copy,
        usual,
        note,
    } = table;
    let apps = apps.into_iter().map(|(directory, role)| (tidy_directory(&directory), role));
    let has_usual = usual.is_some();
    let usual = usual.into_iter().flatten().map(|(key, role)| {
        // `03000` would be a second spelling of a key, which TOML could not call a duplicate.
        let port = key.parse().ok().and_then(Port::new).filter(|port| port.to_string() == key);
        port.map(|port| (port, role)).ok_or_else(|| {
            let why = format!(
                "`{}` in `usual` is not a port: write the number first, as in 3000 = \"web\"",
                excerpt(&key)
            );
            source.problem(&["projects", name.as_str(), "usual", &key], why)
        })
    });
    let (apps, usual) = (apps.collect(), usual.collect::<Result<_, _>>()?);
    let (root, exists) = (None, false);
    Ok(Project {
        name,
        number,
        path,
        root,
        exists,
        is_unseen: false,
        declared,
        extras,
        apps,
        env,
        isolate: isolate.unwrap_or(true),
        shares_data: data == file::Data::Shared,
        usual,
        has_usual,
        copy,
        note,
    })
}

/// `./apps/web/` as `apps/web`.
fn tidy_directory(directory: &str) -> String {
    let parts = Path::new(directory.trim()).components().filter(|part| *part != Component::CurDir);
    let parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}

fn globs(patterns: &[String]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        // The home directory is not known here, and no checkout lies above it.
        let pattern =
            pattern.strip_prefix("~/").map_or(pattern.clone(), |rest| format!("**/{rest}"));
        set.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
    }
    set.build()
}
