//! YAML, with aliases and merge keys resolved.

use std::collections::HashMap;

use berth_proto::limits::FILE_BYTES;
use granit_parser::{Event, Options, Parser, ScalarStyle, Tag};
use indexmap::IndexMap;

use super::{Fault, Merge, NESTING, Node, Value};

/// The file's documents.
pub fn parse(text: &str) -> Result<Vec<Node>, Fault> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder::default();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) =
            event.map_err(|error| Fault::of_syntax(text, error.marker().line(), &error.info()))?;
        builder.take(event, span.start.line())?;
    }
    Ok(builder.documents)
}

/// A node, and its measure with every alias spelled out.
#[derive(Clone)]
struct Measured {
    node: Node,
    bytes: u64,
    depth: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    line: usize,
    anchor: usize,
    merge: Merge,
    children: Vec<Measured>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Measured>,
    aliased_bytes: u64,
    documents: Vec<Node>,
}

impl Builder {
    fn take(&mut self, event: Event<'_>, line: usize) -> Result<(), Fault> {
        let merge = merge_of(event.tag());
        let (anchor, finished) = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let bytes = value.len() as u64 + 1;
                let value = match (style, &*value) {
                    (ScalarStyle::Plain { .. }, "" | "~" | "null" | "Null" | "NULL") => Value::Null,
                    _ => Value::Text(value.into()),
                };
                let node = Node { merge, ..Node::new(line, value) };
                (anchor_id, Measured { node, bytes, depth: 0 })
            }
            Event::Alias { anchor_id, .. } => (0, self.resolve(anchor_id, line)?),
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Open { line, anchor: anchor_id, merge, children: Vec::new() });
                return Ok(());
            }
            Event::SequenceEnd { .. } => self.close(Value::List, line)?,
            Event::MappingEnd { .. } => self.close(map, line)?,
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, finished.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(finished),
            None => self.documents.push(finished.node),
        }
        Ok(())
    }

    fn resolve(&mut self, anchor: usize, line: usize) -> Result<Measured, Fault> {
        let named = self.anchors.get(&anchor);
        let named = named.ok_or_else(|| Fault::at(line, "an alias is inside its own anchor"))?;
        self.aliased_bytes += named.bytes;
        if self.aliased_bytes > FILE_BYTES {
            return Err(Fault::at(line, "its aliases expand past the 4 MiB limit"));
        }
        Ok(named.clone())
    }

    fn close(
        &mut self,
        collect: fn(Vec<Node>) -> Value,
        end: usize,
    ) -> Result<(usize, Measured), Fault> {
        let Open { line, anchor, merge, children } =
            self.open.pop().ok_or_else(|| Fault::at(end, "nothing is open here"))?;
        let bytes = children.iter().map(|child| child.bytes).sum::<u64>() + 1;
        let depth = children.iter().map(|child| child.depth).max().unwrap_or(0) + 1;
        if depth > NESTING {
            return Err(Fault::too_deep(line));
        }
        let value = collect(children.into_iter().map(|child| child.node).collect());
        Ok((anchor, Measured { node: Node { merge, ..Node::new(line, value) }, bytes, depth }))
    }
}

fn merge_of(tag: Option<&Tag>) -> Merge {
    match tag.map(Tag::parts) {
        Some(("!", "override")) => Merge::Replace,
        Some(("!", "reset")) => Merge::Remove,
        _ => Merge::Combine,
    }
}

/// A map from alternating keys and values. Its own keys win over those that `<<` brings.
fn map(children: Vec<Node>) -> Value {
    let mut entries = IndexMap::new();
    for [key, value] in children.as_chunks().0 {
        match key.text() {
            Some("<<") => {
                for (key, node) in value.items().iter().flat_map(Node::entries) {
                    entries.entry(key.to_owned()).or_insert_with(|| node.clone());
                }
            }
            Some(key) => drop(entries.insert(key.to_owned(), value.clone())),
            None => {}
        }
    }
    Value::Map(entries)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn own_keys_beat_merged_ones_and_earlier_merges_beat_later() {
        let text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n";
        let merged = parse(text).unwrap().remove(0);
        assert_eq!(merged.get("c").unwrap().to_json(), json!({"x": "3", "y": "1", "z": "2"}));
        assert_eq!(merged.at("c.z").unwrap().line, 2);
    }

    #[test]
    fn compose_tags_are_kept() {
        let tagged = parse("a: !reset null\nb: !override [1]\nc: []").unwrap().remove(0);
        let merges: Vec<_> = tagged.entries().map(|(_, node)| node.merge).collect();
        assert_eq!(merges, [Merge::Remove, Merge::Replace, Merge::Combine]);
    }

    #[test]
    fn a_no_break_space_is_named() {
        let fault = parse("a:\u{a0}1\nb: 2").unwrap_err();
        assert!(fault.message.ends_with("(line 1 has a no-break space)"), "{fault:?}");
    }

    #[test]
    fn aliases_cannot_grow_a_file_without_bound() {
        let chain = |width: usize, length: usize| {
            let link = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(width));
            parse(&format!("- &a0 x\n{}", (0..length).map(link).collect::<String>())).unwrap_err()
        };
        assert_eq!(chain(10, 30), Fault::at(8, "its aliases expand past the 4 MiB limit"));
        assert_eq!(chain(1, 100), Fault::too_deep(66));
        assert_eq!(parse("&a [*a]").unwrap_err().line, Some(1));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn json_is_read_back(map in prop::collection::btree_map("[a-z]+", "[ -~é]*", 0..5)) {
            let value = json!({ "list": [map] });
            prop_assert_eq!(parse(&value.to_string()).unwrap()[0].to_json(), value);
        }

        #[test]
        fn junk_is_read_or_refused_with_a_line(text in "([-a:&*!<,é'\\[\\]{} \n]|<<: )*") {
            prop_assert!(parse(&text).err().is_none_or(|fault| fault.line.is_some()));
        }
    }
}
