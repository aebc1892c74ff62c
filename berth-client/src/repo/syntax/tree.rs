//! One shape for YAML, JSON and TOML, in which every value knows its line.

use std::rc::Rc;

use indexmap::IndexMap;

/// Cheap to clone, so that a YAML alias shares what it names.
#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub value: Rc<Value>,
    pub merge: Merge,
}

#[derive(Debug)]
pub enum Value {
    Null,
    /// A string, or a number or boolean as it was written.
    Text(String),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

/// How a value meets an earlier file's, as Compose's tags say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Merge {
    Combine,
    /// `!override`
    Replace,
    /// `!reset`
    Remove,
}

impl Node {
    pub fn new(line: usize, value: Value) -> Self {
        Self { line, value: Rc::new(value), merge: Merge::Combine }
    }

    pub fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &*self.value {
            Value::Map(entries) => entries.get(key),
            _ => None,
        }
    }

    /// The value at a path such as `db.pooler.port`.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.text()
    }

    /// A map's entries; none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = match &*self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        };
        entries.into_iter().flatten().map(|(key, node)| (key.as_str(), node))
    }

    pub fn entries_at<'a>(&'a self, path: &str) -> impl Iterator<Item = (&'a str, &'a Self)> {
        self.at(path).into_iter().flat_map(Self::entries)
    }

    /// A list's items. Any other value stands for a list of one, as many configs allow.
    pub fn items(&self) -> &[Self] {
        match &*self.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn items_at(&self, path: &str) -> &[Self] {
        self.at(path).map_or(&[], Self::items)
    }

    /// The same value, with every scalar a string.
    pub fn to_json(&self) -> serde_json::Value {
        match &*self.value {
            Value::Null => serde_json::Value::Null,
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(_) => self.entries().map(|(key, node)| (key, node.to_json())).collect(),
        }
    }
}
