//! What an effect wrote or sent, as lines below its row.

use super::Palette;
use super::diff::{CONTEXT_LINES, unified};
use super::text::{counted, escape_controls};
use crate::formats::json_tokens;
use crate::model::{Content, Data, Omitted};

/// With the table's indent and a mark in front, a line fills 100 columns.
const WIDTH: usize = 83;
const TEXT_LINES: usize = 8;
const DIFF_LINES: usize = 16;
/// A table of so few rows has room for twice as many lines.
const FEW_ROWS: usize = 3;
const SHORT_CONTEXT: usize = 2;
/// JSON that is nested more deeply stays on one line.
const DEEPEST_INDENT: usize = 16;

/// Words the content of one table, and remembers whether a verbose report would show more.
pub(super) struct Excerpts {
    pub palette: Palette,
    has_few_rows: bool,
    pub has_cut: bool,
}

impl Excerpts {
    pub fn new(palette: Palette, rows: usize) -> Self {
        Self { palette, has_few_rows: rows <= FEW_ROWS, has_cut: false }
    }

    pub fn lines(&mut self, Content { before, data }: &Content) -> Vec<String> {
        let summary = match (before, &data.text) {
            (None, Ok(text)) => return self.text(text),
            (Some(Data { text: Ok(old), .. }), Ok(new)) if old != new => {
                return self.diff(old, new);
            }
            (Some(Data { text: Ok(_), .. }), Ok(_)) => "only a secret differs".to_owned(),
            (_, &Err(omitted)) | (&Some(Data { text: Err(omitted), .. }), _) => {
                let sizes = before.iter().chain([data]).map(|it| counted(it.size, "byte"));
                let reason = match omitted {
                    Omitted::Binary => "binary",
                    Omitted::TooLarge => "too large to show",
                    Omitted::NoRoom => "not kept, after so much other content",
                };
                format!("{}, {reason}", sizes.collect::<Vec<_>>().join(" -> "))
            }
        };
        vec![self.palette.detail(&summary)]
    }

    fn text(&mut self, text: &str) -> Vec<String> {
        let text = text.trim_start_matches('\u{feff}').trim_end();
        let mut lines = Vec::new();
        match text.contains('\n') {
            true => lines.extend(text.lines().map(str::to_owned)),
            false if text.starts_with(['{', '[']) => break_json(text, 0, &mut lines),
            // A form has a field on each line.
            false if text.len() > WIDTH && !text.contains(' ') => {
                lines.extend(text.split_inclusive('&').map(str::to_owned))
            }
            false => lines.extend(text.lines().map(str::to_owned)),
        }
        let (bar, rest) = (self.palette.detail("|"), self.cut(&mut lines, TEXT_LINES));
        let rest = rest.map(|rest| self.palette.detail(&rest));
        let line = |line: &String| format!("{bar} {}", self.fitted(&printable(line)));
        lines.iter().map(line).map(|line| line.trim_end().to_owned()).chain(rest).collect()
    }

    fn diff(&mut self, old: &str, new: &str) -> Vec<String> {
        let palette = self.palette;
        let diff =
            unified(old, new, if palette.is_verbose { CONTEXT_LINES } else { SHORT_CONTEXT });
        // Carriage returns show only where they are part of the change.
        let mut lines: Vec<_> = match old.contains('\r') == new.contains('\r') {
            true => diff.lines().collect(),
            false => diff.split_terminator('\n').collect(),
        };
        let count = |mark| lines.iter().filter(|line| line.starts_with(mark)).count();
        let totals = format!("+{} -{} in all", count('+'), count('-'));
        let rest = self.cut(&mut lines, DIFF_LINES);
        let mut lines: Vec<_> = lines.into_iter().map(printable).collect();
        if !palette.is_verbose {
            skip_to_differences(&mut lines);
        }
        let paint = |line: &String| {
            let line = self.fitted(line.trim_end_matches(|_| line == " "));
            match line.bytes().next() {
                Some(b'-') => palette.removed(&line),
                Some(b'+') => palette.added(&line),
                Some(b'@' | b'\\') => palette.detail(&line),
                _ => line,
            }
        };
        let rest = rest.map(|rest| palette.detail(&format!("{rest} ({totals})")));
        lines.iter().map(paint).chain(rest).collect()
    }

    /// Gives the line that stands for those that it takes away.
    fn cut<T>(&mut self, lines: &mut Vec<T>, most: usize) -> Option<String> {
        let most = if self.has_few_rows { 2 * most } else { most };
        let more = lines.len().saturating_sub(most);
        (more > 1 && !self.palette.is_verbose).then(|| {
            self.has_cut = true;
            lines.truncate(most);
            format!("... {}", counted(more as u64, "more line"))
        })
    }

    pub fn fitted(&mut self, line: &str) -> String {
        if self.palette.is_verbose || line.chars().nth(WIDTH).is_none() {
            return line.to_owned();
        }
        self.has_cut = true;
        line.chars().take(WIDTH - "...".len()).chain("...".chars()).collect()
    }
}

