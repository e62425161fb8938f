//! No fault gives a pass or a hang, and no guarded process lives on.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::network::in_private_network;
use crate::support::{CASES, Lab, case_name, eventually, run, subject};
use crate::{case, ids_after, is_alive, is_tidy};

#[derive(Clone, Copy, Debug)]
enum Victim {
    WholeJob,
    Supervisor,
    Keeper,
    Libtest,
    Worker,
    Test,
}

fn parent(process: i32) -> i32 {
    ids_after("PPid:", &fs::read_to_string(format!("/proc/{process}/status")).unwrap())[0]
}

#[rstest]
fn a_signal_ends_everything(
    #[values(
        Victim::WholeJob,
        Victim::Supervisor,
        Victim::Keeper,
        Victim::Libtest,
        Victim::Worker,
        Victim::Test
    )]
    victim: Victim,
    #[values(Signal::INT, Signal::TERM, Signal::KILL)] signal: Signal,
) {
    let lab = Lab::new();
    let mut command = lab.with_default_signals(subject(CASES));
    command.args(["--exact", &case_name("hangs"), "--nocapture"]);
    let mut harness =
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(harness.stdout.take().unwrap()).lines();
    let mut family = ids_after(
        "processes ",
        &lines.find(|line| line.as_ref().unwrap().contains("processes ")).unwrap().unwrap(),
    );
    let (test, supervisor) = (family[0], harness.id() as i32);
    let (worker, keeper) = (parent(test), parent(parent(test)));
    let libtest = ids_after(
        "",
        &fs::read_to_string(format!("/proc/{keeper}/task/{keeper}/children")).unwrap(),
    )[0];
    family.extend([worker, keeper, libtest]);

    let pid = |id| Pid::from_raw(id).unwrap();
    match victim {
        Victim::WholeJob => kill_process_group(pid(supervisor), signal),
        Victim::Supervisor => kill_process(pid(supervisor), signal),
        Victim::Keeper => kill_process(pid(keeper), signal),
        Victim::Libtest => kill_process(pid(libtest), signal),
        Victim::Worker => kill_process(pid(worker), signal),
        Victim::Test => kill_process(pid(test), signal),
    }
    .unwrap();
    eventually("the harness ends", || harness.try_wait().unwrap().is_some());
    assert!(!harness.wait().unwrap().success());
    eventually("its processes end", || !family.iter().copied().any(is_alive));
    assert!(is_tidy(&lab));
}

#[test]
fn no_descriptor_limit_lets_a_leak_pass() {
    let lab = Lab::new();
    lab.write("package/script", r#"echo x > "$CARGO_MANIFEST_DIR/real" || true"#);
    let with_limit = |limit: u32| {
        let mut shell = lab.command("timeout");
        shell.args([
            "60",
            "sh",
            "-c",
            &format!(r#"ulimit -n {limit}; exec "$0" --exact lifecycle::runs_a_script"#),
        ]);
        run(shell.arg(subject(CASES)))
    };
    for limit in 4..32 {
        let ran = with_limit(limit);
        assert!(![Some(0), Some(124)].contains(&ran.status), "{limit}: {}", ran.text);
        assert!(!lab.path("package/real").exists());
    }
    with_limit(32).failed().says("blocked   create");
}

#[test]
fn a_missing_temp_folder_is_named() {
    let lab = Lab::new();
    run(case(&lab, "empty").env("TMPDIR", lab.path("missing")))
        .has_status(2)
        .says("cannot make a scratch folder in");
}

/// The private network comes with a mount namespace.
#[test]
fn a_read_only_or_full_temp_folder_fails_the_run() {
    in_private_network(&[CASES], || {
        let on_temp_folder = |options: &str, test: &str| {
            let lab = Lab::new();
            lab.write("package/script", "head -c 1000000 /dev/zero > big 2> /dev/null || true");
            run(lab
                .command("mount")
                .args(["-t", "tmpfs", "-o", options, "small"])
                .arg(lab.path("tmp")))
            .has_status(0);
            let ran = run(&mut case(&lab, test));
            assert!(is_tidy(&lab));
            run(lab.command("umount").arg(lab.path("tmp"))).has_status(0);
            ran
        };
        on_temp_folder("ro", "empty").has_status(2).says("Read-only file system");
        on_temp_folder("size=64k", "runs_a_script").failed().says("created   big");
        for inodes in 1..9 {
            let ran = on_temp_folder(&format!("nr_inodes={inodes}"), "empty");
            assert_ne!(ran.says("No space left on device").status, Some(0));
        }
    });
}
