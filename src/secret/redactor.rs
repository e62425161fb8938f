//! The one place where secrets are taken out of text.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::needles::{Needles, SHORTEST, base64_forms};
use super::shapes::{self, Found};
use super::{Holds, REDACTED, looks_secret, tokens};
use crate::model::{Action, Effect, Nearest};

/// A value that only its name makes a secret is ignored below this length, as `true` is.
const SHORTEST_GUESS: usize = 6;
/// A shorter secret is hidden only where it is a whole word, and its base64 not at all.
const SHORTEST_INSIDE_WORDS: usize = 8;
/// Past this many bytes of remembered forms, new secrets are found by their surroundings alone.
const MOST_REMEMBERED: usize = 16 << 20;

const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Knows secret values, and hides them and whatever else is shaped like a secret.
#[derive(Default)]
pub(crate) struct Redactor {
    parent: Option<Arc<Redactor>>,
    known: RwLock<Known>,
}

/// Which secrets are hidden.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Scope {
    Known,
    #[default]
    KnownAndShaped,
}

#[derive(Default)]
struct Known {
    forms: Needles<()>,
    size: usize,
}

impl Redactor {
    pub fn new() -> Self {
        Self::default()
    }

    /// A redactor that also hides this one's secrets, and keeps what it learns to itself.
    pub fn child(self: &Arc<Self>) -> Self {
        Self { parent: Some(self.clone()), known: RwLock::default() }
    }

    /// Remembers a field's value, if its name says that it is a secret or it is a URL with a password.
    pub fn withhold(&self, name: &str, value: &str) {
        if value.len() >= SHORTEST_GUESS
            && (shapes::password_in(value).is_some() || looks_secret(name))
        {
            self.learn(value);
        }
    }

    /// Remembers whatever is secret in a variable's value.
    pub fn learn_variable(&self, name: &str, value: &str) {
        if value.len() < SHORTEST_GUESS {
            return;
        }
        match Holds::of(name, value) {
            Holds::NoSecret => {}
            Holds::Secrets(parts) if shapes::password_in(value).is_none() => {
                let parts = parts.into_iter().filter(|at| at.len() >= SHORTEST_GUESS);
                parts.for_each(|at| self.learn(&value[at]));
            }
            Holds::Credential | Holds::Secrets(_) => self.learn(value),
        }
    }

    /// Remembers a secret. One of under four bytes cannot be told from ordinary text.
    pub fn learn(&self, value: &str) {
        let value = value.trim();
        self.remember(value);
        // A URL's password, or one line of a key, is often printed alone.
        if let Some(password) = shapes::password_in(value).map(|at| &value[at]) {
            // Development databases have passwords such as `postgres`, which are also words.
            if value.matches(password).count() == 1 && password.len() >= SHORTEST_GUESS {
                self.remember(password);
                self.remember(&percent_decode_str(password).decode_utf8_lossy());
            }
        } else if value.contains('\n') {
            let lines = value.lines().map(str::trim);
            lines.filter(|line| line.len() >= 16).for_each(|line| self.remember(line));
        }
    }

