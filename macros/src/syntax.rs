//! What the options' strings may say, in the attribute, the command, `Switch` and `dry-test.toml`.
//!
//! Both crates compile this file, so it uses nothing but `std`.

use std::fmt;
use std::path::{Component, Path};
use std::time::Duration;

const PLACEHOLDERS: [&str; 4] = ["http", "smtp", "workspace", "manifest_dir"];

const SECOND: u128 = 1_000_000_000;
/// The spellings of each unit, and its length in nanoseconds.
const UNITS: [(&str, u128); 10] = [
    ("ns nsec nanos", 1),
    ("us µs usec", 1_000),
    ("ms msec millis", 1_000_000),
    ("s sec secs second seconds", SECOND),
    ("m min mins minute minutes", 60 * SECOND),
    ("h hr hrs hour hours", 3_600 * SECOND),
    ("d day days", 86_400 * SECOND),
    ("w wk wks week weeks", 604_800 * SECOND),
    ("M month months", 2_630_016 * SECOND),
    ("y yr yrs year years", 31_557_600 * SECOND),
];

/// What is wrong with a string. It displays as the rest of a sentence that starts with that string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Nul,
    NoTimeLimit,
    NoVariable,
    NoDecoy,
    NoFixture,
    NoFiles,
    OutsidePackage,
    NoStubsFile,
    NoSource,
    NoDatabase,
    EmptyGlob,
    OutsideScratch,
    UnknownRoot,
    JoinedStars,
    OpenClass,
    UnknownPlaceholder(String),
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Nul => "holds a NUL character",
            Self::NoTimeLimit => {
                r#"is no time limit: write a number above zero and ms, s, m or h, as in "30s" or "1m30s""#
            }
            Self::NoVariable => "is no variable name",
            Self::NoDecoy => {
                r#"is neither a variable's name nor a file in the home, like "~/.netrc", nor a dotenv file, like ".env""#
            }
            Self::NoStubsFile => "names no stubs file",
            Self::NoFixture => "names no folder",
            Self::NoFiles => "is not one file or folder; a folder includes all that it holds",
            Self::OutsidePackage => {
                "has no place in the workspace: write a relative path without `..`, or let the code read it where it is"
            }
            Self::NoSource => "names no audited source",
            Self::NoDatabase => "is no database's name, which holds only letters, digits, _ and -",
            Self::EmptyGlob => "matches nothing",
            Self::OutsideScratch => {
                "is outside the scratch area; only a [[grant]] in dry-test.toml opens the real world"
            }
            Self::UnknownRoot => {
                "has an unknown root: a pattern is relative to the workspace, or starts with ~/ or $TMPDIR/"
            }
            Self::JoinedStars => "is no pattern: ** must stand alone between slashes",
            Self::OpenClass => "is no pattern: a [ is never closed",
            Self::UnknownPlaceholder(name) => {
                let known = PLACEHOLDERS.join("}, {");
                return write!(
                    out,
                    "has the unknown placeholder {{{name}}}; the placeholders are {{{known}}}, {{database:NAME}}, \
                     and {{{{{name}}}}} is plain text"
                );
            }
        })
    }
}

impl std::error::Error for Problem {}

/// What to do with a string that would work, but is more likely a typing mistake.
///
/// A compile error is cheap to fix, so the attribute refuses it. A script's arguments may come from
/// anywhere, so the command takes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unusual {
    Refuse,
    Accept,
}

impl Unusual {
    fn require(self, is_usual: bool, problem: Problem) -> Result<(), Problem> {
        require(is_usual || self == Self::Accept, problem)
    }
}

fn require(holds: bool, problem: Problem) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(problem) }
}

