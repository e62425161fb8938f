//! Many tests, many runs and many effects. They take minutes, so only CI runs them unasked.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use rstest::rstest;

use crate::programs::{ASYNCIO, BACKGROUND_JOBS, PARALLEL_MAKE, lab_with_script};
use crate::support::{Lab, Ran, subject};
use crate::{is_tidy, run_case};

/// Runs the harness, and gives the peaks of the supervisor's memory in kB and of its descriptors.
fn watched(lab: &Lab, command: &mut std::process::Command) -> (Ran, u64, usize) {
    let log = fs::File::create(lab.path("log")).unwrap();
    let mut harness =
        command.stdout(Stdio::from(log.try_clone().unwrap())).stderr(log).spawn().unwrap();
    let (mut memory, mut descriptors) = (0, 0);
    while harness.try_wait().unwrap().is_none() {
        let status =
            fs::read_to_string(format!("/proc/{}/status", harness.id())).unwrap_or_default();
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok()
        });
        memory = memory.max(peak.unwrap_or(0));
        descriptors = descriptors
            .max(fs::read_dir(format!("/proc/{}/fd", harness.id())).map_or(0, Iterator::count));
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(is_tidy(lab));
    println!("supervisor's peaks: {memory} kB, {descriptors} descriptors");
    (Ran { status: harness.wait().unwrap().code(), text: lab.read("log") }, memory, descriptors)
}

#[test]
#[ignore = "slow"]
fn ten_thousand_tests_on_sixteen_threads_each_get_their_own_verdict() {
    let (lab, binary) = (Lab::new(), subject("many_tests"));
    let (ran, _, descriptors) = watched(&lab, lab.command(&binary).arg("--test-threads=16"));
    let failures: Vec<_> = ran.text.split("\n---- ").skip(1).collect();
    for failure in &failures {
        let name = failure.split(' ').next().unwrap();
        let effect = failure.lines().find(|line| line.starts_with("  1  ")).unwrap_or_default();
        assert!(
            name.contains("leaky")
                && failure.contains("had 1 side effect\n")
                && effect.contains(&name.replace("::", "_")),
            "{failure}"
        );
    }
    assert_eq!(failures.len(), 5000);
    assert!(ran.text.contains("5000 passed; 5000 failed"));
    assert!(descriptors < 16 * 20, "{descriptors}");
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    assert!(!processes.any(|process| {
        fs::read_link(process.path().join("exe")).is_ok_and(|program| program == binary)
    }));
}

#[rstest]
#[ignore = "slow"]
fn signals_from_children_cause_no_spurious_failure(
    #[values(BACKGROUND_JOBS, PARALLEL_MAKE, ASYNCIO)] script: &str,
) {
    let lab = lab_with_script(script);
    for _ in 0..200 {
        run_case(&lab, "runs_a_script").passed();
    }
}

#[test]
#[ignore = "slow"]
fn a_million_effects_give_a_short_report_in_little_memory() {
    let lab = Lab::new();
    let (ran, memory, _) = watched(&lab, &mut crate::case(&lab, "makes_a_million_effects"));
    ran.failed().says("but had 1,000,000 side effects");
    assert!(ran.text.lines().count() < 50, "{}", ran.text);
    assert!(memory < 100_000, "{memory} kB");
}
