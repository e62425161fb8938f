use rstest::rstest;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::*;

/// A client of `host` that trusts the authority of `trusted`.
pub(super) fn client(trusted: &Shared, host: &str) -> ClientConnection {
    let mut roots = RootCertStore::empty();
    let pem = trusted.authority_pem().unwrap();
    roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
    let config =
        ClientConfig::builder_with_provider(crate::protocols::authority::provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
    ClientConnection::new(Arc::new(config), host.to_owned().try_into().unwrap()).unwrap()
}

#[test]
fn https_works_on_any_port() {
    let sinks = sinks_with("[[http]]\nexpect = 'GET https://api.test:8443/a'");
    let mut stream = StreamOwned::new(client(&sinks.context.shared, "api.test"), sinks.dial(8443));
    stream.write_all(&http::get("/a")).unwrap();
    read_until(&mut stream, "{}");
    drop(stream);
    assert_eq!(sinks.outcome(), ["ok GET https://api.test:8443/a"]);
}

#[test]
fn a_client_with_other_roots_is_named_by_its_host() {
    let sinks = sinks_with("[[http]]\nstub = 'GET https://b.test/'");
    assert!(client(&Shared::new(), "b.test").complete_io(&mut sinks.dial(443)).is_err());
    assert_eq!(sinks.outcome(), [r#"UntrustedCertificate { host: "b.test" }"#]);
}

#[rstest]
fn an_unused_handshake_is_a_spare_only_beside_a_request(#[values(true, false)] requests: bool) {
    let sinks = sinks_with("[[http]]\nstub = 'GET https://api.test/a'");
    client(&sinks.context.shared, "api.test").complete_io(&mut sinks.dial(443)).unwrap();
    sinks.settle();
    if requests {
        let mut stream =
            StreamOwned::new(client(&sinks.context.shared, "api.test"), sinks.dial(443));
        stream.write_all(&http::get("/a")).unwrap();
    }
    assert_one(sinks.outcome(), if requests { "ok GET" } else { "UntrustedCertificate" });
}

#[test]
fn a_stalled_handshake_is_recorded() {
    let sinks = sinks_with("[[http]]\nstub = 'GET https://api.test/a'");
    let mut stream = sinks.dial(443);
    stream.write_all(b"\x16\x03\x01\x02").unwrap();
    read_all(&mut stream);
    assert_one(sinks.outcome(), "the TLS handshake failed");
}

#[rstest]
fn mail_is_taken_over_tls(#[values(465, 587)] port: u16) {
    let sinks = sinks_with("[[mail]]");
    let mut plain = sinks.dial(port);
    if port == 587 {
        plain.write_all(b"EHLO a\r\nSTARTTLS\r\n").unwrap();
        assert!(read_until(&mut plain, "Go ahead\r\n").contains("250-STARTTLS"));
    }
    let mut stream = StreamOwned::new(client(&sinks.context.shared, "api.test"), plain);
    write!(stream, "EHLO a\r\n{}QUIT\r\n", mail::mail(&["a@b.test"], "")).unwrap();
    assert!(!read_until(&mut stream, "Bye\r\n").contains("STARTTLS"));
    assert_eq!(sinks.outcome(), [r#"ok <me@a.test> a@b.test """#]);
}
