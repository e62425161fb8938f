//! Large objects, which lie outside every table.

use postgres::{Row, Transaction};

use crate::audit::Context;
use crate::audit::error::{Error, Result};

const NAME: &str = "pg_largeobject";
/// `pg_read_all_data` opens the catalog that holds their pages, but not the objects themselves.
const FROM_PAGES: &str = "(SELECT string_agg(int4send(pageno) || sha256(data), '' ORDER BY pageno) \
    FROM pg_largeobject WHERE loid = m.oid)";

/// The kind, name and definition of each.
pub(super) fn read(transaction: &mut Transaction<'_>, context: &Context) -> Result<Vec<Row>> {
    if context.left_out.iter().any(|name| name == NAME) {
        return Ok(Vec::new());
    }
    let may_read = "SELECT has_table_privilege('pg_largeobject', 'SELECT')";
    let may_read = transaction.query_typed_one(may_read, &[])?.try_get(0)?;
    let query = format!(
        "SELECT 'large object', oid::text, concat_ws(' ', encode(sha256({}), 'hex'), \
         lomowner::regrole, lomacl) FROM pg_largeobject_metadata m",
        if may_read { FROM_PAGES } else { "lo_get(oid)" }
    );
    let advice = format!("large objects need pg_read_all_data, or {NAME} in `leave_out`");
    transaction.query_typed(&query, &[]).map_err(|error| Error::from(error).within(advice))
}
