//! The hint for what a failed job looked for, and only the package has.

use rstest::rstest;

use crate::support::under::PYTHON;
use crate::support::{Lab, run};
use crate::{command, in_case};

fn lab() -> Lab {
    let lab = Lab::new();
    for file in ["data/input.csv", "data/other.csv", "own/list", "Cargo.toml", "target/debug/app"] {
        lab.write(&format!("package/{file}"), "");
    }
    lab.write("package/tool", "#!/bin/sh\n");
    lab
}

#[rstest]
#[case::opening("cat data/input.csv; cat data/other.csv", "data")]
#[case::a_shells_test("[ -f data/input.csv ]", "data")]
#[case::access("[ -r ./own/../data/input.csv ]", "data")]
#[case::by_its_whole_path("[ -f \"$PWD/data/input.csv\" ]", "data")]
#[case::python("PYTHON -c 'import os; assert os.path.exists(\"data/input.csv\")'", "data")]
#[case::entering("cd data", "data")]
#[case::listing("PYTHON -c 'import os; os.listdir(\"data\")'", "data")]
#[case::running("./tool", "tool")]
#[case::writing_into_it(": > target/new", "target")]
#[case::a_built_file("[ -f target/debug/app ]", "target/debug/app")]
fn the_hint_brings_what_was_missed(#[case] script: &str, #[case] missed: &str) {
    let (lab, script) = (lab(), script.replace("PYTHON", PYTHON));
    let own = "--files own --allow-write target/*";
    let ran = command(&lab, own, &script);
    let hint = ran.has_status(3).text.split_once("if that is needed: ").unwrap().1.trim_end();
    let mut files: Vec<_> = hint.split('\'').skip(1).step_by(2).collect();
    files.retain(|path| *path != "own");
    assert_eq!(files, [missed], "{hint}");
    command(&lab, &format!("{own} {}", hint.replace('\'', "")), &script).has_status(0);
}

#[test]
fn a_test_gets_its_whole_option() {
    let lab = lab();
    run(&mut lab.case("asks_whether_a_file_exists")).failed().says("#[dry_test(files = \"data\")]");
    in_case(&lab, "with_lists", "cd data").says(r#"#[dry_test(files = ["data", "own"])]"#);
}

#[rstest]
#[case::passing("[ ! -f data/input.csv ]")]
#[case::in_neither("cat absent")]
#[case::deleted_by_the_job("rm own/list; cat own/list")]
#[case::made_by_the_job("[ -d data ] || mkdir data")]
#[case::in_its_own_repository("mkdir .git; cat .git/HEAD .gitignore")]
#[case::a_credential_file("cat .netrc")]
fn there_is_no_hint_that_would_not_help(#[case] script: &str) {
    let lab = lab();
    lab.write("package/.git/HEAD", "");
    lab.write("package/.gitignore", "");
    lab.write("package/.netrc", "machine a.test password made-up-1412\n");
    command(&lab, "--files own", script).never_says("--files");
}
