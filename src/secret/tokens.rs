//! Recognises a secret by its own text: a known kind of token, or a long random run.

use std::ops::Range;

/// How the keys of widely used services begin.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",
    "glpat-", "xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-", "shpat_", "dop_v1_", "dckr_pat_", "sk-ant-",
    "sk-proj-", "AGE-SECRET-KEY-",
];
/// Ordinary words begin with these too, so the rest must be random.
const WEAK_PREFIXES: &[&str] =
    &["sk-", "npm_", "hf_", "pypi-", "SG.", "hvs.", "ya29.", "AIza", "eyJ"];
const AWS_PREFIXES: &[&str] = &["AKIA", "ASIA"];
const AWS_KEY_LENGTH: usize = 20;

const SHORTEST_BODY: usize = 6;
pub(super) const SHORTEST_RANDOM: usize = 20;
/// Shorter ones are nearly always identifiers, as MongoDB's are.
const SHORTEST_HEX: usize = 32;
/// A name seldom has this many runs of digits in one word.
const MANY_NUMBERS: usize = 3;
const COMMIT_LENGTH: usize = 40;
const SHORTEST_IN_HOOK: usize = 12;

/// Each longest stretch of `text` whose bytes all pass `belongs`.
pub(super) fn runs(text: &[u8], belongs: fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let mut start = end;
        while start < text.len() && !belongs(text[start]) {
            start += 1;
        }
        end = start;
        while end < text.len() && belongs(text[end]) {
            end += 1;
        }
        (start < end).then_some(start..end)
    })
}

fn is_token_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'.')
}

/// The tokens whose kind is known, and private keys in PEM.
pub(super) fn known(whole: &str) -> Vec<Range<usize>> {
    let text = whole.as_bytes();
    let without_full_stop =
        |run: Range<usize>| run.start..run.end - usize::from(text[run.end - 1] == b'.');
    let mut found: Vec<_> = runs(text, is_token_byte)
        .map(without_full_stop)
        .filter(|run| run.len() > SHORTEST_BODY + 3 && is_known(&text[run.clone()]))
        .collect();
    found.extend(private_keys(whole));
    found
}

fn is_known(word: &[u8]) -> bool {
    let after = |prefixes: &[&str]| {
        let mut fitting = prefixes.iter().filter(|prefix| prefix.as_bytes()[0] == word[0]);
        fitting.find_map(|prefix| word.strip_prefix(prefix.as_bytes()))
    };
    let is_aws = || word.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9'));
    after(PREFIXES).is_some_and(|body| body.len() >= SHORTEST_BODY)
        || after(WEAK_PREFIXES).is_some_and(|body| body.split(|&byte| byte == b'.').any(is_random))
        || (word.len() == AWS_KEY_LENGTH && after(AWS_PREFIXES).is_some() && is_aws())
}

pub(crate) fn holds_private_key(text: &str) -> bool {
    private_keys(text).next().is_some()
}

/// What lies between the `BEGIN` and `END` lines of each private key.
pub(super) fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("-----BEGIN").filter_map(|(at, opening)| {
        let (label, rest) = text[at + opening.len()..].split_once("-----")?;
        let (start, length) = (text.len() - rest.len(), rest.find("-----").unwrap_or(rest.len()));
        (label.contains("PRIVATE KEY") && length >= SHORTEST_BODY).then_some(start..start + length)
    })
}

/// The long random runs that are no part of a file's path.
pub(super) fn random(text: &[u8]) -> Vec<Range<usize>> {
    let with_padding = |run: Range<usize>| {
        run.start..run.end + text[run.end..].iter().take_while(|&&byte| byte == b'=').count()
    };
    let mut found = Vec::new();
    for word in runs(text, |byte| is_base64_byte(byte) || byte == b'.') {
        if word.len() >= SHORTEST_RANDOM && !is_path(&text[word.clone()]) {
            let inner = runs(&text[word.clone()], is_base64_byte);
            let inner = inner.map(|run| word.start + run.start..word.start + run.end);
            found.extend(inner.filter(|run| is_random(&text[run.clone()])).map(with_padding));
        }
    }
    found
}

fn is_base64_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'+' | b'/')
}

/// Tells a path from base64, which has slashes too, but no dot and seldom a whole word between them.
pub(super) fn is_path(word: &[u8]) -> bool {
    let is_name = |part: &[u8]| {
        part.len() >= 3 && part[1..].iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'-'))
    };
    word.contains(&b'/') && (word.contains(&b'.') || word.split(|&byte| byte == b'/').any(is_name))
}

/// The tokens in a URL's path, where chat bots and webhooks have them.
pub(super) fn in_url_path(host: &[u8], path: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut is_hook = host.starts_with(b"hooks.");
    let mut segments = runs(path, |byte| byte != b'/').peekable();
    while let Some(at) = segments.next() {
        let segment = &path[at.clone()];
        let ends_hook = is_hook
            && segments.peek().is_none()
            && segment.len() >= SHORTEST_IN_HOOK
            && segment.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        if is_bot_token(segment) {
            found.push(at.start + b"bot".len()..at.end);
        } else if ends_hook || is_random_segment(segment) {
            found.push(at);
        }
        is_hook |= matches!(
            segment,
            b"hook" | b"hooks" | b"webhook" | b"webhooks" | b"services" | b"token" | b"key"
        );
    }
    found
}

