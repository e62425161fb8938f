//! `--env NAME`, and `--env` under the seal.

use rstest::rstest;

use crate::report_files::{SWITCH, lab, reporting};
use crate::support::run;

const KEY: &str = "made-{http}-up-1412";

#[rstest]
fn a_secret_is_passed_on_whole_and_never_printed(
    #[values("run", "seal")] subcommand: &str,
    #[values(("API_KEY", KEY), ("API_KEY", "x9y8"), ("DB", "pg://ann:made-up-1412@db.test/a"))]
    variable: (&str, &str),
) {
    let (lab, (name, value)) = (lab(), variable);
    lab.write("package/expected", value);
    let script = format!("echo got ${name} $OTHER_KEY.; test \"${name}\" = \"$(cat expected)\"");
    let ran = |line: &str| {
        run(reporting(&lab, line, &script).env(name, value).env("OTHER_KEY", "made-up-other"))
    };
    ran(subcommand).has_status(3).says("--env NAME or a [[grant]]");
    let passed = ran(&format!("{subcommand} --env {name}"));
    passed.has_status(0).says("<redacted>").never_says(value).never_says("made-up");
}

#[test]
fn every_run_of_the_switch_check_gets_it() {
    let script = "test -n \"$API_KEY\" || exit 9; \
                  case $MODE in dry) echo dry;; live) : > ~/made; echo live;; *) exit 1;; esac";
    let line = format!("{SWITCH} --env API_KEY");
    run(reporting(&lab(), &line, script).env("API_KEY", KEY)).has_status(0);
}

#[test]
fn it_comes_before_a_default_and_keeps_the_stubs_on_the_path() {
    let lab = lab();
    lab.write("package/dry-test.toml", "[defaults]\nenv = { REGION = 'nowhere' }");
    let mut command =
        reporting(&lab, "run --env REGION --env PATH", "echo $REGION; which sendmail");
    run(command.env("REGION", "north")).has_status(0).says("north").says("dry-test-stubs");
}

#[test]
fn the_seal_sets_a_variable_and_redacts_its_secret() {
    let line = r#"seal --env A={"b":{}} --env API_TOKEN=made-up-token-1412"#;
    let ran = run(reporting(&lab(), line, "echo $A $API_TOKEN; false").env("API_TOKEN", KEY));
    ran.has_status(3).says(r#"{"b":{}} <redacted>"#).never_says("withheld: API_TOKEN");
}

#[rstest]
#[case("GONE", "--env GONE: no such variable is set")]
#[case("AUDIT_URL", "an audit's own credential")]
#[case("REAL_KEY", "a real key")]
// As after `--env $REAL_KEY`.
#[case("made-up-1412", "--env <redacted>: no such variable")]
fn what_cannot_be_passed_on_is_an_error(
    #[values("run", SWITCH, "seal")] subcommand: &str,
    #[case] name: &str,
    #[case] cause: &str,
) {
    let lab = lab();
    lab.grant(
        "fetch = 'GET https://api.acme.test/*'\nkeys = { KEY = 'env:REAL_KEY' }\n\
         [[audit]]\nname = 'shop'\nwhen = 'asked'\npostgres = 'env:AUDIT_URL'",
    );
    let mut command = reporting(&lab, &format!("{subcommand} --env {name}"), "echo it-$0");
    command.env("REAL_KEY", "made-up-1412").env("AUDIT_URL", "postgres://db.acme.test/shop");
    run(&mut command).has_status(2).says(cause).never_says("it-sh").never_says("made-up");
    assert!(!lab.read("package/out/report.json").contains("made-up"));
}
