//! Words for each effect, and the folding of effects that are alike.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::text::{counted, escape_controls, shortened};
use crate::model::{Action, Attempt, Change, Effect, ToolCache};

/// Fewer effects than this are listed one by one, however alike.
const FOLD_FROM: usize = 4;

/// One line of a report.
pub(super) struct Row<'a> {
    pub first: &'a Effect,
    /// All that are folded into it.
    pub effects: Vec<&'a Effect>,
    /// The first effect's action, with `*` where the others differ.
    pub action: Action,
    pub times: u64,
    pub decoys: BTreeSet<&'a str>,
}

impl Row<'_> {
    /// Empty unless the row stands for one tool's caches and logs.
    pub fn caches(&self) -> Vec<ToolCache> {
        let mut caches: Vec<_> = self.effects.iter().copied().filter_map(cache_of).collect();
        caches.sort_by_key(|cache| cache.place);
        caches.dedup_by_key(|cache| cache.place);
        caches
    }
}

fn cache_of(effect: &Effect) -> Option<ToolCache> {
    let Action::Changed { path, change: Change::Created } = &effect.action else { return None };
    ToolCache::at(path).filter(|cache| cache.place == path && effect.decoys.is_empty())
}

pub(super) fn label(action: &Action) -> &'static str {
    match action {
        Action::Blocked { .. }
        | Action::Connection { .. }
        | Action::UntrustedCertificate { .. } => "blocked",
        Action::Request { .. } | Action::Mail { .. } | Action::Command { .. } => "stubbed",
        Action::Changed { change: Change::Created | Change::CreatedThenDeleted, .. } => "created",
        Action::Changed { change: Change::Modified | Change::ModifiedThenRestored, .. } => {
            "changed"
        }
        Action::Changed { change: Change::Deleted, .. } => "deleted",
        Action::Database(effect) => super::database::label(effect),
        Action::LeftRunning { .. } => "ended",
    }
}

fn verb(attempt: Attempt) -> &'static str {
    match attempt {
        Attempt::Read => "read",
        Attempt::Write => "write",
        Attempt::Create => "create",
        Attempt::Delete => "delete",
        Attempt::Rename => "rename",
        Attempt::Link => "link",
        Attempt::SetAttributes => "set attributes of",
        Attempt::Run => "run",
        Attempt::Connect => "connect",
        Attempt::Send => "send",
        Attempt::Signal => "signal",
        Attempt::Control => "control",
        Attempt::Use => "use",
    }
}

pub(super) fn subject(action: &Action) -> String {
    escape_controls(&match action {
        Action::Blocked { attempt, target } => format!("{} {target}", verb(*attempt)),
        Action::Changed { path, change: Change::CreatedThenDeleted } => {
            format!("{path}, then deleted it")
        }
        Action::Changed { path, change: Change::ModifiedThenRestored } => {
            format!("{path}, then changed it back")
        }
        Action::Changed { path, .. } => path.clone(),
        // A gRPC call's path says its name already.
        Action::Request { method, url, operation: Some(name), .. }
            if !url.ends_with(&format!("/{name}")) =>
        {
            format!("{method} {url} ({name})")
        }
        Action::Request { method, url, .. } => format!("{method} {url}"),
        Action::Mail { to, subject, refused, .. } => {
            let refusal = refused.map(|code| format!(", refused with {code}")).unwrap_or_default();
            format!("mail to {} {subject:?}{refusal}", shortened(&to.join(", "), 200))
        }
        Action::Command { name, args } => {
            format!("run {name} {}", args.join(" ")).trim_end().to_owned()
        }
        Action::Connection { destination, .. } => format!("connect {destination}"),
        Action::UntrustedCertificate { host } => format!("TLS to {host}"),
        Action::Database(effect) => super::database::subject(effect),
        Action::LeftRunning { command } => format!("{command}, which was left running"),
    })
}

pub(super) fn with_times(subject: String, times: u64) -> String {
    if times == 1 { subject } else { format!("{subject} ({})", counted(times, "time")) }
}

