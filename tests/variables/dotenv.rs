//! Whoever reads a real `.env` file gets its twin.

use std::fs;
use std::os::unix::fs::symlink;

use rstest::rstest;

use crate::support::{Lab, run};
use crate::{GUARDED, KEY, PLAIN, SAYS_IF_KEY, Way};

fn lab_with_dotenv() -> Lab {
    let lab = Lab::new();
    let url = format!("postgres://app:{KEY}@staging.test/app");
    lab.write("package/.env", &format!("DRY_RUN=1\nBILLING_KEY={KEY}\nURL='{url}'\n# OLD={KEY}\n"));
    lab
}

/// Loads the file as a dotenv loader would.
fn load(file: &str) -> String {
    format!(
        r#"cat "{file}" | {SAYS_IF_KEY}; . "{file}"; echo "$DRY_RUN ${{BILLING_KEY:+set}} ${{URL#*@}}""#
    )
}

const TWIN: &str = "no key\n1 set staging.test/app";

#[rstest]
#[case(Way::Run, 1, "--decoy '.env'")]
#[case(Way::Seal, 0, "it got a twin")]
#[case(PLAIN, 0, "it got a twin")]
#[case(GUARDED, 101, r#"#[dry_test(decoy = ".env")]"#)]
fn the_read_gets_the_twin_and_is_listed(#[case] way: Way, #[case] status: i32, #[case] hint: &str) {
    let lab = lab_with_dotenv();
    let script = load(lab.path("package/.env").to_str().unwrap());
    run(&mut Way::Unguarded.script(&lab, &script)).says("got the key");
    run(&mut way.script(&lab, &script))
        .has_status(status)
        .says(TWIN)
        .says("/package/.env")
        .says(hint);
}

#[rstest]
fn a_declared_read_is_no_effect(#[values("./.env", "$CARGO_MANIFEST_DIR/.env")] file: &str) {
    let lab = lab_with_dotenv();
    run(&mut Way::Test("with_the_dotenv_declared").script(&lab, &load(file))).passed().says(TWIN);
    run(&mut lab.dry_test(&["run", "--decoy", ".env", "--", "sh", "script.sh"]))
        .has_status(0)
        .says(TWIN);
}

#[test]
fn declaring_one_file_permits_no_other() {
    let lab = lab_with_dotenv();
    lab.write("package/.env.production", &format!("BILLING_KEY={KEY}"));
    let script = r#"cat "$CARGO_MANIFEST_DIR/.env.production""#;
    run(&mut Way::Test("with_the_dotenv_declared").script(&lab, script))
        .failed()
        .says("/package/.env.production")
        .never_says(KEY);
}

#[rstest]
fn a_fixture_gets_the_twin(
    #[values("in_a_copy_of_the_package", "with_the_dotenv_as_fixture")] test: &'static str,
    #[values(false, true)] is_link: bool,
) {
    let lab = lab_with_dotenv();
    if is_link {
        fs::rename(lab.path("package/.env"), lab.path("production/settings")).unwrap();
        symlink(lab.path("production/settings"), lab.path("package/.env")).unwrap();
    }
    run(&mut Way::Test(test).script(&lab, &load("./.env"))).passed().says(TWIN);
}

#[test]
fn a_granted_key_is_real_but_never_printed_or_kept() {
    let lab = Lab::new();
    lab.write("package/.env", &format!("BILLING_KEY={KEY}\nOTHER_KEY=another-secret\n"));
    lab.grant("env = 'BILLING_KEY'");
    let script = format!("cat .env | {SAYS_IF_KEY}; cat .env; false");
    let ran = run(&mut Way::Test("keeps_the_package").script(&lab, &script));
    ran.failed().says("got the key").never_says(KEY);
    let kept = ran.text.split("workspace kept in ").nth(1).unwrap().lines().next().unwrap();
    let dotenv = fs::read_to_string(format!("{kept}/.env")).unwrap();
    assert!(dotenv.starts_with("BILLING_KEY=<redacted>\nOTHER_KEY=dry-test-decoy-"), "{dotenv}");
}
