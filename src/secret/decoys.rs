//! Fake secrets that can be recognised wherever they turn up.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use percent_encoding::percent_decode;

use super::needles::{Needles, base64_forms};

/// The decoys of one test.
#[derive(Default)]
pub(crate) struct Decoys {
    /// Each name that the test asked for, with its value.
    values: Vec<(String, String)>,
    /// Every encoding of these and of the decoys that replace real secrets, each with its name.
    forms: RwLock<Needles<String>>,
}

impl Decoys {
    pub fn new(names: &[String]) -> Self {
        let values = names.iter().map(|name| (name.clone(), decoy_for(name))).collect();
        let decoys = Self { values, forms: RwLock::default() };
        names.iter().for_each(|name| decoys.trace(name));
        decoys
    }

    /// Looks for the decoy of this name from now on.
    pub fn trace(&self, name: &str) {
        let value = decoy_for(name);
        let mut forms = self.forms.write().unwrap_or_else(PoisonError::into_inner);
        for form in base64_forms(value.as_bytes()).into_iter().chain([value.into()]) {
            forms.insert(form, name.to_owned());
        }
    }

    fn forms(&self) -> RwLockReadGuard<'_, Needles<String>> {
        self.forms.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.forms().is_empty()
    }

    /// The name and fake value of each decoy that the test asked for.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The sorted names of the decoys in `bytes`, be they plain, base64- or URL-encoded.
    pub fn found_in(&self, bytes: &[u8]) -> Vec<String> {
        self.found_in_any([bytes])
    }

    /// As [`Self::found_in`], over all the parts of one effect.
    pub fn found_in_any<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut names = BTreeSet::new();
        let mut search = |bytes: &[u8]| {
            self.forms().find(bytes, &mut |_, name| {
                names.insert(name.clone());
            });
        };
        for part in parts {
            search(part);
            if part.contains(&b'%') || part.contains(&b'\n') {
                // Long base64 is wrapped at any point.
                let unwrapped = percent_decode(part).filter(|byte| !matches!(byte, b'\r' | b'\n'));
                search(&unwrapped.collect::<Vec<u8>>());
            }
        }
        names.into_iter().collect()
    }
}

/// The same on every run, and made of characters that no quoting changes.
pub(crate) fn decoy_for(name: &str) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("dry-test-decoy-{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn only_the_decoy_that_was_sent_is_found(before in ".{0,60}", after in ".{0,9}") {
            let decoys = Decoys::new(&["KEY".into(), "~/.netrc".into()]);
            let plain = format!("{before}{}{after}", decoys.values().next().unwrap().1);
            let base64 = STANDARD.encode(&plain);
            let escape = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            let wrapped = base64.as_bytes().chunks(20).collect::<Vec<_>>().join(&b"\r\n"[..]);
            prop_assert_eq!(decoys.found_in(&wrapped), ["KEY"]);
            for form in [escape(&plain), escape(&base64), base64, plain] {
                prop_assert_eq!(decoys.found_in(form.as_bytes()), ["KEY"]);
            }
            prop_assert!(decoys.found_in(before.as_bytes()).is_empty());
        }
    }

    #[test]
    fn a_percent_sign_in_front_does_not_hide_a_decoy() {
        let decoys = Decoys::new(&["KEY".into()]);
        let text = format!("100%2{}", decoys.values().next().unwrap().1);
        assert_eq!(decoys.found_in(text.as_bytes()), ["KEY"]);
    }
}
