//! PostgreSQL's statements: where each ends, which reach beyond their database, and which notify.

use std::ops::Range;

use super::{Dialect, Kind, Token, tokens};

/// Where each statement is, from its first token to its last, without the semicolon.
pub(crate) fn statements(sql: &[u8], backslashes: bool) -> impl Iterator<Item = Range<usize>> {
    let mut tokens = tokens(sql, Dialect::Postgres { backslashes });
    std::iter::from_fn(move || {
        let first = tokens.find(|token| !token.is(";"))?;
        // A rule's actions stand in brackets, and a function's between BEGIN ATOMIC and END.
        let (mut last, mut brackets, mut blocks) = (first, usize::from(first.is("(")), 0_usize);
        for token in tokens.by_ref() {
            match (token.kind, token.text) {
                (Kind::Symbol, b";") if brackets + blocks == 0 => break,
                (Kind::Symbol, b"(") => brackets += 1,
                (Kind::Symbol, b")") => brackets = brackets.saturating_sub(1),
                (Kind::Word, _) if blocks > 0 => {
                    blocks = blocks + usize::from(token.is("case")) - usize::from(token.is("end"));
                }
                (Kind::Word, _) if token.is("atomic") && last.is("begin") => blocks = 1,
                _ => {}
            }
            last = token;
        }
        Some(first.start..last.end())
    })
}

/// What a statement changes that is no part of one database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Beyond {
    Roles,
    /// `COPY` with a file or a program of the server's.
    Files,
    Server,
}

pub(crate) fn beyond_database<'a>(mut tokens: impl Iterator<Item = Token<'a>>) -> Option<Beyond> {
    let verb = tokens.next()?;
    if verb.is("copy") {
        let mut brackets = 0;
        let is_direction = |token: &Token| {
            brackets += i32::from(token.is("(")) - i32::from(token.is(")"));
            brackets == 0 && token.is_any(&["to", "from"])
        };
        tokens.find(is_direction)?;
        return (!tokens.next()?.is_any(&["stdin", "stdout"])).then_some(Beyond::Files);
    }
    if verb.is("do") {
        return tokens.any(|code| alters_role(&code, 0)).then_some(Beyond::Roles);
    }
    let object = tokens.next().filter(|_| verb.is_any(&["create", "alter", "drop"]))?;
    if object.is_any(&["database", "subscription", "system", "tablespace"]) {
        return Some(Beyond::Server);
    }
    let is_role = object.is_any(&["role", "user", "group"]) && !tokens.next()?.is("mapping");
    is_role.then_some(Beyond::Roles)
}

/// In a block of code, or in a string that it executes. The server lets any role alter itself, and
/// refuses the rest only if the block gets that far.
fn alters_role(code: &Token, depth: u8) -> bool {
    if code.kind != Kind::Text || depth > 1 {
        return false;
    }
    let words: Vec<_> = tokens(code.inner(), Dialect::Postgres { backslashes: false }).collect();
    (0..words.len()).any(|at| match &words[at..] {
        [verb, object, rest @ ..] if verb.is("alter") && object.is_any(&["role", "user"]) => {
            !rest.first().is_some_and(|next| next.is("mapping"))
        }
        [verb, rest @ ..] if verb.is("execute") => {
            rest.iter().take(3).any(|text| alters_role(text, depth + 1))
        }
        _ => false,
    })
}

/// Finds the channel of each `NOTIFY`, also in the body of a function. A name too many does no harm.
pub(crate) fn notified_channels(sql: &[u8], depth: u8, channels: &mut Vec<String>) {
    let mut follows_notify = false;
    let mut holds_code = depth > 0;
    for token in tokens(sql, Dialect::Postgres { backslashes: false }) {
        let text = || String::from_utf8_lossy(token.inner());
        match token.kind {
            Kind::Word if follows_notify => channels.push(text().to_ascii_lowercase()),
            Kind::Name if follows_notify => channels.push(text().replace("\"\"", "\"")),
            Kind::Text if holds_code && depth < 3 => {
                notified_channels(token.inner(), depth + 1, channels)
            }
            _ => {}
        }
        follows_notify = token.is("notify");
        holds_code = holds_code || token.is("do") || token.is("create");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_come_back_as_they_were_joined() {
        let pieces = [
            "SELECT ';', $$;$$",
            "(SELECT 1) UNION (SELECT 2)",
            "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)",
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT 2; END",
            "BEGIN",
            "END",
        ];
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..500 {
            let made: Vec<_> = (0..5).map(|_| random.choice(pieces).unwrap()).collect();
            let gaps = [";", ";;\n", " /*;*/ ; --;\n"];
            let sql: String =
                made.iter().flat_map(|it| [*it, random.choice(gaps).unwrap()]).collect();
            let found: Vec<_> = statements(sql.as_bytes(), false).map(|at| &sql[at]).collect();
            assert_eq!(found, made);
        }
    }

    #[rstest::rstest]
    #[case("COPY t TO '/srv/t.csv'", Some(Beyond::Files))]
    #[case("COPY (SELECT a FROM t) TO PROGRAM 'mail'", Some(Beyond::Files))]
    #[case("COPY (SELECT a FROM t) TO STDOUT", None)]
    #[case("drop /* */ database shop", Some(Beyond::Server))]
    #[case("ALTER USER ann PASSWORD 'a'", Some(Beyond::Roles))]
    #[case("CREATE USER MAPPING FOR ann SERVER s", None)]
    #[case(
        "DO $$ BEGIN EXECUTE 'ALTER USER ' || user || ' SET a.b = 1'; END $$",
        Some(Beyond::Roles)
    )]
    #[case("DO $$ BEGIN RAISE NOTICE 'ALTER ROLE ann'; ALTER USER MAPPING FOR a; END $$", None)]
    #[case("DO $$ BEGIN IF false THEN CREATE ROLE app; END IF; END $$", None)]
    #[case("CREATE TABLE role (a int)", None)]
    fn what_reaches_beyond_a_database_is_known(#[case] sql: &str, #[case] beyond: Option<Beyond>) {
        let tokens = tokens(sql.as_bytes(), Dialect::Postgres { backslashes: false });
        assert_eq!(beyond_database(tokens), beyond);
    }
}
