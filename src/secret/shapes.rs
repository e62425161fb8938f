//! Finds secrets that nobody named, by what stands around them.

use std::ops::Range;

use super::{REDACTED, looks_secret, tokens};

/// How far before a value its name or scheme may start.
pub(super) const LONGEST_LEAD: usize = 256;
const LONGEST_PATH: usize = 1024;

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

    /// Sorts the secrets, and joins those that overlap.
    pub fn merge(&mut self) {
        self.secrets.sort_by_key(|secret| secret.start);
        self.secrets.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
    }
}

/// Finds URL passwords and tokens, secret-looking fields and flags, and credential header lines.
pub(super) fn find(text: &[u8], found: &mut Found) {
    let (mut at, length) = (0, text.len());
    while at < length {
        let value = match text[at] {
            b'=' => assignment(text, at),
            b':' => match text[at + 1..] {
                [b'/', b'/', ..] => url(text, at + 3, found),
                _ if at > 0 && matches!(text[at - 1], b'"' | b'\'') => quoted_field(text, at),
                _ => header_line(text, at).or_else(|| plain_field(text, at)),
            },
            b'-' if at + 1 < length && text[at + 1] == b'-' => flag(text, at),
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

/// The value in `?api_key=value`, `PASSWORD="value"`, `password = "value"` or `--token=value`.
fn assignment(text: &[u8], equals: usize) -> Option<Range<usize>> {
    let is_spaced = text[..equals].ends_with(b" ");
    let name = name_before(text, equals - usize::from(is_spaced));
    let lead = &text[..equals - usize::from(is_spaced) - name.len()];
    // Logs write `key=value` for any key, so that name counts only in a query.
    let is_field = name != "key" || matches!(lead, [.., b'?' | b'&']);
    if !is_field || text.get(equals + 1) == Some(&b'=') || !looks_secret(name) {
        return None;
    }
    let start = equals + 1 + usize::from(is_spaced && text.get(equals + 1) == Some(&b' '));
    // Elsewhere in a line, `token = next()` is source code.
    quoted(text, start).or_else(|| (!is_spaced || starts_line(lead)).then(|| word(text, start)))
}

/// The value in `"password": "value"`, also with single or escaped quotes.
fn quoted_field(text: &[u8], colon: usize) -> Option<Range<usize>> {
    let escaped = colon > 1 && text[colon - 2] == b'\\';
    let name = name_before(text, colon - 1 - usize::from(escaped));
    let start = colon + 1 + usize::from(text.get(colon + 1) == Some(&b' '));
    let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    // A short number is a setting, but a longer one may be a PIN.
    let value = quoted(text, start).or((digits > 3).then_some(start..start + digits))?;
    (name != "key" && looks_secret(name)).then_some(value)
}

/// The value in `api_key: "value"` as `{:?}` shows it, or `api_key: value` as a line of YAML.
fn plain_field(text: &[u8], colon: usize) -> Option<Range<usize>> {
    if text.get(colon + 1) != Some(&b' ') {
        return None;
    }
    let name = name_before(text, colon);
    let lead = &text[..colon - name.len()];
    let is_prose = name == "token" && matches!(lead, [.., b'a'..=b'z', b' ']);
    let start = colon + 2;
    let start = start + if text[start..].starts_with(b"Some(") { "Some(".len() } else { 0 };
    let in_yaml = || (name.contains('_') && starts_line(lead)).then(|| word(text, start));
    quoted(text, start)
        .or_else(in_yaml)
        .filter(|_| name != "key" && !is_prose && looks_secret(name))
}

/// The value in `--password value`.
fn flag(text: &[u8], dashes: usize) -> Option<Range<usize>> {
    if !matches!(text[..dashes], [] | [.., b' ']) {
        return None;
    }
    let end = end_of(&text[..text.len().min(dashes + LONGEST_LEAD / 2)], dashes, b" =\n");
    let has_value = text.get(end) == Some(&b' ') && text.get(end + 1) != Some(&b'-');
    let name = str::from_utf8(&text[dashes..end]).ok()?;
    let is_switch = name.starts_with("--no-") || name.ends_with("-stdin");
    (has_value && !is_switch && looks_secret(name))
        .then(|| quoted(text, end + 1).unwrap_or(end + 1..end_of(text, end + 1, b" \t\r\n")))
}

/// What stands between the quote at `opening`, which may be escaped, and its partner.
fn quoted(text: &[u8], opening: usize) -> Option<Range<usize>> {
    let quote = match text[opening..] {
        [b'"' | b'\'', ..] => &text[opening..opening + 1],
        [b'\\', b'"' | b'\'', ..] => &text[opening..opening + 2],
        _ => return None,
    };
    let start = opening + quote.len();
    let mut end = start;
    while end < text.len() && text[end] != b'\n' && !text[end..].starts_with(quote) {
        end += if quote.len() == 1 && text[end] == b'\\' { 2 } else { 1 };
    }
    Some(start..end.min(text.len()))
}

/// A value without quotes. In a connection string it ends before `;Name=`.
fn word(text: &[u8], start: usize) -> Range<usize> {
    let end = end_of(text, start, b"&#\"' \t\r\n");
    let next_name = text[start..end].iter().position(|&byte| byte == b'=');
    let separator = next_name
        .and_then(|equals| text[start..start + equals].iter().rposition(|&byte| byte == b';'));
    start..separator.map_or(end, |length| start + length)
}

fn starts_line(lead: &[u8]) -> bool {
    let indent = lead.iter().rev().take(LONGEST_LEAD / 4).take_while(|&&byte| byte == b' ').count();
    matches!(lead[..lead.len() - indent], [] | [.., b'\n'])
}

/// The value in `Authorization: value`. A one-word name such as `token:` is more often prose than a header.
fn header_line(text: &[u8], colon: usize) -> Option<Range<usize>> {
    if text.get(colon + 1) == Some(&b':') {
        return None;
    }
    let name = name_before(text, colon);
    let is_header = name.eq_ignore_ascii_case("authorization")
        || name.eq_ignore_ascii_case("cookie")
        || (name.contains('-') && !name.contains('.') && starts_header(text, colon - name.len()));
    let start = colon + 1 + usize::from(text.get(colon + 1) == Some(&b' '));
    (is_header && looks_secret(name)).then(|| start..end_of(text, start, b"\r\n"))
}

/// Tells the header `X-Api-Key:` from a program's name before its message, as in `resolve-key: failed`.
fn starts_header(text: &[u8], name: usize) -> bool {
    let is_usual = |prefix: &[u8]| {
        text[name..].get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    [&b"x-"[..], b"api-", b"set-", b"proxy-", b"private-"].into_iter().any(is_usual)
        || matches!(text[..name], [.., b'>' | b'<', b' '] | [.., b'\r', b'\n'])
}

/// Adds the tokens in the path of `scheme://user:password@host/path`, and gives the `password`.
fn url(text: &[u8], authority: usize, found: &mut Found) -> Option<Range<usize>> {
    let end = end_of(text, authority, b"/?#\"<> \t\r\n");
    // Other schemes have a database's name there.
    if matches!(name_before(text, authority - "://".len()), "http" | "https" | "ws" | "wss") {
        let longest = text.len().min(end + LONGEST_PATH);
        let path = end..end_of(&text[..longest], end, b"?#\"'`<>(),\\ \t\r\n");
        if path.end == text.len() {
            found.may_continue_from(authority);
        }
        let in_path = tokens::in_url_path(&text[authority..end], &text[path]);
        found.secrets.extend(in_path.into_iter().map(|at| end + at.start..end + at.end));
    }
    let colon = authority + text[authority..end].iter().position(|&byte| byte == b':')?;
    if end == text.len() {
        found.may_continue_from(colon + 1);
    }
    let at_sign = colon + text[colon..end].iter().rposition(|&byte| byte == b'@')?;
    Some(colon + 1..at_sign)
}

/// The password in a value that is a URL.
pub(super) fn password_in(url: &str) -> Option<Range<usize>> {
    // Passwords with a raw `/` or `#` make no valid URL, but people write them all the same.
    let start = url.find("://")? + "://".len();
    let rest = &url[start..];
    // An `@` in the query, after the login's own, must not make the host part of the password.
    let before_query = rest.split_once('?').filter(|(_, query)| query.contains('='));
    let login = before_query.and_then(|(before, _)| before.rsplit_once('@'));
    let (login, _host) = login.or_else(|| rest.rsplit_once('@'))?;
    let (user, password) = login.split_once(':')?;
    let is_port =
        password.split_once(['/', '?']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    (!user.contains(['/', '@', '['])
        && !password.is_empty()
        && !is_port
        && !password.contains("://"))
    .then(|| start + user.len() + 1..start + login.len())
}

/// The password in `user:password@tcp(host)/database`, as Go's MySQL driver takes it.
pub(super) fn password_in_go_dsn(value: &str) -> Option<Range<usize>> {
    let end = value.rfind("@tcp(").or_else(|| value.rfind("@unix("))?;
    Some(value[..end].find(':')? + 1..end).filter(|_| !value.contains("://"))
}

fn name_before(text: &[u8], end: usize) -> &str {
    let mut start = end;
    while start > 0
        && end - start < LONGEST_LEAD / 2
        && matches!(text[start - 1], b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'[' | b']' | b'%')
    {
        start -= 1;
    }
    str::from_utf8(&text[start..end]).unwrap_or_default()
}

fn end_of(text: &[u8], start: usize, enders: &[u8]) -> usize {
    text[start..].iter().position(|byte| enders.contains(byte)).map_or(text.len(), |at| start + at)
}
