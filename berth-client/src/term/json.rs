//! Laying out JSON that the daemon wrote, without reading it into values and writing it again.

const INDENT: &[u8] = b"  ";

/// Lays out JSON that has no whitespace, as `serde_json::to_string_pretty` would.
pub fn indented(compact: &[u8]) -> Vec<u8> {
    let mut laid_out = Vec::with_capacity(2 * compact.len());
    let new_line = |out: &mut Vec<u8>, depth: usize| {
        out.push(b'\n');
        (0..depth).for_each(|_| out.extend_from_slice(INDENT));
    };
    let (mut rest, mut depth) = (compact, 0_usize);
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        if matches!(token, b"}" | b"]") {
            depth = depth.saturating_sub(1);
            new_line(&mut laid_out, depth);
        }
        laid_out.extend_from_slice(token);
        match token {
            b"{" | b"[" => {
                depth += 1;
                new_line(&mut laid_out, depth);
            }
            b"," => new_line(&mut laid_out, depth),
            b":" => laid_out.push(b' '),
            _ => {}
        }
        rest = after;
    }
    laid_out
}

/// The length of the string, the empty list or object, or else the byte that `json` starts with.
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
        _ => 1,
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
        let laid_out = indented(value.to_string().as_bytes());
        assert_eq!(String::from_utf8(laid_out).unwrap(), format!("{value:#}"));
    }
}
