//! The line to paste if an effect was intended.

use super::rows::Row;
use crate::effect::{Action, Attempt};
use crate::policy::stubs::is_reading_method;
use crate::policy::{CONFIG_FILE, Folder};
use crate::secret::REDACTED;

/// Who reads the report, and so in which words it can be answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Test,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Command,
}

/// Each hint once, with the index of the first row that it answers.
pub(super) fn hints(rows: &[&Row], audience: Audience) -> Vec<(usize, String)> {
    let kinds: Vec<_> = rows.iter().map(|row| hint(&row.action, 1, audience)).collect();
    let is_first = |&index: &usize| !kinds[..index].contains(&kinds[index]);
    let answer = |index: usize| {
        // One expectation must cover every row that it matches.
        let alike = rows.iter().zip(&kinds).filter(|(_, kind)| **kind == kinds[index]);
        let count = alike.map(|(row, _)| row.times).sum();
        Some((index, hint(&rows[index].action, count, audience)?))
    };
    (0..rows.len()).filter(is_first).filter_map(answer).collect()
}

fn hint(action: &Action, count: u64, audience: Audience) -> Option<String> {
    let is_test = audience == Audience::Test;
    let times = match count {
        1 => String::new(),
        _ if is_test => format!(".times({count})"),
        _ => format!("\ntimes = {count}"),
    };
    let in_stubs_file = |table: &str, key: &str, value: &str| {
        format!("add to the --stubs file\n[[{table}]]\n{key} = {}", toml_string(value))
    };
    Some(match action {
        Action::Request { method, url, .. } => {
            let pattern = format!("{method} {}", url.split('?').next()?.replace(REDACTED, "*"));
            match (is_reading_method(method), is_test) {
                (true, true) => format!("dry.http().stub({pattern:?}).reply(200);"),
                (false, true) => format!("dry.http().expect({pattern:?}){times}.reply(200);"),
                (true, false) => in_stubs_file("http", "stub", &pattern),
                (false, false) => in_stubs_file("http", "expect", &pattern) + &times,
            }
        }
        Action::Mail { to, .. } if is_test => {
            format!("dry.mail().expect().to({:?}){times};", to.first()?)
        }
        Action::Mail { to, .. } => in_stubs_file("mail", "to", to.first()?) + &times,
        Action::Command { name, .. } if is_test => format!("dry.command({name:?}).times({count});"),
        Action::Changed { path, .. } if is_test => {
            format!("#[dry_test(allow_write = {:?})]", glob_for(path)?)
        }
        Action::Changed { path, .. } => {
            let glob = glob_for(path)?.replace(char::is_control, "?").replace('\'', r"'\''");
            let joint = if glob.starts_with('-') { '=' } else { ' ' };
            format!("--allow-write{joint}'{glob}'")
        }
        Action::Blocked { attempt, target } if !target.contains('*') => {
            let key = match attempt {
                Attempt::Read | Attempt::Run => "read",
                Attempt::Write
                | Attempt::Create
                | Attempt::Delete
                | Attempt::Rename
                | Attempt::Link
                | Attempt::SetAttributes => "write",
                Attempt::Connect | Attempt::Send => "connect",
                Attempt::Signal | Attempt::Control | Attempt::Use => return None,
            };
            grant(key, target.trim_start_matches("UDP to "))?
        }
        // Without a port it is a part of dry-test itself.
        Action::Connection { destination, .. } if destination.contains(':') => {
            grant("connect", destination)?
        }
        _ => return None,
    })
}

/// Nothing grants an abstract socket or another process's files.
fn grant(key: &str, target: &str) -> Option<String> {
    (!target.starts_with('@') && !target.starts_with("/proc/")).then(|| {
        format!("in {CONFIG_FILE}, a [[grant]] with a reason and {key} = [{}]", toml_string(target))
    })
}

/// Rust's own escapes, such as `\u{7f}`, are not TOML's.
fn toml_string(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// The entry itself, or all of the top folder that holds it.
fn glob_for(path: &str) -> Option<String> {
    let (folder, inner) = Folder::split(path).ok().filter(|(_, inner)| !inner.is_empty())?;
    let (top, below) = inner.split_once('/').map_or((inner, ""), |(top, _)| (top, "/**"));
    // tempfile, mktemp and Python choose another name on every run.
    let random_start =
        [".tmp", "tmp"].into_iter().find(|start| folder == Folder::Temp && top.starts_with(start));
    let top = match random_start {
        Some(start) => format!("{start}*"),
        None => top.split('*').map(glob::Pattern::escape).collect::<Vec<_>>().join("*"),
    };
    Some(format!("{}{top}{below}", folder.prefix()))
}
