//! The line to paste if an effect was intended.

mod names;
mod trust;

use std::collections::HashMap;
use std::net::SocketAddr;

use self::names::{glob_for, is_beside_scratch, narrow_glob_for, path_to_grant, url_pattern};
use super::rows::Row;
use super::table::shown;
use super::text::{counted, escape_controls, is_unprintable};
use super::{Audience, Palette, database};
use crate::config::credentials::has_dotenv_name;
use crate::config::{CONFIG_FILE, is_database_port};
use crate::formats::toml_string;
use crate::model::{Action, Attempt, FETCH_FAILED, Missed, ToolCache};
use crate::secret::REDACTED;

/// What answers one row.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Hint {
    Text(String),
    /// Values for an option of the attribute, which can be given only once.
    Listed {
        option: &'static str,
        values: Vec<String>,
    },
}

/// The hints for the rows that a table shows.
pub(super) fn hint_lines(rows: &[Row], audience: Audience, palette: Palette) -> Vec<String> {
    if audience == Audience::Setup {
        return Vec::new();
    }
    let rows = shown(rows, palette);
    let mut notes = Vec::new();
    for (numbers, hint) in hints(&rows, audience) {
        let numbers: Vec<_> = numbers.iter().map(usize::to_string).collect();
        let verb = if numbers.len() == 1 { "is" } else { "are" };
        let mut lines = hint.lines().map(|line| painted(line, palette));
        let first = lines.next().unwrap_or_default();
        notes.push(format!("if {} {verb} intended: {first}", numbers.join(", ")));
        notes.extend(lines.map(|line| format!("    {line}")));
    }
    notes.extend(refused_write_notes(&rows, audience));
    notes
}

/// Says what the workspace lacked, and gives the option that brings it.
pub(super) fn missed_lines(missed: &Missed, audience: Audience, palette: Palette) -> Vec<String> {
    let subject = match &missed.paths[..] {
        [] => return Vec::new(),
        [path] => format!("{path} is missing in the scratch workspace, but exists"),
        [path, rest @ ..] => {
            let others = counted(rest.len() as u64, "other path");
            format!("{path} and {others} are missing in the scratch workspace, but exist")
        }
    };
    let (folder, option) = match audience {
        Audience::Test => ("package's", in_attribute("files", &missed.files)),
        _ => ("current", as_flags("files", &missed.files)),
    };
    vec![
        format!("note: {} in the {folder} folder", escape_controls(&subject)),
        format!("if that is needed: {}", palette.advice(&option)),
    ]
}

fn in_attribute(option: &str, values: &[String]) -> String {
    match values {
        [value] => format!("#[dry_test({option} = {value:?})]"),
        _ => format!("#[dry_test({option} = {values:?})]"),
    }
}

