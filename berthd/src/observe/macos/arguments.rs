//! A process's command line and environment, from `KERN_PROCARGS2`.
//!
//! The bytes are the number of arguments, the executable's path, padding, the arguments, the
//! environment, padding, and the loader's own strings. Each string ends in a zero.

use crate::observe::platform::Environment;

/// The names that the loader's strings may start with.
const LOADERS: [&str; 7] = [
    "pfz",
    "stack_guard",
    "malloc_entropy",
    "ptr_munge",
    "main_stack",
    "executable_file",
    "executable_path",
];

/// The number of arguments, and the strings from the first of them on.
fn strings(area: &[u8]) -> Option<(usize, impl Iterator<Item = &[u8]> + Clone)> {
    let (count, rest) = area.split_first_chunk()?;
    let strings = rest.split(|byte| *byte == 0).skip(1).skip_while(|padding| padding.is_empty());
    Some((u32::from_ne_bytes(*count) as usize, strings))
}

pub fn command_line(area: &[u8]) -> Vec<String> {
    let words = strings(area).into_iter().flat_map(|(count, strings)| strings.take(count));
    words.map(|word| String::from_utf8_lossy(word).into()).collect()
}

/// None if macOS withholds it, as it does for its own programs, or if it was erased.
pub fn environment(area: &[u8]) -> Option<Environment> {
    let (count, strings) = strings(area)?;
    // A server that sets its title leaves zeros where its arguments were.
    let entries = strings.skip(count).skip_while(|erased| erased.is_empty());
    // One that erases its environment too leaves zeros all the way to the loader's strings.
    Environment::parse(entries.take_while(|entry| !entry.is_empty() && !is_loaders(entry)))
}

fn is_loaders(entry: &[u8]) -> bool {
    let name = entry.split(|byte| *byte == b'=').next().unwrap_or_default();
    LOADERS.iter().any(|it| it.as_bytes() == name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::properties::seeded;

    fn area(count: usize, strings: &str) -> Vec<u8> {
        [&(count as u32).to_ne_bytes(), strings.as_bytes()].concat()
    }

    #[test]
    fn a_withheld_environment_is_unknown_and_not_empty() {
        let zsh = area(2, "/bin/zsh\0\0\0\0-zsh\0CLAUDECODE=1\0");
        assert_eq!(command_line(&zsh), ["-zsh", "CLAUDECODE=1"].map(String::from));
        assert!(environment(&zsh).is_none());
        assert!(environment(&[1]).is_none() && command_line(&[]).is_empty());
    }

    #[test]
    fn an_erased_environment_is_unknown_though_the_loaders_strings_follow_it() {
        let loader = "pfz=0x7ff\0stack_guard=0x1\0ptr_munge=\0executable_file=0x1a,0x2\0th_port=\0";
        let redis = area(
            2,
            &format!("/opt/redis-server\0\0redis-server *:6379{}{loader}", "\0".repeat(90)),
        );
        assert!(environment(&redis).is_none());
        // The loader wipes some of its strings once it has read them.
        assert!(
            environment(&area(1, "/bin/puma\0puma\0\0\0\0ptr_munge=\0main_stack=\0")).is_none()
        );
        assert!(environment(&area(1, &format!("/bin/node\0node\0A=b\0{loader}"))).is_some());
    }

    #[test]
    fn markers_outlive_a_new_title() {
        let npm = area(3, "/bin/node\0\0npm run dev\0\0\0\0\0\0\0\0CLAUDECODE=1\0\0");
        assert_eq!(environment(&npm).unwrap().markers.marker(), Some("CLAUDECODE"));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn only_the_environment_is_taken_for_it(
            rest in prop::collection::vec("|é|CLAUDECODE=1|BERTH_ALLOW_DESTRUCTIVE=1", 0..4),
            padding in "\0{1,8}",
            overridden: bool,
        ) {
            let words: Vec<_> = ["node".into()].into_iter().chain(rest).collect();
            let area = area(words.len(), &format!(
                "/bin/node{padding}{}\0A=b\0BERTH_ALLOW_DESTRUCTIVE={}\0{padding}CLAUDECODE=1\0",
                words.join("\0"),
                u8::from(overridden),
            ));
            prop_assert_eq!(command_line(&area), words);
            let environment = environment(&area).unwrap();
            prop_assert_eq!(environment.overridden, overridden);
            prop_assert_eq!(environment.markers.marker(), None);
        }
    }
}
