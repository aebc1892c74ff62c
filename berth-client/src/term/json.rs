//! Laying out JSON that the daemon wrote, without reading it into values and writing it again.

use std::io::{self, Write};

const INDENT: &[u8] = b"  ";

/// Lays out JSON that has no whitespace, as `serde_json::to_string_pretty` would, and ends the line.
pub fn write_indented(out: &mut impl Write, compact: &[u8]) -> io::Result<()> {
    let (mut rest, mut new_line) = (compact, b"\n".to_vec());
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        if matches!(token, b"}" | b"]") {
            new_line.truncate(new_line.len().saturating_sub(INDENT.len()));
            out.write_all(&new_line)?;
        }
        out.write_all(token)?;
        match token {
            b"{" | b"[" => {
                new_line.extend(INDENT);
                out.write_all(&new_line)?;
            }
            b"," => out.write_all(&new_line)?,
            b":" => out.write_all(b" ")?,
            _ => {}
        }
        rest = after;
    }
    out.write_all(b"\n")
}

/// The length of the string, the empty list or object, the literal, or else the byte that `json` starts with.
fn token_length(json: &[u8]) -> usize {
    match json {
        [b'{', b'}', ..] | [b'[', b']', ..] => 2,
        [b'"', ..] => {
            let mut end = 1;
            while let Some(byte) = json.get(end).filter(|byte| **byte != b'"') {
                end += if *byte == b'\\' { 2 } else { 1 };
            }
            json.len().min(end + 1)
        }
        _ => json.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count().max(1),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_layout_is_serdes_whatever_the_strings_hold() {
        let value =
            json!({"a": [1, -2.5, null, [], {}, [[true]]], "q\"{[,:": "é\\", "": {"b": "]}\n"}});
        let mut laid_out = Vec::new();
        write_indented(&mut laid_out, value.to_string().as_bytes()).unwrap();
        assert_eq!(String::from_utf8(laid_out).unwrap(), format!("{value:#}\n"));
    }
}
