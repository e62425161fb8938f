//! Under nextest, libtest runs unsealed in the supervisor. None of the program's code may run there.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{io, io::BufRead};

use rustix::process::{Pid, Signal, kill_process};

use crate::project::Project;
use crate::support::{built, run};

const START_UP: &str = include_str!("sources/start_up.rs");

fn binary(project: &Project, source: &str) -> PathBuf {
    project.write("tests/subject.rs", source);
    built(&mut project.cargo(&["test", "--no-run"]), "subject")
}

/// As nextest starts it.
fn alone(project: &Project, binary: &PathBuf, test: &str) -> Command {
    let mut command = project.lab.command(binary);
    command.args(["--exact", test, "--nocapture"]).process_group(0);
    command.env("NEXTEST_EXECUTION_MODE", "process-per-test");
    command.env("REAL", project.lab.path("home/real"));
    command
}

#[test]
fn constructors_destructors_and_wrappers_stay_confined() {
    let project = Project::new();
    project.write("dry-test.toml", "[[grant]]\nreason = 'a test'\nenv = 'REAL'");
    let unguarded = binary(&project, &START_UP.replace("dry_test::dry_test", "test"));
    run(&mut alone(&project, &unguarded, "direct")).passed();
    assert_eq!(project.lab.read("home/real"), "destructor");

    project.lab.write("home/real", "untouched");
    let guarded = binary(&project, START_UP);
    let direct = run(&mut alone(&project, &guarded, "direct"));
    direct.failed().says("blocked").says("~/real").says("1 failed").never_says("the seal");
    assert_eq!(direct.text.matches("constructor: Err(PermissionDenied)").count(), 1);
    assert_eq!(direct.text.matches("destructor: Err(PermissionDenied)").count(), 1);

    run(&mut alone(&project, &guarded, "wrapped"))
        .says("wrapper: Err(PermissionDenied)")
        .says("the seal refused");
    assert_eq!(project.lab.read("home/real"), "untouched");
    assert_eq!(std::fs::read_dir(project.lab.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_audit_sees_a_test_that_passes_and_one_that_is_stopped() {
    let project = Project::new();
    project.write("books/ledger", "");
    project.write(
        "dry-test.toml",
        "[[grant]]\nreason = 'a test'\nwrite = 'books'\n[[audit]]\nname = 'books'\ndir = 'books'",
    );
    let binary = binary(
        &project,
        r#"fn write(name: &str) {
               std::fs::write(format!("{}/books/{name}", env!("CARGO_MANIFEST_DIR")), "").unwrap();
           }
           #[dry_test::dry_test] fn passes() { write("first"); }
           #[dry_test::dry_test] fn hangs() {
               write("second");
               println!("written");
               std::thread::sleep(std::time::Duration::from_secs(60));
           }"#,
    );
    run(&mut alone(&project, &binary, "passes")).has_status(1).says("1 passed").says("first");

    let mut hangs = alone(&project, &binary, "hangs");
    let mut running = hangs.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = io::BufReader::new(running.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("written")));
    kill_process(Pid::from_child(&running), Signal::TERM).unwrap();
    let ended = running.wait_with_output().unwrap();
    let report = String::from_utf8_lossy(&ended.stderr);
    assert!(!ended.status.success() && report.contains("SIGTERM"), "{report}");
    assert!(report.contains("second"), "{report}");
}
