//! Cargo's target folder: its layouts, and its absence.

use std::fs;

use rstest::rstest;

use crate::support::under::Under;
use crate::support::{CASES, Lab, case_name, run, subject};

#[rstest]
fn cargos_own_files_are_known_in_every_layout(
    #[values("", "x86_64-unknown-linux-gnu/")] triple: &str,
    #[values("deps", "build/shop/0123456789abcdef/out")] layout: &str,
) {
    let lab = Lab::new();
    lab.write("target/.rustc_info.json", "{}");
    let (top, program) =
        (format!("target/{triple}"), format!("target/{triple}debug/{layout}/cases"));
    for folder in [format!("{top}tmp"), format!("{top}debug/{layout}")] {
        fs::create_dir_all(lab.path(&folder)).unwrap();
    }
    let program = lab.path_text(&program);
    if fs::hard_link(subject(CASES), &program).is_err() {
        Under::Nothing.run(&lab, &["cp", subject(CASES).to_str().unwrap(), &program]).has_status(0);
    }
    let write = |files: &[&str]| {
        let paths: Vec<_> =
            files.iter().map(|file| lab.path_text(&format!("{top}{file}"))).collect();
        lab.write("package/paths", &paths.join("\n"));
        Under::Nothing.run(&lab, &[&program, &case_name("writes_the_given_paths")])
    };
    write(&[
        "tmp/scratch",
        "debug/.cargo-lock",
        "debug/.cargo-build-lock",
        "debug/.cargo-artifact-lock",
    ])
    .passed();
    write(&["debug/shop"]).failed().says("debug/shop");
}

#[rstest]
fn no_target_folder_is_left_outside_a_cargo_project(#[values("audit", "seal")] command: &str) {
    let lab = Lab::new();
    lab.write("home/private", "");
    lab.write("package/dry-test.toml", "[[audit]]\nname = 'files'\ndir = '../production'");
    let script = "cat ../home/private; true";
    run(&mut lab.dry_test(&[command, "--", "sh", "-c", script])).has_status(0).says("unchanged");
    assert!(!lab.path("package/target").exists());
}
