//! Tools that keep files or start servers raise no alarm.

use std::fs;
use std::path::PathBuf;

use rstest::rstest;

use crate::project::{Project, Runner, Verdicts};
use crate::support::{Ran, run};

fn files_in(folder: PathBuf) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn executable(build: &Ran) -> PathBuf {
    let (_, last) = build.text.rsplit_once(r#""executable":""#).unwrap();
    last.split('"').next().unwrap().into()
}

#[rstest]
fn own_servers_and_programs(#[values(Runner::Cargo, Runner::Nextest)] runner: Runner) {
    if !runner.is_installed() {
        return;
    }
    let program = r#"fn main() {
        std::env::args().skip(1).for_each(|name| std::fs::write(name, "").unwrap());
        println!("hello");
    }"#;
    let project = Project::new();
    let ran =
        project.add("tools.rs", "tests/tools.rs").write("src/main.rs", program).test(runner, &[]);
    Verdicts::assert_as_named(ran.says("passed its assertions but had 1 side effect"), 3, 1);
}

#[test]
fn insta_keeps_its_names_and_its_workflow() {
    let project = Project::new();
    let guarded = include_str!("sources/snapshots.rs");
    let plain =
        guarded.replacen("dry_test::dry_test", "test", 1).replace("#[dry_test::dry_test]", "");
    let update = || run(project.tests(Runner::Cargo, &[]).env("INSTA_UPDATE", "always"));
    let snapshots = || files_in(project.path("tests/snapshots"));

    project.write("tests/names.rs", &plain);
    update().passed();
    let from_plain_tests = snapshots();
    assert_eq!(from_plain_tests.len(), 4);
    project.write("tests/names.rs", guarded).test(Runner::Cargo, &[]).passed();

    fs::remove_dir_all(project.path("tests/snapshots")).unwrap();
    update().passed();
    assert_eq!(snapshots(), from_plain_tests);

    let changed =
        guarded.replace("(\"inline\"", "(\"new\"").replace("#[case(\"text", "#[case(\"new");
    let ran = project.write("tests/names.rs", &changed).test(Runner::Cargo, &[]);
    ran.failed().says("test_plain failed; it had no side effects");
    ran.says("with_a_case::case_1 failed; it had no side effects");
    assert!(project.path("tests/snapshots/names__with_a_case.snap.new").exists());
    assert!(project.path("tests/.names.rs.pending-snap").exists());
}

#[rstest]
#[case(".", "src/lib.rs", "proptest-regressions/lib.txt")]
#[case(".", "tests/cases.rs", "tests/cases.proptest-regressions")]
#[case("member", "src/lib.rs", "proptest-regressions/lib.txt")]
fn proptest_saves_and_replays_regressions(
    #[case] member: &str,
    #[case] source: &str,
    #[case] saved: &str,
) {
    let project = Project::in_folder(member, "2024");
    project.write(
        &format!("{member}/{source}"),
        "#[cfg(test)]
         proptest::proptest! { #[dry_test::dry_test] fn small(n in 0..1000) { assert!(n < 10); } }",
    );
    let only_saved_cases = || run(project.tests(Runner::Cargo, &[]).env("PROPTEST_CASES", "0"));
    only_saved_cases().passed();
    let ran = project.test(Runner::Cargo, &[]);
    ran.failed().says("small failed; it had no side effects");
    assert!(project.path(member).join(saved).exists(), "{}", ran.text);
    only_saved_cases().failed().says("minimal failing input");
}

#[rstest]
fn coverage_counts_what_the_body_ran(
    #[values("profiles/%p-%m.profraw", "profiles/%m.profraw")] pattern: &str,
) {
    const CALLS: u64 = 1_234_567;
    let project = Project::new();
    let source = format!(
        "fn counted() {{}}
         #[dry_test::dry_test] fn calls() {{ (0..{CALLS}).for_each(|_| counted()) }}"
    );
    project.write("tests/covered.rs", &source);
    // For this crate alone, so that its dependencies are not built again.
    let build = ["rustc", "--test=covered", "--message-format=json", "--", "-Cinstrument-coverage"];
    let binary = executable(run(&mut project.cargo(&build)).has_status(0));
    run(project.lab.command(binary).env("LLVM_PROFILE_FILE", pattern)).passed();

    let holds_the_count = |profile: &PathBuf| {
        fs::read(profile).unwrap().windows(8).any(|counter| counter == CALLS.to_ne_bytes())
    };
    assert!(files_in(project.path("profiles")).iter().any(holds_the_count));
}
