//! The log of writes, from `MONITOR`. It lists a command when it runs: so one of a transaction only
//! at `EXEC`, and those of a script one by one.
//!
//! A write counts even if it finds nothing to change here, where the real keys are not.

use std::sync::Arc;

use crate::config::ServerUrl;
use crate::model::audit::Extent;
use crate::model::{Journal, Subject, Writer};
use crate::resp::{Client, Commands, Error, Kind, Monitored, Words, number, session_of, table_of};

/// How many writes share a round trip, in which the server names their keys.
const BATCH: usize = 200;
const MARK: &str = "dry-test has read up to here";

pub(super) struct Log {
    monitor: Client,
    url: ServerUrl,
    journal: Arc<Journal>,
    /// Who sent the latest script.
    script_by: u64,
}

struct Write {
    database: u32,
    words: Words,
    statement: String,
    writer: Writer,
}

impl Log {
    pub fn start(url: &ServerUrl, journal: Arc<Journal>) -> Result<Self, Error> {
        let mut monitor = Client::connect(url)?;
        monitor.call(&["CLIENT", "SETNAME", super::OWN_NAME])?;
        monitor.call(&["MONITOR"])?;
        Ok(Self { monitor, url: url.clone(), journal, script_by: 0 })
    }

    /// Notes every write so far in the journal.
    pub fn read(&mut self, control: &mut Client) -> Result<(), Error> {
        let commands = Commands::of(&self.url)?;
        control.call(&["ECHO", MARK])?;
        let (end, mut writes) = (format!("\"ECHO\" \"{MARK}\""), Vec::new());
        loop {
            let line = self.monitor.receive()?.into_bytes()?;
            let line = Monitored::parse(&line).ok_or(Error::Malformed)?;
            if line.command == end.as_bytes() {
                return self.note_writes(&mut writes, control, &commands);
            }
            if commands.kind_by_name(&line.name()) != Kind::Read {
                writes.extend(self.take(&line, &commands)?);
            }
            if writes.len() == BATCH {
                self.note_writes(&mut writes, control, &commands)?;
            }
        }
    }

    /// Gives a write whose keys the server has yet to name.
    fn take(&mut self, line: &Monitored, commands: &Commands) -> Result<Option<Write>, Error> {
        let words = line.words().ok_or(Error::Malformed)?;
        let session = if line.is_in_script { self.script_by } else { session_of(&words) };
        let place = if line.is_in_script { " (in a script)" } else { "" };
        let (statement, writer) =
            (commands.statement(&words) + place, self.journal.writer_of(session));
        let text = String::from_utf8_lossy;
        match (commands.kind_of(&words), &words[..]) {
            (Kind::Read | Kind::ReadByOptions, _) => {}
            (Kind::Script, _) => self.script_by = session,
            (Kind::Publish, [_, channel, payload]) => {
                self.journal.note_message(&text(channel), &text(payload), &statement, writer);
            }
            (Kind::Write, [name, ..]) if name.eq_ignore_ascii_case(b"function") => {
                self.journal.note(Subject::Definition("functions".into()), &statement, writer);
            }
            (Kind::Write, _) => {
                return Ok(Some(Write { database: line.database, words, statement, writer }));
            }
            // Only a script gets such a command past the relay.
            _ => self.journal.note(any_table(), &statement, writer),
        }
        Ok(None)
    }

    fn note_writes(
        &self,
        writes: &mut Vec<Write>,
        control: &mut Client,
        commands: &Commands,
    ) -> Result<(), Error> {
        for write in &*writes {
            let question = ["COMMAND", "GETKEYSANDFLAGS"].map(str::as_bytes).into_iter();
            control
                .send(&question.chain(write.words.iter().map(Vec::as_slice)).collect::<Vec<_>>());
        }
        for Write { database, words, statement, writer } in writes.drain(..) {
            let mut subjects = Vec::new();
            // The server's reply is an error for a command without keys, such as `FLUSHALL`.
            for key in control.receive()?.into_list().unwrap_or_default() {
                let [name, flags] = key.into_array()?;
                let name = name.into_bytes()?;
                if !flags.into_strings()?.iter().any(|flag| flag == b"RO") {
                    let databases = written_databases(&commands.name_of(&words), &words, database);
                    let table = |number| table_of(Some(number).filter(|&it| it != 0), &name);
                    subjects
                        .extend(databases.into_iter().map(|it| Subject::Table(table(it), None)));
                }
            }
            if subjects.is_empty() {
                subjects.push(any_table());
            }
            for subject in subjects {
                self.journal.note(subject, &statement, writer.clone());
            }
        }
        Ok(())
    }
}

fn any_table() -> Subject {
    Subject::Table(Extent::ANY_TABLE.into(), None)
}

/// Two commands reach beyond the database that is selected.
fn written_databases(name: &str, words: &[Vec<u8>], selected: u32) -> Vec<u32> {
    match name {
        "move" => [selected].into_iter().chain(words.get(2).and_then(|it| number(it))).collect(),
        "copy" => {
            let option = words.windows(2).skip(3).find(|pair| pair[0].eq_ignore_ascii_case(b"db"));
            vec![option.and_then(|pair| number(&pair[1])).unwrap_or(selected)]
        }
        _ => vec![selected],
    }
}
