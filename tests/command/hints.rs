//! Each hint of a report is pasted as a user would, and must then make the run clean.

use rstest::rstest;

use crate::guarded;
use crate::support::network::in_private_network;
use crate::support::{Lab, Ran, has_programs, run};

fn hints(ran: &Ran) -> impl Iterator<Item = &str> {
    ran.has_status(1).text.lines().filter_map(|line| Some(line.split_once(" is intended: ")?.1))
}

#[rstest]
#[case::a_read("curl -s 'https://api.acme.test/a?page=1'")]
#[case::a_write_twice("for n in 1 2; do curl -s -d x https://api.acme.test:8443/a; done")]
#[case::writes_that_differ_by_query(
    "for n in a b; do curl -s -d x http://api.acme.test/a?to=$n; done"
)]
#[case::writes_that_are_folded(
    "for n in 1 2 3 4 5; do curl -s -X PUT http://api.acme.test/v1/$n; done"
)]
#[case::awkward_text(r#"curl -sg -d x 'http://api.acme.test/"a\b/é%20'"#)]
#[case::a_secret_in_the_path(
    "curl -s -H 'Authorization: Bearer made-up-1412' -d x http://api.acme.test/made-up-1412/a"
)]
#[case::to_the_sinks_own_address("curl -s -d x $SINK/a; curl -s -H 'Host: api.acme.test' $SINK/b")]
#[case::mails("for n in a b; do echo \"Subject: $n\" | sendmail \"o'hara@acme.test\"; done")]
fn stubs(#[case] script: &str) {
    in_private_network(&[], || {
        if !has_programs(&["curl"]) {
            return;
        }
        let lab = Lab::new();
        let ran = run(&mut guarded(&lab, &["--env=SINK={http}"], script));
        let advice = ran.has_status(1).text.split_once("add to the --stubs file").unwrap().1;
        let pasted: Vec<_> = advice.lines().filter(|line| line.starts_with("    ")).collect();
        lab.write("package/stubs.toml", &pasted.join("\n"));
        run(&mut guarded(&lab, &["--env=SINK={http}", "--stubs", "stubs.toml"], script))
            .has_status(0);
    });
}

#[rstest]
#[case("mkdir -p out/a ~/.cache/b; : > out/a/1; : > ~/.cache/b/2; : > $TMPDIR/left")]
#[case(r#": > "it's [a] \$(b) \\ \"c\""; : > ./-rf"#)]
#[case(": > 'two\nlines'; mkdir empty")]
fn allow_write(#[case] script: &str) {
    let lab = Lab::new();
    let flags: Vec<_> =
        hints(&run(&mut guarded(&lab, &["--fixture", "."], script))).map(str::to_owned).collect();
    let line = format!(r#""$0" run --fixture . {} -- sh -c "$1""#, flags.join(" "));
    run(lab.command("sh").args(["-c", &line, env!("CARGO_BIN_EXE_dry-test"), script]))
        .has_status(0);
}

#[rstest]
#[case("cat '../home/a \"key\"'")]
#[case("echo new > ../production/ledger")]
fn grants(#[case] script: &str) {
    let lab = Lab::new();
    lab.write("home/a \"key\"", "a decoy");
    lab.write("production/ledger", "old");
    let ran = run(&mut guarded(&lab, &[], script));
    let keys = hints(&ran).next().unwrap().split_once("with a reason and ").unwrap().1;
    lab.write("package/dry-test.toml", &format!("[[grant]]\nreason = 'pasted'\n{keys}"));
    run(&mut guarded(&lab, &[], script)).has_status(0);
}
