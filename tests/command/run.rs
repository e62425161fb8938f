//! `dry-test run` as a wrapper: statuses, streams, signals and folders.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process};

use crate::guarded;
use crate::support::{Lab, has_programs, run, skip};

#[rstest]
#[case("true", 0, "sh succeeded and had no side effects")]
#[case("exit 7", 3, "sh failed with status 7; it had no side effects")]
#[case("kill -9 $$", 3, "was ended by SIGKILL")]
#[case("touch ~/made", 1, "sh succeeded but had 1 side effect")]
#[case("touch ~/made; exit 7", 1, "failed with status 7, and had 1 side effect")]
fn the_status_tells_effects_from_failure(
    #[case] script: &str,
    #[case] status: i32,
    #[case] summary: &str,
) {
    run(&mut guarded(&Lab::new(), &[], script)).has_status(status).says(summary);
}

#[test]
fn it_works_where_its_process_group_lies_outside_the_pid_namespace() {
    let lab = Lab::new();
    let inside = |program: &str| {
        let mut unshare = lab.command("unshare");
        unshare.args(["--map-root-user", "--pid", "--fork", "--mount-proc", program]);
        unshare
    };
    if !inside("true").output().is_ok_and(|output| output.status.success()) {
        return skip("a PID namespace (user namespaces and unshare)");
    }
    let script = "trap 'echo signalled' USR1; kill -USR1 0; : > ~/made";
    run(inside(env!("CARGO_BIN_EXE_dry-test")).args(["run", "--", "sh", "-c", script]))
        .has_status(1)
        .says("signalled")
        .says("succeeded but had 1 side effect");
}

#[test]
fn the_current_folder_is_read_but_never_changed() {
    let (lab, script) = (Lab::new(), "cat ledger; echo new > ledger");
    lab.write("package/ledger", "the old ledger");
    run(&mut guarded(&lab, &[], script))
        .has_status(1)
        .says("the old ledger")
        .says("blocked   write")
        .says("--fixture DIR runs it in a copy");
    assert_eq!(lab.read("package/ledger"), "the old ledger");
    run(lab.command("sh").args(["-c", script])).has_status(0);
    assert_eq!(lab.read("package/ledger"), "new\n");
}

#[rstest]
#[case("mktemp", "$TMPDIR/tmp*")]
#[case(r#": > "$(mktemp -d -t .tmpXXXXXX)/left""#, "$TMPDIR/.tmp*/**")]
fn the_hint_for_a_random_name_fits_the_next_run(#[case] script: &str, #[case] glob: &str) {
    let lab = Lab::new();
    run(&mut guarded(&lab, &[], script)).has_status(1).says(&format!("--allow-write '{glob}'"));
    run(&mut guarded(&lab, &["--allow-write", glob], script)).has_status(0);
}

#[test]
fn a_fixture_is_changed_in_its_copy() {
    let lab = Lab::new();
    lab.write("package/site/ledger", "old");
    let options = ["--fixture", "site", "--allow-write", "out/**"];
    run(&mut guarded(&lab, &options, "mkdir out && cp ledger out/")).has_status(0);
    run(&mut guarded(&lab, &options, "rm ledger")).has_status(1).says("deleted   ledger");
    assert_eq!(lab.read("package/site/ledger"), "old");
    assert!(!lab.path("package/site/out").exists());
}

#[rstest]
#[case::a_file("echo new > .draft7; mv .draft7 ledger", None)]
#[case::a_folder("mkdir out7; : > out7/a; mv out7 out", None)]
#[case::its_neighbour(
    ": > out7x; rm out7x; mkdir out7; mv out7 out",
    Some("out7x, then deleted it")
)]
#[case::to_another_name(": > .draft7; mv .draft7 other; rm other", Some("other, then deleted it"))]
#[case::to_the_temp_folder(": > a; mv a $TMPDIR; rm $TMPDIR/a", Some("a, then deleted it"))]
#[case::a_file_of_the_fixture("mv notes ledger", Some("deleted   notes"))]
fn only_a_draft_that_is_renamed_to_a_permitted_path_is_permitted(
    #[case] script: &str,
    #[case] effect: Option<&str>,
) {
    let lab = Lab::new();
    lab.write("package/ledger", "old");
    lab.write("package/notes", "old");
    let options = ["--fixture", ".", "--allow-write", "ledger", "--allow-write", "out/**"];
    let ran = run(&mut guarded(&lab, &options, script));
    ran.has_status(effect.is_some().into()).says(effect.unwrap_or("no side effects"));
}

#[rstest]
#[case::beside_the_fixture("tools/go.sh", "./tools/go.sh", "blocked   create")]
#[case::inside_it("site/bin/go.sh", "site/bin/go.sh", "created   bin/note")]
#[case::named_from_it("site/bin/go.sh", "./bin/go.sh", "created   bin/note")]
fn a_relative_program_works_with_a_fixture(
    #[case] file: &str,
    #[case] typed: &str,
    #[case] effect: &str,
) {
    let lab = Lab::new();
    lab.write("package/site/ledger", "the ledger");
    let script =
        lab.write(&format!("package/{file}"), "#!/bin/sh\ncat ledger\n: > \"${0%/*}/note\"\n");
    let ran = run(&mut lab.dry_test(&["run", "--fixture", "site", "--", typed]));
    ran.has_status(1).says("the ledger").says(effect).says(&format!("{typed} "));
    assert!(!script.with_file_name("note").exists());
}

