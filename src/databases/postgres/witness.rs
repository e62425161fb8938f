//! The supervisor's own session on a copy, which hears of every committed write.

use std::collections::{HashMap, HashSet};

use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Notification, Row, Statement};

use super::server::{connect, failed};
use crate::audit::{Detail, Snapshot, WrittenTable};
use crate::config::ServerUrl;
use crate::databases::error::Result;
use crate::model::audit::{Diff, Edit};
use crate::model::{Actor, Journal, Subject, Writer};
use crate::sql::postgres::notified_channels;

const CHANNEL: &str = "dry_test";
const SEPARATOR: char = '\u{1f}';
const FAILED: &str = "its server has failed";

/// Each sequence with its value, and whether inserts move it. It counts upwards here.
const SEQUENCES: &str = "SELECT seqrelid::regclass::text, pg_sequence_last_value(seqrelid) * sign(seqincrement)::int8, \
    EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = ('pg_class'::regclass, seqrelid) AND deptype IN ('a', 'i')) \
    OR EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid) = ('pg_class'::regclass, seqrelid) \
        AND classid = 'pg_attrdef'::regclass) \
    FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid WHERE relpersistence <> 't'";

/// Waits for each other session to end, and says whether there was one.
const END_SESSIONS: &str = "SELECT count(pg_terminate_backend(pid, 5000)) > 0 FROM pg_stat_get_activity(NULL) \
    WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database()) \
    AND pid <> pg_backend_pid() AND backend_type = 'client backend'";

/// Whether the server's own counts of written rows tell all, and whether the database's is 0. They
/// include its catalogs, but not what the server keeps about it, which must be as it was made. Before
/// version 15 they came late.
const COUNTS: &str = "SELECT current_setting('server_version_num')::int >= 150000 \
    AND current_setting('track_counts')::bool AND pg_stat_get_db_stat_reset_time(oid) IS NULL, \
    pg_stat_get_db_tuples_inserted(oid) + pg_stat_get_db_tuples_updated(oid) \
        + pg_stat_get_db_tuples_deleted(oid) = 0, \
    concat(xmin, ARRAY(SELECT xmin FROM pg_db_role_setting WHERE setdatabase = d.oid ORDER BY setrole)) \
    FROM pg_database d WHERE datname = current_database()";

/// Every table and catalog with a count, and its pages. Long values go with the rows that hold them.
const WRITTEN: &str = "SELECT oid, pg_relation_size(oid) / current_setting('block_size')::int \
    FROM pg_class WHERE relkind NOT IN ('t', 'i') AND NOT relisshared \
    AND pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) \
        + pg_stat_get_tuples_deleted(oid) > 0";

pub(super) struct Witness {
    client: Client,
    /// [`SEQUENCES`], [`END_SESSIONS`] and [`COUNTS`].
    queries: [Statement; 3],
    channels: HashSet<String>,
    /// Why a channel is not heard. The test cannot pass then.
    deafness: Option<postgres::Error>,
    sequences: HashMap<String, Option<i64>>,
    has_moved_sequence: bool,
    /// The versions of the server's rows about the database, such as its settings.
    versions: String,
}

impl Witness {
    pub fn open(url: &ServerUrl) -> Result<Self> {
        let mut client = connect(url)?;
        let mut start = || {
            client.batch_execute(&format!(
                "SET search_path = pg_catalog; SET statement_timeout = 0; \
                 SET idle_session_timeout = 0; LISTEN {CHANNEL}"
            ))?;
            let notifying = "SELECT prosrc FROM pg_proc WHERE oid >= 16384 AND prosrc ~* '\\mnotify\\M' \
                UNION ALL SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE oid >= 16384 AND ev_type <> '1'";
            let code = client.query_typed(notifying, &[])?;
            let [sequences, end, counts] = [SEQUENCES, END_SESSIONS, COUNTS];
            Ok((code, [client.prepare(sequences)?, client.prepare(end)?, client.prepare(counts)?]))
        };
        let (code, queries) = start().map_err(failed(FAILED))?;
        let (channels, deafness, sequences, has_moved_sequence, versions) = Default::default();
        let mut witness =
            Self { client, queries, channels, deafness, sequences, has_moved_sequence, versions };
        let mut channels = Vec::new();
        code.iter()
            .for_each(|row| notified_channels(row.get::<_, &str>(0).as_bytes(), 1, &mut channels));
        channels.iter().for_each(|channel| witness.listen(channel));
        witness.read_sequences(&Journal::default())?;
        witness.versions = witness.counts()?.get(2);
        Ok(witness)
    }

    /// The `NOTIFY` command is heard only on its own channel.
    pub fn listen(&mut self, channel: &str) {
        if !channel.is_empty() && self.channels.insert(channel.to_owned()) {
            let listen =
                format!("LISTEN {}", postgres_protocol::escape::escape_identifier(channel));
            self.deafness = self.client.batch_execute(&listen).err().or(self.deafness.take());
        }
    }

