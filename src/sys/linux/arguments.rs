//! The program's arguments, also before `main`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::{env, fs};

/// std learns them before `main` only where constructors are given them, which musl does not do.
pub(crate) fn arguments() -> &'static [OsString] {
    static ARGUMENTS: LazyLock<Vec<OsString>> = LazyLock::new(|| match env::args_os() {
        known if known.len() > 0 => known.collect(),
        _ => split(&fs::read("/proc/self/cmdline").unwrap_or_default()),
    });
    &ARGUMENTS
}

/// Each word ends in a NUL, and may be empty.
fn split(command_line: &[u8]) -> Vec<OsString> {
    let words = command_line.split_inclusive(|&byte| byte == 0);
    words.map(|word| OsStr::from_bytes(word.strip_suffix(&[0]).unwrap_or(word)).into()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn every_word_comes_back(words in prop::collection::vec(prop::collection::vec(1..=255u8, 0..3), 0..5)) {
            let line: Vec<_> = words.iter().flat_map(|word| word.iter().copied().chain([0])).collect();
            let found: Vec<_> = split(&line).into_iter().map(OsString::into_encoded_bytes).collect();
            prop_assert_eq!(found, words);
        }
    }
}