/// Breaks a long line between its words, and indents the rest.
pub(super) fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() <= WIDTH => {
                line.extend([" ", word])
            }
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

fn printable(line: &str) -> String {
    escape_controls(&line.replace('\t', "    "))
}

/// Where a long line was replaced, drops the start that old and new share, or both would be cut
/// before they differ.
fn skip_to_differences(lines: &mut [String]) {
    for index in 1..lines.len() {
        let [old, new] = &mut lines[index - 1..=index] else { continue };
        let shared = old.bytes().zip(new.bytes()).skip(1).take_while(|(a, b)| a == b).count();
        let is_long = old.len().max(new.len()) > WIDTH && shared > WIDTH * 3 / 4;
        if is_long && old.starts_with('-') && new.starts_with('+') {
            let start = old.floor_char_boundary(shared - WIDTH / 3);
            [old, new].into_iter().for_each(|line| line.replace_range(1..start, "..."));
        }
    }
}

/// Gives each member of an object or array that is too long a line of its own. It works on the
/// text, which keeps keys in their order and numbers as they were written, and which redaction may
/// have made invalid.
fn break_json(json: &str, indent: usize, lines: &mut Vec<String>) {
    let is_long = indent + json.len() > WIDTH && indent < DEEPEST_INDENT;
    let Some(breaks) = is_long.then(|| breaks_in(json)).flatten() else {
        return lines.push(format!("{:indent$}{json}", ""));
    };
    lines.push(format!("{:indent$}{}", "", &json[..breaks[0]]));
    for pair in breaks.windows(2) {
        break_json(json[pair[0]..pair[1]].trim(), indent + 2, lines);
    }
    lines.push(format!("{:indent$}{}", "", &json[breaks[breaks.len() - 1]..]));
}

/// The places after the first opening bracket, after each of its commas, and before its partner.
fn breaks_in(json: &str) -> Option<Vec<usize>> {
    let (mut breaks, mut depth, mut end) = (Vec::new(), 0, 0);
    for token in json_tokens(json) {
        end += token.len();
        match token {
            "{" | "[" => {
                depth += 1;
                breaks.extend((depth == 1).then_some(end));
            }
            "," if depth == 1 => breaks.push(end),
            "}" | "]" if depth == 1 => return Some([breaks, vec![end - 1]].concat()),
            "}" | "]" if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn long_json_is_broken_only_where_it_must_be() {
        let long =
            format!(r#"{{"z":1.0,"a":[{{"b":"}},\""}},"{}"],"c":{{"d":2}}}}"#, "x".repeat(70));
        let item = format!(r#"|     "{}""#, "x".repeat(70));
        let expected = [
            "| {",
            r#"|   "z":1.0,"#,
            r#"|   "a":["#,
            r#"|     {"b":"},\""},"#,
            &item,
            "|   ],",
            r#"|   "c":{"d":2}"#,
            "| }",
        ];
        assert_eq!(Excerpts::new(Palette::PLAIN, FEW_ROWS + 1).text(&long), expected);
    }

    #[test]
    fn a_late_change_in_a_long_line_is_in_sight() {
        let line = |word| format!("{}{word}{}\n", "é".repeat(500), "y".repeat(500));
        let lines = Excerpts::new(Palette::PLAIN, FEW_ROWS + 1).diff(&line("old"), &line("new"));
        assert!(lines[1].contains("éoldy") && lines[2].contains("énewy"), "{lines:?}");
    }

    #[test]
    fn line_endings_show_only_if_they_changed() {
        let diff =
            |old, new| Excerpts::new(Palette::PLAIN, FEW_ROWS + 1).diff(old, new)[1..].join("|");
        assert_eq!(diff("a\r\n", "b\r\n"), "-a|+b");
        assert_eq!(diff("a\r\n", "a\n"), r"-a\r|+a");
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn breaking_json_loses_nothing(json in r#"[{\[]([{}\[\],"\\é]|a{30}){0,40}"#) {
            let mut lines = Vec::new();
            break_json(&json, 0, &mut lines);
            prop_assert_eq!(lines.concat().replace(' ', ""), json);
        }

        #[test]
        fn an_excerpt_is_short_and_printable(
            texts in prop::array::uniform2("([\n\r\t\x1b{,&é+-]|a{70}){0,60}"),
        ) {
            let mut excerpts = Excerpts::new(Palette::PLAIN, FEW_ROWS + 1);
            for lines in [excerpts.text(&texts[0]), excerpts.diff(&texts[0], &texts[1])] {
                prop_assert!(lines.len() <= DIFF_LINES + 1);
                let fits = |line: &String| line.chars().count() <= WIDTH + 2;
                prop_assert!(lines.iter().all(fits) && !lines.concat().contains(char::is_control));
            }
        }
    }
}
