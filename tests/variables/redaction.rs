//! No secret reaches a report, a hint, JSON or a kept workspace, and other data stays as it is.

use std::fs;

use rstest::rstest;

use crate::support::{Lab, has_programs, run};
use crate::{GUARDED, KEY, PLAIN, Way};

#[rstest]
#[case::a_bot(
    "curl -s -x $SINK http://chat.test/bot1412:SECRET/sendMessage",
    "/bot<redacted>/send"
)]
#[case::a_webhook("curl -s -d x -x $SINK http://chat.test/services/T1/B2/SECRET", "/B2/<redacted>")]
#[case::the_sinks_own_address("curl -s -d x $SINK/webhooks/7/SECRET", "/7/<redacted>")]
#[case::a_quoted_value(r#"deploy 'KEY="SECRET"'"#, r#"KEY="<redacted>""#)]
#[case::a_setting(r#"deploy 'password = "SECRET"'"#, r#"password = "<redacted>""#)]
#[case::a_field(r#"deploy 'api_key: "SECRET"'"#, r#"api_key: "<redacted>""#)]
#[case::a_survivor("sh -c 'sleep 9; :' --password SECRET >&- 2>&- &", "--password <redacted>")]
fn a_secret_is_known_by_its_place(#[case] script: &str, #[case] shown: &str) {
    if !has_programs(&["curl"]) {
        return;
    }
    let lab = Lab::new();
    lab.write("package/script.sh", &script.replace("SECRET", KEY));
    lab.write("package/stubs.toml", "[[command]]\nname = 'deploy'\ntimes = 0");
    let mut command = lab.dry_test(&["run", "--stubs=stubs.toml", "--json=../report.json"]);
    command.args(["--env=SINK={http}", "--", "sh", "script.sh"]);
    run(&mut command).has_status(1).says(shown).never_says(KEY);
    let json = lab.read("report.json");
    assert!(json.contains("<redacted>") && !json.contains(KEY), "{json}");
}

#[rstest]
#[case(".aws/credentials", "[default]\naws_secret_access_key = SECRET\n")]
#[case(".netrc", "machine api.test login ann password SECRET\n")]
#[case(".pgpass", "db.test:5432:app:ann:SECRET\n")]
#[case(".config/acme/token", "SECRET\n")]
fn the_secret_in_a_granted_file_is_never_printed(
    #[case] file: &str,
    #[case] content: &str,
    #[values(Way::Run, Way::Seal, PLAIN, GUARDED)] way: Way,
) {
    let lab = Lab::new();
    let file = lab.write(&format!("home/{file}"), &content.replace("SECRET", KEY));
    lab.grant("read = '~'");
    run(&mut way.script(&lab, &format!("echo is $(grep -o 'made-up.*' {file:?})")))
        .has_status(0)
        .says("is <redacted>")
        .never_says(KEY);
}

#[rstest]
fn a_granted_value_that_is_no_secret_stays(#[values(Way::Run, Way::Seal, GUARDED)] way: Way) {
    let lab = Lab::new();
    lab.grant("env = ['FLAG', 'REGION', 'BILLING_KEY']");
    let mut command = way.script(&lab, "echo $FLAG $REGION $BILLING_KEY");
    command.envs([("FLAG", "true"), ("REGION", "eu-north-1"), ("BILLING_KEY", KEY)]);
    run(&mut command).has_status(0).says("true eu-north-1 <redacted>");
}

#[test]
fn a_kept_workspace_has_no_secret_in_a_name() {
    let lab = Lab::new();
    lab.grant("env = 'BILLING_KEY'");
    let script =
        r#"mkdir "for-$BILLING_KEY"; echo "$BILLING_KEY" > "for-$BILLING_KEY/$BILLING_KEY.log""#;
    let ran = run(Way::Test("keeps_its_names").script(&lab, script).env("BILLING_KEY", KEY));
    ran.failed().never_says(KEY);
    let kept = ran.text.split("workspace kept in ").nth(1).unwrap().lines().next().unwrap();
    let content = fs::read_to_string(format!("{kept}/for-<redacted>/<redacted>.log"));
    assert_eq!(content.unwrap(), "<redacted>\n");
}
