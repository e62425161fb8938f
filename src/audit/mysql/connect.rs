//! Logging in, and what the server's refusals mean.

use mysql::prelude::Queryable;
use mysql::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts};
use rustls::crypto::{CryptoProvider, ring};

use crate::audit::error::{Error, ErrorKind, Result};
use crate::config::{Endpoint, ServerUrl, TlsMode};

/// Values come exactly and alike in both passes, and no limit of the account's cuts them short.
const SETTINGS: &str = "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', \
    sql_mode = '', sql_quote_show_create = 1, sql_select_limit = 18446744073709551615, \
    lock_wait_timeout = 5 \
    /*!80003 , information_schema_stats_expiry = 0, max_execution_time = 0 */ \
    /*M! , max_statement_time = 0 */";

/// A connection in a read-only transaction that sees one moment.
pub(super) fn begin(url: &ServerUrl) -> Result<Conn> {
    let mut connection = connect(url)?;
    connection.query_drop(SETTINGS)?;
    connection.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
    connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
    Ok(connection)
}

pub(crate) fn connect(url: &ServerUrl) -> Result<Conn> {
    log_in(url).map_err(|error| match error {
        mysql::Error::MySqlError(_) => error.into(),
        other => Error::new(ErrorKind::Unreachable, other),
    })
}

fn log_in(url: &ServerUrl) -> mysql::Result<Conn> {
    let options = OptsBuilder::new()
        .user(url.user.as_ref())
        .pass(url.password.as_ref())
        .db_name(url.database.as_ref())
        .prefer_socket(false)
        .tcp_connect_timeout(Some(url.connect_timeout));
    if let Endpoint::Unix(_) = url.endpoint() {
        return Conn::new(options.socket(Some(&url.host)));
    }
    let host = if url.host.contains(':') { format!("[{}]", url.host) } else { url.host.clone() };
    let options = options.ip_or_hostname(Some(host)).tcp_port(url.port);
    if url.tls == TlsMode::Disable {
        return Conn::new(options);
    }
    // The client takes the process's provider, and panics if two are built in and none is chosen.
    if CryptoProvider::get_default().is_none() {
        #[allow(deprecated, reason = "the sinks' TLS is built on ring already")]
        let _ = ring::default_provider().install_default();
    }
    let tls = SslOpts::default()
        .with_root_cert_path(url.root_certificate.clone())
        .with_client_identity(
            url.identity.clone().map(|[chain, key]| ClientIdentity::new(chain, key)),
        )
        .with_danger_accept_invalid_certs(url.tls < TlsMode::VerifyCa)
        .with_danger_skip_domain_validation(url.tls < TlsMode::VerifyFull);
    match Conn::new(options.clone().ssl_opts(tls)) {
        Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
            if url.tls == TlsMode::Prefer =>
        {
            Conn::new(options)
        }
        outcome => outcome,
    }
}

impl From<mysql::Error> for Error {
    fn from(error: mysql::Error) -> Self {
        let refusal = match error {
            mysql::Error::MySqlError(refusal) => refusal,
            // These would quote a row.
            mysql::Error::FromValueError(_) | mysql::Error::FromRowError(_) => {
                return Self::new(ErrorKind::Other, "the server's answer has an unexpected form");
            }
            other => return Self::new(ErrorKind::Other, other),
        };
        let kind = match refusal.code {
            1045 | 1130 | 1698 | 3118 | 4151 => ErrorKind::LoginRefused,
            1049 => ErrorKind::Missing,
            1044 | 1142 | 1143 | 1227 => ErrorKind::Denied,
            1205 => ErrorKind::Locked,
            126 | 130 | 144 | 145 | 1033 | 1034 | 1194 | 1195 | 1712 | 1877 => ErrorKind::Corrupt,
            _ => ErrorKind::Other,
        };
        Self::new(kind, refusal.message)
    }
}