/// Without the program, which may differ between machines.
pub(crate) fn one_line(effect: &Effect) -> String {
    with_times(format!("{} {}", label(&effect.action), subject(&effect.action)), effect.times)
}

/// Puts `*` for each word that holds a digit, as ids do.
fn masked(text: &str) -> String {
    let is_separator = |letter: char| !letter.is_alphanumeric() && letter != '-' && letter != '_';
    let mask = |part: &str| {
        let word = part.trim_end_matches(is_separator);
        if word.contains(|letter: char| letter.is_ascii_digit()) {
            format!("*{}", &part[word.len()..])
        } else {
            part.to_owned()
        }
    };
    text.split_inclusive(is_separator).map(mask).collect()
}

/// Keeps the start and the end that both share, to whole words, with `*` between.
fn common(first: &str, second: &str) -> String {
    if first == second {
        return first.to_owned();
    }
    let is_word = |letter: char| letter.is_alphanumeric() || "-_*".contains(letter);
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum::<usize>()
    };
    let start = first[..shared(&mut first.chars().zip(second.chars()))].trim_end_matches(is_word);
    let (first, second) = (&first[start.len()..], &second[start.len()..]);
    let end = first[first.len() - shared(&mut first.chars().rev().zip(second.chars().rev()))..]
        .trim_start_matches(is_word);
    format!("{start}*{end}")
}

/// What effects must share to be folded.
fn likeness(action: &Action) -> String {
    match action {
        Action::Mail { subject, refused, .. } => format!("mail {} {refused:?}", masked(subject)),
        Action::Request { method, url, operation, is_read, .. } => {
            format!("{method} {} {operation:?} {is_read}", masked(url))
        }
        // A table's rows are one effect already.
        Action::Database(effect) if super::database::pattern(effect).is_some() => {
            format!("{} {}", label(action), subject(action))
        }
        // Different ports and processes must stay apart, although they are numbers.
        Action::Connection { .. }
        | Action::Blocked { attempt: Attempt::Connect | Attempt::Send, .. } => subject(action),
        _ => format!("{} {}", label(action), masked(&subject(action))),
    }
}

fn merge(into: &mut Action, other: &Action) {
    let merge_lists = |into: &mut Vec<String>, other: &[String]| {
        if into != other {
            *into = vec![common(&into.join(" "), &other.join(" "))];
        }
    };
    match (into, other) {
        (Action::Blocked { target: into, .. }, Action::Blocked { target: other, .. })
        | (Action::Changed { path: into, .. }, Action::Changed { path: other, .. })
        | (Action::Request { url: into, .. }, Action::Request { url: other, .. })
        | (
            Action::UntrustedCertificate { host: into },
            Action::UntrustedCertificate { host: other },
        )
        | (Action::LeftRunning { command: into }, Action::LeftRunning { command: other }) => {
            *into = common(into, other)
        }
        (Action::Command { args: into, .. }, Action::Command { args: other, .. }) => {
            merge_lists(into, other)
        }
        (
            Action::Mail { to, subject, .. },
            Action::Mail { to: other_to, subject: other_subject, .. },
        ) => {
            merge_lists(to, other_to);
            *subject = common(subject, other_subject);
        }
        _ => {}
    }
}

/// Leaves out a new folder if something new inside it is listed, and the contents of a deleted one.
fn without_implied<'a>(effects: &[&'a Effect]) -> Vec<&'a Effect> {
    let changed = |effect: &'a Effect| match &effect.action {
        Action::Changed { path, change } => Some((path.as_str(), *change)),
        _ => None,
    };
    let folders_above = |(path, change): (&'a str, Change)| {
        path.trim_end_matches('/').match_indices('/').map(move |(end, _)| (&path[..=end], change))
    };
    let all: HashSet<_> = effects.iter().copied().filter_map(changed).collect();
    let parents: HashSet<_> = all.iter().copied().flat_map(folders_above).collect();
    let is_implied = |entry: (&'a str, Change)| match entry.1 {
        Change::Created | Change::CreatedThenDeleted => {
            parents.contains(&entry) || parents.contains(&(entry.0, Change::CreatedThenDeleted))
        }
        Change::Deleted => folders_above(entry).any(|folder| all.contains(&folder)),
        Change::Modified | Change::ModifiedThenRestored => false,
    };
    let stays = |effect: &&'a Effect| {
        !changed(effect).is_some_and(is_implied) || cache_of(effect).is_some()
    };
    effects.iter().copied().filter(stays).collect()
}

