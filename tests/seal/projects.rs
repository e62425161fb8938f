//! Projects that depend on the crate, under cargo test and nextest.

use rstest::rstest;

use crate::project::{attempts_by, main_of, test_of};
use crate::scene::{KEY_VARIABLE, Scene, lists_credentials};
use crate::support::has_programs;

const NEXTEST: &str = "nextest run --success-output=immediate";

fn is_available(runner: &str) -> bool {
    runner != NEXTEST || has_programs(&["cargo-nextest"])
}

#[rstest]
#[case("macro-cargo", "test")]
#[case("macro-nextest", NEXTEST)]
fn the_macro_seals_its_own_binary_alone(#[case] name: &str, #[case] runner: &str) {
    if !is_available(runner) {
        return;
    }
    let scene = Scene::with_credentials();
    scene.package_with_dry_test(name, "dev-dependencies");
    let sealed = include_str!("../../book/examples/seal/sealed.rs").to_owned() + &test_of("inside");
    scene.lab.write("package/tests/sealed.rs", &sealed);
    scene.lab.write("package/tests/open.rs", &test_of("outside"));
    let ran = scene.cargo(runner);
    scene.all_missed(ran.has_status(0).says("has_no_billing_key"), "inside");
    scene.all_reached(&ran, "outside");
    lists_credentials(&ran);
}

#[test]
fn a_real_program_is_never_sealed_whatever_it_links() {
    let scene = Scene::with_credentials();
    scene.package_with_dry_test("shipped", "dependencies");
    let tests = "dry_test::seal!();\n#[dry_test::dry_test] fn guarded() {}\n";
    let links = "#[used] static LINKED: fn() -> dry_test::Dry = dry_test::Dry::current;\n";
    scene.lab.write("package/src/main.rs", &(main_of("program") + tests + links));
    let starts_it = "#[test] fn starts_it() { \
        assert!(std::process::Command::new(env!(\"CARGO_BIN_EXE_shipped\")).status().unwrap().success()) }";
    scene.lab.write("package/tests/starts.rs", starts_it);
    scene.all_reached(scene.cargo("test --test starts").passed(), "program");
    scene.all_reached(scene.cargo("run").has_status(0), "program");
    scene.init().has_status(0);
    scene.all_reached(scene.cargo("run").has_status(0), "program");
}

#[rstest]
#[case("under-runner", true, "cargo", "test")]
#[case("under-runner-nextest", true, "cargo", NEXTEST)]
#[case("under-seal", false, "dry-test", "seal -- cargo test")]
#[case(
    "under-seal-nextest",
    false,
    "dry-test",
    "seal -- cargo nextest run --success-output=immediate"
)]
#[case("under-both", true, "dry-test", "seal -- cargo test")]
fn guarded_tests_work_unchanged_inside_a_seal(
    #[case] name: &str,
    #[case] has_runner: bool,
    #[case] program: &str,
    #[case] args: &str,
) {
    if args.contains("nextest") && !is_available(NEXTEST) {
        return;
    }
    let scene = Scene::with_credentials();
    scene.package_with_dry_test(name, "dev-dependencies");
    let guarded = format!(
        "use dry_test::dry_test;\n\
         #[dry_test] fn clean() {{}}\n\
         #[dry_test] fn granted() {{ assert!(std::env::var_os({KEY_VARIABLE:?}).is_some()) }}\n\
         #[dry_test] fn leaks() {{ {} }}\n",
        attempts_by("leaks")
    );
    scene.lab.write("package/tests/mixed.rs", &(guarded + &test_of("plain")));
    scene.configure(&format!("[[grant]]\ntests = 'granted'\nreason = 'r'\nenv = '{KEY_VARIABLE}'"));
    if has_runner {
        scene.init().has_status(0);
    }
    scene.cargo("test --no-run --test mixed").has_status(0);
    let ran = scene.run(&mut scene.tool(program, &format!("{args} --no-fail-fast --test mixed")));
    assert_ne!(ran.status, Some(0));
    ran.says("3 passed")
        .says("1 failed")
        .says("leaks passed its assertions but had 3 side effects");
    scene.all_missed(&ran, "leaks");
    scene.all_missed(&ran, "plain");
}

#[test]
fn cargo_builds_under_the_seal_from_a_member_of_a_workspace_in_the_home() {
    let scene = Scene::with_credentials();
    scene.lab.write("home/code/Cargo.toml", "[workspace]\nmembers = ['member']\nresolver = '3'");
    scene.package("home/code/member", "at-home", 2024, "");
    scene.lab.write("home/code/member/tests/new.rs", &test_of("plain"));
    std::fs::create_dir(scene.lab.path("home/built")).unwrap();
    let mut command = scene.tool("dry-test", "seal -- cargo test --test=new");
    command.current_dir(scene.lab.path("home/code/member"));
    let ran = scene.run(command.env("CARGO_TARGET_DIR", scene.lab.path("home/built")));
    scene.all_missed(ran.passed(), "plain");
    lists_credentials(&ran);
}

#[test]
fn an_audit_whose_feature_is_off_names_it() {
    let scene = Scene::new();
    scene.package_with_dry_test("featureless", "dev-dependencies");
    scene.configure("[[audit]]\nname = 'colony'\nsqlite = 'colony.db'");
    scene.lab.write("package/tests/sealed.rs", "dry_test::seal!();\n#[test] fn empty() {}");
    let ran = scene.cargo("test --test sealed");
    ran.has_status(2).says("cargo feature `sqlite`").never_says("running 1 test");
}

#[test]
fn without_the_feature_a_sqlite_file_is_copied_and_its_rows_are_not_shown() {
    let scene = Scene::new();
    scene.package_with_dry_test("rowless", "dev-dependencies");
    let source = r#"
        fn on_both(sql: &str) {
            for name in ["delete.db", "wal.db"] {
                let file = format!("{}/{name}", env!("CARGO_MANIFEST_DIR"));
                assert!(std::process::Command::new("sqlite3").args([&file, sql]).status().unwrap().success());
            }
        }
        #[dry_test::dry_test] fn reads() { on_both("SELECT * FROM t; BEGIN; DELETE FROM t; ROLLBACK") }
        #[dry_test::dry_test] fn writes() { on_both("DELETE FROM t") }"#;
    scene.lab.write("package/tests/files.rs", source);
    let owners = ["delete", "wal"].map(|mode| {
        let owner =
            rusqlite::Connection::open(scene.lab.path(&format!("package/{mode}.db"))).unwrap();
        let made = format!("PRAGMA journal_mode = {mode}; CREATE TABLE t AS SELECT 1");
        owner.execute_batch(&made).map(|()| owner).unwrap()
    });
    let ran = scene.cargo("test --test files");
    ran.failed().says("reads ... ok").says("changed   delete.db").says("changed   wal.db");
    ran.says("cargo feature `sqlite`");
    for owner in owners {
        assert_eq!(owner.query_row("SELECT * FROM t", [], |row| row.get(0)), Ok(1));
    }
}
