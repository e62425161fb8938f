//! TLS to a database server, for the audit and the relays alike.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client, server,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::certificate::Certificate;
use super::url::{ServerUrl, TlsMode};

impl ServerUrl {
    /// Checks as much as the URL's mode asks for. Whether to use TLS at all is up to the caller.
    pub fn tls_config(&self) -> io::Result<ClientConfig> {
        #[allow(deprecated, reason = "the sinks' TLS is built on ring already")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier::new(self, provider.signature_verification_algorithms)?;
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some([chain, key]) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_file(key).map_err(unreadable(key))?;
        let key = provider.key_provider.load_private_key(key).map_err(io::Error::other)?;
        // `with_client_auth_cert` would refuse a certificate of version 1.
        let identity = SingleCertAndKey::from(CertifiedKey::new(read_certificates(chain)?, key));
        Ok(builder.with_client_cert_resolver(Arc::new(identity)))
    }

    /// Shakes hands on `stream`, once the protocol has agreed on TLS.
    #[allow(dead_code)]
    pub async fn start_tls<S>(&self, stream: S) -> io::Result<TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(self.tls_config()?)).connect(name, stream).await
    }
}

fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    all.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(unreadable(path))
}

fn unreadable(path: &Path) -> impl Fn(pem::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

/// Accepts what libpq accepts. `prefer` and `require` encrypt without asking who answers.
#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    roots: RootCertStore,
    /// The roots, if the user named them. Only those may vouch for a home-made certificate.
    own_roots: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(url: &ServerUrl, algorithms: WebPkiSupportedAlgorithms) -> io::Result<Self> {
        let (mut roots, mut own_roots) = (RootCertStore::empty(), Vec::new());
        if url.tls >= TlsMode::VerifyCa {
            roots.add_parsable_certificates(match &url.root_certificate {
                Some(path) => {
                    own_roots = read_certificates(path)?;
                    own_roots.clone()
                }
                None => rustls_native_certs::load_native_certs().certs,
            });
        }
        Ok(Self { mode: url.tls, roots, own_roots, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.mode < TlsMode::VerifyCa {
            return Ok(ServerCertVerified::assertion());
        }
        let (certificate, all) = (Certificate::parse(der)?, self.algorithms.all);
        let parsed = server::ParsedCertificate::try_from(der);
        let is_root = self.own_roots.contains(der);
        if is_root || certificate.is_version_1() {
            certificate.check_dates(now)?;
            if !is_root && !certificate.descends_from(&self.own_roots, intermediates, now, all) {
                return Err(CertificateError::UnknownIssuer.into());
            }
        } else {
            let (parsed, roots) = (parsed.as_ref().map_err(Error::clone)?, &self.roots);
            client::verify_server_cert_signed_by_trust_anchor(
                parsed,
                roots,
                intermediates,
                now,
                all,
            )?;
        }
        if self.mode == TlsMode::VerifyFull && !certificate.has_only_the_common_name(name) {
            let parsed = parsed.map_err(|_| CertificateError::NotValidForName)?;
            client::verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = Certificate::parse(der)?;
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        algorithms
            .any(|algorithm| certificate.signed(message, signed.signature(), *algorithm))
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::parse(der)?.public_key()?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
