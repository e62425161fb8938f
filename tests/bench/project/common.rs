//! The bodies of the benchmark's tests. Both sides use the same clients.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// Next to no client, so that the harnesses are what is timed.
pub fn post(url: &str) {
    let host = url.trim_start_matches("http://");
    let mut stream = BufReader::new(TcpStream::connect(host).unwrap());
    let request = format!("POST /charge HTTP/1.1\r\nHost: {host}\r\nContent-Length: 2\r\n\r\n{{}}");
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    let mut status = String::new();
    stream.read_line(&mut status).unwrap();
    assert!(status.starts_with("HTTP/1.1 201"), "{status}");
}

/// Reads the pages of a list over one connection.
pub fn get_pages(url: &str, count: usize) {
    let server: SocketAddr = url.trim_start_matches("http://").parse().unwrap();
    let mut stream = BufReader::new(TcpStream::connect(server).unwrap());
    for page in 0..count {
        let request = format!("GET /customers?page={page} HTTP/1.1\r\nHost: api.test\r\n\r\n");
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        // Each page is a JSON array that holds no other.
        let mut reply = Vec::new();
        stream.read_until(b']', &mut reply).unwrap();
        assert!(reply.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&reply));
    }
}

pub fn post_securely(url: &str, authority: &[u8]) {
    let roots = RootCerts::new_with_certs(&[Certificate::from_pem(authority).unwrap()]);
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(ring).build();
    let agent = ureq::Agent::config_builder().tls_config(tls).build().new_agent();
    assert_eq!(agent.post(format!("{url}/charge")).send("{}").unwrap().status(), 201);
}

pub fn send_mail(server: SocketAddr) {
    let mut stream = BufReader::new(TcpStream::connect(server).unwrap());
    let mut say = |line: &str| {
        stream.get_mut().write_all(line.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_line(&mut reply).unwrap();
        assert!(reply.starts_with(['2', '3']), "{reply}");
    };
    say("");
    say("HELO shop.test\r\n");
    say("MAIL FROM:<billing@shop.test>\r\n");
    say("RCPT TO:<ann@customer.test>\r\n");
    say("DATA\r\n");
    say("From: billing@shop.test\r\nSubject: Your plan changed\r\n\r\nIt costs less now.\r\n.\r\n");
    say("QUIT\r\n");
}
