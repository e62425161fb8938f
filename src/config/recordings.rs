//! The recorded parts of a stubs file. Each lies between two comments and belongs to one test or to
//! the command, so that recording again leaves other tests' parts and hand-written rules alone.

use std::ops::Range;
use std::path::Path;
use std::{fs, io};

const BEGIN: &str = "# Recorded by dry-test for ";
const END: &str = "# End of the recording.\n";

/// A stubs file's text, with `\n` at the end of every line.
pub(crate) struct Recordings {
    text: String,
    sections: Vec<Section>,
}

/// A recording, or rules that were written by hand.
pub(crate) struct Section {
    /// Whose recording it is.
    pub owner: Option<String>,
    pub first_line: usize,
    bytes: Range<usize>,
}

#[derive(Debug, thiserror::Error)]
#[error("the recording for {0} lacks its last line, {END:?}")]
struct Unended(String);

/// A file's text without a byte order mark, and with `\n` for each line ending. TOML's parser would
/// keep the file's own in a multi-line string.
pub(super) fn plain_lines(text: String) -> String {
    // Looking for one character is far quicker than looking for two.
    if text.starts_with('\u{feff}') || text.contains('\r') {
        return text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    }
    text
}

/// Where each line that is a comment starts. Most lines are none, so this does not look at each.
fn comments(text: &str) -> impl Iterator<Item = usize> {
    let marks = text.match_indices('#').map(|(at, _)| at);
    marks.filter(|&at| at == 0 || text.as_bytes()[at - 1] == b'\n')
}

impl Recordings {
    pub fn are_in(text: &str) -> bool {
        comments(text).any(|at| text[at..].starts_with(BEGIN))
    }

    pub fn read(file: &Path, may_be_missing: bool) -> io::Result<Self> {
        let mut text = match fs::read_to_string(file) {
            Err(error) if may_be_missing && error.kind() == io::ErrorKind::NotFound => {
                String::new()
            }
            read => plain_lines(read?),
        };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        Ok(Self { sections: sections(&text).map_err(io::Error::other)?, text })
    }

    /// In the order of the file, without those that are blank.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    pub fn text_of(&self, section: &Section) -> &str {
        &self.text[section.bytes.clone()]
    }

    fn part_of(&self, owner: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.owner.as_deref() == Some(owner))
    }

    pub fn has_one_for(&self, owner: &str) -> bool {
        self.part_of(owner).is_some()
    }

    /// The text with `rules` as the recording of `owner`. New ones are placed by their owners' names,
    /// since tests end in any order.
    pub fn with(&self, owner: &str, rules: &str) -> String {
        let (mut text, part) = (self.text.clone(), format!("{BEGIN}{owner}\n{rules}\n{END}"));
        let next = self.sections.iter().find(|section| section.owner.as_deref() > Some(owner));
        match (self.part_of(owner), next) {
            (Some(old), _) => text.replace_range(old.bytes.clone(), &part),
            (None, Some(next)) => text.insert_str(next.bytes.start, &format!("{part}\n")),
            (None, None) if text.is_empty() => text = part,
            (None, None) => text.extend(["\n", &part]),
        }
        text
    }
}

fn sections(text: &str) -> Result<Vec<Section>, Unended> {
    let (mut sections, mut start, mut first_line) = (Vec::new(), 0, 1);
    let mut end_section = |owner: Option<&str>, end| {
        let own = &text[start..end];
        if !own.trim_start().is_empty() {
            sections.push(Section {
                owner: owner.map(String::from),
                first_line,
                bytes: start..end,
            });
        }
        (start, first_line) = (end, first_line + own.matches('\n').count());
    };
    let mut open = None;
    for at in comments(text) {
        if let Some(rest) = text[at..].strip_prefix(BEGIN) {
            let owner = rest.lines().next().unwrap_or_default().trim_end();
            if let Some(unended) = open.replace(owner) {
                return Err(Unended(unended.into()));
            }
            end_section(None, at);
        } else if open.is_some() && text[at..].starts_with(END) {
            end_section(open.take(), at + END.len());
        }
    }
    end_section(None, text.len());
    open.map_or(Ok(sections), |owner| Err(Unended(owner.into())))
}
