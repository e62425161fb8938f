//! What a statement would change on a throwaway, where its triggers cannot see it.

use super::dialect::{Dialect, Words};
use crate::sql::Token;

/// No statement names its object later than this.
const HEAD: usize = 40;
const PROGRAMS: &str = "PROCEDURE FUNCTION TRIGGER EVENT PACKAGE";
const OBJECTS: &str = "TABLE TABLES VIEW INDEX SEQUENCE DATABASE SCHEMA USER ROLE";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Nothing, unless it calls a function.
    Read,
    Definition {
        name: String,
        /// With `IF [NOT] EXISTS`, so a warning says that it did nothing.
        is_conditional: bool,
        is_temporary: bool,
        drops: bool,
    },
    Truncation(String),
    /// It creates or drops a database.
    Database {
        drops: bool,
    },
    /// It is about accounts or replication, which a set-up can do without.
    Administration,
    /// The copy's own login could run it, and it would outlast the test.
    WholeServer,
    Other,
}

impl Change {
    pub fn of(text: &[u8], dialect: Dialect) -> Self {
        let head: Vec<_> = dialect.tokens(text).take(HEAD).collect();
        let writes_file = || dialect.tokens(text).any(|token| token.among("OUTFILE DUMPFILE"));
        let is_for_replicas =
            |it: &[Token]| it[0].among("sql_log_bin gtid_purged") && it[1].is("=");
        match &head[..] {
            [verb, ..] if verb.among("SELECT SHOW DESC DESCRIBE EXPLAIN (") && !writes_file() => {
                Self::Read
            }
            [verb, what, ..] if verb.is("XA") && what.is("PREPARE") => Self::WholeServer,
            [verb, what, ..]
                if verb.among("GRANT REVOKE")
                    || verb.among("SET FLUSH") && what.among("PASSWORD PRIVILEGES") =>
            {
                Self::Administration
            }
            [verb, rest @ ..] if verb.is("SET") && rest.windows(2).any(is_for_replicas) => {
                Self::Administration
            }
            [verb, rest @ ..] if verb.is("TRUNCATE") => Self::Truncation(object_name(rest)),
            [verb, rest @ ..] if verb.among("CREATE ALTER DROP RENAME") => {
                Self::defining(verb, rest)
            }
            _ => Self::Other,
        }
    }

    fn defining(verb: &Token, rest: &[Token]) -> Self {
        let Some(at) = object_kind(rest) else { return Self::Other };
        let (kind, drops) = (rest[at], verb.is("DROP"));
        let is_replacing = rest[..at].iter().any(|token| token.is("REPLACE"));
        if kind.among("USER ROLE") {
            return Self::Administration;
        } else if kind.among("DATABASE SCHEMA") && !verb.is("ALTER") {
            return Self::Database { drops: drops || is_replacing };
        }
        let table = kind.is("INDEX").then(|| rest.iter().position(|token| token.is("ON")));
        Self::Definition {
            name: object_name(&rest[table.flatten().unwrap_or(at) + 1..]),
            is_conditional: rest.windows(2).any(|it| it[0].is("IF") && it[1].among("NOT EXISTS")),
            is_temporary: rest[..at].iter().any(|token| token.is("TEMPORARY")),
            drops,
        }
    }
}

/// The place of the word that says what is defined. `CURRENT_USER` and an account do not count.
fn object_kind(tokens: &[Token]) -> Option<usize> {
    let is_account = |at: usize| at > 0 && tokens[at - 1].among("= @");
    (0..tokens.len())
        .find(|&at| (tokens[at].among(OBJECTS) || tokens[at].among(PROGRAMS)) && !is_account(at))
}

/// Without its database.
fn object_name(tokens: &[Token]) -> String {
    let name =
        match &tokens[tokens.iter().take_while(|it| it.among("TABLE IF NOT EXISTS")).count()..] {
            [_, dot, name, ..] if dot.is(".") => name.name(),
            rest => rest.first().and_then(Token::name),
        };
    name.unwrap_or_default().into_owned()
}

/// Whether a semicolon may stand inside the statement that `text` starts with.
pub(crate) fn may_hold_statements(text: &[u8], dialect: Dialect) -> bool {
    let head: Vec<_> = dialect.tokens(text).take_while(|it| !it.is(";")).take(HEAD).collect();
    match &head[..] {
        [verb, rest @ ..] if verb.among("CREATE ALTER") => {
            object_kind(rest).is_some_and(|at| rest[at].among(PROGRAMS))
        }
        [verb, next, ..] if verb.is("BEGIN") => !next.is("WORK"),
        [verb, ..] => verb.among("IF CASE LOOP WHILE REPEAT FOR DECLARE"),
        [] => false,
    }
}
