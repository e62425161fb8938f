//! Sorts the statements for a real database. The server stops whatever writes to a table; this finds
//! transaction control, and what a read-only transaction would let through.

use std::collections::BTreeSet;
use std::ops::Range;

use super::dialect::{Words, is_conditional};
use crate::sql::{Kind, Token};

/// These go to the server, which judges them.
const READING: &str = "SELECT WITH ( VALUES TABLE SHOW DESC DESCRIBE EXPLAIN DO CALL USE HELP GET \
    CHECKSUM HANDLER SIGNAL SAVEPOINT RELEASE EXECUTE DEALLOCATE";
const WRITING: &str = "INSERT UPDATE DELETE REPLACE LOAD CREATE ALTER DROP RENAME TRUNCATE";
/// Statements that are for the server as a whole, and need no transaction.
const ADMINISTERING: &str = "KILL FLUSH PURGE SHUTDOWN RESTART LOCK BACKUP BINLOG CLONE INSTALL \
    UNINSTALL GRANT REVOKE OPTIMIZE REPAIR CACHE";
const REPLICATING: &str =
    "MASTER SLAVE REPLICA REPLICATION GROUP_REPLICATION BINARY PERSIST QUERY ALL";
const WIDER_SCOPES: &str = "GLOBAL PERSIST PERSIST_ONLY";
/// Variables that cannot be set in a transaction, or that begin or end one.
const CONTROLS: &str = "autocommit tx_read_only tx_isolation transaction_read_only \
    transaction_isolation sql_log_bin";

/// Why a statement is not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Danger {
    #[error("it writes")]
    Write,
    #[error("it takes a lock that others would wait for")]
    Lock,
    #[error("it reaches the server's files")]
    File,
    #[error("it is about the whole server")]
    WholeServer,
    #[error("the guard cannot make it out")]
    Unclear,
    #[error("the audit's login cannot read its definition")]
    Hidden,
}

/// What a statement that may run means to the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Read,
    Setting,
    /// A setting that the server accepts only between transactions.
    Control,
    Begin,
    End,
    /// It ends or releases what the relay never lets begin.
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Take(Step),
    /// It runs the statement that the literal or variable at this place holds.
    Dynamic(Range<usize>),
    Refuse(Danger),
}

impl Verdict {
    pub fn of(tokens: &[Token]) -> Self {
        let mut tokens =
            &tokens[..tokens.iter().rposition(|it| !it.is(";")).map_or(0, |at| at + 1)];
        let has = |tokens: &[Token], words| tokens.iter().any(|token| token.among(words));
        if let Some(danger) = danger_in(tokens) {
            return Self::Refuse(danger);
        }
        // MariaDB's `SET STATEMENT setting FOR statement`.
        while let [set, statement, rest @ ..] = tokens
            && set.is("SET")
            && statement.is("STATEMENT")
        {
            match rest.iter().position(|token| token.is("FOR")) {
                Some(at) if !has(&rest[..at], "(") => tokens = &rest[at + 1..],
                _ => return Self::Refuse(Danger::Unclear),
            }
        }
        let [verb, rest @ ..] = tokens else { return Self::Take(Step::Read) };
        let next = |words| rest.first().is_some_and(|token| token.among(words));
        // The server would take several statements for a syntax error, but it never sees these.
        let alone =
            |step| if has(rest, ";") { Self::Refuse(Danger::Unclear) } else { Self::Take(step) };
        match verb.text.to_ascii_uppercase().as_slice() {
            b"BEGIN" if rest.is_empty() || next("WORK") => alone(Step::Begin),
            b"START" if next("TRANSACTION") => alone(Step::Begin),
            b"ROLLBACK" if has(rest, "TO") => Self::Take(Step::Read),
            b"COMMIT" | b"ROLLBACK" => {
                let chains = rest.windows(2).any(|it| it[0].is("AND") && it[1].is("CHAIN"));
                alone(if chains { Step::Begin } else { Step::End })
            }
            b"XA" if next("START BEGIN") => alone(Step::Begin),
            b"XA" if next("COMMIT ROLLBACK") => alone(Step::End),
            b"XA" if next("END PREPARE") => alone(Step::Idle),
            b"XA" if next("RECOVER") => Self::Take(Step::Read),
            b"UNLOCK" => alone(Step::Idle),
            b"SET" => Self::of_setting(rest),
            b"PREPARE" => Self::of_dynamic(rest.get(2..).unwrap_or_default()),
            b"EXECUTE" if next("IMMEDIATE") => Self::of_dynamic(&rest[1..]),
            b"DROP" if next("PREPARE") => Self::Take(Step::Read),
            b"ANALYZE" if next("SELECT WITH FORMAT (") => Self::Take(Step::Read),
            _ if verb.among(READING) => Self::Take(Step::Read),
            _ if verb.among(WRITING) => Self::Refuse(Danger::Write),
            b"LOCK" => Self::Refuse(Danger::Lock),
            _ if verb.among(ADMINISTERING) || next(REPLICATING) => {
                Self::Refuse(Danger::WholeServer)
            }
            _ => Self::Refuse(Danger::Unclear),
        }
    }

