//! Tests that follow each other on one worker.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use dry_test::{Dry, dry_test};

use crate::package;

struct Client(BufReader<TcpStream>);

impl Client {
    fn new() -> Self {
        let url = Dry::current().http().url();
        Self(BufReader::new(TcpStream::connect(url.trim_start_matches("http://")).unwrap()))
    }

    /// The status of a reply to HEAD.
    fn ask(&mut self, path: &str) -> u16 {
        let request = format!("HEAD {path} HTTP/1.1\r\nHost: api.test\r\n\r\n");
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let lines = (&mut self.0).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        head[0][9..12].parse().unwrap()
    }
}

fn cores_in(status: &str) -> &str {
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap()
}

/// The driver has saved its own status.
fn has_every_core() {
    let of_thread = fs::read_to_string("/proc/thread-self/status").unwrap();
    let of_process = fs::read_to_string(format!("/proc/{}/status", std::process::id())).unwrap();
    let of_child = Command::new("cat").arg("/proc/self/status").output().unwrap().stdout;
    let outside = fs::read_to_string(package("status")).unwrap();
    for inside in [of_thread, of_process, String::from_utf8(of_child).unwrap()] {
        assert_eq!(cores_in(&inside), cores_in(&outside));
    }
}

fn changes_a_stub_on_an_open_connection() {
    let (http, mut client) = (Dry::current().http(), Client::new());
    for status in 201..=210 {
        let path = format!("/{status}");
        http.expect(&format!("HEAD {path}")).reply(status);
        assert_eq!(client.ask(&path), status);
    }
}

macro_rules! tests {
    ($($name:ident)*) => { $(#[dry_test::dry_test] fn $name() { super::super::$name() })* };
}

macro_rules! each {
    ($content:tt $($name:ident)*) => { $(mod $name $content)* };
}

each!({
    each!({ tests!(has_every_core changes_a_stub_on_an_open_connection); } a b c d e f g h i j k l m n o p);
} a b c d e f g h i j k l m n o p);

#[dry_test]
fn names_its_frames() {
    let frames = std::backtrace::Backtrace::force_capture().to_string();
    assert!(frames.contains("names_its_frames") && frames.contains("in_a_row.rs"), "{frames}");
}

#[dry_test]
fn keeps_the_order_of_many_and_of_long_changes(dry: Dry) {
    let statuses = || (0..5000).map(|turn| 200 + turn % 4);
    let mut rule = dry.http().expect("HEAD /turns");
    for (turn, status) in statuses().enumerate() {
        let length = if turn % 2000 == 7 { 100_000 } else { 10 };
        rule = rule.reply(dry_test::Response::new(status).text("x".repeat(length)));
    }
    let mut client = Client::new();
    assert!(statuses().all(|status| client.ask("/turns") == status));
}

/// The driver runs these in this order.
mod fails {
    use super::*;

    #[dry_test]
    fn first_leaves_a_stub_and_an_expectation(dry: Dry) {
        dry.http().stub("HEAD /left");
        dry.http().expect("POST /never");
        std::process::abort();
    }

    #[dry_test]
    fn second_leaves_a_stub(dry: Dry) {
        dry.http().stub("HEAD /left");
        panic!("on purpose");
    }

    #[dry_test]
    fn third_counts_on_that_stub() {
        Client::new().ask("/left");
    }

    #[dry_test]
    fn third_returns() {}

    #[dry_test]
    fn third_then_exits_early() {
        std::process::exit(0);
    }
}

#[dry_test]
#[ignore = "its driver calls it back"]
fn is_called_back(dry: Dry) {
    let hook = dry.http().expect("POST /hook");
    let server = fs::read_to_string(package("server")).unwrap();
    writeln!(TcpStream::connect(server).unwrap(), "{}", dry.http().url()).unwrap();
    hook.wait_for(1, std::time::Duration::from_secs(60));
}
