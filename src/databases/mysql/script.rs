//! Runs the files of `setup`, whether they were written for the command-line client or for a
//! migration tool.

use std::ops::Range;

use mysql::Conn;
use mysql::prelude::Queryable;

use super::schema::dialect_of;
use super::{code_of, message_of};
use crate::audit;
use crate::config::ServerUrl;
use crate::databases::error::Result;
use crate::databases::setup::SetupFile;
use crate::protocols::mysql::sql::{Change, Dialect, Renamer, Words, may_hold_statements};
use crate::sql::Kind;

const SYNTAX_ERROR: u16 = 1064;

/// Each file has a session of its own, with the template's login, so that it reaches nothing else.
pub(super) fn run(files: &[SetupFile], login: &ServerUrl, name: &str) -> Result<()> {
    let mut renamer = Renamer::new(login.database.as_deref().unwrap_or_default(), name);
    for file in files {
        let mut connection = audit::mysql::connect(login)?;
        connection.query_drop("SET NAMES utf8mb4")?;
        run_file(file, &mut connection, &mut renamer)?;
        connection.query_drop("COMMIT")?;
    }
    Ok(())
}

fn run_file(file: &SetupFile, connection: &mut Conn, renamer: &mut Renamer) -> Result<()> {
    let mut script = Script { text: &file.text, position: 0, delimiter: ";" };
    let mut dialect = dialect_of(connection)?;
    while let Some(Range { start, mut end }) = script.next(dialect) {
        let first = &file.text.as_bytes()[start..end];
        let change = Change::of(first, dialect);
        if change == Change::Administration {
            continue;
        }
        // The template is there already, and stands for every name. It takes only the options.
        if matches!(change, Change::Database { .. }) {
            let options =
                dialect.tokens(first).skip_while(|it| !it.among("CHARACTER CHARSET COLLATE"));
            let options: Vec<_> = options.map(|it| String::from_utf8_lossy(it.text)).collect();
            if !options.is_empty() {
                let altered =
                    connection.query_drop(format!("ALTER DATABASE {}", options.join(" ")));
                altered.map_err(|error| file.error_at(start, message_of(&error)))?;
            }
            continue;
        }
        // Without DELIMITER, only the server knows at which semicolon a stored program ends.
        let may_go_on = script.delimiter == ";" && may_hold_statements(first, dialect);
        loop {
            let statement = renamer.rename(&file.text.as_bytes()[start..end], dialect);
            let Err(error) = run_all(connection, &String::from_utf8_lossy(&statement)) else {
                break;
            };
            let message = message_of(&error);
            let is_cut_short = code_of(&error) == Some(SYNTAX_ERROR) && message.contains("near ''");
            match (may_go_on && is_cut_short).then(|| script.next(dialect)).flatten() {
                Some(next) => end = next.end,
                None => {
                    return Err(
                        file.error_at(start + offset_in(&file.text[start..end], &message), message)
                    );
                }
            }
        }
        if dialect.tokens(first).next().is_some_and(|verb| verb.is("SET")) {
            dialect = dialect_of(connection)?;
        }
    }
    Ok(())
}

/// `query_drop` would miss an error that follows a first result.
pub(super) fn run_all(connection: &mut Conn, statements: &str) -> mysql::Result<()> {
    let mut results = connection.query_iter(statements)?;
    while let Some(mut rows) = results.iter() {
        rows.try_for_each(|row| row.map(drop))?;
    }
    Ok(())
}

/// Where the line starts that a syntax error names.
fn offset_in(statement: &str, message: &str) -> usize {
    let line = message
        .rsplit_once("' at line ")
        .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    statement
        .split_inclusive('\n')
        .take(line.unwrap_or(1usize).saturating_sub(1))
        .map(str::len)
        .sum()
}

struct Script<'a> {
    text: &'a str,
    position: usize,
    delimiter: &'a str,
}

impl Script<'_> {
    /// The place of the next statement, without its delimiter.
    fn next(&mut self, dialect: Dialect) -> Option<Range<usize>> {
        loop {
            let (base, rest) = (self.position, &self.text[self.position..]);
            let mut tokens = dialect.pieces(rest.as_bytes()).peekable();
            let first = *tokens.peek()?;
            if first.is("DELIMITER") {
                let line = rest[first.end()..].lines().next().unwrap_or_default();
                self.delimiter = line.split_whitespace().next().unwrap_or(";");
                self.position += first.end() + line.len();
                continue;
            }
            // A delimiter can take several tokens, as `//` does, or end one, as in `END$$`.
            let mut places = tokens
                .filter(|it| matches!(it.kind, Kind::Word | Kind::Symbol))
                .flat_map(|it| it.start..it.end());
            let end =
                places.find(|&at| rest.as_bytes()[at..].starts_with(self.delimiter.as_bytes()));
            self.position += end.map_or(rest.len(), |end| end + self.delimiter.len());
            let end = end.unwrap_or(rest.len());
            if dialect.tokens(&rest.as_bytes()[..end]).next().is_some() {
                return Some(base + first.start..base + end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_cut_at_its_delimiters() {
        let pieces = ["SELECT ';' `$$`", "DO '\\'//' -- ;\n+ 1", "/*!40101 SET é = 1 */", "END"];
        let gaps = ["\n", " # ;\n", "\n/* $$ */", "\n/*!99999 ; */"];
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..500 {
            let (mut text, mut delimiter, mut wanted) = (String::new(), ";", Vec::new());
            for _ in 0..6 {
                if random.bool() {
                    delimiter = random.choice([";", "$$", "//", ";;"]).unwrap();
                    text += &format!("\ndelimiter {delimiter}\n");
                }
                wanted.push(random.choice(pieces).unwrap());
                text.extend([
                    wanted[wanted.len() - 1],
                    delimiter,
                    random.choice(gaps).unwrap(),
                    delimiter,
                ]);
                text.push('\n');
            }
            let mut script = Script { text: &text, position: 0, delimiter: ";" };
            let found = std::iter::from_fn(|| script.next(Dialect::of_server("8.4.2")));
            assert_eq!(found.map(|place| &text[place]).collect::<Vec<_>>(), wanted, "{text}");
        }
    }
}
