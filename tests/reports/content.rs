//! Diffs, bodies, mails and input, in the text report and in JSON.

use rstest::rstest;
use serde_json::{Value, json};

use crate::guarded;
use crate::support::network::in_private_network;
use crate::support::{Lab, Ran, book, has_programs, run};

/// Runs the script in a copy of the package. Gives the report, and the effects of the JSON one.
fn reports(lab: &Lab, options: &[&str], script: &str) -> (Ran, Value) {
    let options = [&["--fixture=.", "--json=../report.json"], options].concat();
    let ran = run(&mut guarded(lab, &options, script));
    let mut json: Value = serde_json::from_str(&lab.read("report.json")).unwrap();
    (ran, json["effects"].take())
}

#[test]
fn the_book_shows_a_real_report() {
    in_private_network(&[], || {
        if has_programs(&["curl"]) {
            let ran = book::run_script(&Lab::new(), "release/check.sh");
            book::shows("release/report.txt", &ran.has_status(1).text);
        }
    });
}

#[rstest]
#[case::in_place(r"printf 'a\nB\nc\n' > list")]
#[case::by_sed("sed -i s/b/B/ list")]
#[case::from_another_folder("tr b B < list > drafts/new; mv drafts/new list")]
#[case::deleted_first(r"rm list; printf 'a\nB\nc\n' > list")]
fn however_a_file_is_saved_it_is_one_change_with_a_diff(#[case] script: &str) {
    let lab = Lab::new();
    lab.write("package/list", "a\nb\nc\n");
    lab.write("package/drafts/old", "");
    let (ran, effects) = reports(&lab, &[], script);
    ran.has_status(1).says("had 1 side effect").says("  -b\n").says("  +B\n");
    let diff = "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n";
    assert_eq!(effects[0]["content"], json!([{ "bytes": 6, "bytes_before": 6, "diff": diff }]));
}

#[rstest]
#[case::into_the_temp_folder(
    ": > draft; mv draft $TMPDIR; rm $TMPDIR/draft",
    "draft, then deleted"
)]
#[case::on_to_its_end(": > draft; mv draft final; rm final", "final, then deleted it")]
#[case::that_was_there_before("mv list final", "deleted   list")]
fn moving_a_file_hides_nothing(#[case] script: &str, #[case] row: &str) {
    let lab = Lab::new();
    lab.write("package/list", "a\n");
    reports(&lab, &[], script).0.has_status(1).says(row);
}

#[test]
fn a_report_is_short_unless_asked_and_json_is_whole() {
    let (lab, script) = (Lab::new(), "seq -f 'line %g' 500 > notes");
    let (ran, effects) = reports(&lab, &[], script);
    ran.says("| line 16\n")
        .says("... 484 more lines")
        .says("--verbose shows")
        .never_says("line 17");
    assert_eq!(effects[0]["content"][0]["text"].as_str().unwrap().lines().count(), 500);
    reports(&lab, &["--verbose"], script).0.says("| line 500\n").never_says("shows the rest");
    run(guarded(&lab, &["--fixture=."], script).env("DRY_TEST_VERBOSE", "1")).says("| line 500\n");
}

#[test]
fn a_tests_report_has_content_too() {
    let lab = Lab::new();
    let ran = run(&mut lab.case("writes_many_lines"));
    ran.failed().says("-set up\n").says("DRY_TEST_VERBOSE=1 shows").never_says("line 99");
    run(lab.case("writes_many_lines").env("DRY_TEST_VERBOSE", "1")).failed().says("+line 99\n");
}

#[rstest]
#[case(r"printf 'a\0b' > out", "3 bytes, binary", "binary")]
#[case(r"printf 'caf\351' > out", "4 bytes, binary", "binary")]
#[case("truncate -s 50G out", "53,687,091,200 bytes, too large to show", "too_large")]
fn binary_or_huge_content_is_a_size(#[case] script: &str, #[case] line: &str, #[case] why: &str) {
    let (ran, effects) = reports(&Lab::new(), &["--verbose"], script);
    ran.says(line);
    assert_eq!(effects[0]["content"][0]["omitted"], why);
}

