//! Which modules a program has, and which paths inside the program each of them names.
//!
//! The source is read as rustfmt lays it out. Test code is left out, because it may use anything.

use std::collections::BTreeMap;

/// A path from the root of a crate, such as `["daemon", "service", "Manager"]`.
pub type ItemPath = Vec<String>;

/// Each module of a program, with the paths that it names. The root module's path is empty.
pub type Imports = BTreeMap<ItemPath, Vec<ItemPath>>;

/// Reads every module that `lib.rs`, or else `main.rs`, leads to. `read` gives the text of a file
/// under `src`.
pub fn of_program(read: impl Fn(&str) -> Option<String>) -> Imports {
    let mut imports = Imports::new();
    let mut unread = vec![ItemPath::new()];
    let root = if read("lib.rs").is_some() { "lib" } else { "main" };
    while let Some(module) = unread.pop() {
        let stem = if module.is_empty() { root.into() } else { module.join("/") };
        let text = read(&format!("{stem}.rs")).or_else(|| read(&format!("{stem}/mod.rs")));
        let code = without_tests(&text.unwrap_or_else(|| panic!("{stem} has no file")));
        let tokens = tokens(&code);
        for window in tokens.windows(3) {
            if let ["mod", child, ";"] = window {
                unread.push([&module[..], &[child.to_string()]].concat());
            }
        }
        imports.insert(module.clone(), paths(&tokens, &module));
    }
    let follow = |paths: &[ItemPath]| paths.iter().map(|path| origin(path, &imports)).collect();
    imports.iter().map(|(module, paths)| (module.clone(), follow(paths))).collect()
}

/// `text` without its comment lines and its `#[cfg(test)]` modules.
fn without_tests(text: &str) -> String {
    let mut lines = text.lines().filter(|line| !line.trim_start().starts_with("//")).peekable();
    let mut code = String::new();
    while let Some(line) = lines.next() {
        let is_module = |next: &&str| line == "#[cfg(test)]" && tokens(next).contains(&"mod");
        match lines.next_if(is_module) {
            Some(module) if module.ends_with('{') => drop(lines.find(|line| *line == "}")),
            Some(_) => {}
            None => code.extend([line, "\n"]),
        }
    }
    code
}

/// Splits code into words, `::` and single marks.
fn tokens(code: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = code.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = match rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()) {
            0 if rest.starts_with("::") => 2,
            0 => first.len_utf8(),
            word => word,
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Every path that starts with `crate`, `super` or `self`, whether in a `use` or in other code.
fn paths<'a>(mut tokens: &'a [&'a str], module: &[String]) -> Vec<ItemPath> {
    let mut found = Vec::new();
    while let [_, rest @ ..] = tokens {
        tokens = match tokens {
            ["crate" | "super" | "self", "::", ..] => read_tree(tokens, module.into(), &mut found),
            _ => rest,
        };
    }
    found
}

/// Adds each path of a tree such as `a::{b, c::d}` to `found`, and returns the tokens after it.
fn read_tree<'a>(
    tokens: &'a [&'a str],
    mut path: ItemPath,
    found: &mut Vec<ItemPath>,
) -> &'a [&'a str] {
    let [first, rest @ ..] = tokens else { return tokens };
    let mut rest = rest;
    match *first {
        "{" => loop {
            rest = match rest {
                ["}", after @ ..] => return after,
                [",", after @ ..] | ["as", _, after @ ..] => after,
                [] => return rest,
                _ => read_tree(rest, path.clone(), found),
            };
        },
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" => {}
        name => path.push(name.into()),
    }
    if let ["::", after @ ..] = rest {
        return read_tree(after, path, found);
    }
    found.push(path);
    rest
}

/// Where `path` really leads, if it names an item that a module has taken from one of its children.
/// Without this, two siblings could hide a circle by going through their parent.
fn origin(path: &[String], imports: &Imports) -> ItemPath {
    let modules = (0..path.len()).take_while(|end| imports.contains_key(&path[..*end]));
    let Some(end) = modules.last().filter(|_| !imports.contains_key(path)) else {
        return path.into();
    };
    let (module, item) = (&path[..end], &path[end]);
    let is_from_child = |it: &&ItemPath| {
        it.len() > end + 1 && it.starts_with(module) && imports.contains_key(&it[..=end])
    };
    let from_child =
        imports[module].iter().filter(is_from_child).find(|it| it.last() == Some(item));
    from_child.map_or(path, Vec::as_slice).into()
}
