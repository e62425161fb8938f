//! Finds the secrets in a variable's value or in a file of settings.

use std::ops::Range;

use super::names::{Name, Word};
use super::shapes::{self, Found};
use super::tokens;

const SWITCH_WORDS: &[&str] =
    &["true", "false", "yes", "no", "y", "n", "on", "off", "enabled", "disabled", "none", "null"];
const MODE_WORDS: &[&str] = &["dry", "dry-run", "fake", "local", "memory", "mock", "skip", "stub"];
const DATA_ENDINGS: &[&str] = &[".db", ".json", ".sqlite", ".sqlite3", ".toml", ".yaml", ".yml"];
const SHORTEST_BARE_SECRET: usize = 8;

/// What a variable or a setting holds.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    NoSecret,
    /// Its name says that all of it is a secret.
    Credential,
    /// These parts are secret. They are in order, and do not overlap.
    Secrets(Vec<Range<usize>>),
}

impl Holds {
    pub fn of(name: &str, value: &str) -> Self {
        if is_switch(value) {
            return Self::NoSecret;
        }
        let name = Name::of(name);
        let is_identifier = matches!(name.last_word, Word::Description | Word::Identifier);
        let secrets = || secrets_in(value, is_identifier);
        // An address or a mode must get through, or the code falls back on another, which may be a real one.
        let is_setting = || match name.last_word {
            Word::Dsn => secrets().is_empty() || shapes::password_in(value).is_some(),
            Word::Secret | Word::Key => false,
            Word::Auth => MODE_WORDS.contains(&value),
            _ => MODE_WORDS.contains(&value) || is_place(value),
        };
        if name.looks_secret && !is_setting() {
            return Self::Credential;
        }
        Some(secrets()).filter(|parts| !parts.is_empty()).map_or(Self::NoSecret, Self::Secrets)
    }
}

/// `SKIP_AUTH=1` is no credential, and losing it would change what the code does.
fn is_switch(value: &str) -> bool {
    (value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit()))
        || (value.len() <= 8 && SWITCH_WORDS.iter().any(|word| word.eq_ignore_ascii_case(value)))
}

fn is_place(value: &str) -> bool {
    value.contains("://")
        || tokens::is_path(value.as_bytes())
        || DATA_ENDINGS.iter().any(|ending| value.ends_with(ending))
}

/// Whether the value only names another, as `${TOKEN}` and `{{ vault.token }}` do.
pub(crate) fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|letter: char| letter.is_ascii_uppercase())
            && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    let between = |open, close| value.strip_prefix(open)?.strip_suffix(close);
    between("${", "}").or_else(|| value.strip_prefix('$')).is_some_and(is_name)
        || between("{{", "}}").is_some()
}

/// The secret parts of a value. In an identifier, a random run is not one.
fn secrets_in(value: &str, is_identifier: bool) -> Vec<Range<usize>> {
    let (bytes, mut found) = (value.as_bytes(), Found::default());
    shapes::find(bytes, &mut found);
    // The search stops after a number of bytes, which may be inside a character.
    found.secrets.iter_mut().for_each(|at| at.end = value.ceil_char_boundary(at.end));
    if bytes.contains(&b'@') {
        // People write passwords with a raw `/` or `#`, which end a URL in running text.
        found
            .secrets
            .extend(shapes::password_in(value).filter(|at| !value[at.clone()].contains(' ')));
        found.secrets.extend(shapes::password_in_go_dsn(value));
    }
    found.secrets.retain(|at| !is_switch(&value[at.clone()]) && !is_reference(&value[at.clone()]));
    found.secrets.extend(tokens::known(value));
    let words = tokens::runs(bytes, |byte| !matches!(byte, b' ' | b'\t' | b'\n' | b'"' | b'\''));
    for word in words.filter(|word| word.len() >= tokens::SHORTEST_RANDOM) {
        let (start, searched) = match value[word.clone()].split_once("://") {
            // Hosts and databases have random names too, but a random user is a token.
            Some((_, rest)) => {
                let login = &rest[..rest.find('@').unwrap_or(0)];
                (word.end - rest.len(), &login[..login.find([':', '/']).unwrap_or(login.len())])
            }
            None if is_identifier => continue,
            None => (word.start, &value[word]),
        };
        let runs = tokens::random(searched.as_bytes()).into_iter();
        found.secrets.extend(runs.map(|run| start + run.start..start + run.end));
    }
    found.merge();
    found.secrets
}

