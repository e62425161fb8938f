//! Certificates for any host, from an authority whose key exists only in this process.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::NoServerSessionStorage;

use crate::lock;

const MOST_CACHED: usize = 1_000;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A host, and the protocols that ALPN offers.
type ConfigKey = (String, Vec<&'static str>);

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
    configs: Mutex<HashMap<ConfigKey, Arc<ServerConfig>>>,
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

    pub fn config(&self, host: &str, alpn: Vec<&'static str>) -> io::Result<Arc<ServerConfig>> {
        let key = (host.trim_matches(['[', ']']).to_owned(), alpn);
        if let Some(config) = lock(&self.configs).get(&key) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.new_config(&key.0, &key.1).map_err(io::Error::other)?);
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
        alpn: &[&str],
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
        config.alpn_protocols = alpn.iter().map(|&name| name.into()).collect();
        Ok(config)
    }
}

/// The process-wide default is not used, because the code under test may have changed it.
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