    fn remember(&self, value: &str) {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if value.len() < SHORTEST
            || known.size > MOST_REMEMBERED
            || known.forms.contains(value.as_bytes())
        {
            return;
        }
        let mut forms: Vec<Vec<u8>> = vec![value.into()];
        if !value.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let encoded = |set| utf8_percent_encode(value, set).to_string();
            let in_form = form_urlencoded::byte_serialize(value.as_bytes()).collect();
            forms
                .extend([encoded(URL_RESERVED), encoded(NON_ALPHANUMERIC), in_form].map(Vec::from));
            // As `{:?}` and JSON show it.
            let quoted = format!("{value:?}");
            forms.push(quoted[1..quoted.len() - 1].into());
        }
        if value.len() >= SHORTEST_INSIDE_WORDS {
            forms.extend(base64_forms(value.as_bytes()));
        }
        for form in forms {
            known.size += form.len() + size_of::<Vec<u8>>();
            known.forms.insert(form, ());
        }
    }

    /// Finds secrets by their value, their surroundings and their kind.
    pub(super) fn find_all(&self, text: &str) -> Found {
        let mut found = self.find(text.as_bytes(), Scope::KnownAndShaped);
        found.secrets.extend(tokens::known(text));
        found.merge();
        found
    }

    pub fn text(&self, text: &str) -> String {
        let found = self.find_all(text);
        String::from_utf8_lossy(&hide(text.as_bytes(), &found.secrets, 0..text.len())).into_owned()
    }

    /// For a URL that may begin with its path.
    fn url(&self, url: &str) -> String {
        const ORIGIN: &str = "http://host";
        match url.starts_with('/') {
            true => self.text(&format!("{ORIGIN}{url}")).replacen(ORIGIN, "", 1),
            false => self.text(url),
        }
    }

    /// Hides the secrets in every text of `effect`.
    pub fn effect(&self, effect: &mut Effect) {
        let hide = |text: &mut String| *text = self.text(text);
        effect.content.iter_mut().for_each(|content| self.content(&effect.action, content));
        effect.by.0.iter_mut().for_each(hide);
        match &mut effect.action {
            Action::Blocked { target: text, .. }
            | Action::Changed { path: text, .. }
            | Action::UntrustedCertificate { host: text }
            | Action::LeftRunning { command: text } => hide(text),
            Action::Request { url, operation, nearest, .. } => {
                *url = self.url(url);
                operation.iter_mut().for_each(hide);
                nearest.iter_mut().for_each(|nearest| self.nearest(nearest));
            }
            Action::Mail { from, to, subject, nearest, .. } => {
                to.iter_mut().chain([from, subject]).for_each(hide);
                nearest.iter_mut().for_each(|nearest| self.nearest(nearest));
            }
            Action::Database(effect) => self.database_effect(effect),
            Action::Command { args, .. } => self.arguments(args),
            Action::Connection { destination, problem } => {
                [destination, problem].into_iter().for_each(hide);
            }
        }
    }

    fn arguments(&self, args: &mut [String]) {
        let mut follows_secret_flag = false;
        for arg in args {
            let is_flag = arg.starts_with('-');
            let is_secret = follows_secret_flag && !is_flag;
            follows_secret_flag = is_flag && !arg.contains('=') && looks_secret(arg);
            *arg = if is_secret { REDACTED.into() } else { self.text(arg) };
        }
    }

    fn nearest(&self, nearest: &mut Nearest) {
        nearest.rule = self.text(&nearest.rule);
        for difference in &mut nearest.differences {
            // Such as `header authorization` or `query api_key`.
            let is_secret = difference.part.split_once(' ').is_some_and(|(_, n)| looks_secret(n));
            for side in [&mut difference.expected, &mut difference.actual] {
                *side =
                    if is_secret && !side.is_empty() { REDACTED.into() } else { self.url(side) };
            }
        }
    }

    /// The secrets come sorted, and do not overlap.
    pub(super) fn find(&self, text: &[u8], scope: Scope) -> Found {
        let mut found = Found::default();
        if scope == Scope::KnownAndShaped {
            shapes::find(text, &mut found);
        }
        for redactor in std::iter::successors(Some(self), |redactor| redactor.parent.as_deref()) {
            let known = redactor.known.read().unwrap_or_else(PoisonError::into_inner);
            known.forms.find(text, &mut |at, ()| {
                if at.len() >= SHORTEST_INSIDE_WORDS || is_whole_word(text, &at) {
                    found.secrets.push(at);
                }
            });
            if let Some(start) = known.forms.unfinished(text) {
                found.may_continue_from(start);
            }
        }
        found.merge();
        found
    }
}

fn is_whole_word(text: &[u8], at: &Range<usize>) -> bool {
    let joins = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    // The dot keeps a password such as `test` from hiding half of `api.billing.test`.
    let before = text[..at.start].last();
    !joins(before) && before != Some(&b'.') && !joins(text.get(at.end))
}

