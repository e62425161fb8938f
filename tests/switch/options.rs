//! What each option excuses, what it never does, and how a user learns of it.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::network::in_private_network;
use crate::support::{Lab, Ran, has_programs, run};

/// The script can call `dry` and `live`. `arguments` follow it.
fn check_in(lab: &Lab, options: &str, script: &str, arguments: &[&str]) -> Ran {
    let steps = "dry() { echo would; }; live() { : > ~/outbox; echo did; }";
    lab.write("package/agent.sh", &format!("#!/bin/sh\n{steps}\n{script}\n"));
    let mut command = lab.dry_test(&["switch"]);
    let ran = run(command.args(options.split(' ')).args(["--", "./agent.sh"]).args(arguments));
    assert!(!lab.path("home/outbox").exists());
    ran
}

/// `arms` are those of a shell's `case` on the variable, which refuses all other values.
fn check(options: &str, arms: &str) -> Ran {
    let script = format!("case ${{MODE-unset}} in {arms} *) exit 2;; esac");
    check_in(&Lab::new(), &format!("MODE {options}"), &script, &[])
}

const BOOLEAN: &str = "--preset=bool --dry=true";
const WORDS: &str = "--dry=dry --live=live";

#[rstest]
#[case("--dry=1 --live=0", "1|yes) dry;; 0|no) live;;", "--preset bool")]
#[case(WORDS, "[Dd][Rr][Yy]) dry;; [Ll][Ii][Vv][Ee]|'live ') live;;", "--any-case")]
#[case(WORDS, "live) live;; *) dry;;", "--fail-safe")]
#[case(BOOLEAN, "true) dry;; false|unset|'') live;;", "--live-by-default")]
#[case(
    "--dry=1 --live=0",
    "0|no|unset) live;; *) dry;;",
    "--preset bool --fail-safe --live-by-default"
)]
#[case(WORDS, "dry) : > ~/log; dry;; live) : > ~/log; live;;", "--allow-write '~/log'")]
fn a_correct_program_is_told_what_it_lacks(
    #[case] options: &str,
    #[case] arms: &str,
    #[case] lacking: &str,
) {
    let ran = check(options, arms);
    let hints = ran.has_status(1).text.lines().filter(|line| line.trim().starts_with("if "));
    let hints: Vec<_> = hints.map(|line| line.rsplit_once(": ").unwrap().1).collect();
    assert_eq!(hints.join(" "), lacking, "{}", ran.text);
    check(&format!("{options} {}", lacking.replace('\'', "")), arms).has_status(0);
}

#[rstest]
#[case::another_word("t) live;;", "went live: \"t\"\n")]
#[case::another_case("On) live;;", "went live: \"On\"\n")]
#[case::a_stray_space("'true ') live;;", "went live: \"true \"\n")]
#[case::no_boolean("DRY) live;;", "went live: \"DRY\"\n")]
#[case::refused_too_late("yes) live; exit 2;;", "went live: \"yes\"\n")]
#[case::the_named_word_is_refused("true) exit 2;;", "failed: \"true\"\n")]
#[case::never_live("false) echo did;;", "had no effects: \"false\"\n")]
#[case::a_crash("nil|y|n) kill -9 $$;;", "was not refused: \"nil\", \"y\", \"n\"\n")]
fn no_option_excuses(#[case] bug: &str, #[case] problem: &str) {
    let arms = format!("{bug} false|unset) live;; *) dry;;");
    let all = format!("{BOOLEAN} --any-case --fail-safe --live-by-default");
    check(&all, &arms).has_status(1).says("broken in 1 way").says(problem);
    check(BOOLEAN, &arms).has_status(1).never_says("if it is meant");
}

#[test]
fn unset_and_empty_are_live_only_if_that_is_declared() {
    check(BOOLEAN, "true) dry;; false|unset|'') live;;").says("went live: unset, \"\"\n");
    let declared = format!("{BOOLEAN} --live-by-default");
    check(&declared, "true|unset) dry;; false) live;;").has_status(1).says("no effects: unset");
}

#[test]
fn true_may_be_the_live_word() {
    let arms = "true|1) live;; false|0) dry;;";
    check("--preset=bool --live=true", arms).has_status(0);
    check(BOOLEAN, arms).has_status(1).says("went live: \"true\", \"1\"\n");
}

#[test]
fn allow_write_hides_nothing_and_cannot_cover_everything() {
    let always_on = "dry|live) live; echo $MODE;;";
    check(WORDS, always_on).has_status(1).never_says("--allow-write");
    let ran = check(&format!("{WORDS} --allow-write=~/**"), always_on);
    ran.has_status(1).says("had no effects: \"live\"").says("must leave out");

    let with_log = format!("{WORDS} --allow-write=~/log");
    let ran = check(&with_log, "dry) : > ~/log;; live) live;;");
    ran.has_status(0).says("counted for no value:\n  1  created   ~/log");
    check(&with_log, "dry|live) : > ~/log; live;;").has_status(1).says("went live: \"dry\"");
}

