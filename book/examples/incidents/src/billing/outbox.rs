//! The table of mails that wait for the worker.

use dry_test::mode::Record;
use rusqlite::{Connection, OpenFlags, Row};

use super::Change;
use crate::{Result, deployment};

/// A mail that waits.
pub struct Notice {
    id: i64,
    /// The customer's address.
    pub to: String,
    /// The mail's text.
    pub text: String,
}

impl Record for Notice {
    fn describe(&self) -> String {
        format!("mail {}: {}", self.to, self.text)
    }
}

/// A connection to `outbox.db`.
pub struct Outbox(Connection);

impl Outbox {
    /// Makes the table.
    pub const SCHEMA: &str = "CREATE TABLE outbox (id INTEGER PRIMARY KEY, recipient, text)";

    /// A connection that can write.
    pub fn open() -> Result<Self> {
        Self::open_with(OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    /// A connection that cannot.
    pub fn open_read_only() -> Result<Self> {
        Self::open_with(OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    fn open_with(flags: OpenFlags) -> Result<Self> {
        Ok(Self(Connection::open_with_flags(deployment::path("outbox.db")?, flags)?))
    }

    /// Queues the notice of a change.
    pub fn queue(&self, change: &Change) -> Result<()> {
        let text = format!("You are now on the {} plan.", change.plan);
        self.0.execute("INSERT INTO outbox VALUES (NULL, ?, ?)", [&change.email, &text])?;
        Ok(())
    }

    /// The mails that wait, oldest first.
    pub fn waiting(&self) -> Result<Vec<Notice>> {
        let notice = |row: &Row| Ok(Notice { id: row.get(0)?, to: row.get(1)?, text: row.get(2)? });
        let mut query = self.0.prepare("SELECT id, recipient, text FROM outbox ORDER BY id")?;
        Ok(query.query_map([], notice)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Forgets a mail that was sent.
    pub fn remove(&self, notice: &Notice) -> Result<()> {
        self.0.execute("DELETE FROM outbox WHERE id = ?", [notice.id])?;
        Ok(())
    }
}
