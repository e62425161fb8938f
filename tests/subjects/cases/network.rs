//! Guarded tests that dial local ports. `tests/network` runs them in a private network.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::thread;
use std::time::Duration;

use dry_test::{Dry, dry_test};

const PAUSE: Duration = Duration::from_millis(20);

fn post(address: impl ToSocketAddrs) -> io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.write_all(b"POST /charge HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut reply).map(|_| reply)
}

/// Waits as most tests do, and then checks who answers.
fn wait_for_own_server(address: impl ToSocketAddrs) {
    let mut stream = loop {
        match TcpStream::connect(&address) {
            Ok(stream) => break stream,
            Err(_) => thread::sleep(PAUSE),
        }
    };
    let mut greeting = String::new();
    stream.read_to_string(&mut greeting).unwrap();
    assert_eq!(greeting, "own");
}

fn serve_soon(port: u16) {
    thread::spawn(move || {
        thread::sleep(PAUSE * 5);
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.accept().unwrap().0.write_all(b"own").unwrap();
    });
}

fn wait_for_child(port: u16, delay: &str) {
    let script = format!(
        "import socket, time; time.sleep({delay})\n\
         socket.create_server(('127.0.0.1', {port})).accept()[0].send(b'own')"
    );
    let mut child = Command::new("/usr/bin/python3").args(["-c", &script]).spawn().unwrap();
    wait_for_own_server(("localhost", port));
    assert!(child.wait().unwrap().success());
}

mod leaks {
    use super::*;

    #[dry_test]
    fn a_swallowed_post() {
        let _ = post("localhost:8081");
    }

    #[dry_test]
    fn a_second_postgres() {
        let _ = post("localhost:5433");
    }

    #[dry_test]
    fn a_post_that_is_wanted_never(dry: Dry) {
        dry.http().expect("POST /charge").times(0);
        let _ = post("localhost:8081");
    }

    #[dry_test]
    fn a_post_beside_a_stub_for_another_path(dry: Dry) {
        dry.http().stub("GET /usage");
        let _ = post("localhost:8081");
    }

    #[dry_test]
    fn a_request_through_a_local_proxy(dry: Dry) {
        dry.http().stub("GET http://api.acme.test/");
        if let Ok(mut proxy) = TcpStream::connect("127.0.0.1:8081") {
            let _ = proxy.write_all(b"GET http://api.acme.test/ HTTP/1.0\r\n\r\n");
            let _ = proxy.read(&mut [0]);
        }
    }

    #[dry_test]
    fn a_datagram() {
        let _ = UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"x", "127.0.0.1:8081");
    }

    #[dry_test]
    fn a_unix_socket() {
        let _ = UnixStream::connect("/run/billing.sock");
    }
}

mod harmless {
    use super::*;

    #[dry_test]
    fn a_bare_path(dry: Dry) {
        dry.http().expect("POST /charge").reply(201);
        assert!(post("localhost:8081").unwrap().contains("201"));
    }

    #[dry_test]
    fn a_wildcard(dry: Dry) {
        dry.http().expect("POST http://*:*/charge").reply(201);
        assert!(post("127.0.0.1:8081").unwrap().contains("201"));
    }

    #[dry_test]
    fn a_bare_path_in_a_pipeline(dry: Dry) {
        dry.http().expect("POST /charge");
        let script = "curl -sf --noproxy '*' -X POST localhost:8081/charge | cat";
        assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
    }

    #[dry_test]
    fn a_stubbed_elasticsearch(dry: Dry) {
        dry.http().expect("POST /charge").times(2);
        post("localhost:9200").unwrap();
        post("search.acme.test:9200").unwrap();
    }

    #[dry_test]
    fn a_captured_post(dry: Dry) {
        let effects = dry.capture(|| post("127.0.0.1:8081"));
        assert!(effects.to_string().contains("POST http://127.0.0.1:8081/charge"), "{effects}");
    }

    #[dry_test]
    fn a_captured_connection_to_a_database(dry: Dry) {
        let effects = dry.capture(|| post("127.0.0.1:5433"));
        assert!(effects.to_string().contains("127.0.0.1:5433"), "{effects}");
    }

    #[dry_test]
    fn port_one(dry: Dry) {
        dry.http().stub("GET /usage");
        assert_eq!(post("127.0.0.1:1").unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
        UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"x", "127.0.0.1:1").unwrap();
        assert!(UnixStream::connect("/nonexistent/app.sock").is_err());
    }

    #[dry_test]
    fn a_port_that_was_closed_again(dry: Dry) {
        dry.http().stub("GET /usage");
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        assert!(post(("localhost", port)).is_err());
        let closed = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        for _ in 0..3 {
            UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"x", closed).unwrap();
        }
    }

    #[dry_test]
    fn the_system_s_log() {
        assert!(UnixStream::connect("/run/uuidd/request").is_err());
        assert!(UnixStream::connect("/run/systemd/journal/stdout").is_err());
    }
}

mod waits {
    use super::*;

    #[dry_test]
    fn for_a_thread() {
        serve_soon(7001);
        wait_for_own_server("localhost:7001");
    }

    #[dry_test]
    fn for_a_thread_with_a_stub(dry: Dry) {
        dry.http().stub("GET /usage");
        serve_soon(7002);
        wait_for_own_server("localhost:7002");
    }

    #[dry_test]
    fn for_a_child_on_a_database_s_port() {
        wait_for_child(6380, "0");
    }

    #[dry_test]
    fn for_a_slow_child_with_a_stub(dry: Dry) {
        dry.http().stub("GET http://localhost:*/usage");
        wait_for_child(7003, "2");
    }

    #[dry_test]
    fn for_a_child_on_a_picked_port(dry: Dry) {
        dry.http().stub("GET /usage");
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        wait_for_child(port, "0");
    }

    #[dry_test]
    fn inside_a_capture(dry: Dry) {
        let effects = dry.capture(|| wait_for_child(6381, "0"));
        assert!(effects.is_empty(), "{effects}");
    }

    #[dry_test]
    fn for_a_udp_server() {
        let client = UdpSocket::bind("127.0.0.1:0").unwrap();
        client.send_to(b"early", "127.0.0.1:7004").unwrap();
        client.connect("127.0.0.1:7004").unwrap();
        client.send(b"early").unwrap();
        let server = UdpSocket::bind("127.0.0.1:7004").unwrap();
        server.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        client.send(b"x").unwrap();
        assert_eq!(server.recv(&mut [0; 8]).unwrap(), 1);
    }

    #[dry_test]
    fn for_a_unix_socket() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("redis.sock");
        assert!(UnixStream::connect(&path).is_err());
        let _server = UnixListener::bind(&path).unwrap();
        UnixStream::connect(&path).unwrap();
    }
}
