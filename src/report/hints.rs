//! The line to paste if an effect was intended.

use super::rows::Row;
use crate::effect::{Action, Attempt};
use crate::policy::{CONFIG_FILE, Folder};

/// Who reads the report, and so in which words it can be answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Test,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Command,
}

pub(super) fn hint(row: &Row, audience: Audience) -> Option<String> {
    let is_test = audience == Audience::Test;
    let times = match row.times {
        1 => String::new(),
        count if is_test => format!(".times({count})"),
        count => format!(", times = {count}"),
    };
    let in_stubs_file =
        |table: &str, keys: String| format!("in the --stubs file, [[{table}]] with {keys}");
    Some(match &row.action {
        Action::Request { method, url, .. } => {
            let pattern = format!("{method} {}", url.split('?').next()?);
            match (["GET", "HEAD", "OPTIONS"].contains(&method.as_str()), is_test) {
                (true, true) => format!("dry.http().stub({pattern:?}).reply(200);"),
                (false, true) => format!("dry.http().expect({pattern:?}){times}.reply(200);"),
                (true, false) => in_stubs_file("http", format!("stub = {pattern:?}")),
                (false, false) => in_stubs_file("http", format!("expect = {pattern:?}{times}")),
            }
        }
        Action::Mail { to, .. } if is_test => {
            format!("dry.mail().expect().to({:?}){times};", to.first()?)
        }
        Action::Mail { to, .. } => in_stubs_file("mail", format!("to = {:?}{times}", to.first()?)),
        Action::Command { name, .. } if is_test => {
            format!("dry.command({name:?}).times({});", row.times)
        }
        Action::Changed { path, .. } if is_test => {
            format!("#[dry_test(allow_write = {:?})]", glob_for(path)?)
        }
        Action::Changed { path, .. } => {
            format!("--allow-write '{}'", glob_for(path)?.replace('\'', r"'\''").escape_debug())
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
        Action::Connection { destination, .. } => grant("connect", destination)?,
        _ => return None,
    })
}

/// Nothing grants an abstract socket or another process's files.
fn grant(key: &str, target: &str) -> Option<String> {
    (!target.starts_with('@') && !target.starts_with("/proc/"))
        .then(|| format!("in {CONFIG_FILE}, a [[grant]] with a reason and {key} = [{target:?}]"))
}

/// The entry itself, or all of the top folder that holds it.
fn glob_for(path: &str) -> Option<String> {
    let (folder, inner) = Folder::split(path).ok().filter(|(_, inner)| !inner.is_empty())?;
    let escaped =
        |name: &str| name.split('*').map(glob::Pattern::escape).collect::<Vec<_>>().join("*");
    Some(match inner.split_once('/') {
        Some((top, _)) => format!("{}{}/**", folder.prefix(), escaped(top)),
        None => format!("{}{}", folder.prefix(), escaped(inner)),
    })
}
