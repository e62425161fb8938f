//! What a statement is for, as far as the guard must know. Whether it writes is the server's to judge.

use crate::sql::postgres::{Beyond, beyond_database};
use crate::sql::{Dialect, Kind, Token, tokens};

/// These change something although their transaction is read-only, and often for good.
const REFUSED_COMMANDS: &[&str] =
    &["analyse", "analyze", "checkpoint", "cluster", "load", "lock", "notify", "reindex", "vacuum"];

/// The same for functions. A `*` stands for any ending.
const REFUSED_FUNCTIONS: &str = "brin_desummarize_range brin_summarize_* dblink_exec \
    gin_clean_pending_list heap_force_* lo_creat* lo_export lo_from_bytea lo_import lo_put \
    lo_truncate* lo_unlink lowrite pg_advisory_lock* pg_advisory_xact_lock* pg_backup_* \
    pg_cancel_backend pg_clear_* pg_copy_* pg_create_* pg_drop_replication_slot pg_file_rename \
    pg_file_unlink pg_file_write pg_import_system_collations pg_log_* pg_logical_emit_message \
    pg_logical_slot_get_* pg_notify pg_promote pg_reload_conf pg_replication_origin_advance \
    pg_replication_origin_create pg_replication_origin_drop pg_replication_slot_advance \
    pg_restore_* pg_rotate_logfile pg_start_backup pg_stat_reset* pg_stat_statements_reset \
    pg_stop_backup pg_switch_wal pg_sync_replication_slots pg_terminate_backend \
    pg_truncate_visibility_map pg_try_advisory_* pg_wal_replay_*";

const READ_ONLY_SETTING: &[u8] = b"transaction_read_only";
/// How deep strings in a `DO` block are read as code.
const DEEPEST: u8 = 3;

/// As `BEGIN` takes it.
pub(super) type Isolation = &'static str;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The guard acts on it, and the server never sees it.
    Control(Control),
    /// It sets something for the rest of the session, and overrules an earlier one of this name.
    Setting(Option<Vec<u8>>),
    /// It declares a cursor that outlives its transaction.
    Hold(Vec<u8>),
    /// It closes a cursor, or all.
    Close(Option<Vec<u8>>),
    /// With the error that the client gets.
    Refused(String),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Control {
    Begin(Option<Isolation>),
    SetTransaction(Option<Isolation>),
    SetSnapshot,
    SetDefault(Option<Isolation>),
    End { commits: bool, chains: bool },
    DiscardAll,
}

impl Purpose {
    pub fn of(sql: &[u8], backslashes: bool) -> Self {
        let dialect = Dialect::Postgres { backslashes };
        let all: Vec<_> = tokens(sql, dialect).skip_while(|token| token.is(";")).collect();
        let length = all.iter().rposition(|token| !token.is(";")).map_or(0, |last| last + 1);
        let tokens = &all[..length];
        let purpose = match refusal(tokens, dialect, 0) {
            Some(what) => Self::cannot(&what),
            None => Self::of_permitted(tokens, sql),
        };
        let is_several = || tokens.iter().any(|token| token.is(";"));
        match (tokens.last(), &purpose) {
            (Some(Token { kind: Kind::Unclosed, .. }), _) => Self::unclear(),
            (_, Self::Control(_)) if is_several() => Self::unclear(),
            _ => purpose,
        }
    }

    fn cannot(what: &str) -> Self {
        Self::Refused(format!("cannot execute {what} in a read-only transaction"))
    }

    pub fn unclear() -> Self {
        Self::Refused("dry-test cannot make out what this would do".into())
    }

    fn of_permitted(tokens: &[Token], sql: &[u8]) -> Self {
        let [verb, rest @ ..] = tokens else { return Self::Other };
        let has = |word: &str| rest.iter().any(|token| token.is(word));
        let next_is = |word: &str| rest.first().is_some_and(|token| token.is(word));
        let end =
            |commits| Self::Control(Control::End { commits, chains: has("chain") && !has("no") });
        match &*verb.text.to_ascii_lowercase() {
            b"begin" | b"start" => Self::Control(Control::Begin(isolation(sql))),
            b"commit" | b"rollback" if next_is("prepared") => {
                Self::cannot("a prepared transaction")
            }
            b"prepare" if next_is("transaction") && !has("as") => {
                Self::cannot("PREPARE TRANSACTION")
            }
            b"commit" | b"end" => end(true),
            b"rollback" | b"abort" if !has("to") => end(false),
            b"discard" if next_is("all") => Self::Control(Control::DiscardAll),
            b"set" | b"reset" => Self::of_setting(rest, sql),
            b"declare" if holds(rest) => Self::Hold(name(&rest[0])),
            b"close" => Self::Close(rest.first().filter(|it| !it.is("all")).map(name)),
            b"select" => Self::of_select(rest),
            _ => Self::Other,
        }
    }