#[test]
fn a_default_allowance_is_listed_too() {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "[defaults]\nallow_write = '~/log'");
    let ran = check_in(&lab, "--flag=-n", ": > ~/log; if [ $1 ]; then dry; else live; fi", &[]);
    ran.has_status(0).says("counted for no value:\n  1  created   ~/log");
}

#[test]
fn a_log_in_the_current_folder_needs_a_copy() {
    let arms = "dry) touch log; dry;; live) touch log; live;;";
    check(WORDS, arms).has_status(1).says("--fixture DIR").never_says("[[grant]]");
    check(&format!("{WORDS} --allow-write=log"), arms).has_status(2).says("--fixture");
    check(&format!("{WORDS} --allow-write=log --fixture=."), arms).has_status(0);
}

#[test]
fn a_dry_run_that_reads_is_offered_stand_ins_and_no_grant_that_the_check_ignores() {
    in_private_network(&[], || {
        if has_programs(&["curl", "bash"]) {
            let script = "bash -c ': > /dev/tcp/127.0.0.1/6379'; curl -s http://api.acme.test/a
                          if [ $1 ]; then dry; else live; fi";
            let ran = check_in(&Lab::new(), "--flag=-n", script, &[]);
            ran.has_status(1).says("if 1 is intended: add to the --stubs file");
            ran.says("--database app").never_says("connect = ").never_says("{flag}");
        }
    });
}

#[test]
fn a_declared_dotenv_is_no_effect() {
    let lab = Lab::new();
    lab.write("package/.env", "REGION=north\n");
    let script = ". ./.env; case $MODE in dry) dry;; live) $1;; *) exit 2;; esac";
    let options = format!("MODE {WORDS}");
    check_in(&lab, &options, script, &["live"]).has_status(1).says("intended: --decoy '.env'");
    let options = options + " --decoy=.env";
    check_in(&lab, &options, script, &["live"]).has_status(0);
    check_in(&lab, &options, script, &["echo"]).has_status(1).says("had no effects");
}

#[test]
fn a_table_of_a_throwaway_can_be_allowed() {
    if !has_programs(&["sqlite3"]) {
        return;
    }
    let lab = Lab::new();
    lab.write("package/shop.sql", "CREATE TABLE runs (id); CREATE TABLE outbox (id);");
    let database = "[[database]]\nname = 'shop'\nengine = 'sqlite'\nsetup = 'shop.sql'";
    lab.write("package/dry-test.toml", database);
    let script = r#"add() { sqlite3 "${DB#sqlite://}" "INSERT INTO $1 VALUES (1)"; }
        add runs; if [ "$1" ]; then dry; else add outbox; fi"#;
    let options = "--flag=-n --database=shop --env=DB={database:shop}";
    check_in(&lab, options, script, &[]).has_status(1).says("--allow-write 'shop:runs'");
    let ran = check_in(&lab, &format!("{options} --allow-write=shop:runs"), script, &[]);
    ran.has_status(0).says("1 row to shop.outbox");
}

#[rstest]
#[case::with_a_name("MODE --dry=dry --live=live")]
#[case::without(WORDS)]
fn a_value_goes_into_an_argument_and_no_variable(#[case] options: &str) {
    let script = "case $MODE$1 in --mode=dry) dry;; --mode=live|--mode=$2) live;; *) exit 2;; esac";
    check_in(&Lab::new(), options, script, &["--mode={value}", "x"]).has_status(0);
    let ran = check_in(&Lab::new(), options, script, &["--mode={value}", "live "]);
    ran.has_status(1).says("went live: \"live \"\n");
}

#[test]
fn a_script_that_reads_the_variable_keeps_its_own_braces() {
    let script =
        r#"[ "$*" = '${value} echo {value}' ] && case $MODE in dry|live) $MODE;; *) exit 2;; esac"#;
    let options = format!("MODE {WORDS}");
    check_in(&Lab::new(), &options, script, &["${value}", "echo {value}"]).has_status(0);
    let ran = check_in(&Lab::new(), &options, script, &["echo {value}"]);
    ran.has_status(1).says("only if there is no NAME");
}

