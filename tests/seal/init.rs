//! `dry-test init`, in projects that have never heard of the crate.

use std::process::Command;
use std::{env, fs};

use rstest::rstest;

use crate::project::{main_of, test_of};
use crate::scene::{KEY_VARIABLE, Scene, lists_credentials};
use crate::support::{Ran, book, has_programs, run, subject};

fn fresh(name: &str, edition: u16, more: &str) -> Scene {
    let scene = Scene::with_credentials();
    scene.package("package", name, edition, &format!("{more}\n[workspace]"));
    scene.lab.write("package/tests/new.rs", &test_of("new_test"));
    scene
}

#[rstest]
fn tests_and_doctests_are_sealed(#[values(2021, 2024)] edition: u16) {
    let scene = fresh(&format!("fresh{edition}"), edition, "");
    let test = || {
        let mut ran = scene.cargo("test");
        ran.text += &scene.lab.read("package/doctest.txt");
        ran
    };
    let before = test();
    scene.all_reached(before.has_status(0), "new_test");
    scene.all_reached(&before, "doctest");
    scene.init().has_status(0);
    let after = test();
    scene.all_missed(after.has_status(0), "new_test");
    scene.all_missed(&after, "doctest");
    lists_credentials(&after);
}

#[test]
fn merged_doctests_keep_a_process_each() {
    let scene = fresh("merged", 2024, "");
    // A process can set it only once.
    let doctest = "//! ```\n//! subject::GLOBAL.set(()).unwrap();\n//! ```\n";
    let global = "pub static GLOBAL: std::sync::OnceLock<()> = std::sync::OnceLock::new();";
    scene.lab.write("package/src/lib.rs", &[doctest, doctest, global].concat());
    scene.init().has_status(0);
    scene.cargo("test --doc").has_status(0).says("2 passed").never_says("WARNING");
}

#[test]
fn benchmarks_and_examples_under_test_are_sealed_and_programs_are_not() {
    let scene = fresh("kinds", 2024, "[[bench]]\nname = 'speed'\nharness = false");
    scene.lab.write("package/src/main.rs", &(main_of("program") + &test_of("unit")));
    scene
        .lab
        .write("package/examples/kinds-demo.rs", &(main_of("example") + &test_of("in_example")));
    scene.lab.write("package/benches/speed.rs", &main_of("benchmark"));
    let bench = "bench --profile=dev --bench=speed";
    scene.all_reached(&scene.cargo(bench), "benchmark");
    scene.init().has_status(0);
    scene.all_missed(scene.cargo(bench).has_status(0), "benchmark");
    let tests = scene.cargo("test --bins --examples");
    scene.all_missed(tests.has_status(0), "unit");
    scene.all_missed(&tests, "in_example");
    scene.all_reached(scene.cargo("run").has_status(0), "program");
    scene.all_reached(scene.cargo("run --example=kinds-demo").has_status(0), "example");
}

#[test]
fn a_binary_with_its_own_main_runs_once_and_can_be_granted_by_name() {
    let mut scene = Scene::new();
    scene.attempt("env", KEY_VARIABLE);
    scene.package(
        "package",
        "own-main",
        2024,
        "[[test]]\nname = 'live-db'\nharness = false\n[workspace]",
    );
    scene.lab.write("package/tests/live-db.rs", &main_of("main"));
    scene.init().has_status(0);
    let grant =
        |tests| format!("[[grant]]\ntests = '{tests}'\nreason = 'r'\nenv = '{KEY_VARIABLE}'");
    scene.configure(&grant("other::*"));
    scene.all_missed(scene.cargo("test --test=live-db").has_status(0), "main");
    scene.configure(&grant("live_db::*"));
    scene.all_reached(scene.cargo("test --test=live-db").has_status(0), "main");
}

#[test]
fn it_works_from_a_member_with_a_custom_target_folder_and_saves_what_is_hidden() {
    if !has_programs(&["cargo-nextest"]) {
        return;
    }
    let scene = Scene::with_credentials();
    scene
        .lab
        .write("package/Cargo.toml", "[workspace]\nmembers = ['the crates/a']\nresolver = '3'");
    scene.lab.write("package/.cargo/config.toml", "[build]\ntarget-dir = '../home/built here'\n");
    scene.package("package/the crates/a", "member", 2021, "");
    scene.lab.write("package/the crates/a/tests/new.rs", &(test_of("first") + &test_of("second")));
    let in_member = |program, args| {
        let mut command = scene.tool(program, args);
        command.env_remove("CARGO_TARGET_DIR").current_dir(scene.lab.path("package/the crates/a"));
        scene.run(&mut command)
    };
    let nextest = "nextest run --success-output=immediate";
    scene.all_reached(&in_member("cargo", nextest), "first");
    in_member("dry-test", "init").has_status(0).says("updated  .cargo/config.toml");
    scene.all_missed(in_member("cargo", nextest).has_status(0), "first");

    in_member("cargo", "nextest run").has_status(0).never_says("refused");
    for _ in 0..2 {
        in_member("cargo", "test --doc").passed().never_says("refused");
    }
    let blocks = in_member("dry-test", "blocks");
    lists_credentials(blocks.says("by new first").says("by new second"));
    assert_eq!(blocks.text.matches("by a doctest of member").count(), 1, "{}", blocks.text);
    assert!(!scene.lab.path("package/target").exists());
}

