//! Redacts what an effect wrote or sent. That may be a file of settings or a document, so more
//! counts as a secret here than in running text.

use std::ops::Range;

use super::redactor::hide;
use super::{REDACTED, Redactor, looks_secret, secrets_in_file};
use crate::model::{Action, Content};

const LONGEST_NAME: usize = 64;

impl Redactor {
    pub(super) fn content(&self, action: &Action, Content { before, data }: &mut Content) {
        let texts = before.iter_mut().chain([data]).filter_map(|data| data.text.as_mut().ok());
        for text in texts {
            *text = match is_all_secret(action, text) {
                true => format!("{REDACTED}\n"),
                false => self.document(text),
            };
        }
    }

    fn document(&self, text: &str) -> String {
        let settings = secrets_in_file(text).into_iter().map(|secret| place_of(secret, text));
        self.hide_also(text, settings.chain(in_elements(text)).chain(in_multipart(text)))
    }

    /// For a text that must stay usable, so that a value which only looks random is kept.
    pub fn markup(&self, text: &str) -> String {
        self.hide_also(text, in_elements(text))
    }

    fn hide_also(&self, text: &str, more: impl Iterator<Item = Range<usize>>) -> String {
        let mut found = self.find_all(text);
        found.secrets.extend(more);
        found.secrets.retain(|at| !at.is_empty());
        found.merge();
        String::from_utf8_lossy(&hide(text.as_bytes(), &found.secrets, 0..text.len())).into_owned()
    }
}

/// A bare secret has no name beside it, but where it goes says what it is.
fn is_all_secret(action: &Action, text: &str) -> bool {
    match action {
        // Such as `docker login --password-stdin`, `gh secret set` and `chpasswd`.
        Action::Command { name, args } => {
            let is_word = |word: &&String| !word.contains(['=', ' ']);
            args.iter().chain([name]).filter(is_word).any(|word| looks_secret(word))
        }
        Action::Changed { path, .. } => {
            path.ends_with("pgpass")
                || (looks_secret(path) && text.split_whitespace().take(2).count() == 1)
        }
        _ => false,
    }
}

/// `part` is a slice of `whole`.
fn place_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// In a document, `key` is nearly always an identifier.
pub(crate) fn is_secret_field(name: &str) -> bool {
    name.len() <= LONGEST_NAME && !name.eq_ignore_ascii_case("key") && looks_secret(name)
}

/// The value in XML's `<wsse:Password Type="text">value</wsse:Password>`.
fn in_elements(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split('<').skip(1).filter_map(move |element| {
        let (tag, value) = element.split_once('>')?;
        let name = tag.split_whitespace().next().filter(|_| !tag.starts_with('/'))?;
        let place = place_of(value, text);
        let is_leaf = text[place.end..].starts_with("</") && !value.trim().is_empty();
        (is_leaf && is_secret_field(name)).then_some(place)
    })
}

/// The values of a multipart form's secret fields.
fn in_multipart(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split("\r\n--").filter_map(move |part| {
        let (head, value) = part.split_once("\r\n\r\n")?;
        let name = head.split_once("form-data; name=")?.1.split([';', '\r']).next()?;
        is_secret_field(name.trim_matches('"')).then(|| place_of(value, text))
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::model::Change;

    #[rstest]
    #[case("db:\n  password: hush\n  port: 1\n")]
    #[case("machine api.test login ann password hush\n")]
    #[case(r#"{"user":"ann","login":{"password":"hush"}}"#)]
    #[case("plan=gold&user%5Bpassword%5D=hush&seats=2")]
    #[case("<a><s:Password Type=\"text\">hush</s:Password><Key>a.txt</Key></a>")]
    #[case("--b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\nhush\r\n--b--\r\n")]
    #[case("-----BEGIN PRIVATE KEY-----hush-----END PRIVATE KEY-----")]
    fn only_a_documents_secret_is_hidden(
        #[case] text: &str,
        #[values("hunter2", "141214")] it: &str,
    ) {
        let shown = Redactor::new().document(&text.replace("hush", it));
        assert_eq!(shown, text.replace("hush", REDACTED));
    }

    #[rstest]
    #[case("name = \"serde\"\nchecksum = \"9e107d9d372bb6826bd81d3542a419d69e107d9d372bb682\"\n")]
    #[case("  \"integrity\": \"sha512-q8Zk2LmN4pR7sT1vW9yB3dF6hJ0xq8Zk2LmN4pR7sT1vW9==\",\n")]
    #[case(r#"{"max_tokens":1412,"id":"3f2504e0-4f89-41d3-9a0c-0305e82c3301"}"#)]
    #[case("fn f(a: Vec<Token>) -> u8 { if a.len() < 2 { 1 } else { 2 } }")]
    fn an_ordinary_document_is_untouched(#[case] text: &str) {
        assert_eq!(Redactor::new().document(text), text);
    }

    #[test]
    fn a_bare_secret_is_known_by_where_it_goes() {
        let run = |arg: &str| Action::Command { name: "docker".into(), args: vec![arg.into()] };
        let write = |path: &str| Action::Changed { path: path.into(), change: Change::Created };
        assert!(is_all_secret(&run("--password-stdin"), "a b"));
        assert!(is_all_secret(&write("~/.config/app/token"), "hush\n"));
        assert!(!is_all_secret(&run("build"), "hush") && !is_all_secret(&write("auth.py"), "a b"));
    }

    proptest::proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn a_known_secret_is_hidden_in_any_document(
            around in r#"(é|<|</|>|=|: |"|\\| |\r\n|\n|--|password|form-data; name=|\{|1412)*"#,
        ) {
            let redactor = Redactor::new();
            redactor.learn("made-up-1412");
            let shown = redactor.document(&format!("{around}made-up-1412{around}"));
            proptest::prop_assert!(!shown.contains("made-up"), "{}", shown);
        }
    }
}