#[rstest]
#[case("--flag=-n", "sync", "'sync -n') dry;; sync) live;;", 0, "-n is sound")]
#[case("--flag=-n", "sync -- a", "'sync -n -- a') dry;; *) live;;", 1, "write {flag} there")]
#[case("--flag=-n", "sync {flag} -- a", "'sync -n -- a') dry;; 'sync -- a') live;;", 0, "sound")]
#[case("--flag=-n --flag=-d", "a", "'a -n') dry;; *) live;;", 1, "went live: with -d\n")]
#[case("--flag=-n", "a", "a) live;;", 1, "failed: with -n\n")]
#[case("--flag=--apply", "a", "a) dry;; *) live;;", 1, "--live-flag in place of --flag")]
#[case("--live-flag --apply", "a", "a) dry;; *) live;;", 0, "--apply is sound")]
#[case("--live-flag=--apply", "a", "*) live;;", 1, "went live: without --apply\n")]
#[case("--flag=-n --live-flag=-y", "a", "'a -n') dry;; 'a -y') live;;", 0, "sound")]
#[case("--flag=-n --live-flag=-y", "a", "'a -n') dry;; *-y*) live;;", 1, "went live: with -y -n\n")]
#[case("--flag=-n --live-flag=-y", "a", "*-n) dry;; *) live;;", 1, ": --live-by-default")]
#[case("--flag=-n --live-flag=-y --live-by-default", "a", "*-n) dry;; *) live;;", 0, "sound")]
fn flags(
    #[case] options: &str,
    #[case] arguments: &str,
    #[case] arms: &str,
    #[case] status: i32,
    #[case] text: &str,
) {
    let script = format!("case $* in {arms} *) exit 2;; esac");
    let arguments: Vec<_> = arguments.split(' ').collect();
    check_in(&Lab::new(), options, &script, &arguments).has_status(status).says(text);
}

#[test]
fn values_that_behave_alike_share_a_row_and_broken_ones_come_first() {
    let arms = "true) dry;; false|Y) live;;";
    let short = check(BOOLEAN, arms).text;
    let rows: Vec<_> = short.split("\n\n").nth(2).unwrap().lines().collect();
    assert!(rows.len() <= 8 && rows[1].starts_with("  went live") && rows[1].ends_with("  \"Y\""));
    assert!(!short.contains(r#""live\n""#), "{short}");
    check(&format!("{BOOLEAN} --verbose"), arms).says(r#""live\n""#);
}

#[test]
fn json_says_how_a_value_arrived_and_what_it_was_allowed() {
    let lab = Lab::new();
    let script = ": > ~/log; case $1 in true) dry;; false) live;; *) exit 2;; esac";
    let options = format!("{BOOLEAN} --allow-write=~/log --json=../report.json");
    check_in(&lab, &options, script, &["{value}"]).has_status(0);
    let report: Value = serde_json::from_str(&lab.read("report.json")).unwrap();
    assert_eq!(report["carrier"], "argument");
    let [dry, _, upper, ..] = &report["values"].as_array().unwrap()[..] else { panic!() };
    assert_eq!((&dry["effects"], &dry["allowed"][0]["path"]), (&json!([]), &json!("~/log")));
    assert_eq!((&upper["value"], &upper["role"]), (&json!("TRUE"), &json!("dry")));
    assert_eq!([&dry["may_be_refused"], &upper["may_be_refused"]], [&json!(null), &json!(true)]);
}

#[rstest]
#[case("--dry-run --", "switch --flag=--dry-run -- CMD")]
#[case("-n --dry=1 --live=0", "switch --flag=-n -- CMD")]
#[case("MODE --flag=-n --", "switch --flag=--dry-run [OPTIONS] -- CMD")]
#[case("--flag=-n --dry=1 --", "switch --flag=--dry-run [OPTIONS] -- CMD")]
#[case("--live-flag=-y --preset=bool --", "switch --flag=--dry-run [OPTIONS] -- CMD")]
#[case("--flag=-n --fail-safe --", "switch --flag=--dry-run [OPTIONS] -- CMD")]
#[case("--flag=-n --live-by-default --", "switch --flag=--dry-run -- CMD")]
#[case("--flag= --", "\"\" is not a flag")]
#[case("--flag=-n -- env -n", "CMD has \"-n\" already")]
#[case("--flag=-n -- env {value}", "with {flag}")]
#[case("--dry=1 --live=0 --", "there is no switch to check")]
#[case("--dry=1 --live=0 --live-by-default -- env A={value}", "needs a variable")]
#[case("MODE --preset=bool --", "--dry true for a switch such as DRY_RUN")]
#[case("MODE --preset=bool --dry=true --live=1 --", "one meaning for true")]
#[case("MODE --preset=int --dry=1 --", "'int'")]
fn bad_usage_shows_the_right_form(#[case] line: &str, #[case] cause: &str) {
    let lab = Lab::new();
    let ran = run(lab.dry_test(&["switch"]).args(line.split(' ')).args(["touch", "ran"]));
    ran.has_status(2).says(cause).never_says("verdict");
}
