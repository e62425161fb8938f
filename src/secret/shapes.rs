//! Finds secrets that nobody named, by what stands around them.

use std::ops::Range;

use super::{REDACTED, is_credential_header, looks_secret};

/// How far before a value its name or scheme may start.
pub(super) const LONGEST_LEAD: usize = 256;

/// Where the secrets of a text are.
#[derive(Default)]
pub(super) struct Found {
    pub secrets: Vec<Range<usize>>,
    /// Where the earliest secret starts that later text could complete or lengthen.
    pub unfinished: Option<usize>,
}

impl Found {
    pub fn may_continue_from(&mut self, start: usize) {
        self.unfinished = Some(self.unfinished.map_or(start, |earlier| earlier.min(start)));
    }
}

/// Finds URL passwords, secret-looking query, form and JSON fields, and credential header lines.
pub(super) fn find(text: &[u8], found: &mut Found) {
    let (mut at, length) = (0, text.len());
    while at < length {
        let value = match text[at] {
            b'=' => query_field(text, at),
            b':' => match text[at + 1..] {
                [b'/', b'/', ..] => url_password(text, at + 3, found),
                _ if at > 0 && matches!(text[at - 1], b'"' | b'\'') => quoted_field(text, at),
                _ => header_line(text, at),
            },
            _ => {
                at += 1;
                continue;
            }
        };
        at += 1;
        let Some(value) = value else { continue };
        if value.end == length {
            found.may_continue_from(value.start);
        }
        at = value.end;
        if !value.is_empty() && text[value.clone()] != *REDACTED.as_bytes() {
            found.secrets.push(value);
        }
    }
}

/// `?api_key=value`, `PASSWORD=value` or `--token=value`.
fn query_field(text: &[u8], equals: usize) -> Option<Range<usize>> {
    let name = name_before(text, equals);
    let start = equals - name.len();
    let value = || equals + 1..end_of(text, equals + 1, b"&#\"' \t\r\n");
    // A bare `key=value` is how logs show anything at all.
    let is_field = name != "key" || matches!(text[..start], [.., b'?' | b'&']);
    (is_field && text.get(equals + 1) != Some(&b'=') && looks_secret(name)).then(value)
}

/// `"password": "value"`, also with single or escaped quotes.
fn quoted_field(text: &[u8], colon: usize) -> Option<Range<usize>> {
    let escaped = colon > 1 && text[colon - 2] == b'\\';
    let quote = &text[colon - 1 - usize::from(escaped)..colon];
    let opening = colon + 1 + usize::from(text.get(colon + 1) == Some(&b' '));
    let name = name_before(text, colon - quote.len());
    if !text[opening..].starts_with(quote) || name == "key" || !looks_secret(name) {
        return None;
    }
    let start = opening + quote.len();
    let mut end = start;
    while end < text.len() && text[end] != b'\n' && !text[end..].starts_with(quote) {
        end += if !escaped && text[end] == b'\\' { 2 } else { 1 };
    }
    Some(start..end.min(text.len()))
}

/// `Authorization: value`. A one-word name such as `token:` is more often prose than a header.
fn header_line(text: &[u8], colon: usize) -> Option<Range<usize>> {
    if text.get(colon + 1) == Some(&b':') {
        return None;
    }
    let name = name_before(text, colon);
    let is_header = name.eq_ignore_ascii_case("authorization")
        || name.eq_ignore_ascii_case("cookie")
        || (name.contains('-') && !name.contains('.') && starts_header(text, colon - name.len()));
    let start = colon + 1 + usize::from(text.get(colon + 1) == Some(&b' '));
    (is_header && is_credential_header(name)).then(|| start..end_of(text, start, b"\r\n"))
}

/// Tells `X-Api-Key:` from `resolve-key:`, which is how a program signs its messages.
fn starts_header(text: &[u8], name: usize) -> bool {
    let is_usual = |prefix: &[u8]| {
        text[name..].get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    [&b"x-"[..], b"api-", b"set-", b"proxy-", b"private-"].into_iter().any(is_usual)
        || matches!(text[..name], [.., b'>' | b'<', b' '] | [.., b'\r', b'\n'])
}

/// The `password` of `scheme://user:password@host`.
fn url_password(text: &[u8], authority: usize, found: &mut Found) -> Option<Range<usize>> {
    let end = end_of(text, authority, b"/?#\"<> \t\r\n");
    let colon = authority + text[authority..end].iter().position(|&byte| byte == b':')?;
    if end == text.len() {
        found.may_continue_from(colon + 1);
    }
    let at_sign = colon + text[colon..end].iter().rposition(|&byte| byte == b'@')?;
    Some(colon + 1..at_sign)
}

/// The password in a value that is a URL.
pub(super) fn password_in(url: &str) -> Option<&str> {
    // Passwords with a raw `/` or `#` make no valid URL, but people write them all the same.
    let (login, _host) = url.split_once("://")?.1.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    (!user.contains('/') && !password.is_empty()).then_some(password)
}

fn name_before(text: &[u8], end: usize) -> &str {
    let mut start = end;
    while start > 0
        && end - start < LONGEST_LEAD / 2
        && matches!(text[start - 1], b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'[' | b']')
    {
        start -= 1;
    }
    str::from_utf8(&text[start..end]).unwrap_or_default()
}

fn end_of(text: &[u8], start: usize, enders: &[u8]) -> usize {
    text[start..].iter().position(|byte| enders.contains(byte)).map_or(text.len(), |at| start + at)
}
