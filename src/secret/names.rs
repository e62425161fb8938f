//! Which variables, fields and headers hold secrets, judged by name alone.
//!
//! Every test process judges every variable, in an unoptimised build. So a name is read once, and
//! its words are looked up by `match` on bytes, which compiles to a few comparisons even there.

/// What one word of a name says about the value.
#[derive(Clone, Copy)]
pub(super) enum Word {
    Secret,
    /// A secret, unless the value names a way to log in.
    Auth,
    /// A secret, unless the value is an address whose password, if any, can be replaced.
    Dsn,
    /// A secret at the end of a name, or after `api`, `access` or `private`.
    Key,
    /// As the last word, it says something about a secret, as in `TOKEN_FILE`.
    Description,
    /// As the last word, it names an identifier, however random that looks.
    Identifier,
    /// Before `key` or `token`, it means a handle that opens nothing.
    HarmlessKind,
    Other,
}

impl Word {
    fn of(word: &[u8]) -> Self {
        match word {
            b"auth" => Self::Auth,
            b"dsn" => Self::Dsn,
            b"bearer" | b"jwt" | b"pass" | b"pat" | b"pw" | b"pwd" | b"secrets" | b"sessionid"
            | b"sig" => Self::Secret,
            b"key" => Self::Key,
            b"algorithm" | b"at" | b"audience" | b"backend" | b"count" | b"dir" | b"directory"
            | b"disabled" | b"domain" | b"driver" | b"enabled" | b"endpoint" | b"expiry"
            | b"file" | b"folder" | b"format" | b"host" | b"id" | b"issuer" | b"length"
            | b"lifetime" | b"limit" | b"method" | b"mode" | b"name" | b"path" | b"policy"
            | b"port" | b"provider" | b"region" | b"required" | b"rounds" | b"scheme"
            | b"scope" | b"scopes" | b"seconds" | b"size" | b"sock" | b"strategy" | b"timeout"
            | b"ttl" | b"type" | b"uri" | b"url" | b"user" | b"username" | b"version" => {
                Self::Description
            }
            b"arn" | b"branch" | b"bucket" | b"checksum" | b"commit" | b"database" | b"db"
            | b"digest" | b"etag" | b"fingerprint" | b"hash" | b"home" | b"ids" | b"image"
            | b"integrity" | b"md" | b"namespace" | b"prefix" | b"project" | b"queue" | b"ref"
            | b"rev" | b"revision" | b"schema" | b"seed" | b"sha" | b"suffix" | b"table"
            | b"tag" | b"traceparent" | b"uuid" => Self::Identifier,
            b"cache" | b"continuation" | b"foreign" | b"idempotency" | b"next" | b"object"
            | b"page" | b"partition" | b"primary" | b"public" | b"routing" | b"sort"
            | b"websocket" => Self::HarmlessKind,
            _ if has_secret_ending(word) => Self::Secret,
            _ => Self::Other,
        }
    }
}

/// These are secret also at the end of a longer word, as in `PGPASSWORD`.
fn has_secret_ending(word: &[u8]) -> bool {
    let endings: &[&str] = match word {
        [.., b'd'] => &["passwd", "password"],
        [.., b'e'] => &["cookie", "passphrase", "signature"],
        [.., b'l'] => &["credential"],
        [.., b'n'] => &["authorization", "token"],
        [.., b's'] => &["credentials", "passwords"],
        [.., b't'] => &["secret"],
        [.., b'y'] => &["accesskey", "apikey", "privatekey", "secretkey"],
        _ => return false,
    };
    endings.iter().any(|ending| word.ends_with(ending.as_bytes()))
}

/// What a name says about its value.
pub(super) struct Name {
    pub looks_secret: bool,
    pub last_word: Word,
}

impl Name {
    /// Words are runs of letters, and a capital after a small letter starts one: `apiKey2` has two.
    pub fn of(name: &str) -> Self {
        let (written, lowercase) = (name.as_bytes(), name.to_ascii_lowercase());
        let (letters, length) = (lowercase.as_bytes(), name.len());
        let (mut words, mut last): ([&[u8]; 3], _) = ([b""; 3], Word::Other);
        let (mut before_last, mut has_secret_word, mut start) = (Word::Other, false, 0);
        while start < length {
            let mut end = start;
            while end < length
                && letters[end].is_ascii_lowercase()
                && !(end > start && written[end] < b'a' && written[end - 1] >= b'a')
            {
                end += 1;
            }
            if end == start {
                start += 1;
                continue;
            }
            words = [words[1], words[2], &letters[start..end]];
            (before_last, last, start) = (last, Word::of(words[2]), end);
            has_secret_word |= matches!(last, Word::Secret | Word::Auth | Word::Dsn)
                || matches!(words, [_, b"api" | b"access" | b"private", b"key" | b"keys"]);
        }
        let looks_secret = match (words, before_last, last) {
            // The shell's working directory.
            _ if matches!(written, b"PWD") => false,
            // Each is half of a login.
            (
                [b"access", b"key", b"id"] | [b"vault" | b"role" | b"approle", b"secret", b"id"],
                ..,
            ) => true,
            (.., Word::Description) | ([.., b"key" | b"token"], Word::HarmlessKind, _) => false,
            _ => has_secret_word || matches!(last, Word::Key),
        };
        Self { looks_secret, last_word: last }
    }
}

/// Whether a variable, field or header of this name is likely to hold a secret.
pub(crate) fn looks_secret(name: &str) -> bool {
    Name::of(name).looks_secret
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn secret_names_are_known_in_any_spelling() {
        let names = "AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD GITHUB_TOKEN BILLING_KEY apiKey \
                     api_key apikey X-Api-Key Authorization Set-Cookie key client_secret \
                     user[password] X-Amz-Signature SENTRY_DSN API_KEY_STAGING STRIPE_KEY_2 \
                     API_KEYS DB_PASSWORDS VAULT_SECRET_ID";
        for name in names.split_whitespace() {
            assert!(looks_secret(name), "{name}");
        }
    }

    #[test]
    fn ordinary_names_are_not_secret() {
        let names = "PATH PWD OLDPWD SSH_AUTH_SOCK TOKEN_FILE author keyboard monkey max_tokens \
                     Idempotency-Key nextPageToken token_type passenger GIT_AUTHOR_NAME \
                     TOKEN_LIMIT PASSWORD_ROUNDS AWS_SECRET_ID";
        for name in names.split_whitespace().chain([""]) {
            assert!(!looks_secret(name), "{name}");
        }
    }
}