    fn of_setting(tokens: &[Token], sql: &[u8]) -> Self {
        let (is_local, tokens) = match tokens {
            [scope, rest @ ..] if scope.is_any(&["local", "session"]) => (scope.is("local"), rest),
            _ => (false, tokens),
        };
        // An application's own setting has a dot in its name.
        let length = 1 + 2 * tokens.iter().skip(1).step_by(2).take_while(|it| it.is(".")).count();
        let setting: Vec<_> = tokens.iter().take(length).flat_map(name).collect();
        Self::Control(match &setting[..] {
            b"transaction" if tokens.get(1).is_some_and(|it| it.is("snapshot")) => {
                Control::SetSnapshot
            }
            b"transaction"
            | b"transaction_isolation"
            | b"transaction_deferrable"
            | READ_ONLY_SETTING => Control::SetTransaction(isolation(sql)),
            b"characteristics" | b"default_transaction_isolation" => {
                Control::SetDefault(isolation(sql))
            }
            b"constraints" => return Self::Other,
            _ if is_local => return Self::Other,
            _ => return Self::Setting(Some(setting)),
        })
    }

    fn of_select(tokens: &[Token]) -> Self {
        let mut calls = (0..tokens.len()).filter(|&at| tokens[at].is("set_config"));
        let Some(first) = calls.next().map(|at| &tokens[at + 1..]) else { return Self::Other };
        if calls.next().is_some() {
            return Self::Setting(None);
        }
        let mut brackets = 0;
        let is_inside = |token: &&Token| {
            brackets += i32::from(token.is("(")) - i32::from(token.is(")"));
            brackets > 0
        };
        match first.iter().take_while(is_inside).collect::<Vec<_>>()[..] {
            [.., is_local] if matches!(&name(is_local)[..], b"true" | b"t" | b"on") => Self::Other,
            [_, setting, ..] if setting.kind == Kind::Text => Self::Setting(Some(name(setting))),
            _ => Self::Setting(None),
        }
    }
}

fn name(token: &Token) -> Vec<u8> {
    token.inner().to_ascii_lowercase()
}

fn holds(declaration: &[Token]) -> bool {
    let head = &declaration[..declaration.iter().take_while(|token| !token.is("for")).count()];
    head.windows(2).any(|pair| pair[0].is("with") && pair[1].is("hold"))
}

fn isolation(sql: &[u8]) -> Option<Isolation> {
    let sql = String::from_utf8_lossy(sql).to_ascii_lowercase();
    let levels = [
        ("serializable", "SERIALIZABLE"),
        ("repeatable", "REPEATABLE READ"),
        ("committed", "READ COMMITTED"),
    ];
    levels.into_iter().find(|(word, _)| sql.contains(word)).map(|(_, level)| level)
}

/// What it would do in spite of a read-only transaction. Below `depth` 0 it is a `DO` block's code.
fn refusal(tokens: &[Token], dialect: Dialect, depth: u8) -> Option<String> {
    let shouted = |token: &Token| String::from_utf8_lossy(token.inner()).to_ascii_uppercase();
    let begins_statement = |at: usize| {
        at == 0 || (depth > 0 && tokens[at - 1].is_any(&[";", "begin", "then", "else", "loop"]))
    };
    let may_set = depth > 0 || tokens.iter().any(|token| token.is("set_config"));
    for (at, token) in tokens.iter().enumerate() {
        let rest = &tokens[at..];
        if begins_statement(at) && token.is_any(REFUSED_COMMANDS) && !only_shares(rest) {
            return Some(shouted(token));
        }
        if begins_statement(at) && beyond_database(rest.iter().copied()) == Some(Beyond::Files) {
            return Some("COPY with a file or a program".into());
        }
        if rest.get(1).is_some_and(|next| next.is("(")) && is_refused_function(token) {
            return Some(shouted(token).to_ascii_lowercase() + "()");
        }
        if may_set && token.inner().eq_ignore_ascii_case(READ_ONLY_SETTING) {
            let only_reads = at > 1 && tokens[at - 2].is("current_setting");
            if !only_reads {
                return Some("a change of transaction_read_only".into());
            }
        }
        if token.kind == Kind::Text && depth < DEEPEST && (depth > 0 || tokens[0].is("do")) {
            // Only what is executed is code. A message may begin with any word.
            let is_code =
                depth == 0 || tokens[..at].iter().rev().take(3).any(|it| it.is("execute"));
            let inner = || crate::sql::tokens(token.inner(), dialect).collect::<Vec<_>>();
            if let Some(found) = is_code.then(|| refusal(&inner(), dialect, depth + 1)).flatten() {
                return Some(found);
            }
        }
    }
    None
}