fn as_flags(flag: &str, values: &[String]) -> String {
    let with_flag = |value: &String| {
        format!("--{flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, shell_word(value))
    };
    values.iter().map(with_flag).collect::<Vec<_>>().join(" ")
}

/// Colours what is to be pasted, and not the words that say where.
fn painted(line: &str, palette: Palette) -> String {
    let is_prose =
        line.starts_with("or ") || line.starts_with("to read ") || line.ends_with("--stubs file");
    match line.split_once(" a reason and ") {
        Some((words, keys)) => format!("{words} a reason and {}", palette.advice(keys)),
        None if is_prose => line.to_owned(),
        None => palette.advice(line),
    }
}

/// Each hint once, with the numbers of the rows that first needed it.
fn hints(rows: &[&Row], audience: Audience) -> Vec<(Vec<usize>, String)> {
    let mut sharers = HashMap::<_, usize>::new();
    rows.iter().for_each(|row| *sharers.entry(glob_for(row)).or_default() += 1);
    let hint = |row: &Row, count| hint(row, count, sharers[&glob_for(row)] == 1, audience);
    // One expectation must cover every row that it matches.
    let mut firsts = HashMap::<Hint, (usize, u64)>::new();
    for (index, row) in rows.iter().enumerate() {
        if let Some(kind) = hint(row, 1) {
            firsts.entry(kind).or_insert((index, 0)).1 += row.times;
        }
    }
    let mut firsts: Vec<_> = firsts.into_values().collect();
    firsts.sort_unstable();
    let (mut hints, mut lists) = (Vec::new(), HashMap::<_, (Vec<_>, Vec<_>)>::new());
    for (index, count) in firsts {
        match hint(rows[index], count) {
            Some(Hint::Text(text)) => hints.push((vec![index + 1], text)),
            Some(Hint::Listed { option, values: more }) => {
                let (numbers, values) = lists.entry(option).or_default();
                numbers.push(index + 1);
                values.extend(more);
            }
            None => {}
        }
    }
    let lists = lists.into_iter();
    hints.extend(lists.map(|(option, (numbers, values))| (numbers, in_attribute(option, &values))));
    hints.sort();
    hints
}

/// A refused write has no content to show, and one in dry-test's own folder has no hint.
fn refused_write_notes(rows: &[&Row], audience: Audience) -> Vec<String> {
    let first = |is_beside: bool| {
        rows.iter().position(|row| match &row.action {
            Action::Blocked { target, .. } if is_beside => is_beside_scratch(target),
            Action::Blocked {
                attempt: Attempt::Write | Attempt::Create | Attempt::Delete | Attempt::Rename,
                target,
            } => !is_beside_scratch(target) && !target.starts_with("/dev/"),
            _ => false,
        })
    };
    let way = match audience {
        Audience::Test => "fixture = \"DIR\" gives the test a copy of DIR to work in",
        Audience::Command => "--fixture DIR runs it in a copy of DIR",
        Audience::Setup | Audience::Seal => return Vec::new(),
    };
    let to_see = first(false).map(|index| format!("to see what {} would change: {way}", index + 1));
    let beside = first(true).map(|index| {
        format!(
            "note: {} lies beside the workspace, which no grant can name; use a path inside it",
            index + 1
        )
    });
    to_see.into_iter().chain(beside).collect()
}

/// `is_alone` says that no other row has a change in the same top folder.
fn hint(row: &Row, count: u64, is_alone: bool, audience: Audience) -> Option<Hint> {
    let is_test = audience == Audience::Test;
    let times = match count {
        1 => String::new(),
        _ if is_test => format!(".times({count})"),
        _ => format!("\ntimes = {count}"),
    };
    let in_stubs_file = |table: &str, key: &str, value: &str| {
        format!("add to the --stubs file\n[[{table}]]\n{key} = {}", toml_string(value))
    };
    let allow_write = |values: Vec<String>| match is_test {
        true => Hint::Listed { option: "allow_write", values },
        false => Hint::Text(as_flags("allow-write", &values)),
    };
    let database_option = match audience {
        Audience::Test => Some("#[dry_test(database = \"app\")]"),
        Audience::Command => Some("--database app"),
        Audience::Setup | Audience::Seal => None,
    };
    if let Action::Blocked { attempt: Attempt::Connect, target } = &row.action
        && let Some(safer) = database::stand_in_hint(target, database_option)
    {
        return Some(Hint::Text(format!("{safer}\nor else {}", grant("connect", target)?)));
    }
    Some(Hint::Text(match &row.action {
        Action::Request { method, url, operation, is_read, .. } => {
            let pattern = format!("{method} {}", url_pattern(url));
            let (verb, times) = if *is_read { ("stub", "") } else { ("expect", &*times) };
            let fetch = is_read.then(|| fetch_grant(row, &pattern, operation.as_deref())).flatten();
            let operation = match operation.as_ref().map(|name| name.replace(REDACTED, "*")) {
                None => String::new(),
                Some(name) if is_test => format!(".operation({name:?})"),
                Some(name) => format!("\noperation = {}", toml_string(&name)),
            };
            let rule = match is_test {
                true => format!("dry.http().{verb}({pattern:?}){operation}{times};"),
                false => in_stubs_file("http", verb, &pattern) + &operation + times,
            };
            rule + &fetch.unwrap_or_default()
        }
        Action::Mail { to, .. } => {
            // Folding joins the recipients.
            let to = to.first()?.split(' ').next()?.replace(REDACTED, "*");
            match is_test {
                true => format!("dry.mail().expect().to({to:?}){times};"),
                false => in_stubs_file("mail", "to", &to) + &times,
            }
        }
        Action::Command { name, .. } if is_test => format!("dry.command({name:?}).times({count});"),
        Action::Command { name, .. } => {
            format!("{}\ntimes = {count}", in_stubs_file("command", "name", name))
        }
        Action::Changed { .. } => {
            let glob = if is_alone { narrow_glob_for(row) } else { glob_for(row) };
            let caches: Vec<_> = row.caches().into_iter().map(ToolCache::glob).collect();
            return Some(allow_write(if caches.is_empty() { vec![glob?] } else { caches }));
        }
        Action::Database(effect) if audience != Audience::Seal => {
            return Some(allow_write(vec![database::pattern(effect)?]));
        }
        Action::Blocked { attempt: Attempt::Read, target } if has_dotenv_name(target.as_ref()) => {
            let name = target.rsplit('/').next()?;
            match audience {
                Audience::Test => {
                    return Some(Hint::Listed { option: "decoy", values: vec![name.into()] });
                }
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
            // The client may call it `localhost` or by its address.
            let pattern = format!("GET http://*:{port}/*");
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
        Action::Blocked { attempt, target } => {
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
            grant(key, path_to_grant(*attempt, target.trim_start_matches("UDP to "))?)?
        }
        Action::Connection { problem, .. } if problem.starts_with(FETCH_FAILED) => return None,
        // A destination without a port is one of dry-test's own sinks, which needs no grant.
        Action::Connection { destination, .. } if destination.contains(':') => {
            grant("connect", destination)?
        }
        Action::UntrustedCertificate { .. } => trust::way_out(&row.first.by, audience),
        _ => return None,
    }))
}

/// A further line that lets a read through to its real host. A gRPC call cannot be fetched.
fn fetch_grant(row: &Row, pattern: &str, operation: Option<&str>) -> Option<String> {
    let url = pattern.split_once(' ')?.1;
    let request = toml_string(pattern);
    let entry = match operation {
        _ if !url.starts_with("http") => return None,
        None if pattern.starts_with("POST") && url.contains('*') => return None,
        None => request,
        Some(name) if url.ends_with(&format!("/{name}")) => return None,
        Some(name) => format!("{{ request = {request}, operation = {} }}", toml_string(name)),
    };
    let variables = row.decoys.iter().filter(|name| !name.starts_with('~'));
    let keys: Vec<_> = variables.map(|name| format!("{name} = \"env:{name}\"")).collect();
    let keys = (!keys.is_empty()).then(|| format!("\nkeys = {{ {} }}", keys.join(", ")));
    Some(format!(
        "\nor for the real reply, in {CONFIG_FILE}, a [[grant]] with a reason and\nfetch = [{entry}]{}",
        keys.unwrap_or_default()
    ))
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
    (!target.starts_with('@') && !target.starts_with("/proc/"))
        .then(|| grant_with(&format!("{key} = [{}]", toml_string(target))))
}

pub(super) fn grant_with(keys: &str) -> String {
    format!("in {CONFIG_FILE}, a [[grant]] with a reason and {keys}")
}
