//! A `[[database]]` of SQLite with its set-up done: one file, of which every test gets a copy.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::audit;
use crate::audit::sqlite_file::{self, Locking};
use crate::databases::error::{Error, Result};
use crate::databases::setup::SetupFile;
use crate::databases::slots::wait_for;
use crate::databases::{Access, Preparation};
use crate::scratch::private_folder;

/// Gives the template's path. `run_folder` is where a guarded `setup_command` can reach a file.
pub(super) fn prepare(preparation: &Preparation, run_folder: &Path) -> Result<PathBuf> {
    let files = preparation.setup_files()?;
    fs::create_dir_all(&preparation.store).map_err(Error::at(&preparation.store))?;
    let own = private_folder("sqlite-", &preparation.store)?.keep().join("template");
    if !preparation.is_cacheable() {
        return build(preparation, &files, run_folder, &own).map(|()| own);
    }
    let key = preparation.key(&files, rusqlite::version(), None)?;
    let (folder, draft) = (preparation.state.join("templates"), preparation.state.join("draft"));
    let _lock = wait_for(&preparation.state.join("template.lock"), File::lock)?;
    let cached = folder.join(key);
    if cached.exists() {
        // Another process may replace the cached one while this run goes on.
        fs::copy(&cached, &own).map_err(Error::at(&cached))?;
    } else {
        build(preparation, &files, run_folder, &own)?;
        let _ = fs::remove_dir_all(&folder);
        let cache = || fs::create_dir(&folder).and(fs::copy(&own, &draft));
        cache().and_then(|_| fs::rename(&draft, &cached)).map_err(Error::at(&cached))?;
    }
    Ok(own)
}

fn build(
    preparation: &Preparation,
    files: &[SetupFile],
    run_folder: &Path,
    to: &Path,
) -> Result<()> {
    let folder = private_folder("sqlite-", run_folder)?;
    let path = folder.path().join(&preparation.database.name);
    match preparation.source() {
        Some(source) => audit::stage(source, &path)?,
        None => drop(File::create(&path)?),
    }
    (preparation.run_setup_command)(Access::File(path.clone()))?;
    let unusable = Error::engine("cannot set it up");
    let connection = Connection::open(&path).map_err(&unusable)?;
    // Rebuilding a table, as migrations do, must not delete the rows that refer to it.
    let settings = "PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF";
    connection.execute_batch(settings).map_err(&unusable)?;
    files.iter().try_for_each(|file| execute(&connection, file))?;
    connection.close().map_err(|(_, error)| unusable(error))?;
    Ok(sqlite_file::copy(&path, to, Locking::Never)?)
}

/// One statement at a time, so that an error can name its line.
fn execute(connection: &Connection, file: &SetupFile) -> Result<()> {
    let mut start = None;
    for (first, end) in pieces(&file.text) {
        let first = start.take().unwrap_or(first);
        match connection.execute_batch(&file.text[first..end]) {
            Ok(()) => {}
            // A trigger has semicolons of its own.
            Err(error) if end < file.text.len() && error.to_string().starts_with("incomplete") => {
                start = Some(first);
            }
            Err(error) => return Err(file.error_at(first, message(&error))),
        }
    }
    match (start, connection.is_autocommit()) {
        (Some(first), _) => Err(file.error_at(first, "incomplete input")),
        (None, false) => Err(file.error_at(file.text.len() - 1, "a transaction is left open")),
        (None, true) => Ok(()),
    }
}

/// Without the statement, which rusqlite appends to some.
fn message(error: &rusqlite::Error) -> String {
    let text = error.to_string();
    let is_located = text.rsplit_once(" at offset ").is_some();
    text.split_once(" in ").filter(|_| is_located).map_or(&*text, |(start, _)| start).to_owned()
}

/// Where each piece of SQL has its first word, and where its semicolon or the text ends.
fn pieces(text: &str) -> Vec<(usize, usize)> {
    const ENCLOSING: [(&str, &str); 6] =
        [("--", "\n"), ("/*", "*/"), ("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]")];
    let (mut pieces, mut first, mut at) = (Vec::new(), None, 0);
    while let Some(letter) = text[at..].chars().next() {
        let enclosing = ENCLOSING.into_iter().find(|(open, _)| text[at..].starts_with(open));
        let is_comment = enclosing.is_some_and(|(open, _)| open.len() == 2);
        if !is_comment && !letter.is_whitespace() {
            first.get_or_insert(at);
        }
        at = enclosing.map_or(at + letter.len_utf8(), |(open, close)| {
            let inside = at + open.len();
            text[inside..].find(close).map_or(text.len(), |found| inside + found + close.len())
        });
        pieces.extend(first.take_if(|_| letter == ';').map(|first| (first, at)));
    }
    pieces.extend(first.map(|first| (first, text.len())));
    pieces
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn only_a_bare_semicolon_ends_a_piece(
        parts in proptest::collection::vec((r"( |--[;'é]*\n|/\*[;'é]*\*/){0,3}", r#"a(é|'[;"-]*'|"[;']*"|`;`|\[;\]|/\*;\*/){0,4};"#), 0..5),
    ) {
        let text: String = parts.iter().flat_map(|(gap, piece)| [&**gap, piece]).collect();
        let found: Vec<_> = pieces(&text).into_iter().map(|(first, end)| &text[first..end]).collect();
        proptest::prop_assert_eq!(found, parts.iter().map(|(_, piece)| piece).collect::<Vec<_>>());
    }
}
