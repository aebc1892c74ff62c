//! Java's `.properties`.

use crate::pattern::regex;

pub struct Property {
    pub key: String,
    pub value: String,
    pub line: usize,
}

pub fn parse(text: &str) -> Vec<Property> {
    let mut properties = Vec::new();
    let mut lines = (1..).zip(text.lines().map(str::trim));
    while let Some((line, first)) = lines.next() {
        if first.starts_with(['#', '!']) {
            continue;
        }
        let mut joined = first.to_owned();
        let mut last = first;
        while last.chars().rev().take_while(|c| *c == '\\').count() % 2 == 1 {
            last = lines.next().map_or("", |(_, next)| next);
            joined.pop();
            joined += last;
        }
        if let Some(parts) = regex!(r"^([^=:\s]+)\s*[=:]?\s*(.*)$").captures(&joined) {
            let value = regex!(r"\\([:=#! \\])").replace_all(&parts[2], "$1").into();
            properties.push(Property { key: parts[1].into(), value, line });
        }
    }
    properties
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_notation_gives_the_same_property(
            key in "[a-z.]+",
            separator in " ?(=|:| ) ?(\\\\\n  )?",
            value in "[a-z0-9é][a-z0-9:/]*",
        ) {
            let escaped = value.replace(':', "\\:");
            let parsed = parse(&format!("# a=b \\\n {key}{separator}{escaped} \n"));
            let parsed: Vec<_> = parsed.iter().map(|it| (&it.key, &it.value, it.line)).collect();
            prop_assert_eq!(parsed, [(&key, &value, 2)]);
        }
    }
}
