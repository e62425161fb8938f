//! No trapped call fails with EINTR where it would not unguarded, and tracing changes nothing else.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rstest::rstest;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpid};

use crate::support::under::Under;
use crate::support::{Lab, has_programs, run, subject};
use crate::{probe, probe_prints};

pub const JOBS: &str = "stopped by 19\nit rests\ncontinued\nkilled by 15\nexited 7\n";
pub const TRACERS: &str = "traceme: ok\nstopped by 19\nexited 3\nattach: ok\nattach: ok\n\
                           stopped by 19\nattach: ok\nstopped by 19\nattach: ok\n";

/// Prints how often a glob found nothing while a background job ended.
fn globs(lab: &Lab, rounds: u32) -> String {
    let file = lab.write("production/hosts", "");
    format!(
        r#"i=0 missed=0
        look() {{ sleep 0 & set -- {}*; [ -e "$1" ]; }}
        while [ $((i += 1)) -le {rounds} ]; do
            look || missed=$((missed + 1))
            (look; found=$?; wait; exit $found) || missed=$((missed + 1))
        done
        wait; echo "missed $missed.""#,
        file.with_file_name("host").display()
    )
}

fn every_glob_matches(rounds: u32) {
    let lab = Lab::new();
    let script = globs(&lab, rounds);
    for under in Under::ALL {
        under.shell(&lab, &script).has_status(0).says("missed 0.");
    }
    for test in ["guarded_script", "sealed_script"] {
        let script = format!("{script}; [ $missed = 0 ]");
        run(lab.test("signal_cases", test).arg("--skip").arg(lab.write("script", &script)))
            .passed();
    }
}

#[test]
fn a_glob_matches_while_a_job_ends() {
    every_glob_matches(100);
}

#[test]
#[ignore = "takes a minute"]
fn a_glob_matches_a_thousand_times() {
    every_glob_matches(1000);
}

