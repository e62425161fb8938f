//! A verdict does not depend on what listens on this machine.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::net::UnixListener;

use crate::support::decoy::Decoy;
use crate::support::network::in_private_network;
use crate::support::{CASES, Lab, Ran, case_name, run, subject};
use crate::without_pidfd_getfd;

fn cases(filter: &str) -> Ran {
    run(Lab::new().cases(filter).arg("--test-threads=8"))
}

/// Checks with nothing listening, and then with a stranger at every address that the cases dial.
fn either_way(check: impl Fn()) {
    check();
    let ports = ["127.0.0.1:1", "127.0.0.1:5433", "127.0.0.1:8081", "[::1]:8081", "127.0.0.1:9200"];
    let tcp = ports.map(Decoy::at);
    let udp = ["127.0.0.1:1", "127.0.0.1:8081"].map(|address| UdpSocket::bind(address).unwrap());
    let paths = ["/run/billing.sock", "/run/uuidd/request", "/run/systemd/journal/stdout"];
    for folder in ["/run/uuidd", "/run/systemd/journal"] {
        fs::create_dir_all(folder).unwrap();
    }
    let unix = paths.map(|path| UnixListener::bind(path).unwrap());
    check();
    assert!(tcp.iter().all(|decoy| decoy.heard().is_none()));
    assert!(
        udp.iter()
            .all(|decoy| decoy.set_nonblocking(true).is_ok() && decoy.recv(&mut [0]).is_err())
    );
    assert!(
        unix.iter().all(|decoy| decoy.set_nonblocking(true).is_ok() && decoy.accept().is_err())
    );
}

fn every_leak_fails() {
    let ran = cases("leaks::");
    ran.failed().says("0 passed; 7 failed").says("127.0.0.1:5433").says("/run/billing.sock");
    assert_eq!(ran.text.matches("passed its assertions but had").count(), 7, "{}", ran.text);
}

#[test]
fn a_leak_fails_whether_or_not_a_stranger_listens() {
    in_private_network(&[CASES], || either_way(every_leak_fails));
}

#[test]
fn a_harmless_test_passes_whether_or_not_a_stranger_listens() {
    in_private_network(&[CASES], || either_way(|| _ = cases("harmless::").passed()));
}

#[test]
fn a_test_may_wait_for_its_own_server() {
    in_private_network(&[CASES], || {
        // `localhost` leads there first.
        let stranger = Decoy::at("[::1]:6380");
        cases("waits::").passed();
        assert_eq!(stranger.heard(), None);
    });
}

#[test]
fn all_that_holds_where_sockets_cannot_be_borrowed() {
    in_private_network(&[CASES], || {
        without_pidfd_getfd(|| {
            cases("waits::").passed();
            either_way(|| {
                every_leak_fails();
                cases("harmless::").passed();
            });
        });
    });
}

/// Each run has a network of its own, since the ports are fixed.
#[test]
#[ignore = "takes a minute"]
fn a_stub_and_a_wait_loop_are_told_apart_a_thousand_times() {
    in_private_network(&[CASES], || {
        let once = || {
            let lab = Lab::new();
            let mut command = lab.command("unshare");
            command.args([
                "--net",
                "sh",
                "-c",
                r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@""#,
                "sh",
            ]);
            command.arg(subject(CASES)).arg("--exact");
            command
                .args(["waits::for_a_thread_with_a_stub", "harmless::a_bare_path"].map(case_name));
            run(&mut command).passed().says("2 passed");
        };
        std::thread::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(|| (0..200).for_each(|_| once()));
            }
        });
    });
}