pub(super) fn fold<'a>(effects: &[&'a Effect]) -> Vec<Row<'a>> {
    let effects = without_implied(effects);
    let key = |effect: &&'a Effect| match cache_of(effect) {
        Some(cache) => (cache.tool.to_owned(), None),
        None => (likeness(&effect.action), Some(&effect.by)),
    };
    let keys: Vec<_> = effects.iter().map(key).collect();
    let mut groups = HashMap::<_, (usize, Option<usize>)>::new();
    keys.iter().for_each(|key| groups.entry(key).or_default().0 += 1);
    let mut rows: Vec<Row> = Vec::new();
    for (effect, key) in effects.iter().zip(&keys) {
        let (size, place) = groups.entry(key).or_default();
        let cache = cache_of(effect);
        let index = place.filter(|_| *size >= FOLD_FROM || cache.is_some()).unwrap_or_else(|| {
            rows.push(Row {
                first: effect,
                effects: Vec::new(),
                action: effect.action.clone(),
                times: 0,
                decoys: BTreeSet::new(),
            });
            *place.insert(rows.len() - 1)
        });
        let row = &mut rows[index];
        row.effects.push(effect);
        if let Some(ToolCache { tool, .. }) = cache {
            let path = format!("caches and logs of {tool}");
            (row.action, row.times) = (Action::Changed { path, change: Change::Created }, 1);
            continue;
        }
        merge(&mut row.action, &effect.action);
        row.times += effect.times;
        row.decoys.extend(effect.decoys.iter().map(String::as_str));
    }
    rows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn created(path: &str) -> Effect {
        Effect::new(
            Action::Changed { path: path.to_owned(), change: Change::Created },
            Default::default(),
        )
    }

    #[test]
    fn numbered_effects_fold_and_their_folder_goes_without_saying() {
        let mut effects = vec![created("v1/"), created("empty/")];
        effects.extend((8..13).map(|number| created(&format!("v1/{number}.json"))));
        let rows = fold(&effects.iter().collect::<Vec<_>>());
        let shown: Vec<_> =
            rows.iter().map(|row| with_times(subject(&row.action), row.times)).collect();
        assert_eq!(shown, ["empty/", "v1/*.json (5 times)"]);
    }

    #[test]
    fn operations_at_one_url_stay_apart_even_if_only_a_digit_differs() {
        let call = |number: usize| {
            let (method, url) = ("POST".into(), format!("https://api.test/{number}"));
            let operation = Some(format!("ListV{}", number % 2));
            let action = Action::Request {
                method,
                url,
                operation,
                is_read: true,
                credentials: vec![],
                nearest: None,
            };
            Effect::new(action, Default::default())
        };
        let effects: Vec<_> = (0..8).map(call).collect();
        let rows = fold(&effects.iter().collect::<Vec<_>>());
        let shown: Vec<_> = rows.iter().map(|row| subject(&row.action)).collect();
        assert_eq!(shown, ["POST https://api.test/* (ListV0)", "POST https://api.test/* (ListV1)"]);
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn folding_loses_no_file_and_each_fits_a_row(names in prop::collection::btree_set("[aé12]{1,2}(/[a1]\\.[a2])?", 1..30)) {
            let effects: Vec<_> = names.iter().map(|name| created(name)).collect();
            let rows = fold(&effects.iter().collect::<Vec<_>>());
            prop_assert_eq!(rows.iter().map(|row| row.times).sum::<u64>(), names.len() as u64);
            for name in &names {
                let fits = |row: &Row| glob::Pattern::new(&subject(&row.action)).unwrap().matches(name);
                prop_assert!(rows.iter().any(fits), "{}", name);
            }
        }
    }
}