#[test]
fn nextest_runs_each_test_alone_and_so_with_its_own_grants() {
    if !has_programs(&["cargo-nextest"]) {
        return;
    }
    let mut scene = Scene::new();
    scene.attempt("env", KEY_VARIABLE);
    scene.package("package", "alone", 2024, "[workspace]");
    scene.lab.write("package/tests/new.rs", &(test_of("live") + &test_of("offline")));
    scene.configure(&format!("[[grant]]\ntests = 'live'\nreason = 'r'\nenv = '{KEY_VARIABLE}'"));
    scene.init().has_status(0).says("kept     dry-test.toml");
    scene.all_missed(&scene.cargo("test --test=new"), "live");
    scene.all_reached(&scene.cargo("test --test=new live"), "live");
    let nextest = scene.cargo("nextest run --success-output=immediate");
    scene.all_reached(nextest.has_status(0), "live");
    scene.all_missed(&nextest, "offline");
}

#[test]
fn without_the_command_tests_fail_with_the_install_line_and_programs_run() {
    let scene = fresh("uninstalled", 2024, "");
    scene.lab.write("package/src/main.rs", &main_of("program"));
    scene.init().has_status(0);
    // The toolchain's own folder, since rustup's may hold an installed dry-test.
    let path = format!("{}:/usr/bin:/bin", env!("CARGO").trim_end_matches("/cargo"));
    let without = |args| scene.run(scene.tool(env!("CARGO"), args).env("PATH", &path));
    for tests in ["test --test=new", "test --doc"] {
        let ran = without(tests);
        ran.says("cargo install --locked --path . --features cli").never_says(" reached ");
        assert_ne!(ran.status, Some(0));
    }
    scene.all_reached(without("run").has_status(0), "program");
}

#[test]
fn it_keeps_what_is_there_and_can_be_run_twice() {
    let scene = fresh("twice", 2024, "");
    let theirs = "# ours\n[alias]\nt = 'test' # short\n\n[target.thumbv7em-none-eabi]\nrunner = 'flash'\n\
                  [target.'cfg(target_os = \"none\")']\nrunner = 'flash'\n";
    scene.lab.write("package/.cargo/config.toml", theirs);
    book::shows("seal/init.txt", &scene.init().has_status(0).text);
    let files = || {
        [".cargo/config.toml", ".cargo/dry-test-runner", "dry-test.toml"]
            .map(|file| scene.lab.read(&format!("package/{file}")))
    };
    let first = files();
    assert!(first[0].starts_with(theirs), "{}", first[0]);
    scene.init().has_status(0).never_says("created").never_says("updated");
    assert_eq!(files(), first);
    scene.all_missed(scene.cargo("t --test=new").passed(), "new_test");
}

#[test]
fn it_does_not_hide_a_configuration_above_the_workspace() {
    let scene = fresh("below", 2024, "");
    scene.lab.write("dry-test.toml", "[[audit]]\nname = 'books'\ndir = 'production'");
    scene.init().has_status(0).says("Tests do not see that dry-test.toml");
    scene.run(&mut scene.tool("dry-test", "seal -- true")).says("audited: books unchanged");
}

