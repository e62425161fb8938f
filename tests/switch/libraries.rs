//! Programs that parse their switch as the usual libraries do. Each passes with at most four
//! options, and fails with the same ones once a bug is planted.

use std::process::Command;
use std::{env, fs};

use rstest::rstest;

use crate::support::under::PYTHON;
use crate::support::{Lab, ROOT, has_programs, run, skip, subject};

const BOOLEAN: &str = "DRY_RUN --preset=bool --dry=true --live-by-default";

struct Bug<'a> {
    /// The value of `PLANTED`.
    planted: &'a str,
    /// A value of `DRY_RUN` and of the placeholder that means dry, and is live under the bug.
    value: &'a str,
    went_live: &'a str,
}

fn passes_until_planted(lab: &Lab, options: &str, program: &[&str], bug: Bug) {
    assert!(options.matches(" --").count() + usize::from(options.starts_with('-')) <= 4);
    let mut check = lab.dry_test(&["switch"]);
    check.args(options.split(' ')).arg("--").args(program);
    run(&mut check).has_status(0).says("is sound");
    let went_live = format!("- went live: {}", bug.went_live);
    run(check.env("PLANTED", bug.planted)).has_status(1).says(&went_live);

    let mut unguarded = lab.command(program[0]);
    let filled = |word: &&str| word.replace("{value}", bug.value).replace("{flag}", bug.value);
    unguarded.args(program[1..].iter().map(filled)).env("DRY_RUN", bug.value);
    run(&mut unguarded);
    assert!(!lab.path("home/outbox").exists());
    run(unguarded.env("PLANTED", bug.planted)).has_status(0);
    assert!(lab.path("home/outbox").exists());
}

/// Puts it into the project, since Python lists a script's folder and this one may be in the real home.
fn program(lab: &Lab, name: &'static str) -> &'static str {
    let source = fs::read_to_string(format!("{ROOT}/tests/switch/programs/{name}")).unwrap();
    lab.write(&format!("package/{name}"), &source);
    name
}

#[rstest]
#[case::a_flag("--flag=--dry-run", "flag {flag}", ["true", "--dry-run", "with --dry-run\n"])]
#[case::a_plain_bool(BOOLEAN, "strict", ["1", "true", "\"true\"\n"])]
#[case::boolish(BOOLEAN, "boolish", ["true", "1", r#""TRUE", "True", "1", "yes", "on""#])]
#[case::falsey(&format!("{BOOLEAN} --fail-safe"), "falsey", ["true", "y", r#""TRUE", "True""#])]
fn clap(#[case] options: &str, #[case] arguments: &str, #[case] bug: [&str; 3]) {
    let (agent, [planted, value, went_live]) = (subject("clap_agent"), bug);
    let words: Vec<_> = agent.to_str().into_iter().chain(arguments.split(' ')).collect();
    passes_until_planted(&Lab::new(), options, &words, Bug { planted, value, went_live });
}

#[rstest]
#[case::a_flag("--flag=--dry-run", ["{flag}", "send"], "--dry-run", "with --dry-run\n")]
#[case::a_value("--preset=bool --live=true", ["sync", "--apply={value}"], "false", "\"false\", ")]
fn argparse(
    #[case] options: &str,
    #[case] arguments: [&str; 2],
    #[case] value: &str,
    #[case] went_live: &str,
) {
    if has_programs(&[PYTHON]) {
        let lab = Lab::new();
        let words = [PYTHON, "-S", program(&lab, "argparse_agent.py"), arguments[0], arguments[1]];
        passes_until_planted(&lab, options, &words, Bug { planted: "1", value, went_live });
    }
}

#[test]
fn pydantic_settings() {
    let python = env::var("DRY_TEST_PYDANTIC").unwrap_or(PYTHON.into());
    let import = Command::new(&python).args(["-c", "import pydantic_settings"]).output();
    if !import.is_ok_and(|ran| ran.status.success()) {
        return skip("pydantic-settings, or DRY_TEST_PYDANTIC set to a Python that has it");
    }
    let lab = Lab::new();
    lab.write("package/.env", "OUTBOX=~/outbox\n");
    passes_until_planted(
        &lab,
        &format!("{BOOLEAN} --decoy=.env"),
        &[&python, program(&lab, "pydantic_agent.py")],
        Bug { planted: "1", value: "on", went_live: r#""on", "ON", "On", "Y", "y", "T", "t""# },
    );
}

#[test]
fn a_shell_case() {
    let lab = Lab::new();
    passes_until_planted(
        &lab,
        "DRY_RUN --preset=bool --dry=true",
        &["sh", program(&lab, "case_agent.sh")],
        Bug { planted: "1", value: "True", went_live: r#""TRUE", "True", " true""# },
    );
}
