//! Foreign servers, user mappings and subscriptions, whose definitions hold passwords.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use postgres::types::Type;
use postgres::{Row, Transaction};

use crate::audit::Context;
use crate::audit::error::{Error, ErrorKind, Result};

const DIGEST: &str = concat!(include_str!("../common.sql"), include_str!("digest.sql"));

/// A catalog that not every login may read.
struct Private {
    kind: &'static str,
    /// Any login may ask this.
    has_rows: &'static str,
    rows: &'static str,
}

const PRIVATE: [Private; 2] = [
    Private {
        kind: "user mappings",
        has_rows: "SELECT EXISTS (SELECT FROM pg_user_mappings)",
        rows: include_str!("mappings.sql"),
    },
    Private {
        kind: "subscriptions",
        has_rows: "SELECT EXISTS (SELECT FROM pg_subscription JOIN pg_database d ON d.oid = subdbid \
                   WHERE datname = current_database())",
        rows: include_str!("subscriptions.sql"),
    },
];

/// Never shown, so that nobody can try passwords against a digest in a report.
static SALT: LazyLock<String> = LazyLock::new(|| {
    let random = RandomState::new();
    format!("{:x}{:x}", random.hash_one(0), random.hash_one(1))
});

/// Each row is a kind, a name and a definition.
pub(super) fn read(transaction: &mut Transaction<'_>, context: &Context) -> Result<Vec<Row>> {
    let mut rows = digested(transaction, include_str!("foreign.sql"), context)?;
    for catalog in PRIVATE {
        if transaction.query_typed_one(catalog.has_rows, &[])?.try_get(0)? {
            rows.extend(digested(transaction, catalog.rows, context).map_err(|error| {
                if error.kind() != ErrorKind::Denied {
                    return error;
                }
                let detail = format!("{}: the audit's role needs pg_read_all_data", catalog.kind);
                Error::new(ErrorKind::Denied, detail)
            })?);
        }
    }
    Ok(rows)
}

fn digested(transaction: &mut Transaction<'_>, rows: &str, context: &Context) -> Result<Vec<Row>> {
    // Several processes compare with one snapshot of a template, and no report shows its definitions.
    let salt = if context.is_copy { "" } else { &SALT };
    let parameters = [(&context.left_out as _, Type::TEXT_ARRAY), (&salt as _, Type::TEXT)];
    Ok(transaction.query_typed(&DIGEST.replace("{rows}", rows), &parameters)?)
}
