//! Finds many byte strings in one pass.
//!
//! Users build this crate unoptimised, where a plain loop over a table is several times faster
//! than the search libraries, whose speed comes from inlining.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

/// Shorter needles are ignored: they would be found everywhere.
pub(super) const SHORTEST: usize = 4;
const SIEVE_SIZE: usize = 1 << 16;

/// Byte strings, each with a label.
pub(super) struct Needles<L> {
    labels: BTreeMap<Vec<u8>, L>,
    /// For each hash of a needle's first bytes, how long the longest such needle is.
    sieve: Vec<u16>,
    longest: usize,
}

impl<L> Default for Needles<L> {
    fn default() -> Self {
        Self { labels: BTreeMap::new(), sieve: Vec::new(), longest: 0 }
    }
}

impl<L> Needles<L> {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    pub fn contains(&self, needle: &[u8]) -> bool {
        self.labels.contains_key(needle)
    }

    pub fn insert(&mut self, mut needle: Vec<u8>, label: L) {
        needle.truncate(u16::MAX.into());
        let Some(&start) = needle.first_chunk::<SHORTEST>() else { return };
        if self.sieve.is_empty() {
            self.sieve = vec![0; SIEVE_SIZE];
        }
        let longest = &mut self.sieve[bucket(u32::from_be_bytes(start))];
        *longest = (*longest).max(needle.len() as u16);
        self.longest = self.longest.max(needle.len());
        self.labels.insert(needle, label);
    }

    /// Reports every occurrence, overlapping ones too.
    pub fn find(&self, text: &[u8], found: &mut dyn FnMut(Range<usize>, &L)) {
        if self.labels.is_empty() {
            return;
        }
        let (sieve, length) = (&self.sieve[..], text.len());
        let (mut window, mut end) = (0u32, 0);
        while end < length {
            window = window << 8 | text[end] as u32;
            end += 1;
            let longest = sieve[bucket(window)] as usize;
            if longest > 0 && end >= SHORTEST {
                let start = end - SHORTEST;
                let rest = &text[start..length.min(start + longest)];
                self.prefixes_of(rest, &mut |size, label| found(start..start + size, label));
            }
        }
    }

    fn prefixes_of(&self, mut text: &[u8], found: &mut dyn FnMut(usize, &L)) {
        while text.len() >= SHORTEST {
            let up_to_text = (Bound::Unbounded, Bound::Included(text));
            let Some((needle, label)) = self.labels.range::<[u8], _>(up_to_text).next_back() else {
                return;
            };
            let mut shared = needle.iter().zip(text).take_while(|(a, b)| a == b).count();
            if shared == needle.len() {
                found(shared, label);
                shared -= 1;
            }
            text = &text[..shared];
        }
    }

    /// Where the longest ending of `text` starts that more bytes could turn into a needle.
    pub fn unfinished(&self, text: &[u8]) -> Option<usize> {
        (text.len().saturating_sub(self.longest)..text.len()).find(|&start| {
            let ending = &text[start..];
            if let Some(&first) = ending.first_chunk()
                && usize::from(self.sieve[bucket(u32::from_be_bytes(first))]) <= ending.len()
            {
                return false;
            }
            let mut after =
                self.labels.range::<[u8], _>((Bound::Excluded(ending), Bound::Unbounded));
            after.next().is_some_and(|(needle, _)| needle.starts_with(ending))
        })
    }
}

#[inline(always)]
fn bucket(window: u32) -> usize {
    ((window as u64 * 0x9E37_79B1) >> 24) as usize & (SIEVE_SIZE - 1)
}

/// What the base64 of any text that holds `value` must contain: one form for each alignment, in
/// both alphabets.
pub(super) fn base64_forms(value: &[u8]) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    for offset in 0..3 {
        let shifted = [&[0, 0][..offset], value].concat();
        // The characters at both ends also depend on the neighbouring bytes.
        let certain = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for alphabet in [&STANDARD_NO_PAD, &URL_SAFE_NO_PAD] {
            forms.extend(alphabet.encode(&shifted).get(certain.clone()).map(Vec::from));
        }
    }
    forms.dedup();
    forms
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn agrees_with_a_naive_search(
            wanted in prop::collection::btree_set("[ab]{4,7}", 1..6),
            text in "[ab]{0,40}",
        ) {
            let mut needles = Needles::default();
            wanted.iter().for_each(|needle| needles.insert(needle.clone().into(), ()));
            let mut found = Vec::new();
            needles.find(text.as_bytes(), &mut |at, ()| found.push((at.start, at.end)));
            found.sort();
            let naive: Vec<_> = (0..text.len())
                .flat_map(|start| (start..=text.len()).map(move |end| (start, end)))
                .filter(|&(start, end)| wanted.contains(&text[start..end]))
                .collect();
            prop_assert_eq!(found, naive);

            let unfinished = (0..text.len()).find(|&start| {
                wanted.iter().any(|n| n.starts_with(&text[start..]) && *n != text[start..])
            });
            prop_assert_eq!(needles.unfinished(text.as_bytes()), unfinished);
        }
    }
}