#[test]
fn content_can_neither_flood_nor_steer_the_terminal() {
    let script = r"for name in a b c d e f g h i j k l m; do
        yes $(printf '\033[2J%0300d' 0) | head -n 100 > $name; done";
    let (ran, _) = reports(&Lab::new(), &[], script);
    let lines: Vec<_> = ran.says(r"| \u{1b}[2J").never_says("\x1b").text.lines().collect();
    assert!(lines.len() < 120 && lines.iter().all(|line| line.len() <= 100), "{}", ran.text);
}

#[test]
fn a_link_shows_nothing_of_what_it_leads_to() {
    let lab = Lab::new();
    let real = lab.write("home/diary", "private words");
    let (ran, effects) = reports(&lab, &[], &format!("ln -s {} link; mkfifo pipe", real.display()));
    ran.says("had 2 side effects").never_says("private words");
    assert!(!effects.to_string().contains("content"), "{effects}");
}

#[test]
fn bodies_mails_and_input_are_shown_without_their_secrets() {
    in_private_network(&[], || {
        if !has_programs(&["curl"]) {
            return;
        }
        let lab = Lab::new();
        lab.write("package/settings.yml", "password: hush-old\nport: 1\n");
        lab.write("package/stubs.toml", "[[command]]\nname = 'docker'\nargs = []\nstdin = 'x'");
        let script = r#"
            printf 'password: hush-new\nport: 2\n' > settings.yml
            printf 'Subject: Hi\n\nDear Ann, use %s\n' hush-later | sendmail ann@customer.test
            for seats in 1 2; do curl -so /dev/null http://api.acme.test/plan \
                -H 'Authorization: Bearer hush-later' -d "{\"seats\":$seats,\"password\":\"hush\"}"; done
            echo 'FROM scratch' | docker build -
            echo hush-input | docker login --password-stdin"#;
        let (ran, effects) = reports(&lab, &["--stubs=stubs.toml", "--verbose"], script);
        for line in [
            " password: <redacted>\n",
            "+port: 2\n",
            "| Dear Ann, use <redacted>\n",
            r#"| {"seats":1,"password":"<redacted>"}"#,
            r#"| {"seats":2,"password":"<redacted>"}"#,
            "| FROM scratch\n",
        ] {
            ran.has_status(1).says(line).never_says("hush");
        }
        let json = effects.to_string();
        assert!(json.contains("Dear Ann") && !json.contains("hush"), "{json}");
    });
}

#[test]
fn json_has_the_content_of_permitted_effects() {
    let (ran, effects) = reports(&Lab::new(), &["--allow-write=out"], "echo done > out");
    ran.has_status(0);
    assert_eq!(effects[0]["content"], json!([{ "bytes": 5, "text": "done\n" }]));
}

#[test]
fn the_note_on_a_refused_write_leads_to_its_content() {
    let (lab, script) = (Lab::new(), "echo new > ledger");
    lab.write("package/ledger", "old\n");
    run(&mut guarded(&lab, &[], script)).says("to see what 1 would change: --fixture");
    reports(&lab, &[], script).0.says("-old\n").says("+new\n");
    assert_eq!(lab.read("package/ledger"), "old\n");
}

#[test]
fn the_two_homes_are_told_apart() {
    let lab = Lab::new();
    let real = lab.write("home/notes", "");
    let (ran, _) = reports(&lab, &[], &format!(": > ~/notes; cat {}", real.display()));
    ran.says("created   ~/notes (scratch home)").says("read ~/notes (real home)");
}

#[test]
fn no_grant_is_offered_for_a_path_in_the_runs_own_folder() {
    let (ran, _) = reports(&Lab::new(), &[], ": > ../beside");
    ran.has_status(1).says("1 lies beside the workspace").never_says("[[grant]]");
}
