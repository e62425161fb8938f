//! Test tools at their usual work, with no option to help them.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use dry_test::dry_test;
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

fn get(address: SocketAddr) -> String {
    let mut server = TcpStream::connect(address).unwrap();
    server.write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    server.read_to_string(&mut response).unwrap();
    response
}

#[dry_test]
#[tokio::test]
async fn wiremock() {
    let server = MockServer::start().await;
    let reply = ResponseTemplate::new(200).set_body_string("from wiremock");
    Mock::given(path("/")).respond_with(reply).expect(1).mount(&server).await;
    assert!(get(*server.address()).ends_with("from wiremock"));
}

#[dry_test]
#[tokio::test(flavor = "multi_thread")]
async fn axum() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = axum::Router::new().route("/", axum::routing::get(async || "from axum"));
    tokio::spawn(async { axum::serve(listener, app).await });
    assert!(get(address).ends_with("from axum"));
}

#[dry_test]
fn assert_cmd() {
    let mut program = assert_cmd::Command::cargo_bin(env!("CARGO_PKG_NAME")).unwrap();
    program.assert().success().stdout("hello\n");
}

mod fails {
    #[dry_test::dry_test]
    fn assert_cmd_with_a_leak() {
        assert_cmd::cargo::cargo_bin_cmd!().arg("leak").assert().success();
    }
}
