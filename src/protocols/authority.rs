//! Certificates for any host, from an authority whose key exists only in this process.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    DnValue, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::NoServerSessionStorage;

use super::Sinks;
use crate::lock;

const MOST_CACHED: usize = 1_000;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A host, the protocols that ALPN offers, and whether the chain leads to the stand-in root.
type ConfigKey = (String, Vec<&'static str>, bool);

/// The public root whose key the guard replaces where a program has it built in. Its key is P-256,
/// as ours are, and it is valid until 2040.
const REPLACED_ROOT: [(DnType, &str); 3] = [
    (DnType::CountryName, "US"),
    (DnType::OrganizationName, "Amazon"),
    (DnType::CommonName, "Amazon Root CA 3"),
];

/// A point of P-256. A key of any other length would overwrite its neighbours.
pub(crate) type RootKey = [u8; 65];

/// It is kept as text, or the guard would find it in every test binary.
pub(crate) fn replaced_root_key() -> RootKey {
    let text =
        "BCmXp8ZBf8ANm+gBG1bG8lKlui2yEujSLtf6ycXYqm0fc4E7O5hrOXwzpcVOho6AF2hiRVd9RFgdszflZwjrZt4=";
    STANDARD.decode(text).ok().and_then(|key| key.try_into().ok()).expect("it is such a key")
}

impl Sinks {
    pub fn authority_pem(&self) -> io::Result<String> {
        self.context.shared.authority_pem()
    }

    pub fn authority_der(&self) -> io::Result<&[u8]> {
        Ok(self.context.shared.authority.get()?.issuer.der())
    }

    /// What takes the place of [`replaced_root_key`].
    pub fn stand_in_root_key(&self) -> io::Result<RootKey> {
        let key = self.context.shared.authority.get()?.issuer.key();
        key.public_key_raw().try_into().map_err(io::Error::other)
    }

    /// From now on, each chain of certificates also leads to that key.
    pub fn offer_stand_in_root(&self) {
        self.context.offers_stand_in_root.store(true, Ordering::Release);
    }
}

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
        let issuer = CertifiedIssuer::self_signed(authority_params()?, new_key()?)?;
        Ok(Self { issuer, host_key: new_key()?, configs: Mutex::default() })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// The authority's certificate once more, but issued under the name of the replaced root.
    fn cross_certificate(&self) -> Result<Certificate, rcgen::Error> {
        let mut root = CertificateParams::default();
        root.distinguished_name = DistinguishedName::new();
        for (part, name) in REPLACED_ROOT {
            // Names are compared byte for byte, with their encoding.
            root.distinguished_name.push(part, DnValue::PrintableString(name.try_into()?));
        }
        let key = self.issuer.key();
        authority_params()?.signed_by(key, &Issuer::new(root, key))
    }

    pub fn config(
        &self,
        host: &str,
        alpn: Vec<&'static str>,
        is_crossed: bool,
    ) -> io::Result<Arc<ServerConfig>> {
        let key = (host.trim_matches(['[', ']']).to_owned(), alpn, is_crossed);
        if let Some(config) = lock(&self.configs).get(&key) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.new_config(&key).map_err(io::Error::other)?);
        let mut configs = lock(&self.configs);
        if configs.len() >= MOST_CACHED {
            configs.clear();
        }
        configs.insert(key, config.clone());
        Ok(config)
    }

    fn new_config(
        &self,
        (host, alpn, is_crossed): &ConfigKey,
    ) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let mut params = params("dry-test sink", vec![host.into()])?;
        // The default serial number comes from the key, which all hosts share.
        params.serial_number = Some(now().as_nanos().to_be_bytes().to_vec().into());
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let mut chain = vec![params.signed_by(&self.host_key, &self.issuer)?.into()];
        if *is_crossed {
            chain.push(self.cross_certificate()?.into());
        }
        let key = PrivatePkcs8KeyDer::from(self.host_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key.into())?;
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

fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn authority_params() -> Result<CertificateParams, rcgen::Error> {
    let mut params = params("dry-test authority for one run", Vec::new())?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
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
