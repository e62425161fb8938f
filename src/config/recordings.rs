//! The recorded parts of a stubs file. Each lies between two comments and belongs to one test or to
//! the command, so that recording again leaves other tests' parts and hand-written rules alone.

use std::ops::Range;

const BEGIN: &str = "# Recorded by dry-test for ";
const END: &str = "# End of the recording.\n";

/// A stubs file's text, with `\n` at the end of every line.
pub(crate) struct Recordings {
    text: String,
    parts: Vec<(String, Range<usize>)>,
}

#[derive(Debug, thiserror::Error)]
#[error("the recording for {0} lacks its last line, {END:?}")]
pub(crate) struct Unended(String);

impl Recordings {
    pub fn are_in(text: &str) -> bool {
        text.lines().any(|line| line.starts_with(BEGIN))
    }

    pub fn of(text: &str) -> Result<Self, Unended> {
        let lines = text.trim_start_matches('\u{feff}').lines();
        let text: String = lines.flat_map(|line| [line, "\n"]).collect();
        let (mut parts, mut open, mut at) = (Vec::new(), None, 0);
        for line in text.split_inclusive('\n') {
            if let Some(owner) = line.strip_prefix(BEGIN) {
                if let Some((unended, _)) = open.replace((owner.trim_end().to_owned(), at)) {
                    return Err(Unended(unended));
                }
            } else if line == END {
                parts.extend(open.take().map(|(owner, start)| (owner, start..at + line.len())));
            }
            at += line.len();
        }
        open.map_or(Ok(Self { text, parts }), |(owner, _)| Err(Unended(owner)))
    }

    fn part_of(&self, owner: &str) -> Option<Range<usize>> {
        self.parts.iter().find(|(other, _)| other == owner).map(|(_, part)| part.clone())
    }

    pub fn has_one_for(&self, owner: &str) -> bool {
        self.part_of(owner).is_some()
    }

    /// The text with empty lines in place of the recordings that are not `wanted`.
    pub fn only(&self, wanted: impl Fn(&str) -> bool) -> String {
        let mut text = self.text.clone();
        for (_, part) in self.parts.iter().rev().filter(|(owner, _)| !wanted(owner)) {
            let lines = self.text[part.clone()].lines().count();
            text.replace_range(part.clone(), &"\n".repeat(lines));
        }
        text
    }

    /// The text with `rules` as the recording of `owner`. New ones are placed by their owners' names,
    /// since tests end in any order.
    pub fn with(&self, owner: &str, rules: &str) -> String {
        let (mut text, part) = (self.text.clone(), format!("{BEGIN}{owner}\n{rules}\n{END}"));
        match (self.part_of(owner), self.parts.iter().find(|(other, _)| **other > *owner)) {
            (Some(old), _) => text.replace_range(old, &part),
            (None, Some((_, next))) => text.insert_str(next.start, &format!("{part}\n")),
            (None, None) if text.is_empty() => text = part,
            (None, None) => text.extend(["\n", &part]),
        }
        text
    }
}