/// The `part` of `text`, with each of `secrets` replaced.
pub(super) fn hide(text: &[u8], secrets: &[Range<usize>], part: Range<usize>) -> Vec<u8> {
    let mut shown = Vec::with_capacity(part.len());
    let mut from = part.start;
    for secret in secrets.iter().filter(|at| at.end > part.start && at.start < part.end) {
        shown.extend_from_slice(&text[from..secret.start.max(from)]);
        shown.extend_from_slice(REDACTED.as_bytes());
        from = secret.end.min(part.end);
    }
    shown.extend_from_slice(&text[from..part.end]);
    shown
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use rstest::rstest;

    use super::*;
    use crate::model::Actor;

    #[rstest]
    #[case("postgres://ann:hunter2@db/x", "postgres://ann:<redacted>@db/x")]
    #[case("redis://:p@ss@db:6379", "redis://:<redacted>@db:6379")]
    #[case("GET /a?page=2&api_key=abc&x=1", "GET /a?page=2&api_key=<redacted>&x=1")]
    #[case("/maps?key=abc", "/maps?key=<redacted>")]
    #[case("+ export API_TOKEN=abc\n", "+ export API_TOKEN=<redacted>\n")]
    #[case("> Authorization: Bearer abc\r\n> A: b", "> Authorization: <redacted>\r\n> A: b")]
    #[case("X-Api-Key: abc", "X-Api-Key: <redacted>")]
    #[case(r#"{"password": "a\"b", "n": "c"}"#, r#"{"password": "<redacted>", "n": "c"}"#)]
    #[case(r#""{\"token\":\"abc\"}""#, r#""{\"token\":\"<redacted>\"}""#)]
    #[case(r#"{"password":1412,"auth":1}"#, r#"{"password":<redacted>,"auth":1}"#)]
    #[case("{'secret': 'abc'}", "{'secret': '<redacted>'}")]
    #[case(r#"+ KEY="a b" c"#, r#"+ KEY="<redacted>" c"#)]
    #[case(r#"password = "a b""#, r#"password = "<redacted>""#)]
    #[case("[db]\npassword = abc\n", "[db]\npassword = <redacted>\n")]
    #[case(r#"Config { api_key: "a", n: "c" }"#, r#"Config { api_key: "<redacted>", n: "c" }"#)]
    #[case(r#"C { token: Some("a") }"#, r#"C { token: Some("<redacted>") }"#)]
    #[case("db:\n  api_key: abc\n", "db:\n  api_key: <redacted>\n")]
    #[case("worker --password abc --port 1", "worker --password <redacted> --port 1")]
    #[case("https://chat.test/bot12:ab-c/send", "https://chat.test/bot<redacted>/send")]
    #[case(
        "https://hooks.chat.test/T1/B2/XXXXXXXXXXXX",
        "https://hooks.chat.test/T1/B2/<redacted>"
    )]
    #[case("https://a.test/q8Zk2LmN4pR7sT1vW9yB3dF6/go", "https://a.test/<redacted>/go")]
    #[case("cannot use ghp_madeup1412.", "cannot use <redacted>.")]
    fn secrets_are_known_by_their_surroundings(#[case] text: &str, #[case] shown: &str) {
        assert_eq!(Redactor::new().text(text), shown);
        assert_eq!(Redactor::new().text(shown), shown);
    }

    #[rstest]
    #[case("http://localhost:8080/a@b")]
    #[case("error: unexpected token: `}`")]
    #[case("resolve-key: no such profile")]
    #[case("test auth::token::expires ... ok")]
    #[case("assertion failed: token==other")]
    #[case("Password: ")]
    #[case("let token = next();")]
    #[case(r#"unexpected token: "}""#)]
    #[case("login --password-stdin registry.test")]
    #[case("https://api.test/v1/payment_intents/pi_3MtwBwLkdIwHu7ix28a3tqPa")]
    #[case("https://api.test/commits/2fd4e1c67a2d28fced849ee1bb76e7391b93eb12")]
    #[case(
        "https://api.test/users/3f2504e0-4f89-41d3-9a0c-0305e82c3301/webhooks/payment_succeeded"
    )]
    fn ordinary_text_is_untouched(#[case] text: &str) {
        assert_eq!(Redactor::new().text(text), text);
    }

    #[test]
    fn a_known_value_is_hidden_in_every_encoding() {
        let redactor = Redactor::new();
        redactor.learn("sk live/\"9f8e7d");
        for form in ["sk live/\"9f8e7d", "sk%20live%2F%229f8e7d", "sk+live%2F%229f8e7d"] {
            assert_eq!(redactor.text(&format!("a{form}b")), "a<redacted>b");
        }
        for user in ["", "a", "an"] {
            let shown = redactor.text(&STANDARD.encode(format!("{user}:sk live/\"9f8e7d")));
            assert!(shown.contains(REDACTED) && shown.len() < REDACTED.len() + 9, "{shown}");
        }
    }

    #[test]
    fn a_withheld_variable_counts_only_if_it_looks_secret() {
        let redactor = Redactor::new();
        redactor.withhold("EDITOR", "emacsclient");
        redactor.withhold("USE_AUTH", "true");
        redactor.withhold("BILLING_KEY", "sk_live_123");
        redactor.withhold("DATABASE_URL", "postgres://app:s3cr3t%21@db/app");
        redactor.withhold("DEV_URL", "postgres://postgres:postgres@db/app");
        assert_eq!(
            redactor.text("emacsclient true sk_live_123 s3cr3t! postgres"),
            "emacsclient true <redacted> <redacted> postgres"
        );
    }

    #[test]
    fn a_short_secret_is_hidden_only_as_a_word() {
        let redactor = Redactor::new();
        redactor.learn("test");
        assert_eq!(redactor.text("test latest a.test"), "<redacted> latest a.test");
    }

    #[test]
    fn a_child_sees_its_parent_but_not_the_reverse() {
        let parent = Arc::new(Redactor::new());
        let child = parent.child();
        parent.learn("of-parent");
        child.learn("of-child");
        assert_eq!(child.text("of-parent of-child"), "<redacted> <redacted>");
        assert_eq!(parent.text("of-parent of-child"), "<redacted> of-child");
    }

    #[test]
    fn the_argument_after_a_secret_flag_is_hidden() {
        let command = |args: [&str; 4]| {
            let args = args.map(String::from).into();
            Effect::new(Action::Command { name: "deploy".into(), args }, Actor::default())
        };
        let mut effect = command(["--token", "abc", "--password=x", "site"]);
        Redactor::new().effect(&mut effect);
        assert_eq!(effect, command(["--token", REDACTED, "--password=<redacted>", "site"]));
    }
}
