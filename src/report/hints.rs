//! The line to paste if an effect was intended.

use std::net::SocketAddr;

use super::rows::Row;
use super::table::shown;
use super::text::is_unprintable;
use super::{Palette, database};
use crate::config::credentials::has_dotenv_name;
use crate::config::{CONFIG_FILE, Folder, is_database_port};
use crate::model::{Action, Attempt};
use crate::secret::REDACTED;

/// Who reads the report, and so in which words it can be answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Test,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Command,
    /// Of a `setup_command`, which has no options.
    Setup,
    Seal,
}

/// The hints for the rows that a table shows.
pub(super) fn hint_lines(rows: &[Row], audience: Audience, palette: Palette) -> Vec<String> {
    let mut notes = Vec::new();
    if audience == Audience::Setup {
        return notes;
    }
    for (index, hint) in hints(&shown(rows, palette), audience) {
        let mut lines = hint.lines();
        let first = lines.next().unwrap_or_default();
        notes.push(format!("if {} is intended: {}", index + 1, palette.advice(first)));
        notes.extend(lines.map(|line| format!("    {}", palette.advice(line))));
    }
    notes
}

/// Each hint once, with the index of the first row that it answers.
fn hints(rows: &[&Row], audience: Audience) -> Vec<(usize, String)> {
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
    let allow_write = |glob: &str| match (is_test, glob.starts_with('-')) {
        (true, _) => format!("#[dry_test(allow_write = {glob:?})]"),
        (false, true) => format!("--allow-write={}", shell_word(glob)),
        (false, false) => format!("--allow-write {}", shell_word(glob)),
    };
    let database_option = match audience {
        Audience::Test => Some("#[dry_test(database = \"app\")]"),
        Audience::Command => Some("--database app"),
        Audience::Setup | Audience::Seal => None,
    };
    if let Action::Blocked { attempt: Attempt::Connect, target } = action
        && let Some(safer) = database::stand_in_hint(target, database_option)
    {
        return Some(format!("{safer}\nor else {}", grant("connect", target)?));
    }
    Some(match action {
        Action::Request { method, url, operation, is_read, .. } => {
            let pattern = format!("{method} {}", url.split('?').next()?.replace(REDACTED, "*"));
            let (verb, times) = if *is_read { ("stub", "") } else { ("expect", &*times) };
            let operation = match operation.as_ref().map(|name| name.replace(REDACTED, "*")) {
                None => String::new(),
                Some(name) if is_test => format!(".operation({name:?})"),
                Some(name) => format!("\noperation = {}", toml_string(&name)),
            };
            match is_test {
                true => format!("dry.http().{verb}({pattern:?}){operation}{times};"),
                false => in_stubs_file("http", verb, &pattern) + &operation + times,
            }
        }
        Action::Mail { to, .. } if is_test => {
            format!("dry.mail().expect().to({:?}){times};", to.first()?)
        }
        Action::Mail { to, .. } => in_stubs_file("mail", "to", to.first()?) + &times,
        Action::Command { name, .. } if is_test => format!("dry.command({name:?}).times({count});"),
        Action::Changed { path, .. } => allow_write(&glob_for(path)?),
        Action::Database(effect) if audience != Audience::Seal => {
            allow_write(&database::pattern(effect)?)
        }
        Action::Blocked { attempt: Attempt::Read, target } if has_dotenv_name(target.as_ref()) => {
            let name = target.rsplit('/').next()?;
            match audience {
                Audience::Test => format!("#[dry_test(decoy = {name:?})]"),
                Audience::Command | Audience::Setup => format!("--decoy {}", shell_word(name)),
                Audience::Seal => format!(
                    "it got a twin with decoys; in {CONFIG_FILE}, a [[grant]] with env gives it a real key"
                ),
            }
        }
        Action::Blocked { attempt: Attempt::Connect, target }
            if audience != Audience::Seal && local_web_port(target).is_some() =>
        {
            let port = local_web_port(target)?;
            let pattern = format!("GET http://localhost:{port}/*");
            let stub = match is_test {
                true => format!("dry.http().stub({pattern:?});"),
                false => in_stubs_file("http", "stub", &pattern),
            };
            let grant = grant("connect", &format!("localhost:{port}"))?;
            format!("for HTTP, {stub}\nor else {grant}")
        }
        // Tools look into the real home unasked, and that is no reason to open it.
        Action::Blocked { attempt, .. }
            if audience == Audience::Seal && *attempt != Attempt::Connect =>
        {
            return None;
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
        // A destination without a port is one of dry-test's own sinks, which needs no grant.
        Action::Connection { destination, .. } if destination.contains(':') => {
            grant("connect", destination)?
        }
        _ => return None,
    })
}

/// The port of an address on this machine, unless it is known to speak no HTTP.
fn local_web_port(target: &str) -> Option<u16> {
    let address = target.parse::<SocketAddr>().ok().filter(|address| address.ip().is_loopback())?;
    Some(address.port()).filter(|&port| !is_database_port(port))
}

fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace(is_unprintable, "?").replace('\'', r"'\''"))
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
        _ if is_unprintable(letter) && letter <= '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(letter))
        }
        _ if is_unprintable(letter) => format!("\\U{:08x}", u32::from(letter)),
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