/// One or more numbers, each with a unit: `30s`, `1.5h`, `1m 30s`.
pub fn time_limit(text: &str) -> Result<Duration, Problem> {
    let nanoseconds = nanoseconds(text).filter(|&sum| sum > 0).ok_or(Problem::NoTimeLimit)?;
    let seconds = u64::try_from(nanoseconds / SECOND).map_err(|_| Problem::NoTimeLimit)?;
    Ok(Duration::new(seconds, (nanoseconds % SECOND) as u32))
}

fn nanoseconds(mut rest: &str) -> Option<u128> {
    let mut sum = 0_u128;
    while !rest.trim_start().is_empty() {
        let (number, after) = rest.split_at(rest.find(char::is_alphabetic)?);
        let unit;
        (unit, rest) =
            after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let (_, length) =
            UNITS.iter().find(|(names, _)| names.split(' ').any(|name| name == unit))?;
        let number = number.replace(char::is_whitespace, "");
        let (whole, fraction) = number.split_once('.').unwrap_or((&number, "0"));
        if !whole.starts_with(|c: char| c.is_ascii_digit()) || fraction.is_empty() {
            return None;
        }
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        sum = sum.checked_add(digits.checked_mul(*length)? / scale)?;
    }
    Some(sum)
}

/// Any string of any option. Neither a variable nor a path can hold a NUL.
pub fn text(text: &str) -> Result<(), Problem> {
    require(!text.contains('\0'), Problem::Nul)
}

pub fn variable_name(text: &str, unusual: Unusual) -> Result<(), Problem> {
    require(!text.is_empty() && !text.contains(['=', '\0']), Problem::NoVariable)?;
    unusual.require(!text.contains(char::is_whitespace), Problem::NoVariable)
}

/// A variable, a file in the home, or a dotenv file.
pub fn decoy(text: &str, unusual: Unusual) -> Result<(), Problem> {
    let (works, is_usual) = match text.strip_prefix("~/") {
        Some(path) => (
            !path.is_empty() && scratch_path(text).is_ok(),
            path.split('/').all(|part| !matches!(part, "" | ".")),
        ),
        None => (
            variable_name(text, Unusual::Accept).is_ok() && !text.contains('/'),
            is_identifier(text) || (is_dotenv_name(text.as_bytes()) && !text.contains('\\')),
        ),
    };
    require(works, Problem::NoDecoy)?;
    unusual.require(is_usual, Problem::NoDecoy)
}

pub fn is_dotenv_name(name: &[u8]) -> bool {
    name.ends_with(b".env") || name.starts_with(b".env.") || name == b".dev.vars"
}

pub fn fixture(text: &str) -> Result<(), Problem> {
    require(!text.is_empty(), Problem::NoFixture)
}

/// A path of `files`.
pub fn files(text: &str, unusual: Unusual) -> Result<(), Problem> {
    let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    require(!text.is_empty(), Problem::NoFiles)?;
    require(Path::new(text).components().all(stays), Problem::OutsidePackage)?;
    unusual.require(!text.starts_with("~/"), Problem::OutsidePackage)?;
    unusual.require(!text.contains('*'), Problem::NoFiles)
}

pub fn stubs_file(text: &str) -> Result<(), Problem> {
    require(!text.is_empty(), Problem::NoStubsFile)
}

pub fn source_name(text: &str) -> Result<(), Problem> {
    require(!text.trim().is_empty(), Problem::NoSource)
}

pub fn database_name(text: &str) -> Result<(), Problem> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    require(!text.is_empty() && text.bytes().all(is_allowed), Problem::NoDatabase)
}

/// The name in the placeholder `database:NAME`.
pub fn database_of(placeholder: &str) -> Option<&str> {
    placeholder.strip_prefix("database:").filter(|name| database_name(name).is_ok())
}

/// The databases that a variable's value names.
pub fn databases_in(template: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = expand::<()>(template, |placeholder| {
        names.push(database_of(placeholder)?.to_owned());
        Some(Ok(String::new()))
    });
    names
}

