//! TLS for any host, from an authority whose key exists only in this process.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{Acceptor, NoServerSessionStorage};
use rustls::{AlertDescription, ServerConfig};
use tokio_rustls::LazyConfigAcceptor;

use super::connection::{Connection, Endpoint};
use super::lock;
use super::socket::Socket;
use crate::model::Action;

const MOST_CACHED: usize = 1_000;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub(super) struct LazyAuthority(OnceLock<Result<Authority, rcgen::Error>>);

impl LazyAuthority {
    pub fn get(&self) -> io::Result<&Authority> {
        self.0
            .get_or_init(Authority::new)
            .as_ref()
            .map_err(|error| io::Error::other(error.to_string()))
    }
}

pub(super) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// One key serves every host.
    host_key: KeyPair,
    /// By host, and by whether it is for HTTP.
    configs: Mutex<HashMap<(String, bool), Arc<ServerConfig>>>,
}

impl Authority {
    fn new() -> Result<Self, rcgen::Error> {
        let mut params = params("dry-test authority for one run", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, host_key: KeyPair::generate()?, configs: Mutex::default() })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    fn config(&self, host: &str, is_http: bool) -> io::Result<Arc<ServerConfig>> {
        let key = (host.trim_matches(['[', ']']).to_owned(), is_http);
        if let Some(config) = lock(&self.configs).get(&key) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.new_config(&key.0, is_http).map_err(io::Error::other)?);
        let mut configs = lock(&self.configs);
        if configs.len() >= MOST_CACHED {
            configs.clear();
        }
        configs.insert(key, config.clone());
        Ok(config)
    }

    fn new_config(
        &self,
        host: &str,
        is_http: bool,
    ) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let mut params = params("dry-test sink", vec![host.into()])?;
        // The default serial number comes from the key, which all hosts share.
        params.serial_number = Some(now().as_nanos().to_be_bytes().to_vec().into());
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&self.host_key, &self.issuer)?;
        let key = PrivatePkcs8KeyDer::from(self.host_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())?;
        // Nothing may carry over from one test to the next.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        if is_http {
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
        }
        Ok(config)
    }
}

/// Named outright, because the code under test may have chosen another default.
#[allow(deprecated, reason = "loopback needs no post-quantum keys, and ring builds faster")]
pub(super) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Short-lived, since Apple's verifier refuses certificates that last for years.
fn params(common_name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = rcgen::date_time_ymd(1970, 1, 1) + now();
    (params.not_before, params.not_after) = (now - DAY, now + 30 * DAY);
    Ok(params)
}

pub(super) async fn accept(
    socket: Socket,
    connection: &Arc<Connection>,
    is_http: bool,
) -> Option<Socket> {
    let error = match handshake(socket, connection, is_http).await {
        Ok(socket) => {
            connection.understood();
            return Some(socket);
        }
        Err(error) => error,
    };
    if is_distrust(&error) {
        connection
            .report_as(Action::UntrustedCertificate { host: connection.endpoint().host.clone() });
    } else if error.kind() == io::ErrorKind::UnexpectedEof
        && is_http
        && connection.secured.get().is_some()
    {
        // Pools abandon a handshake when another connection comes free first.
        connection.understood();
    } else {
        connection.report(&format!("the TLS handshake failed: {error}"));
    }
    None
}

async fn handshake(
    socket: Socket,
    connection: &Arc<Connection>,
    is_http: bool,
) -> io::Result<Socket> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
    let dialled = connection.endpoint().clone();
    let named = start.client_hello().server_name().map(|name| Endpoint::named(name, dialled.port));
    let endpoint = connection.secured.get_or_init(|| named.unwrap_or(dialled));
    let config = connection.sinks.shared.authority.get()?.config(&endpoint.host, is_http)?;
    Ok(Socket::new(Box::new(start.into_stream(config).await?), connection.clone()))
}

fn is_distrust(error: &io::Error) -> bool {
    use AlertDescription::{BadCertificate, CertificateUnknown, DecryptError, UnknownCA};
    matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(
            rustls::Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown | DecryptError)
                // OpenSSL sends its alert in the clear, where TLS 1.3 wants it encrypted.
                | rustls::Error::DecryptError
        )
    )
}