    pub fn read_log(&mut self, journal: &Journal) -> Result<()> {
        self.deafness
            .take()
            .map_or(Ok(()), Err)
            .and_then(|()| self.hear_all(journal))
            .map_err(failed(FAILED))?;
        self.read_sequences(journal)
    }

    /// Notifications come in the order of their commits, so ours comes after all that is wanted.
    fn hear_all(&mut self, journal: &Journal) -> std::result::Result<(), postgres::Error> {
        let mut last_told = None;
        // Those that wait already are taken one by one, since a query would gather them all.
        while let Some(heard) = self.client.notifications().iter().next()? {
            note(&heard, &mut last_told, journal);
        }
        self.client.batch_execute(&format!("NOTIFY {CHANNEL}"))?;
        let mut notifications = self.client.notifications();
        let mut rest = notifications.blocking_iter();
        while let Some(heard) = rest.next()? {
            if heard.channel() == CHANNEL && heard.payload().is_empty() {
                break;
            }
            note(&heard, &mut last_told, journal);
        }
        Ok(())
    }

    /// A sequence moves without a commit. That is an effect unless inserts would move it so too.
    fn read_sequences(&mut self, journal: &Journal) -> Result<()> {
        for row in self.client.query(&self.queries[0], &[]).map_err(failed(FAILED))? {
            let (name, value, is_for_rows): (&str, _, bool) = (row.get(0), row.get(1), row.get(2));
            let earlier = self.sequences.insert(name.to_owned(), value).unwrap_or(value);
            self.has_moved_sequence |= value != earlier;
            if value < earlier || (value > earlier && !is_for_rows) {
                journal.note(
                    Subject::Definition(audited_name(name)),
                    "",
                    Writer::now(Actor::default()),
                );
            }
        }
        Ok(())
    }

    pub fn end_sessions(&mut self) -> Result<()> {
        self.client.query_one(&self.queries[1], &[]).map(drop).map_err(failed(FAILED))
    }

    fn counts(&mut self) -> Result<Row> {
        self.client.query_one(&self.queries[2], &[]).map_err(failed(FAILED))
    }

    /// `None` if the counts cannot tell.
    fn is_unwritten(&mut self) -> Result<Option<bool>> {
        let counts = self.counts()?;
        Ok((counts.get(0) && self.versions == counts.get::<_, &str>(2)).then(|| counts.get(1)))
    }

    pub fn is_untouched(&mut self) -> Result<bool> {
        Ok(self.is_unwritten()? == Some(true) && !self.has_moved_sequence)
    }

    /// `url` is the one that it was opened with.
    pub fn diff_of_rows(
        &mut self,
        earlier: &Snapshot,
        url: &ServerUrl,
        detail: Detail,
    ) -> Result<Option<Diff>> {
        if self.is_unwritten()?.is_none() {
            return Ok(None);
        }
        let rows = self.client.query_typed(WRITTEN, &[]).map_err(failed(FAILED))?;
        let table =
            |row: &Row| WrittenTable { oid: row.get(0), pages: row.get::<_, i64>(1) as u64 };
        let written: Vec<_> = rows.iter().map(table).collect();
        Ok(earlier.compare_postgres_tables((&mut self.client, url), &written, detail)?)
    }
}

/// `last_told` is the sender and channel of the last `pg_notify`, which is heard twice if that
/// channel is listened on.
fn note(heard: &Notification, last_told: &mut Option<(i32, String)>, journal: &Journal) {
    let writer = journal.writer_of(heard.process_id() as u64);
    let told = last_told.take();
    if heard.channel() != CHANNEL {
        if told != Some((heard.process_id(), heard.channel().to_owned())) {
            let statement = format!("NOTIFY {}", heard.channel());
            journal.note_message(heard.channel(), heard.payload(), &statement, writer);
        }
        return;
    }
    let mut fields = heard.payload().splitn(4, SEPARATOR);
    let [what, name, payload, statement] = [(); 4].map(|()| fields.next().unwrap_or_default());
    let table = |edit| Subject::Table(audited_name(name), Some(edit));
    let subject = match what {
        "INSERT" => table(Edit::Added),
        "UPDATE" => table(Edit::Changed),
        "DELETE" | "TRUNCATE" => table(Edit::Removed),
        "NOTIFY" => {
            *last_told = Some((heard.process_id(), name.to_owned()));
            return journal.note_message(name, payload, statement, writer);
        }
        _ => Subject::Definition(audited_name(name)),
    };
    journal.note(subject, statement, writer);
}

fn audited_name(qualified: &str) -> String {
    qualified.strip_prefix("public.").unwrap_or(qualified).to_owned()
}
