//! The server lists only the tables and triggers that a login has privileges on, and says nothing
//! of the rest. So the audit makes sure that its privileges cover the whole database.

use mysql::Conn;
use mysql::prelude::Queryable;

use super::schema::SYSTEM_SCHEMAS;
use crate::audit::catalog::quote;
use crate::audit::error::{Error, ErrorKind, Result};

const NEEDED: [&str; 3] = ["SELECT", "SHOW VIEW", "TRIGGER"];
const NO_SUCH_TABLE: u16 = 1146;

/// A line of `SHOW GRANTS` about whole databases.
#[derive(Debug, PartialEq)]
struct Grant {
    /// MySQL's partial revoke, which takes one database out of a grant on all of them.
    is_revoke: bool,
    privileges: String,
    /// A name or a `LIKE` pattern. `None` stands for every database.
    database: Option<String>,
    holder: Holder,
}

/// Whom a grant is given to. MariaDB looks up the grants of each separately, and adds them up.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Holder {
    Login,
    Role,
    Public,
}

/// Fails unless the login sees all of the database. `None` stands for every database.
pub(super) fn check(connection: &mut Conn, database: Option<&str>) -> Result<()> {
    // Unlike the information schema, this includes what comes through roles. It may also hold a
    // password's hash, so no error quotes it.
    let lines = connection.query::<Vec<u8>, _>("SHOW GRANTS")?;
    let grants = lines.iter().filter_map(|line| Grant::parse(&String::from_utf8_lossy(line)));
    let naming = Naming::of(connection)?;
    let (mut global, mut matching) = (Vec::new(), Vec::new());
    for grant in grants {
        let Some(name) = &grant.database else {
            global.push(grant);
            continue;
        };
        let applies = match database {
            Some(database) => naming.matches(connection, name, database)?,
            None => grant.is_revoke && !SYSTEM_SCHEMAS.contains(&name.as_str()),
        };
        if applies && grant.is_revoke {
            let revoked = NEEDED.into_iter().filter(|needed| grant.names(needed));
            require(revoked, &quote(name, '`'), ", which a partial REVOKE took away")?;
        } else if applies {
            matching.push(grant);
        }
    }
    let target = database.map_or("*".to_owned(), |database| naming.exact(database));
    let missing = NEEDED.into_iter().filter(|needed| {
        !global.iter().any(|grant| grant.names(needed)) && !surely_give(&matching, needed)
    });
    let why = if matching.len() > 1 { ", since matching grants do not add up" } else { "" };
    require(missing, &target, why)?;
    match database {
        Some(database) if !may_select_anything(connection, database)? => {
            require(["SELECT"], &target, "")
        }
        _ => Ok(()),
    }
}

fn require<'a>(missing: impl IntoIterator<Item = &'a str>, target: &str, why: &str) -> Result<()> {
    let missing = Vec::from_iter(missing).join(", ");
    if missing.is_empty() {
        return Ok(());
    }
    let detail = format!("to see everything, the login needs {missing} on {target}.*{why}");
    Err(Error::new(ErrorKind::Denied, detail))
}

/// Of a holder's grants that match a database, the server uses one alone. That is the one without
/// a wildcard. Among patterns, servers differ, so each of them has to give the privilege.
fn surely_give(matching: &[Grant], privilege: &str) -> bool {
    [Holder::Login, Holder::Role, Holder::Public].into_iter().any(|holder| {
        let held = matching.iter().filter(|grant| grant.holder == holder);
        let (patterns, exact): (Vec<_>, Vec<_>) = held.partition(|grant| grant.has_wildcard());
        let gives = |grant: &&Grant| grant.names(privilege);
        if exact.is_empty() {
            !patterns.is_empty() && patterns.iter().all(gives)
        } else {
            exact.iter().any(gives)
        }
    })
}