/// Whether it is the `LOCK` that every `SELECT` takes too, as `pg_dump` does.
fn only_shares(statement: &[Token]) -> bool {
    let is_mode = |words: &[Token]| words[0].is("access") && words[1].is("share");
    statement[0].is("lock")
        && statement.split(|it| it.is(";")).take(1).any(|it| it.windows(2).any(is_mode))
}

fn is_refused_function(token: &Token) -> bool {
    let name = token.inner();
    let is_named = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => {
            name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
        }
        None => name.eq_ignore_ascii_case(pattern.as_bytes()),
    };
    let may_be = name.contains(&b'_') || name.eq_ignore_ascii_case(b"lowrite");
    token.kind != Kind::Text && may_be && REFUSED_FUNCTIONS.split(' ').any(is_named)
}

#[cfg(test)]
mod tests {
    use super::Control::*;
    use super::*;

    fn setting(name: &str) -> Purpose {
        Purpose::Setting(Some(name.into()))
    }

    #[test]
    fn fuzz_messages_and_their_statements() {
        use crate::protocols::postgres::message::{Inbox, Message, split_text};
        use crate::sql::postgres::{notified_channels, statements};

        let seeds = [
            "BEGIN; SET a.b = E'\\''; SELECT set_config('c', $1, true), \"d\"; COMMIT AND CHAIN",
            "DO $a$BEGIN EXECUTE 'NOTIFY b'; END$a$; /* /* c */ */ -- d\nCOPY (e) TO PROGRAM 'f'",
            "CREATE FUNCTION a() BEGIN ATOMIC SELECT CASE END; END; DECLARE b CURSOR WITH HOLD FOR",
        ];
        let query = |sql: &str| Message::new(b'Q', &[sql.as_bytes(), b"\0"]).whole().to_vec();
        crate::protocols::tests::fuzz::fuzz(&seeds.map(query), |input, rng| {
            let (mut inbox, mut taken) = (Inbox::holding(input), Vec::new());
            while let Ok(Some(message)) = inbox.take() {
                let _ = (message.field(b'M'), split_text(message.body()));
                taken.extend_from_slice(message.whole());
            }
            assert!(input.starts_with(&taken));

            let (sql, backslashes) = (input.get(5..).unwrap_or_default(), rng.bool());
            notified_channels(sql, 0, &mut Vec::new());
            Purpose::of(sql, backslashes);
            for statement in statements(sql, backslashes).map(|range| &sql[range]) {
                Purpose::of(statement, backslashes);
                assert!(statements(statement, backslashes).eq(std::iter::once(0..statement.len())));
            }
        });
    }

    #[rstest::rstest]
    #[case("; /**/ Commit ;", Purpose::Control(End { commits: true, chains: false }))]
    #[case("ROLLBACK AND CHAIN", Purpose::Control(End { commits: false, chains: true }))]
    #[case("ROLLBACK WORK TO SAVEPOINT a", Purpose::Other)]
    #[case("COMMIT; SELECT 1", Purpose::unclear())]
    #[case("SELECT 'a", Purpose::unclear())]
    #[case(
        "BEGIN ISOLATION LEVEL SERIALIZABLE, READ WRITE",
        Purpose::Control(Begin(Some("SERIALIZABLE")))
    )]
    #[case("RESET \"transaction_read_only\"", Purpose::Control(SetTransaction(None)))]
    #[case("SET SESSION app.tenant = 1", setting("app.tenant"))]
    #[case("SET LOCAL app.tenant = 1", Purpose::Other)]
    #[case("SELECT set_config('TimeZone', $1, false)", setting("timezone"))]
    #[case("SELECT set_config('a.b', f(1), true)", Purpose::Other)]
    #[case("DECLARE \"c\" NO SCROLL CURSOR WITH HOLD FOR SELECT 1", Purpose::Hold(b"c".into()))]
    #[case("LOCK TABLE t IN ACCESS SHARE MODE", Purpose::Other)]
    #[case("LOCK TABLE t", Purpose::cannot("LOCK"))]
    #[case("SELECT pg_catalog.\"pg_notify\" ('a', '')", Purpose::cannot("pg_notify()"))]
    #[case("SELECT 'pg_notify(', lock, lo_get(1), pg_advisory_unlock_all()", Purpose::Other)]
    #[case("DO $$BEGIN EXECUTE 'NOTIFY a'; END$$", Purpose::cannot("NOTIFY"))]
    #[case("DO $$BEGIN RAISE NOTICE 'notify the team'; END$$", Purpose::Other)]
    fn a_statement_is_known_by_its_words(#[case] sql: &str, #[case] purpose: Purpose) {
        assert_eq!(Purpose::of(sql.as_bytes(), false), purpose);
    }
}