#[test]
fn arguments_and_variables_stay_text() {
    let lab = Lab::new();
    let mut command =
        lab.dry_test(&["run", "--env", r#"A={"a": {"b": "=$x"}}"#, "--env", "B={workspace}/b"]);
    command.args(["--", "sh", "-c", r#"printf '[%s]' "$A" "${B##*/workspace}" "$C_TOKEN" "$@""#]);
    let ran = run(command.args(["sh", "--json", "", "a b;$(c)"]).env("C_TOKEN", "withheld"));
    ran.has_status(0).says(r#"[{"a": {"b": "=$x"}}][/b][][--json][][a b;$(c)]"#);
}

#[test]
fn a_source_can_be_audited_around_it() {
    let lab = Lab::new();
    lab.write("production/ledger", "old");
    lab.write(
        "package/dry-test.toml",
        "[[audit]]\nname = 'books'\ndir = '../production'\n[[grant]]\nreason = 'r'\nwrite = '../production'",
    );
    let audited = |script| run(&mut guarded(&lab, &["--audit", "books"], script));
    audited("true").has_status(0).says("audited: books unchanged");
    audited("echo new > ../production/ledger").has_status(1).says("changed audited data");
}

#[test]
fn a_timeout_ends_all_that_it_started() {
    let started = Instant::now();
    let ran = run(&mut guarded(&Lab::new(), &["--timeout", "300ms"], "sleep 60 & sleep 60"));
    ran.has_status(3).says("timed out after 300ms");
    assert!(started.elapsed() < Duration::from_secs(30));
}

/// Returns once the program has printed `ready`, and so while it still runs.
fn start(mut command: Command) -> (Child, BufReader<ChildStdout>) {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert_eq!(next_line(&mut output), "ready\n");
    (child, output)
}

fn next_line(output: &mut impl BufRead) -> String {
    let mut line = String::new();
    output.read_line(&mut line).unwrap();
    line
}

#[rstest]
#[case(&["sh", "-c", "echo ready; read answer; echo got $answer"])]
#[case(&["python3", "-c", "import os; print('ready'); print('got', os.read(0, 3).decode())"])]
fn output_is_live_and_input_arrives(#[case] words: &[&str]) {
    if !has_programs(&words[..1]) {
        return;
    }
    let lab = Lab::new();
    let mut command = lab.dry_test(&["run", "--timeout", "60s", "--"]);
    command.args(words);
    let (mut child, mut output) = start(command);
    writeln!(child.stdin.as_ref().unwrap(), "yes").unwrap();
    assert_eq!(next_line(&mut output), "got yes\n");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_program_learns_that_its_reader_has_gone() {
    let lab = Lab::new();
    let (mut child, output) =
        start(guarded(&lab, &["--timeout", "60s"], "echo ready; yes || true"));
    drop(output);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_report_stays_out_of_the_programs_output() {
    let output = guarded(&Lab::new(), &[], "echo out; echo err >&2").output().unwrap();
    assert_eq!(output.stdout, b"out\n");
    assert_eq!(output.stderr, b"err\nsh succeeded and had no side effects\n");
}

#[rstest]
#[case(Signal::TERM, "TERM")]
#[case(Signal::INT, "INT")]
#[case(Signal::HUP, "HUP")]
fn a_signal_is_passed_on_and_its_handler_is_guarded(#[case] signal: Signal, #[case] name: &str) {
    let lab = Lab::new();
    let script =
        format!("trap ': > ~/bye; exit 0' {name}; echo ready; while :; do sleep 0.05; done");
    let mut command = lab.with_default_signals(env!("CARGO_BIN_EXE_dry-test"));
    command.args(["run", "--timeout", "60s", "--", "sh", "-c", &script]);
    let (child, _output) = start(command);
    kill_process(Pid::from_child(&child), signal).unwrap();
    let ended = child.wait_with_output().unwrap();
    let report = String::from_utf8_lossy(&ended.stderr);
    assert_eq!(ended.status.code(), Some(1), "{report}");
    assert!(report.contains("succeeded but") && report.contains("created   ~/bye"), "{report}");
    assert_eq!(std::fs::read_dir(lab.path("tmp")).unwrap().count(), 0, "scratch folders are left");
}

#[test]
fn colour_is_for_terminals() {
    if !has_programs(&["script"]) {
        return;
    }
    let lab = Lab::new();
    let on_terminal = |no_color: &str| {
        let mut script = lab.command("script");
        script.args(["-qec", r#""$DRY_TEST" run -- sh -c ': > ~/x'"#, "/dev/null"]);
        script.env("DRY_TEST", env!("CARGO_BIN_EXE_dry-test")).env("SHELL", "/bin/sh");
        run(script.env("TERM", "xterm").env("NO_COLOR", no_color))
    };
    on_terminal("").has_status(1).says("\x1b[1;31mcreated");
    on_terminal("1").has_status(1).never_says("\x1b");
    run(guarded(&lab, &[], ": > ~/x").env("TERM", "xterm")).has_status(1).never_says("\x1b");
}
