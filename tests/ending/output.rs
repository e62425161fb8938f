//! A program's output arrives whole, in order and without secrets, whatever its reader does.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rstest::rstest;

use crate::support::{CASES, Lab, run, subject};
use crate::{Guard, bash};

const KEY: &str = "decoy-key-5f1c9a7e";
const GRANT: &str = "[[grant]]\nreason = 'r'\nenv = 'BILLING_KEY'";

#[rstest]
fn a_sealed_process_cannot_print_a_granted_secret(
    #[values(Guard::Kernel, Guard::Portable)] guard: Guard,
) {
    subject(CASES);
    guard.test(GRANT, |lab| {
        let ran = run(lab.case("prints_its_key").arg("--nocapture").env("BILLING_KEY", KEY));
        ran.passed().says("the key is <redacted>").never_says(KEY);

        let script = "echo out $BILLING_KEY; echo err $BILLING_KEY >&2; exit 7";
        let mut sealed = lab.dry_test(&["seal", "--", "sh", "-c", script]);
        let output = sealed.env("BILLING_KEY", KEY).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"out <redacted>\n"[..]));
        assert!(String::from_utf8(output.stderr).unwrap().contains("err <redacted>\n"));
    });
}

#[test]
fn a_sealed_process_without_secrets_keeps_its_own_streams() {
    let lab = Lab::new();
    run(&mut bash(&lab, "$DRY_TEST seal -- sh -c 'test -f /dev/stdout' > out")).has_status(0);
}

#[rstest]
fn data_arrives_byte_for_byte(#[values("run", "seal")] subcommand: &str) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut data = b"pass=10 token=1\nhttp://a:b@c/?api_key=2 {\"secret\": \"x\"}\n".to_vec();
    data.extend((0..300_000).map(|_| random.u8(..)));
    Guard::Kernel.test(GRANT, |lab| {
        fs::write(lab.path("package/data"), &data).unwrap();
        let mut cat = lab.dry_test(&[subcommand, "--", "cat", "data"]);
        assert!(cat.env("BILLING_KEY", KEY).output().unwrap().stdout == data);
    });
}

#[rstest]
fn joined_streams_keep_their_order(
    #[values("run", "seal")] subcommand: &str,
    #[values(Guard::Kernel, Guard::Portable)] guard: Guard,
) {
    let program = "sh -c 'for n in $(seq 200); do echo out $n; echo err $n >&2; done' 2>&1";
    guard.test(GRANT, |lab| {
        let unguarded = run(&mut bash(lab, program)).text;
        let mut guarded = bash(lab, &format!("$DRY_TEST {subcommand} -- {program}"));
        run(guarded.env("BILLING_KEY", KEY)).has_status(0).says(&unguarded);
    });
}

#[rstest]
fn a_slow_reader_of_a_non_blocking_pipe_gets_everything(
    #[values(Guard::Kernel, Guard::Portable)] guard: Guard,
) {
    guard.test("", |lab| {
        let (mut reader, writer) = io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&writer, true).unwrap();
        let mut command = lab.dry_test(&["run", "--", "seq", "70000"]);
        let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        drop(command);
        thread::sleep(Duration::from_millis(900));
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        let expected: String = (1..=70_000).map(|number| format!("{number}\n")).collect();
        assert!(text.starts_with(&(expected + "seq succeeded")), "{} bytes", text.len());
        assert!(child.wait().unwrap().success());
    });
}

#[rstest]
#[case("run -- echo data")]
#[case("run --timeout 20s -- yes")]
#[case("seal -- echo data")]
#[case("blocks")]
#[case("--help")]
#[case("run --json /dev/full -- true")]
fn a_full_disk_fails_and_says_so(#[case] arguments: &str) {
    Guard::Kernel.test(GRANT, |lab| {
        let mut command = bash(lab, &format!("$DRY_TEST {arguments} > /dev/full"));
        run(command.env("BILLING_KEY", KEY)).has_status(2).says("No space left on device");
    });
}

#[rstest]
#[case("run -- true", 2)]
#[case("run -- sh -c ': > ~/made'", 1)]
#[case("run -- no-such-program", 2)]
fn a_report_that_cannot_be_written_is_no_success(#[case] arguments: &str, #[case] status: i32) {
    run(&mut bash(&Lab::new(), &format!("$DRY_TEST {arguments} 2> /dev/full"))).has_status(status);
}

/// Its output is a full pipe that nobody reads. Gives the report.
fn times_out_behind_a_stalled_reader(lab: &Lab) -> String {
    let (_stalled, mut full) = io::pipe().unwrap();
    full.write_all(&vec![0; rustix::pipe::fcntl_getpipe_size(&full).unwrap()]).unwrap();
    let mut command = lab.dry_test(&["run", "--timeout", "1s", "--", "yes"]);
    let mut child = command.stdout(full).stderr(Stdio::piped()).spawn().unwrap();
    let started = Instant::now();
    while child.try_wait().unwrap().is_none() {
        assert!(started.elapsed() < Duration::from_secs(30), "it still runs");
        thread::sleep(Duration::from_millis(50));
    }
    let ended = child.wait_with_output().unwrap();
    let report = String::from_utf8(ended.stderr).unwrap();
    assert!(ended.status.code() == Some(3) && report.contains("timed out after 1s"), "{report}");
    report
}

#[rstest]
fn a_stalled_reader_does_not_delay_a_timeout(
    #[values(Guard::Kernel, Guard::Portable)] guard: Guard,
) {
    guard.test("", |lab| assert!(times_out_behind_a_stalled_reader(lab).contains("had stalled")));
}

#[test]
#[ignore = "it takes minutes"]
fn a_stalled_reader_does_not_delay_a_thousand_timeouts() {
    thread::scope(|scope| {
        for _ in 0..25 {
            scope.spawn(|| {
                (0..40).for_each(|_| drop(times_out_behind_a_stalled_reader(&Lab::new())))
            });
        }
    });
}

#[test]
fn calls_are_answered_and_memory_is_bounded_while_the_reader_stalls() {
    let lab = Lab::new();
    lab.grant("write = '../production'");
    let script = "yes & sleep 1; : > ../production/answered; wait";
    let mut command = lab.dry_test(&["run", "--timeout", "60s", "--", "sh", "-c", script]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let started = Instant::now();
    while !lab.path("production/answered").exists() {
        assert!(started.elapsed() < Duration::from_secs(30), "the guard is stuck");
        thread::sleep(Duration::from_millis(20));
    }
    let io = fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
    let bytes_read: u64 = io.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(bytes_read < 2 << 20, "{bytes_read}");
    drop(child.stdout.take());
    child.wait().unwrap();
}
