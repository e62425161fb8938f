//! Logging in, and what the server's refusals mean.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use postgres::config::SslMode;
use postgres::{Client, Config, IsolationLevel, Transaction};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::audit::catalog::quote;
use crate::audit::error::{Error, ErrorKind, Result};
use crate::config::{Endpoint, ServerUrl, TlsMode};

pub(super) fn connect(url: &ServerUrl) -> Result<Client> {
    let mut config = Config::new();
    config.host(&url.host).port(url.port).application_name("dry-test audit");
    config.connect_timeout(Duration::from_secs(10));
    url.user.as_ref().map(|user| config.user(user));
    url.password.as_ref().map(|password| config.password(password));
    url.database.as_ref().map(|database| config.dbname(database));
    config.ssl_mode(match (url.endpoint(), url.tls) {
        (Endpoint::Unix(_), _) | (_, TlsMode::Disable) => SslMode::Disable,
        (_, TlsMode::Prefer) => SslMode::Prefer,
        (_, TlsMode::Require | TlsMode::VerifyFull) => SslMode::Require,
    });
    config.connect(MakeRustlsConnect::new(tls(url)?)).map_err(|error| {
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

#[allow(deprecated, reason = "the sinks' TLS is built on ring already")]
fn tls(url: &ServerUrl) -> Result<ClientConfig> {
    let provider = Arc::new(crypto::ring::default_provider());
    let any_certificate = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Other, error))?;
    if url.tls != TlsMode::VerifyFull {
        return Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(any_certificate)
            .with_no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &url.root_certificate {
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| Error::new(ErrorKind::Configuration, error).within(path.display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// `prefer` and `require` encrypt without asking who answers, as they do in libpq.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

type Verified<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verified<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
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
