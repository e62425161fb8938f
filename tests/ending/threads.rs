//! An effect soon after the body counts, and threads that are idle cost nothing.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use rstest::rstest;

use crate::Guard;
use crate::support::{CASES, Lab, run, subject};

/// Runs every test of the subject's `late` module at once. Each must report its POST.
fn catches_every_late_post(lab: &Lab) {
    let ran = run(lab.cases("late::").arg("--test-threads=32"));
    let names = ran
        .text
        .lines()
        .filter_map(|line| line.strip_prefix("test ending::late::")?.split_once(' '));
    let names: Vec<_> = names.map(|(name, _)| name.to_owned()).collect();
    assert!(names.len() >= 23, "{}", ran.text);
    for name in names {
        ran.says(&format!("POST http://api.test/ending/late/{name}\n"));
    }
}

#[rstest]
fn a_late_post_counts_whatever_its_thread_waited_on(
    #[values(Guard::Kernel, Guard::Portable)] guard: Guard,
) {
    subject(CASES);
    guard.test("", catches_every_late_post);
}

#[test]
#[ignore = "it takes minutes"]
fn a_late_post_counts_in_a_thousand_runs() {
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let lab = Lab::new();
                (0..250).for_each(|_| catches_every_late_post(&lab));
            });
        }
    });
}

#[test]
fn a_late_post_counts_after_a_reply_through_a_grant() {
    let (lab, server) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = server.local_addr().unwrap();
    lab.write("package/port", &address.port().to_string());
    lab.grant(&format!("connect = '{address}'"));
    thread::spawn(move || {
        let mut client = server.accept().unwrap().0;
        client.read_exact(&mut [0]).unwrap();
        thread::sleep(Duration::from_millis(100));
        client.write_all(b"!")
    });
    let ran = run(&mut lab.case("waits_for_a_granted_server"));
    ran.failed().says("POST http://api.test/ending/waits_for_a_granted_server");
}

#[rstest]
fn idle_threads_are_not_waited_for(
    #[values("pool", "server", "tokio", "reqwest", "lettre", "reply_due_long_after")] name: &str,
) {
    let lab = Lab::new();
    let microseconds = |_| {
        let ran = run(lab.case(&format!("idle::{name}")).arg("--nocapture"));
        let (_, rest) = ran.passed().text.split_once("exited after ").unwrap();
        rest.split_once(' ').unwrap().0.parse::<u64>().unwrap()
    };
    // The grace is 500 ms. The best of three leaves out a loaded machine's pauses.
    let best = Duration::from_micros((0..3).map(microseconds).min().unwrap());
    println!("{name}: {best:?}");
    assert!(best < Duration::from_millis(200), "{best:?}");
}

#[test]
fn a_thread_that_never_rests_does_not_hold_the_test_for_long() {
    let lab = Lab::new();
    let (mut test, started) = (lab.case("never_rests"), Instant::now());
    run(&mut test).passed();
    assert!(started.elapsed() < Duration::from_secs(25));
}
