//! Looks into the views and stored programs that a statement uses. They run with their definer's
//! privileges, and can hold whatever a read-only transaction lets through.

use std::collections::{BTreeSet, HashMap};

use super::link::{Link, Result};
use super::sql::quoted;
use super::sql::reads::{Body, Danger, Mention};

const ROUTINES: &str =
    "SELECT routine_name, routine_type, routine_schema FROM information_schema.routines";
/// A view is harmless where there is no function for it to call.
const VIEWS: &str = "SELECT table_name, 'VIEW', table_schema FROM information_schema.views \
    WHERE table_schema <> 'sys'";
/// Functions from libraries, of which nothing is known. Each server lacks or hides some of this.
const LOADED: [&str; 2] = [
    "SELECT name, 'LOADED', '' FROM mysql.func",
    "SELECT udf_name, 'LOADED', '' FROM performance_schema.user_defined_functions",
];
const GONE: [u16; 3] = [1049, 1146, 1305];

struct Stored {
    kind: String,
    sql_name: String,
    /// Read when it is first used.
    body: Option<Body>,
}

/// By name in lower case, whatever their database.
#[derive(Default)]
pub(super) struct Routines(HashMap<String, Vec<Stored>>);

impl Routines {
    pub async fn list(link: &mut Link<'_>) -> Result<Self> {
        // The server may have a limit of its own.
        let whole = |query| format!("{query} LIMIT {}", u64::MAX);
        let mut rows = link.insist_on_query(whole(ROUTINES)).await?;
        for query in LOADED {
            rows.extend(link.query(whole(query)).await?.unwrap_or_default());
        }
        let may_be_in_view = |row: &Vec<Vec<u8>>| matches!(&row[..], [_, kind, schema] if kind != b"PROCEDURE" && schema != b"sys");
        if rows.iter().any(may_be_in_view) {
            rows.extend(link.insist_on_query(whole(VIEWS)).await?);
        }
        let mut routines = Self::default();
        for row in rows {
            let row: Vec<_> = row.iter().map(|field| String::from_utf8_lossy(field)).collect();
            let [name, kind, schema] = &row[..] else { continue };
            let sql_name = format!("{}.{}", quoted(schema), quoted(name));
            let stored = Stored { kind: kind.to_string(), sql_name, body: None };
            routines.0.entry(name.to_lowercase()).or_default().push(stored);
        }
        Ok(routines)
    }

    /// Why a statement that mentions these names must not run, if there is a reason.
    pub async fn objection(
        &mut self,
        link: &mut Link<'_>,
        mut seen: BTreeSet<Mention>,
    ) -> Result<Option<String>> {
        let mut waiting: Vec<_> = seen.iter().cloned().collect();
        let (mut writer, mut hides_errors) = (None, false);
        while let Some((name, is_called)) = waiting.pop() {
            for stored in self.0.get_mut(&name).into_iter().flatten() {
                if !is_called && matches!(&*stored.kind, "PROCEDURE" | "FUNCTION" | "LOADED") {
                    continue;
                }
                let body = match stored.body.take() {
                    Some(body) => body,
                    None => stored.read(link).await?,
                };
                let body = stored.body.insert(body);
                if let Some(danger) = body.danger {
                    return Ok(Some(format!("it uses {name}, and {danger}")));
                }
                hides_errors |= body.hides_errors;
                writer = writer.or(body.may_write.then(|| name.clone()));
                waiting.extend(body.mentions.iter().filter(|&it| seen.insert(it.clone())).cloned());
            }
        }
        let hidden = writer.filter(|_| hides_errors);
        Ok(hidden.map(|name| format!("it uses {name}, which may write and hide the error")))
    }
}

impl Stored {
    async fn read(&self, link: &mut Link<'_>) -> Result<Body> {
        let unknown = Body { danger: Some(Danger::Hidden), ..Body::default() };
        if self.kind == "LOADED" || self.sql_name.contains(char::REPLACEMENT_CHARACTER) {
            return Ok(unknown);
        }
        let rows = match link.query(format!("SHOW CREATE {} {}", self.kind, self.sql_name)).await? {
            Ok(rows) => rows,
            Err(refusal) if GONE.contains(&refusal.code) => return Ok(Body::default()),
            Err(_) => return Ok(unknown),
        };
        let (mode, text) = match rows.first().map(Vec::as_slice) {
            Some([_, text, ..]) if self.kind == "VIEW" => (&[][..], text),
            // It is NULL for a login that may run it but not read it.
            Some([_, mode, text, ..]) if !text.is_empty() => (&mode[..], text),
            _ => return Ok(unknown),
        };
        let dialect = link.dialect.with_sql_mode(&String::from_utf8_lossy(mode));
        // Its first words, such as CREATE, say nothing about what it does.
        Ok(Body::of(&dialect.tokens(text).skip(2).collect::<Vec<_>>()))
    }
}