fn uncomment_examples(scene: &Scene) {
    let written = scene.lab.read("package/dry-test.toml");
    let examples = written.lines().filter(|line| line.contains(" = ") || line.starts_with("# ["));
    scene.configure(&examples.map(|line| &line[2..]).collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_examples_in_the_new_configuration_are_valid() {
    let scene = fresh("uncommented", 2024, "");
    scene.init().has_status(0);
    uncomment_examples(&scene);
    let blocks = scene.run(&mut scene.tool("dry-test", "blocks"));
    blocks.has_status(0).says("reads the staging ledger").says("colony: ./data/colony.db");
}

fn host() -> String {
    run(Command::new("rustc").args(["--print", "host-tuple"])).text.trim().to_owned()
}

#[rstest]
#[case::ours_to_edit("package/.cargo/config.toml", "'cfg(unix)'")]
#[case::under_its_older_name("package/.cargo/config", "HOST")]
#[case::for_a_wider_cfg("package/.cargo/config.toml", "'cfg(not(windows))'")]
#[case::in_a_member("package/member/.cargo/config.toml", "HOST")]
#[case::above(".cargo/config.toml", "'cfg(unix)'")]
#[case::in_cargos_home("production/config.toml", "HOST")]
#[case::included("production/included.toml", "HOST")]
fn another_runner_is_not_replaced(#[case] file: &str, #[case] key: &str) {
    let scene = Scene::new();
    scene.lab.write("package/Cargo.toml", "[workspace]\nmembers = ['member']\nresolver = '3'");
    scene.package("package/member", "member", 2024, "");
    scene
        .lab
        .write("production/config.toml", "include = [{ path = 'included.toml', optional = true }]");
    let theirs =
        format!("[target.{}]\nrunner = ['valgrind', '-q']\n", key.replace("HOST", &host()));
    let path = scene.lab.write(file, &theirs);
    let ran = run(scene.tool("dry-test", "init").env("CARGO_HOME", scene.lab.path("production")));
    ran.has_status(2).says(&format!("{} sets a runner", path.display()));
    assert_eq!(scene.lab.read(file), theirs);
    assert!(!scene.lab.path("package/dry-test.toml").exists());
}

#[test]
fn nor_is_one_from_the_environment_nor_a_strangers_script() {
    let scene = fresh("occupied", 2024, "");
    let variable = format!("CARGO_TARGET_{}_RUNNER", host().to_uppercase().replace('-', "_"));
    run(scene.tool("dry-test", "init").env(&variable, "valgrind")).has_status(2).says(&variable);
    scene.lab.write("package/.cargo/dry-test-runner", "theirs");
    scene.init().has_status(2).says("is not ours");
    assert_eq!(scene.lab.read("package/.cargo/dry-test-runner"), "theirs");
}

fn without_cargo(scene: &Scene, subcommand: &str) -> Ran {
    run(scene.lab.dry_test(&[subcommand]).env_remove("CARGO").env("PATH", scene.lab.path("tmp")))
}

fn files_in_package(scene: &Scene) -> usize {
    fs::read_dir(scene.lab.path("package")).unwrap().count()
}

#[test]
fn outside_a_cargo_project_it_writes_a_configuration_whose_examples_are_valid() {
    let scene = Scene::new();
    without_cargo(&scene, "init").has_status(0).says("created  dry-test.toml").never_says("cargo");
    assert_eq!(files_in_package(&scene), 1);
    uncomment_examples(&scene);
    let edited = scene.lab.read("package/dry-test.toml");
    without_cargo(&scene, "init").has_status(0).says("kept     dry-test.toml");
    assert_eq!(scene.lab.read("package/dry-test.toml"), edited);
    let blocks = without_cargo(&scene, "blocks");
    blocks.has_status(0).says("every test and command: reads the staging ledger").says("colony");
    blocks.never_says("#[dry_test]");
}

#[rstest]
#[case::of_the_project("home/shop/dry-test.toml", true)]
#[case::of_the_home("home/dry-test.toml", false)]
#[case::above_the_home("dry-test.toml", false)]
fn the_configuration_marks_the_root_of_a_project_in_the_home(
    #[case] file: &str,
    #[case] is_root: bool,
    #[values("run", "seal")] subcommand: &str,
) {
    let scene = Scene::new();
    scene.lab.write(file, "");
    scene.lab.write("home/diary", "private words");
    scene.lab.write("home/shop/prices", "public words");
    let script = scene.lab.write("home/shop/jobs/job.sh", "cat ../prices ../../diary");
    let mut command = scene.lab.dry_test(&[subcommand, "--", "sh", "job.sh"]);
    let ran = run(command.env_remove("CARGO_TARGET_DIR").current_dir(script.with_file_name("")));
    ran.says("read ~/diary").never_says("private words");
    assert_eq!(ran.text.contains("public words"), is_root, "{}", ran.text);
}

#[rstest]
#[case::one_above("dry-test.toml", "", 0, "kept")]
#[case::a_broken_one("package/dry-test.toml", "gaurd = 1", 2, "gaurd")]
#[case::a_misnamed_one("package/dry_test.toml", "", 2, "dry_test.toml")]
#[case::rust_tests_that_would_stay_unsealed("Cargo.toml", "[workspace]", 2, "cannot run cargo")]
fn without_cargo_it_writes_nothing_beside(
    #[case] file: &str,
    #[case] text: &str,
    #[case] status: i32,
    #[case] message: &str,
) {
    let scene = Scene::new();
    scene.lab.write(file, text);
    let before = files_in_package(&scene);
    without_cargo(&scene, "init").has_status(status).says(message);
    assert_eq!((scene.lab.read(file).as_str(), files_in_package(&scene)), (text, before));
}

#[test]
fn it_does_not_write_through_a_dangling_link() {
    let scene = fresh("dangling", 2024, "");
    let elsewhere = scene.lab.path("production/shared.toml");
    std::os::unix::fs::symlink(&elsewhere, scene.lab.path("package/dry-test.toml")).unwrap();
    scene.init().has_status(2).says("dry-test.toml");
    assert!(!elsewhere.exists());
}

#[rstest]
#[case("sealed", true)]
#[case("unsealed", false)]
fn a_binary_with_a_supervisor_takes_the_runners_place(#[case] name: &str, #[case] has_one: bool) {
    if !has_programs(&["strace"]) {
        return;
    }
    let scene = Scene::new();
    // Without -f, strace sees only the first process.
    let mut strace = scene.lab.command("strace");
    strace.args(["-e", "trace=execve", env!("CARGO_BIN_EXE_dry-test"), "seal-test-binary", "--"]);
    let ran = run(strace.arg(subject(name)).arg("--list"));
    ran.has_status(0).says(": test");
    assert_eq!(ran.text.matches("execve(").count(), 1 + usize::from(has_one), "{}", ran.text);
}