/// Splits `~/a/b` into the root `~/` and `a/b`, which must stay below it. The workspace's root is empty.
pub fn scratch_path(text: &str) -> Result<(&'static str, &str), Problem> {
    let (root, rest) = ["~/", "$TMPDIR/", "/tmp/"]
        .into_iter()
        .find_map(|root| Some((root, text.strip_prefix(root)?)))
        .unwrap_or(("", text.trim_start_matches("./")));
    let leaves = rest.starts_with('/') || rest.split('/').any(|part| part == "..");
    require(!leaves, Problem::OutsideScratch).map(|()| (root, rest))
}

/// A pattern of `allow_write`.
pub fn glob(text: &str, unusual: Unusual) -> Result<(), Problem> {
    let (root, pattern) = scratch_path(text)?;
    let leaves_on_windows = matches!(pattern.as_bytes(), [b'\\', ..] | [_, b':', b'/' | b'\\', ..])
        || pattern.split(['/', '\\']).any(|part| part == "..");
    unusual.require(text != root, Problem::EmptyGlob)?;
    unusual.require(!leaves_on_windows, Problem::OutsideScratch)?;
    unusual.require(
        !root.is_empty() || (text != "~" && !text.starts_with('$')),
        Problem::UnknownRoot,
    )?;
    pattern.split('/').try_for_each(|part| {
        require(part == "**" || !part.contains("**"), Problem::JoinedStars)?;
        require(!has_open_class(part), Problem::OpenClass)
    })
}

/// A class holds at least one character, which may itself be `]`.
fn has_open_class(part: &str) -> bool {
    let Some((_, class)) = part.split_once('[') else { return false };
    let mut members = class.strip_prefix('!').unwrap_or(class).chars();
    members.next();
    members.as_str().split_once(']').is_none_or(|(_, rest)| has_open_class(rest))
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Checks that a variable's value names no unknown placeholder. At run time such a one is text.
pub fn template(text: &str) -> Result<(), Problem> {
    let check = |name: &str| match PLACEHOLDERS.contains(&name) || database_of(name).is_some() {
        true => Some(Ok(String::new())),
        false => Some(Err(Problem::UnknownPlaceholder(name.to_owned()))),
    };
    expand(text, check).map(drop)
}

/// The template in which only these placeholders and those of databases expand, and every other brace is text.
pub fn verbatim_but_for(placeholders: &[&str], text: &str) -> String {
    let escaped = text.replace('{', "{{").replace('}', "}}");
    let databases = databases_in(text).into_iter().map(|name| format!("database:{name}"));
    placeholders
        .iter()
        .map(|&name| name.to_owned())
        .chain(databases)
        .fold(escaped, |template, name| {
            template.replace(&format!("{{{{{name}}}}}"), &format!("{{{name}}}"))
        })
}

/// Replaces each `{name}` that `value_of` knows. `{{` and `}}` give one brace, and any other is text.
///
/// `}}` is an escape only where no single brace is open, because nested JSON ends in it too.
pub fn expand<E>(
    mut rest: &str,
    mut value_of: impl FnMut(&str) -> Option<Result<String, E>>,
) -> Result<String, E> {
    let (mut expanded, mut open) = (String::new(), 0_usize);
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        expanded.push_str(&rest[..at]);
        let name = &after[..after.find(['{', '}']).unwrap_or(0)];
        let is_placeholder = brace == "{"
            && (is_identifier(name) || database_of(name).is_some())
            && after[name.len()..].starts_with('}');
        if is_placeholder && let Some(value) = value_of(name) {
            expanded.push_str(&value?);
            rest = &after[name.len() + 1..];
            continue;
        }
        expanded.push_str(brace);
        rest = after;
        match (brace, after.strip_prefix(brace)) {
            ("}", _) if open > 0 => open -= 1,
            (_, Some(after_escape)) => rest = after_escape,
            ("{", None) => open += 1,
            _ => {}
        }
    }
    Ok(expanded + rest)
}
