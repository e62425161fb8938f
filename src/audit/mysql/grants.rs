//! The server lists only the tables and triggers that a login has privileges on, and says nothing
//! of the rest. So the audit makes sure that its privileges cover the whole database.

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::audit::catalog::quote;
use crate::audit::error::{Error, ErrorKind, Result};

const NEEDED: [&str; 3] = ["SELECT", "SHOW VIEW", "TRIGGER"];

/// `None` stands for every database.
pub(super) fn check(connection: &mut Conn, database: Option<&str>) -> Result<()> {
    let mut missing = NEEDED.to_vec();
    // Unlike the information schema, this includes what comes through roles. It may also hold a
    // password's hash, so no error quotes it.
    for line in connection.query::<Vec<u8>, _>("SHOW GRANTS")? {
        let line = String::from_utf8_lossy(&line);
        let Some((privileges, target)) =
            line.strip_prefix("GRANT ").and_then(|rest| rest.split_once(" ON "))
        else {
            continue;
        };
        let pattern = target.strip_prefix('`').and_then(|rest| rest.split_once("`.* TO "));
        let applies = match (pattern, database) {
            (Some((pattern, _)), Some(database)) => {
                let query = "SELECT BINARY ? LIKE ?";
                connection.exec_first(query, (database, pattern.replace("``", "`")))? == Some(true)
            }
            _ => target.starts_with("*.* TO "),
        };
        if applies {
            missing.retain(|needed| {
                !privileges.split(", ").any(|held| held == *needed || held == "ALL PRIVILEGES")
            });
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let target = database.map_or("*".to_owned(), |database| quote(database, '`'));
    let detail = format!("to see everything, the login needs {} on {target}.*", missing.join(", "));
    Err(Error::new(ErrorKind::Denied, detail))
}
