//! What `files` and a fixture bring into the workspace.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rstest::rstest;

use crate::command;
use crate::support::{Lab, run};

const KEY: &str = "made-up-7Tb1Kc4fQ9x2";

#[track_caller]
fn brings(lab: &Lab, options: &str, entries: &str) {
    let list = "echo \"[$(find . -mindepth 1 -printf '%P\\n' | LC_ALL=C sort | xargs)]\"";
    command(lab, options, list).has_status(0).says(&format!("[{entries}]"));
}

fn lab_with(files: &[&str]) -> Lab {
    let lab = Lab::new();
    files.iter().for_each(|file| drop(lab.write(&format!("package/{file}"), file)));
    lab
}

#[rstest]
#[case("--files a/b", "a a/b a/b/1")]
#[case("--files ./a/2 --files top", "a a/2 top")]
#[case("--files a/ --files a/b/1 --files a", "a a/2 a/b a/b/1")]
#[case("--files .", "a a/2 a/b a/b/1 top")]
#[case("--fixture a --files top", "2 b b/1 top")]
fn each_path_keeps_its_place(#[case] options: &str, #[case] entries: &str) {
    brings(&lab_with(&["a/b/1", "a/2", "top"]), options, entries);
}

#[test]
fn the_copy_changes_and_the_package_does_not() {
    let lab = lab_with(&["data/list"]);
    let options = format!("--files {}", lab.path_text("package/data"));
    command(&lab, &options, "echo new > data/list").has_status(1).says("changed   data/list");
    command(&lab, "--files data --allow-write data/*", "echo new > data/list").has_status(0);
    assert_eq!(lab.read("package/data/list"), "data/list");
}

#[rstest]
#[case("../production", "has no place in the workspace")]
#[case("/usr", "has no place in the workspace")]
#[case("missing", "/package/missing: No such file")]
#[case("settings", "leads into the real home")]
fn a_path_that_cannot_be_brought_is_an_error(#[case] path: &str, #[case] error: &str) {
    let lab = Lab::new();
    symlink(lab.write("home/.acme", KEY), lab.path("package/settings")).unwrap();
    command(&lab, &format!("--files {path}"), "echo ran").has_status(2).says(error);
}

#[test]
fn a_link_is_followed_only_where_it_is_named() {
    let lab = lab_with(&["shared/1", "a/2"]);
    symlink("../shared", lab.path("package/a/link")).unwrap();
    brings(&lab, "--files a", "a a/2 a/link");
    brings(&lab, "--files a --files a/link", "a a/2 a/link a/link/1");
}

#[test]
fn nothing_is_written_through_a_fixtures_link() {
    let lab = lab_with(&["data/inner/1", "top", "site/index"]);
    symlink(lab.path("production"), lab.path("package/site/data")).unwrap();
    symlink(lab.path("production/top"), lab.path("package/site/top")).unwrap();
    brings(&lab, "--fixture site --files data/inner --files data --files top", "data index top");
    assert_eq!(fs::read_dir(lab.path("production")).unwrap().count(), 0);
}

#[test]
fn a_read_only_folder_merges_and_keeps_its_mode() {
    let lab = lab_with(&["site/data/1", "data/2"]);
    let set_mode =
        |mode| fs::set_permissions(lab.path("package/site/data"), PermissionsExt::from_mode(mode));
    set_mode(0o555).unwrap();
    let ran = command(&lab, "--fixture site --files data", "cat data/1 data/2; stat -c %a data");
    set_mode(0o755).unwrap();
    ran.has_status(0).says("site/data/1data/2555");
}

#[rstest]
#[case("--files .")]
#[case("--files .env --files .netrc --files app/.env")]
fn a_dotenv_arrives_as_its_twin_and_no_other_credential_file_does(#[case] options: &str) {
    let lab = lab_with(&["app/index"]);
    lab.write("package/.env", &format!("MODE=dry\nAPI_KEY={KEY}\n"));
    lab.write("package/.netrc", &format!("machine a.test password {KEY}\n"));
    symlink("../.env", lab.path("package/app/.env")).unwrap();
    let script = format!("grep -q MODE=dry app/.env; [ ! -e .netrc ]; ! grep -Rq {KEY} .");
    command(&lab, options, &script).has_status(0);
}

#[rstest]
fn build_folders_and_other_runs_stay_behind(#[values("--files .", "--fixture .")] options: &str) {
    let lab = lab_with(&["Cargo.toml", "target/debug/app", "out/.rustc_info.json", "src/target/a"]);
    lab.write(
        "package/build/CACHEDIR.TAG",
        "# This file is a cache directory tag created by cargo.",
    );
    lab.write("package/dry-test-Ab1xQz/1/workspace/left", "");
    brings(&lab, options, "Cargo.toml src src/target src/target/a");
}

#[test]
fn the_build_folder_arrives_empty_and_a_file_in_it_by_name() {
    let lab = lab_with(&["Cargo.toml", "target/debug/app", "target/debug/other"]);
    brings(&lab, "--files target", "target");
    brings(&lab, "--files target/debug/app", "target target/debug target/debug/app");
}

#[test]
fn a_relative_program_runs_from_the_copy_if_it_is_there() {
    let lab = lab_with(&["data/1"]);
    lab.write("package/bin/tool", "#!/bin/sh\necho \"at $0.\"");
    let ran = |files| run(&mut lab.dry_test(&["run", "--files", files, "--", "./bin/tool"]));
    ran("bin").has_status(0).says("at ./bin/tool.");
    ran("data").has_status(0).says("/package/bin/tool.");
}

#[test]
fn a_copy_serves_the_next_test_only_if_that_cannot_tell() {
    const SHOW: &str = "stat -c '%n %a %x %y' data/*; cat data/*";
    let lab = lab_with(&["data/a", "data/b"]);
    let describe = format!("echo \"made $(stat -c %y data)\"; echo \"holds $( ({SHOW}) | xargs)\"");
    lab.write("package/second", &describe);
    // A copy of files that have only just been written is never kept.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let in_turn = |first: &str, between: &str| {
        lab.write("package/first", &format!("{describe}\n{first}"));
        lab.write("package/between", between);
        let ran = run(lab.cases("in_turn").args(["--test-threads=1", "--nocapture"]));
        ran.has_status(0).says("4 passed");
        let is_same = |word| {
            let lines = Vec::from_iter(ran.text.lines().filter_map(|it| it.split_once(word)));
            assert_eq!(lines.len(), 2, "{}", ran.text);
            lines[0].1 == lines[1].1
        };
        [is_same("made "), is_same("holds data/a")]
    };
    assert_eq!(in_turn("cat data/a", ""), [true, true]);
    for change in [
        "echo DATA/a | dd of=data/a bs=6 count=1 conv=notrunc; touch -r \"$CARGO_MANIFEST_DIR/data/a\" data/a",
        "chmod 600 data/a",
        "rm data/b",
        "echo > data/c",
    ] {
        assert!(in_turn(change, "")[1], "{change}");
    }
    let edit = "touch -r data/a time; printf DATA/a > data/a; touch -r time data/a";
    assert!(!in_turn("", edit)[1]);
}
