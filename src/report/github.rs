//! Annotations for GitHub Actions, whose runner takes commands from both of a step's streams.

use std::env;
use std::path::{Path, PathBuf};

use super::text::escape_controls;

/// The runner drops the rest of a message, which it measures in UTF-16.
const LONGEST_MESSAGE: usize = 4096;
const CUT: &str = "\n(the log has the rest)";

fn is_listening() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Keeps the users' text in a report from being taken for a command. Elsewhere it changes nothing.
pub(crate) fn inert(report: &str) -> String {
    if is_listening() { defused(report) } else { report.to_owned() }
}

/// A command is a line that begins with `::` after any spaces, or holds `##[` anywhere.
fn defused(text: &str) -> String {
    let defuse = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", r"\::", 1),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(defuse).collect::<String>().replace("##[", r"##\[")
}

pub(crate) struct Annotation<'a> {
    /// Otherwise it is a warning.
    pub fails: bool,
    pub title: &'a str,
    /// A file and a line.
    pub place: Option<(PathBuf, u32)>,
    pub report: &'a str,
}

impl<'a> Annotation<'a> {
    pub fn error(title: &'a str, report: &'a str) -> Self {
        Self { fails: true, title, place: None, report }
    }

    /// `source` is as `file!()` gives it in the package at `package`.
    pub fn at(self, package: &Path, source: &str, line: u32) -> Self {
        let file = package.ancestors().map(|folder| folder.join(source)).find(|it| it.is_file());
        Self { place: file.map(|file| (in_repository(&file).to_owned(), line)), ..self }
    }

    /// The line to print. It is empty unless this is GitHub Actions.
    pub fn line(&self) -> String {
        // A program may have stopped in mid-line, and nextest adds a colour code to a test's last line.
        if is_listening() { format!("\n{}\n", self.command()) } else { String::new() }
    }

    fn command(&self) -> String {
        let level = if self.fails { "error" } else { "warning" };
        let place = self.place.as_ref().map_or_else(String::new, |(file, line)| {
            let file = file.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            format!("file={},line={line},", property(&file))
        });
        // It is defused too, since libtest's JSON puts this line in the middle of another.
        let message = escaped(&fitted(&defused(self.report.trim_end())));
        format!("::{level} {place}title={}::{message}\n", property(self.title))
    }
}

/// GitHub names files from the top of the repository, which may lie above the cargo workspace.
fn in_repository(file: &Path) -> &Path {
    let top = file.ancestors().find(|folder| folder.join(".git").is_dir());
    top.and_then(|top| file.strip_prefix(top).ok()).unwrap_or(file)
}

fn fitted(message: &str) -> String {
    let mut length = CUT.len();
    let is_too_far = |letter: char| {
        length += letter.len_utf16();
        length > LONGEST_MESSAGE
    };
    message
        .find(is_too_far)
        .map_or_else(|| message.to_owned(), |end| [&message[..end], CUT].concat())
}

fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    escaped(&defused(&escape_controls(text))).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn no_text_holds_a_command_once_it_is_defused(text in r"([ \u{3000}\n:#\[a]|::|##\[){0,20}") {
        let text = defused(&text);
        let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
        proptest::prop_assert!(!text.lines().any(is_command), "{text:?}");
    }

    #[test]
    fn an_annotation_is_one_command_that_fits(
        title in "[a:,%\r\n=]{0,8}",
        piece in "([a\r\n😀%]|%0A){1,8}b",
        times in 1..2000_usize,
    ) {
        let report = piece.repeat(times);
        let command = Annotation::error(&title, &report).command();
        let line = command.strip_suffix('\n').unwrap();
        let (properties, message) = line.strip_prefix("::error ").unwrap().split_once("::").unwrap();
        proptest::prop_assert!(!line.contains(['\r', '\n']) && !properties.contains([':', ',']));
        let read = message.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%");
        proptest::prop_assert!(read.encode_utf16().count() <= LONGEST_MESSAGE);
        let is_whole = read.strip_suffix(CUT).map_or(read == report, |start| report.starts_with(start));
        proptest::prop_assert!(is_whole);
    }
}