/// The secrets in a file of settings, be it INI, TOML, YAML, JSON, `.netrc` or one bare key.
pub(crate) fn secrets_in_file(text: &str) -> Vec<&str> {
    let mut found: Vec<_> = tokens::private_keys(text).map(|at| &text[at]).collect();
    for line in text.lines().map(str::trim) {
        let (name, value, mut rest) = setting(line).unwrap_or(("", "", line));
        match Holds::of(name, value) {
            Holds::NoSecret => {}
            Holds::Secrets(parts) => found.extend(parts.into_iter().map(|at| &value[at])),
            Holds::Credential if is_reference(value) => {}
            // In a document, `key` is nearly always an identifier. A table holds settings of its own.
            Holds::Credential if name == "key" || value.starts_with(['{', '[', '|']) => {
                rest = &line[line.len() - rest.len() - value.len()..];
            }
            Holds::Credential => found.push(value),
        }
        // JSON may have all of its settings on one line.
        found.extend(secrets_in(rest, true).into_iter().map(|at| &rest[at]));
        let words: Vec<_> = line.split_whitespace().collect();
        if matches!(words.first(), Some(&("machine" | "default" | "login" | "password"))) {
            let passwords = words.windows(2).filter(|pair| pair[0] == "password");
            found.extend(passwords.map(|pair| pair[1]).filter(|word| *word != "="));
        }
    }
    let whole = text.trim();
    if !tokens::random(whole.as_bytes()).is_empty() {
        found.extend(bare_secret(text));
    }
    found
}

/// All of a file that holds one word and no setting.
pub(crate) fn bare_secret(text: &str) -> Option<&str> {
    let whole = text.trim();
    let is_one_word = !whole.contains(char::is_whitespace) && !whole.starts_with(['{', '[', '/']);
    (is_one_word && whole.len() >= SHORTEST_BARE_SECRET && setting(whole).is_none())
        .then_some(whole)
}

