//! Which variables, fields and headers hold secrets, judged by name alone.

/// Secret also at the end of a longer word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] = &[
    "accesskey",
    "apikey",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "signature",
    "token",
];
const SECRET_WORDS: &[&str] =
    &["auth", "bearer", "dsn", "jwt", "pass", "pat", "pw", "pwd", "secrets", "sessionid", "sig"];

/// A name that ends in one of these says something about a secret, as `TOKEN_FILE` does.
#[rustfmt::skip]
const DESCRIPTIONS: &[&str] = &[
    "algorithm", "at", "audience", "backend", "count", "dir", "directory", "disabled", "domain", "driver", "enabled",
    "endpoint", "expiry", "file", "folder", "format", "host", "id", "issuer", "length", "lifetime", "method", "mode",
    "name", "path", "policy", "port", "provider", "region", "required", "scheme", "scope", "scopes", "sock", "strategy",
    "timeout", "ttl", "type", "uri", "url", "user", "username", "version",
];

/// A name that ends in one of these holds an identifier, however random that looks.
#[rustfmt::skip]
const IDENTIFIERS: &[&str] = &[
    "arn", "branch", "bucket", "checksum", "commit", "database", "db", "digest", "etag", "fingerprint", "hash", "home",
    "ids", "image", "integrity", "md", "namespace", "prefix", "project", "queue", "ref", "rev", "revision", "schema",
    "seed", "sha", "suffix", "table", "tag", "traceparent", "uuid",
];

/// Before `key` or `token`, these mean a handle that opens nothing.
const HARMLESS_KINDS: &[&str] = &[
    "cache",
    "continuation",
    "foreign",
    "idempotency",
    "next",
    "object",
    "page",
    "partition",
    "primary",
    "public",
    "routing",
    "sort",
    "websocket",
];

/// Whether a variable, field or header of this name is likely to hold a secret.
pub(crate) fn looks_secret(name: &str) -> bool {
    // The shell's working directory.
    if name == "PWD" {
        return false;
    }
    let words = words(name);
    let words: Vec<&str> = words.split_ascii_whitespace().collect();
    match words[..] {
        // Half of a pair, which is of no use without the other.
        [.., "access", "key", "id"] => true,
        [.., last] if DESCRIPTIONS.contains(&last) => false,
        [.., kind, "key" | "token"] if HARMLESS_KINDS.contains(&kind) => false,
        [.., "key"] => true,
        _ => {
            words.windows(2).any(|pair| matches!(pair, ["api" | "access" | "private", "key"]))
                || words.iter().any(|word| {
                    SECRET_WORDS.contains(word)
                        || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
                })
        }
    }
}

/// Whether its last word says "secret", as in `AUTH_TOKEN` but not in `AUTH_DB`.
pub(super) fn ends_secret(name: &str) -> bool {
    looks_secret(&last_word(name))
}

pub(super) fn is_identifier_name(name: &str) -> bool {
    let last = last_word(name);
    DESCRIPTIONS.contains(&&*last) || IDENTIFIERS.contains(&&*last)
}

fn last_word(name: &str) -> String {
    words(name).split_ascii_whitespace().next_back().unwrap_or_default().to_owned()
}

/// Whether an HTTP header of this name carries a credential.
pub(crate) fn is_credential_header(name: &str) -> bool {
    // Nearly every request has these, and looking at their words would cost more than parsing it.
    const EVERYDAY: &[&str] =
        &["host", "accept", "accept-encoding", "content-length", "content-type", "user-agent"];
    !EVERYDAY.contains(&name) && looks_secret(name)
}

/// `apiKey2` and `API_KEY_2` both give `api key`.
fn words(name: &str) -> String {
    let mut words = String::with_capacity(name.len() + 4);
    let mut after_lowercase = false;
    for letter in name.chars() {
        if after_lowercase && letter.is_ascii_uppercase() {
            words.push(' ');
        }
        words.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        after_lowercase = letter.is_ascii_lowercase();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn secret_names_are_known_in_any_spelling() {
        let names = "AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD GITHUB_TOKEN BILLING_KEY apiKey \
                     api_key apikey X-Api-Key Authorization Set-Cookie key client_secret \
                     user[password] X-Amz-Signature SENTRY_DSN API_KEY_STAGING STRIPE_KEY_2";
        for name in names.split_whitespace() {
            assert!(looks_secret(name), "{name}");
        }
    }

    #[test]
    fn ordinary_names_are_not_secret() {
        let names = "PATH PWD OLDPWD SSH_AUTH_SOCK TOKEN_FILE author keyboard monkey max_tokens \
                     Idempotency-Key nextPageToken token_type passenger GIT_AUTHOR_NAME";
        for name in names.split_whitespace().chain([""]) {
            assert!(!looks_secret(name), "{name}");
        }
    }
}
