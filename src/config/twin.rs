//! The twin of a `.env` file: the same keys and ordinary values, with decoys for the secrets.

use super::Config;
use super::treatment::{Treatment, with_decoys};
use crate::secret::{Holds, decoy_for, is_reference};

pub(crate) struct Twin {
    pub text: String,
    /// The keys that hold a decoy.
    pub decoys: Vec<String>,
    /// Each key whose real value holds a secret, with that value. Granted ones too.
    pub secrets: Vec<(String, String)>,
}

/// One `KEY=value`.
struct Assignment<'a> {
    /// All before the value, such as `export KEY="`.
    lead: &'a str,
    name: &'a str,
    value: &'a str,
    closing_quote: &'a str,
}

impl Twin {
    /// Comments and lines that assign nothing are left out, since they may hold secrets too.
    pub fn of(real: &str, granted: &[String], config: &Config) -> Self {
        let real = real.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut twin = Self { text: String::new(), decoys: Vec::new(), secrets: Vec::new() };
        let mut rest = real.as_str();
        while !rest.is_empty() {
            let assignment = Assignment::at_start_of(rest);
            if let Some(assignment) = &assignment {
                twin.add(assignment, granted, config);
                rest = &rest[assignment.lead.len() + assignment.value.len()..];
            }
            twin.text.push('\n');
            rest = rest.split_once('\n').map_or("", |(_, later_lines)| later_lines);
        }
        twin
    }

    fn add(&mut self, assignment: &Assignment, granted: &[String], config: &Config) {
        let &Assignment { lead, name, value, closing_quote } = assignment;
        let is_granted = granted.iter().any(|key| key == name);
        let stand_in = match Treatment::of(name, value, config) {
            Treatment::Detour if !is_granted => return,
            Treatment::Pass | Treatment::Detour => None,
            Treatment::Credential if is_reference(value) => None,
            Treatment::Credential => Some(decoy_for(name)),
            Treatment::Decoy(parts) => Some(with_decoys(name, value, &parts)),
        };
        if stand_in.is_some() {
            self.secrets.push((name.to_owned(), value.to_owned()));
        }
        let stand_in = stand_in.filter(|_| !is_granted);
        self.decoys.extend(stand_in.is_some().then(|| name.to_owned()));
        self.text.extend([lead, stand_in.as_deref().unwrap_or(value), closing_quote]);
    }
}

impl<'a> Assignment<'a> {
    fn at_start_of(text: &'a str) -> Option<Self> {
        let is_blank = |letter| letter == ' ' || letter == '\t';
        let words = text.trim_start_matches(is_blank);
        let words =
            words.strip_prefix("export").filter(|rest| rest.starts_with(is_blank)).unwrap_or(words);
        let words = words.trim_start_matches(is_blank);
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
        let (name, after) = words.split_at(words.find(|letter| !is_in_name(letter))?);
        let after = after.trim_start_matches(is_blank);
        let after = after.strip_prefix('=').or_else(|| after.strip_prefix(": "))?;
        // A stray line of base64 ends in `=` too.
        if name.is_empty() || after.starts_with('=') || Holds::of("", name) != Holds::NoSecret {
            return None;
        }
        let written = after.trim_start_matches(is_blank);
        let (start, length, closing_quote) = match closing_quote(written) {
            Some(end) => (1, end - 1, &written[..1]),
            None => (0, unquoted_length(written, written.len() < after.len()), ""),
        };
        let lead = &text[..text.len() - written.len() + start];
        Some(Self { lead, name, value: &written[start..start + length], closing_quote })
    }
}

/// Where the value's quote closes, if it is quoted as a whole. That may be on a later line.
fn closing_quote(written: &str) -> Option<usize> {
    let bytes = written.as_bytes();
    let quote = *bytes.first().filter(|first| b"\"'`".contains(first))?;
    let mut end = 1;
    while *bytes.get(end)? != quote {
        end += if quote == b'"' && bytes[end] == b'\\' { 2 } else { 1 };
    }
    let after = written[end + 1..].lines().next().unwrap_or_default().trim_start();
    (after.is_empty() || after.starts_with('#')).then_some(end)
}

fn unquoted_length(written: &str, follows_blank: bool) -> usize {
    if follows_blank && written.starts_with('#') {
        return 0;
    }
    // A key that was pasted without quotes goes on to its last line.
    let last_line = written.starts_with("-----BEGIN").then(|| written.find("-----END")).flatten();
    let last_line = last_line.unwrap_or_default();
    let line = written[last_line..].lines().next().unwrap_or_default();
    let comment = [" #", "\t#"].into_iter().filter_map(|mark| line.find(mark)).min();
    last_line + line[..comment.unwrap_or(line.len())].trim_end().len()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        "DRY_RUN=1\nexport APP_DB = 'a b.db' # was prod\n",
        "DRY_RUN=1\nexport APP_DB = 'a b.db'\n"
    )]
    #[case("\u{feff}A=1\r\nB=\"x\r\ny\"\r\n", "A=1\nB=\"x\ny\"\n")]
    #[case("API_KEY=\"hun\\\"ter\n2\"\nA=a#b", "API_KEY=\"<API_KEY>\"\nA=a#b\n")]
    #[case("URL=postgres://app:hunter2@db.test/app", "URL=postgres://app:<URL>@db.test/app\n")]
    #[case("# API_KEY=hunter2\nhunter2\nA= # hunter2\n", "\n\nA= \n")]
    #[case("API_KEY=${OTHER_KEY}\nHTTP_PROXY=http://proxy.test\n", "API_KEY=${OTHER_KEY}\n\n")]
    #[case("export\tDRY_RUN=1", "export\tDRY_RUN=1\n")]
    #[case("GRANTED_KEY=hunter2", "GRANTED_KEY=hunter2\n")]
    #[case(
        "API_KEY=-----BEGIN PRIVATE KEY-----\nabc\nhunter2=\n-----END PRIVATE KEY-----\nA=1",
        "API_KEY=<API_KEY>\nA=1\n"
    )]
    fn a_twin_keeps_all_but_the_secrets(#[case] real: &str, #[case] twin: &str) {
        let made = Twin::of(real, &["GRANTED_KEY".to_owned()], &Config::default());
        let named =
            |text: String, name: &String| text.replace(&decoy_for(name), &format!("<{name}>"));
        assert_eq!(made.decoys.iter().fold(made.text, named), twin);
    }

    proptest::proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn no_line_before_or_after_uncovers_a_secret(
            before in r#"(A|export |=|: | |#|\\|é|\n|x://a:b@c)*"#,
            after in r#"(A|=| |#|"|'|\\|é|\n)*"#,
        ) {
            let twin = Twin::of(&format!("{before}\nTOKEN=hunter2{after}"), &[], &Config::default());
            proptest::prop_assert!(!twin.text.contains("hunter2"), "{}", twin.text);
        }
    }
}