/// A line's first name and value, without their quotes, and what follows the value.
fn setting(line: &str) -> Option<(&str, &str, &str)> {
    // npm's names hold colons: `//registry.test/:_authToken=value`.
    let separators: &[char] = if line.starts_with("//") { &['='] } else { &['=', ':'] };
    let (name, value) = line.split_once(separators)?;
    let name = name.rsplit([':', '/']).next()?.trim_start_matches("export ");
    let (name, written) = (name.trim_matches([' ', '\t', '"', '\'', '{']), value.trim());
    let (written, value) = match written.chars().next()? {
        quote @ ('"' | '\'') => (&written[1..], written[1..].split(quote).next()?),
        '=' => return None,
        _ if written.starts_with("//") => return None,
        _ => (written, written.split(" #").next()?.trim_end_matches([',', ' '])),
    };
    (!name.contains(' ')).then_some((name, value, &written[value.len()..]))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("DRY_RUN", "1")]
    #[case("SKIP_AUTH", "true")]
    #[case("AUTH", "mock")]
    #[case("SKIP_AUTH", "enabled")]
    #[case("MAIL_URL", "smtp://mail.test:25?from=ann@customer.test")]
    #[case("API_URL", "http://[::1]:8080/users/ann@customer.test")]
    #[case("AUTH_DB", "scratch.db")]
    #[case("TOKEN_STORE", "/tmp/tokens")]
    #[case("SECRETS_BACKEND", "plain-file")]
    #[case("APP_DB", "/tmp/.tmpQx8Zk2LmN4pR7sT1vW9y/scratch.db")]
    #[case("DB_DSN", "sqlite:scratch.db")]
    #[case(
        "DATABASE_URL",
        "postgres://app@c9akciq32xk2m4p7z1qw8.db.test/t_9e107d9d372bb6826bd81d35"
    )]
    #[case("DATABASE_URL", "postgres://app:${DB_PASSWORD}@db.test/app")]
    #[case("GITHUB_SHA", "2fd4e1c67a2d28fced849ee1bb76e7391b93eb12")]
    #[case("API_URL", "https://api.test:8443/v1/users/ann@customer.test")]
    #[case("RUSTFLAGS", "-C link-arg=-fuse-ld=lld --cfg feature=\"auth\"")]
    fn an_ordinary_value_holds_no_secret(#[case] name: &str, #[case] value: &str) {
        assert_eq!(Holds::of(name, value), Holds::NoSecret);
    }

    #[rstest]
    fn a_credential_is_known_by_its_name(
        #[values("PASSWORD_DB", "API_KEY_STAGING", "AWS_ACCESS_KEY_ID")] name: &str,
    ) {
        assert_eq!(Holds::of(name, "hunter2"), Holds::Credential);
    }

    #[rstest]
    #[case("postgres://app:hunter2@db.test/app", "hunter2")]
    #[case("postgres://app:a/b#c@db.test/app", "a/b#c")]
    #[case("smtp://app:hunter2@mail.test/?from=ann@customer.test", "hunter2")]
    #[case("--url https://a.test --licence q8Zk2LmN4pR7sT1vW9yB3dF6", "q8Zk2LmN4pR7sT1vW9yB3dF6")]
    #[case("-----BEGIN PGP PRIVATE KEY BLOCK-----\nmadeup\n-----END", "\nmadeup\n")]
    #[case("postgres://app:a?b=c@db.test/app", "a?b=c")]
    #[case("host=db.test password=hunter2 dbname=app", "hunter2")]
    #[case("Server=db.test;Password=hunter2;Database=app", "hunter2")]
    #[case("app:hunter2@tcp(db.test:3306)/app", "hunter2")]
    #[case("-Xmx1g -Ddb.password=hunter2", "hunter2")]
    #[case("https://hooks.chat.test/services/T01/B02/made0up0hook0", "made0up0hook0")]
    #[case(
        "https://9e107d9d372bb6826bd81d3542a419d6@errors.test/7",
        "9e107d9d372bb6826bd81d3542a419d6"
    )]
    #[case("Bearer sk_live_madeup1412", "sk_live_madeup1412")]
    #[case("q8Zk2LmN4pR7sT1vW9yB3dF6hJ0x", "q8Zk2LmN4pR7sT1vW9yB3dF6hJ0x")]
    fn only_the_secret_part_is_found(#[case] value: &str, #[case] secret: &str) {
        let start = value.find(secret).unwrap();
        let part = start..start + secret.len();
        assert_eq!(Holds::of("BILLING", value), Holds::Secrets(vec![part]));
    }

    #[rstest]
    #[case("//registry.test/:_authToken=hunter2x\n", &["hunter2x"])]
    #[case("registry=https://registry.test/\n//registry.test/:_authToken=${NPM_TOKEN}\n", &[])]
    #[case("[default]\r\naws_secret_access_key = hunter2x\r\n", &["hunter2x"])]
    #[case("region = \"eu-west-1\"\ndb_password = \"hunter 2\" # rotate\n", &["hunter 2"])]
    #[case("zone_id = \"9e107d9d372bb6826bd81d3542a419d6\"\nuse_auth = true\n", &[])]
    #[case("{\n  \"auths\": {\n    \"auth\": \"YW5uOng=\",\n  }\n}", &["YW5uOng="])]
    #[case(r#"{"user": "ann", "password": "hunter2x"}"#, &["hunter2x"])]
    #[case(r#"{"auth":{"token":"hunter2x"}}"#, &["hunter2x"])]
    #[case("key = \"sk_live_madeup1412\"", &["sk_live_madeup1412"])]
    #[case("machine api.test login ann password hunter2x", &["hunter2x"])]
    #[case("9e107d9d372bb6826bd81d3542a419d6\n", &["9e107d9d372bb6826bd81d3542a419d6"])]
    fn a_file_gives_its_secrets(#[case] text: &str, #[case] secrets: &[&str]) {
        assert_eq!(secrets_in_file(text), secrets);
    }

    #[test]
    fn a_very_long_path_is_cut_between_its_characters() {
        for lead in ["1", "12"] {
            let url = format!("https://hooks.chat.test/{lead}{}", "é".repeat(600));
            assert_ne!(Holds::of("A", &url), Holds::NoSecret);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn any_text_is_cut_between_its_characters(
            text in r#"(é|=|:|://|@|/|"|'|\\| |\n|--|password|token|hooks|bot1:|PRIVATE KEY-----|-----BEGIN )*"#,
        ) {
            secrets_in_file(&text);
            if let Holds::Secrets(parts) = Holds::of("A", &text) {
                proptest::prop_assert!(parts.iter().all(|at| text.get(at.clone()).is_some()));
                proptest::prop_assert!(parts.is_sorted_by(|a, b| a.end <= b.start));
            }
        }
    }
}