    fn of_setting(rest: &[Token]) -> Self {
        let is_control = rest.iter().take(2).any(|token| token.is("TRANSACTION"))
            || rest.windows(2).any(|pair| pair[0].names(CONTROLS) && pair[1].among("= :"));
        Self::Take(if is_control { Step::Control } else { Step::Setting })
    }

    fn of_dynamic(rest: &[Token]) -> Self {
        match rest.split(|token| token.is("USING")).next().unwrap_or_default() {
            [text] if text.kind == Kind::Text => Self::Dynamic(text.start..text.end()),
            [at, name] if at.is("@") => Self::Dynamic(at.start..name.end()),
            _ => Self::Refuse(Danger::Unclear),
        }
    }
}

/// What a read-only transaction allows, wherever in a statement or a stored program it stands.
fn danger_in(tokens: &[Token]) -> Option<Danger> {
    let (mut depth, mut is_setting) = (0, false);
    (0..tokens.len()).find_map(|at| {
        let (token, after) = (&tokens[at], &tokens[at + 1..]);
        let next = |words| after.first().is_some_and(|it| it.among(words));
        depth += i64::from(token.is("(")) - i64::from(token.is(")"));
        if token.is("SET") && !tokens[at.saturating_sub(1)].among("CHARACTER CHAR") {
            (depth, is_setting) = (0, true);
        }
        is_setting &= !token.is(";");
        if is_setting && depth == 0 && token.among("SET ,") && sets_beyond_session(after) {
            Some(Danger::WholeServer)
        } else if token.is("INTO") && next("OUTFILE DUMPFILE")
            || token.is("OUTFILE")
            || token.names("LOAD_FILE") && next("(")
        {
            Some(Danger::File)
        } else if token.names("GET_LOCK") && next("(") || token.among("FOR IN") && next("SHARE") {
            Some(Danger::Lock)
        } else {
            // In one of MariaDB's modes, brackets quote names.
            let is_odd =
                token.kind == Kind::Unclosed || is_conditional(token) || token.among("[ \0");
            is_odd.then_some(Danger::Unclear)
        }
    })
}

fn sets_beyond_session(assignment: &[Token]) -> bool {
    let target = assignment.iter().take(6).take_while(|token| !token.among("= : ,"));
    let target: Vec<_> = target.collect();
    match &target[..] {
        [at, name, ..] if at.is("@") && !name.is("@") => false,
        // After this one, even a rollback is written to the binary log.
        _ if target.iter().any(|token| token.names("gtid_next")) => true,
        [_, _, scope, _, ..] | [scope, _, ..] if scope.names(WIDER_SCOPES) => true,
        [what, ..] => what.among("PASSWORD DEFAULT RESOURCE"),
        [] => false,
    }
}

/// What the definition of a view or a stored program shows of it.
#[derive(Default)]
pub(crate) struct Body {
    pub danger: Option<Danger>,
    pub may_write: bool,
    /// Whether it handles errors, so that the relay would not hear of a write that was stopped.
    pub hides_errors: bool,
    pub mentions: BTreeSet<Mention>,
}

/// A name in lower case, and whether it stands where a routine's can.
pub(crate) type Mention = (String, bool);

impl Body {
    pub fn of(tokens: &[Token]) -> Self {
        let mut body =
            Self { danger: danger_in(tokens), mentions: mentions(tokens), ..Self::default() };
        let end = Token { kind: Kind::Symbol, text: b";", start: 0 };
        for (at, word) in tokens.iter().enumerate().skip(1) {
            let (before, next) = (&tokens[at - 1], tokens.get(at + 1).unwrap_or(&end));
            body.hides_errors |= before.is("HANDLER") && word.is("FOR") && !next.is("NOT");
            body.may_write |= word.among(WRITING) && !next.is("(")
                || word.among("NEXTVAL SETVAL")
                || word.is("NEXT") && next.is("VALUE");
            // Many of these words can also name a column.
            let is_verb = !before.among(". @ , SELECT DECLARE SET")
                && (next.kind != Kind::Symbol && !next.among("FROM AS")
                    || next.among("; @")
                    || word.is("KILL"));
            if is_verb && word.among("PREPARE EXECUTE XA") {
                body.danger.get_or_insert(Danger::Unclear);
            } else if is_verb && word.among(ADMINISTERING)
                || word.among("START STOP RESET CHANGE") && next.among(REPLICATING)
            {
                body.danger.get_or_insert(Danger::WholeServer);
            }
        }
        body
    }
}

/// Every name that could be a view's or a routine's.
pub(crate) fn mentions(tokens: &[Token]) -> BTreeSet<Mention> {
    let is = |at: usize, words| tokens.get(at).is_some_and(|token| token.among(words));
    let mention = |(at, token): (usize, &Token)| {
        let is_called = is(at + 1, "(")
            || is(at.wrapping_sub(1), "CALL")
            || is(at.wrapping_sub(3), "CALL") && is(at - 1, ".");
        Some((token.name()?.to_lowercase(), is_called))
    };
    tokens.iter().enumerate().filter_map(mention).collect()
}
