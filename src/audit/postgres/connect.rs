//! Logging in, and what the server's refusals mean.

use std::error::Error as _;

use postgres::config::{ChannelBinding, SslMode};
use postgres::error::SqlState;
use postgres::{Client, Config, IsolationLevel, NoTls, Transaction};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::audit::catalog::quote;
use crate::audit::error::{Error, ErrorKind, Result};
use crate::config::{ServerUrl, TlsMode};

pub(crate) fn connect(url: &ServerUrl) -> Result<Client> {
    let mut config = Config::new();
    config.host(&url.host).port(url.port).application_name("dry-test audit");
    config.connect_timeout(url.connect_timeout);
    url.user.as_ref().map(|user| config.user(user));
    url.password.as_ref().map(|password| config.password(password));
    url.database.as_ref().map(|database| config.dbname(database));
    url.options.as_ref().map(|options| config.options(options));
    if url.requires_channel_binding {
        config.channel_binding(ChannelBinding::Require);
    }
    config.ssl_mode(match url.tls {
        TlsMode::Disable => SslMode::Disable,
        TlsMode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    let tls = url.tls_config().map_err(|error| Error::new(ErrorKind::Configuration, error))?;
    let connected = config.connect(MakeRustlsConnect::new(tls)).or_else(|first| {
        let has_no_rule = |error: &postgres::Error| {
            error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        };
        let tls_failed = first.to_string().contains("TLS handshake");
        if url.tls != TlsMode::Prefer || !(has_no_rule(&first) || tls_failed) {
            return Err(first);
        }
        // pg_hba.conf may admit this login only without TLS.
        let plain = config.ssl_mode(SslMode::Disable).connect(NoTls);
        plain.map_err(|second| if has_no_rule(&second) { first } else { second })
    });
    connected.map_err(|error| {
        if error.as_db_error().is_some() {
            return error.into();
        }
        let detail = with_cause(&error);
        let kind = if detail.contains("password missing") {
            ErrorKind::LoginRefused
        } else {
            ErrorKind::Unreachable
        };
        Error::new(kind, detail)
    })
}

/// A read-only transaction that sees one moment: now, or one that another has exported.
pub(super) fn begin<'a>(client: &'a mut Client, moment: Option<&str>) -> Result<Transaction<'a>> {
    let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let mut transaction = builder.read_only(true).start()?;
    if let Some(moment) = moment {
        transaction.batch_execute(&format!("SET TRANSACTION SNAPSHOT {}", quote(moment, '\'')))?;
    }
    transaction.batch_execute(include_str!("settings.sql"))?;
    Ok(transaction)
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            return Self::new(ErrorKind::Other, with_cause(&error));
        };
        let kind = match refusal.code().code() {
            "28000" | "28P01" => ErrorKind::LoginRefused,
            "3D000" => ErrorKind::Missing,
            "42501" => ErrorKind::Denied,
            "55P03" => ErrorKind::Locked,
            "XX001" | "XX002" => ErrorKind::Corrupt,
            _ => ErrorKind::Other,
        };
        // Not its detail, which may quote a row.
        Self::new(kind, refusal.message())
    }
}

fn with_cause(error: &postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}