/// A grant to the same user at another host, or to the anonymous user, can overrule the login's
/// own, and `SHOW GRANTS` omits it. So this asks for a table that does not exist: the server says
/// "no such table" only to a login that may read every table.
fn may_select_anything(connection: &mut Conn, database: &str) -> Result<bool> {
    let query = format!("SELECT 1 FROM {}.dry_test_no_such_table LIMIT 0", quote(database, '`'));
    match connection.query_drop(query) {
        Ok(()) => Ok(true),
        Err(mysql::Error::MySqlError(refusal)) if refusal.code == NO_SUCH_TABLE => Ok(true),
        Err(error) => match Error::from(error) {
            error if error.kind() == ErrorKind::Denied => Ok(false),
            error => Err(error),
        },
    }
}

/// How this server reads the name of a database in a grant.
struct Naming {
    /// With `partial_revokes` on, `%` and `_` are ordinary letters.
    has_wildcards: bool,
    ignores_case: bool,
}

impl Naming {
    fn of(connection: &mut Conn) -> Result<Self> {
        let query = "SELECT 1 /*!80016 - @@partial_revokes */, @@lower_case_table_names <> 0";
        let (has_wildcards, ignores_case) = connection.query_first(query)?.unwrap_or_default();
        Ok(Self { has_wildcards, ignores_case })
    }

    fn matches(&self, connection: &mut Conn, granted: &str, database: &str) -> Result<bool> {
        let [granted, database] = [granted, database]
            .map(|name| if self.ignores_case { name.to_lowercase() } else { name.to_owned() });
        if !self.has_wildcards {
            return Ok(granted == database);
        }
        Ok(connection.exec_first("SELECT BINARY ? LIKE ?", (database, granted))? == Some(true))
    }

    /// What to write in a grant on this database alone.
    fn exact(&self, database: &str) -> String {
        let escaped = database.replace('\\', r"\\").replace('_', r"\_").replace('%', r"\%");
        quote(if self.has_wildcards { &escaped } else { database }, '`')
    }
}

impl Grant {
    fn parse(line: &str) -> Option<Self> {
        let (verb, rest) = line.split_once(' ')?;
        let (privileges, target) = rest.split_once(" ON ")?;
        let (database, rest) = match target.strip_prefix('*') {
            Some(rest) => (None, rest),
            None => unquote(target).map(|(name, rest)| (Some(name), rest))?,
        };
        let grantee = rest.strip_prefix(".* TO ").or_else(|| rest.strip_prefix(".* FROM "))?;
        let holder = match unquote(grantee) {
            Some((_, rest)) if !rest.starts_with('@') => Holder::Role,
            None if grantee.starts_with("PUBLIC") => Holder::Public,
            _ => Holder::Login,
        };
        Some(Self { is_revoke: verb != "GRANT", privileges: privileges.into(), database, holder })
    }

    fn names(&self, privilege: &str) -> bool {
        self.privileges.split(", ").any(|held| held == privilege || held == "ALL PRIVILEGES")
    }

    fn has_wildcard(&self) -> bool {
        let pattern = self.database.as_deref().unwrap_or("%");
        pattern.replace(r"\\", "").replace(r"\_", "").replace(r"\%", "").contains(['_', '%'])
    }
}

/// The name in backticks at the start of `text`, and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut name, mut rest) = (String::new(), text.strip_prefix('`')?);
    loop {
        let (part, after) = rest.split_once('`')?;
        name.push_str(part);
        let Some(more) = after.strip_prefix('`') else { return Some((name, after)) };
        name.push('`');
        rest = more;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_read_back_and_a_table_is_no_database() {
        const PIECES: [&str; 8] = ["`", ".*", " TO ", " ON ", " FROM ", "@", "é", "a"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let name: String = (0..6).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            let quoted = quote(&name, '`');
            let grant = Grant::parse(&format!("REVOKE SELECT ON {quoted}.* FROM {quoted}@`%`"));
            let expected = Grant {
                is_revoke: true,
                privileges: "SELECT".into(),
                database: Some(name),
                holder: Holder::Login,
            };
            assert_eq!(grant, Some(expected));
            assert_eq!(Grant::parse(&format!("GRANT SELECT ON `a`.{quoted} TO `b`@`%`")), None);
        }
    }
}
