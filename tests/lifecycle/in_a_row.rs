//! Sharing a worker neither shows in a test nor carries anything over to the next.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::{fs, thread};

use rstest::rstest;

use crate::support::{Lab, run};

#[rstest]
fn a_large_suite_passes(#[values("--test-threads=1", "--test-threads=3")] threads: &str) {
    let lab = Lab::new();
    lab.write("package/status", &fs::read_to_string("/proc/thread-self/status").unwrap());
    run(lab.cases("in_a_row::").args([threads, "--skip=fails::"])).passed().says("514 passed");
}

#[test]
fn each_test_has_its_own_rules_and_its_own_end() {
    let lab = Lab::new();
    run(lab.cases("in_a_row::fails::").arg("--test-threads=1"))
        .failed()
        .says("unmet: POST /never")
        .says("third_counts_on_that_stub passed its assertions but had 1 side effect")
        .says("third_returns ... ok")
        .says("third_then_exits_early ... FAILED")
        .says("1 passed; 4 failed");
}

#[test]
fn a_granted_server_can_call_the_sink_back() {
    let (lab, server) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = server.local_addr().unwrap();
    lab.write("package/server", &address.to_string());
    lab.grant(&format!("connect = ['{address}']"));
    thread::spawn(move || {
        let url = BufReader::new(server.accept().unwrap().0).lines().next().unwrap().unwrap();
        let mut sink = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
        sink.write_all(b"POST /hook HTTP/1.1\r\nHost: app.test\r\n\r\n").unwrap();
    });
    run(lab.case("in_a_row::is_called_back").arg("--ignored")).passed();
}