/// Telegram's `bot123456:token`.
fn is_bot_token(segment: &[u8]) -> bool {
    let Some(rest) = segment.strip_prefix(b"bot") else { return false };
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digits > 0 && matches!(rest[digits..], [b':', _, ..] | [b'%', b'3', b'A' | b'a', _, ..])
}

/// Commits, and identifiers that name their type as `cus_...` does, are not secret.
fn is_random_segment(segment: &[u8]) -> bool {
    let kind = segment.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
    let is_typed = (2..=8).contains(&kind) && segment.get(kind) == Some(&b'_');
    let is_commit = segment.len() == COMMIT_LENGTH && is_hex(segment);
    segment.iter().all(|&byte| is_token_byte(byte) && byte != b'.')
        && !is_typed
        && !is_commit
        && is_random(segment)
}

fn is_hex(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_hexdigit)
}

/// Whether a run is long, and not made of words, numbers and short identifiers.
fn is_random(run: &[u8]) -> bool {
    if run.len() < SHORTEST_RANDOM {
        return false;
    }
    let parts = || run.split(|byte| !byte.is_ascii_alphanumeric());
    let is_long_hex = |part: &[u8]| {
        part.len() >= SHORTEST_HEX && is_hex(part) && !part.iter().all(u8::is_ascii_digit)
    };
    if parts().any(is_long_hex) {
        return true;
    }
    // Short or hexadecimal parts do not count, since UUIDs, times and versions are made of those.
    let stretches: Vec<_> = parts().filter(|part| !is_hex(part)).collect();
    let length: usize = stretches.iter().map(|part| part.len()).sum();
    let pieces: Vec<_> = stretches.iter().flat_map(|part| pieces(part)).collect();
    let size = |keep: fn(&[u8]) -> bool| -> usize {
        pieces.iter().filter(|piece| keep(piece)).map(|piece| piece.len()).sum()
    };
    let has_scattered_digits =
        |part: &&[u8]| runs(part, |byte| byte.is_ascii_digit()).count() >= MANY_NUMBERS;
    let is_long = length >= SHORTEST_RANDOM && stretches.iter().any(|part| part.len() >= 12);
    is_long
        && (pieces.len() * 3 > length
            || stretches.iter().any(has_scattered_digits)
            || size(is_word) * 10 < size(|piece| !piece[0].is_ascii_digit()) * 7)
}

/// Whether a person could have chosen these letters and digits, as `ledgerBackup2` or `CHANGELOG`.
pub(crate) fn is_made_of_words(name: &str) -> bool {
    let letters = name.trim_end_matches(|letter: char| letter.is_ascii_digit()).as_bytes();
    letters.iter().all(u8::is_ascii_lowercase)
        || letters.iter().all(u8::is_ascii_uppercase)
        || pieces(letters).all(is_word)
}

/// `myURL2Go` gives `my`, `URL`, `2` and `Go`.
fn pieces(part: &[u8]) -> impl Iterator<Item = &[u8]> {
    part.chunk_by(|before, after| match before {
        b'A'..=b'Z' => after.is_ascii_alphabetic(),
        b'a'..=b'z' => after.is_ascii_lowercase(),
        _ => after.is_ascii_digit(),
    })
}

/// Whether someone could pronounce it.
fn is_word(piece: &[u8]) -> bool {
    let consonants = piece.split(|byte| b"aeiouyAEIOUY".contains(byte));
    let longest = consonants.map(<[u8]>::len).max().unwrap_or_default();
    let capitals = piece.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    // After an abbreviation comes a whole word, as in `HTTPServer`.
    let has_odd_case = capitals >= 2 && (1..4).contains(&(piece.len() - capitals));
    piece.len() >= 3 && longest < piece.len().min(5) && !has_odd_case
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn identifiers_are_not_random(
        #[values(
            "MyServiceV2ProductionEuWest1",
            "x86_64-unknown-linux-gnu",
            "2027-01-04T10-12-14Z-release-candidate",
            "3f2504e0-4f89-41d3-9a0c-0305e82c3301",
            "507f1f77bcf86cd799439011",
            "123456789012345678901234567890123456",
            "internationalizationsettings",
            "ENABLE_EXPERIMENTAL_CONFIGURATION",
            "/nix/store/0c0nd1k3vj9xq2w8z7h5m4r6t1y9p3sb-bash/bin",
            "data/9e107d9d372bb6826bd81d3542a419d6/rows"
        )]
        text: &str,
    ) {
        assert!(random(text.as_bytes()).is_empty());
    }

    #[rstest]
    #[case("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", 24, 980)]
    #[case("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", 32, 995)]
    #[case("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/", 40, 980)]
    #[case("abcdefghijklmnopqrstuvwxyz0123456789", 32, 980)]
    #[case("0123456789abcdef", 32, 1000)]
    fn nearly_every_generated_key_is_random(
        #[case] alphabet: &str,
        #[case] length: usize,
        #[case] of_a_thousand: usize,
    ) {
        let (mut seeded, alphabet) = (fastrand::Rng::with_seed(1412), alphabet.as_bytes());
        let mut key = || -> Vec<u8> {
            (0..length).map(|_| alphabet[seeded.usize(..alphabet.len())]).collect()
        };
        let found = (0..1000).filter(|_| !random(&key()).is_empty()).count();
        assert!(found >= of_a_thousand, "{found}");
    }
}