/// Expands the glob while jobs end. It stops, as if all were well, when nothing is left to delete.
const DELETES: &str = r#"i=0
while [ $i -lt 100 ]; do sleep 0 & set -- "$0"/*.log; [ -e "$1" ] || exit 0; i=$((i+1)); done
wait; rm "$@""#;

fn every_deletion_is_caught(runs: u32) {
    let lab = Lab::new();
    let file = lab.write("production/old.log", "");
    let script = DELETES.replace("$0", lab.path("production").to_str().unwrap());
    for _ in 0..runs {
        Under::Run.shell(&lab, &script).has_status(1).says("old.log");
        assert!(file.exists());
    }
    Under::Nothing.shell(&lab, &script).has_status(0);
    assert!(!file.exists());
}

#[test]
fn deleting_by_a_glob_always_fails() {
    every_deletion_is_caught(10);
}

#[test]
#[ignore = "takes minutes"]
fn deleting_by_a_glob_fails_a_thousand_times() {
    every_deletion_is_caught(1000);
}

#[test]
fn the_switch_check_sees_every_glob() {
    let lab = Lab::new();
    let script = format!(
        r#"case "$MODE" in dry) {}; exit $missed;; live) touch done;; *) exit 2;; esac"#,
        globs(&lab, 50)
    );
    let mut switch = lab.dry_test(&["switch", "MODE", "--dry", "dry", "--live", "live", "--"]);
    run(switch.args(["dash", "-c", &script])).has_status(0);
}

#[rstest]
#[case::no_call_fails_in_any_thread_or_fork("storm", "no call failed\nexited 0\n")]
#[case::signals_keep_their_order_and_sender("values", "0 failed, 0 garbled\nexited 0\n")]
#[case::a_call_that_blocks_is_interrupted(
    "blocking",
    "first connect: ok\nopen: Interrupted system call\nrecvmsg: Interrupted system call\n\
     connect: Interrupted system call\n"
)]
#[case::so_is_one_that_waits_in_the_guard(
    "shared_fifo",
    "open: Interrupted system call\nkilled by 15\n"
)]
#[case::job_control_works("jobs", JOBS)]
#[case::a_thread_can_run_a_program("exec_from_thread", &"exited 5\n".repeat(20))]
#[case::the_tests_own_tracer_attaches("tracers", TRACERS)]
#[cfg_attr(
    target_arch = "x86_64",
    case::an_ignored_signal_ends_no_wait("ignored", "epoll_wait: ok\n")
)]
#[case::a_proc_folder_takes_a_signal("proc_folder", "signal: ok\nkilled by 15\n")]
fn as_unguarded(#[case] case: &str, #[case] expected: &str) {
    probe_prints(case, expected);
}

#[test]
fn a_strangers_proc_folder_takes_no_signal() {
    let lab = Lab::new();
    let probe = probe(&lab);
    let mut decoy = lab.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let id = decoy.id().to_string();
    let signal = |under: Under| run(under.command(&lab, &probe).args(["signal", &id]));
    signal(Under::Run).has_status(1).says(&format!("process {id}"));
    assert!(decoy.try_wait().unwrap().is_none());
    signal(Under::Nothing).says("signal: ok");
    assert_eq!(decoy.wait().unwrap().code(), None);
}

#[test]
fn several_guards_of_one_supervisor_trace_at_once() {
    let lab = Lab::new();
    let mut tests = lab.command(subject("signal_cases"));
    run(tests.args(["alarms_when", "--test-threads=4"])).passed().says("7 passed");
}

/// As after Ctrl-Z and `fg`. The tracer stops too, perhaps with the shell's signal in its hands.
#[test]
fn the_whole_job_can_be_stopped_and_continued() {
    let lab = Lab::new();
    for under in Under::ALL {
        let mut command = under.command(&lab, "dash");
        command.args(["-c", "echo; read line; exit 0"]).process_group(0);
        command.stderr(Stdio::null());
        let mut job = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let leader = Pid::from_child(&job);
        for _ in 0..20 {
            kill_process_group(leader, Signal::STOP).unwrap();
            let (_, status) = waitpid(Some(leader), WaitOptions::UNTRACED).unwrap().unwrap();
            assert!(status.stopped());
            kill_process_group(leader, Signal::CONT).unwrap();
        }
        assert!(job.wait().unwrap().success(), "under {under:?}");
    }
}

#[test]
fn plain_rust_tests_are_not_traced() {
    for test in ["guarded_and_untraced", "sealed_and_untraced"] {
        run(&mut Lab::new().test("signal_cases", test)).passed();
    }
}

#[rstest]
#[case("strace", "strace -f -e trace=exit_group dash -c 'exit 4'", "exit_group(4)")]
#[case("gdb", "gdb -nx -batch -ex run --args dash -c 'exit 4'", "exited with code 04")]
fn a_traced_shell_can_start_a_debugger(#[case] tool: &str, #[case] line: &str, #[case] says: &str) {
    if has_programs(&[tool]) {
        for under in Under::ALL {
            under.shell(&Lab::new(), &format!("{line}; true")).says(says);
        }
    }
}

#[test]
fn leak_sanitizer_can_stop_a_traced_program() {
    let lab = Lab::new();
    let source = "#include <signal.h>\n#include <stdlib.h>\nvoid on(int signal) {}\n\
        int main() { sigaction(SIGINT, &(struct sigaction){.sa_handler = on}, 0);\n\
        for (int i = 0; i < 9; i++) malloc(7); }";
    let program = crate::compile(&lab, "leaky", source, &["-fsanitize=leak", "-fno-builtin"]);
    for under in Under::ALL {
        run(&mut under.command(&lab, &program)).says("detected memory leaks");
    }
}

#[test]
fn a_traced_shell_reaches_the_sendmail_stub() {
    let script = "sleep 0 & echo 'Subject: hi' | /usr/sbin/sendmail ann@customer.test; \
                  /usr/sbin/sendmail bob@customer.test < /dev/null; wait";
    let ran = Under::Run.shell(&Lab::new(), script);
    ran.has_status(1).says("ann@customer.test").says("bob@customer.test");
}

#[rstest]
#[case::busy("while :; do set -- /*; done")]
#[case::stopped("kill -STOP $$")]
fn a_traced_shell_is_timed_out(#[case] script: &str) {
    let (lab, start) = (Lab::new(), Instant::now());
    let ran = run(&mut lab.dry_test(&["run", "--timeout=300ms", "--", "dash", "-c", script]));
    assert_ne!(ran.says("300").status, Some(0));
    assert!(start.elapsed() < Duration::from_secs(9));
}
