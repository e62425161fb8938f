//! Bad usage exits with 2, names the cause, and runs nothing.

use rstest::rstest;

use crate::support::{Lab, run};

#[rstest]
#[case("rnu -- CMD", "'rnu'")]
#[case("run", "<CMD>")]
#[case("run --fixtur x -- CMD", "--fixtur")]
#[case("run -- no-such-program", "no-such-program")]
#[case("run -- ./notes.txt", "notes.txt")]
#[case("run --fixture . -- ./gone.sh", "gone.sh")]
#[case("run --fixture gone -- CMD", "--fixture \"gone\"")]
#[case("run --allow-write out/** -- CMD", "needs --fixture")]
#[case("run --fixture . --allow-write ../x -- CMD", "../x")]
#[case("run --fixture . --allow-write a[ -- CMD", "a[")]
#[case("run --env NAME -- CMD", "NAME=value")]
#[case("run --env =x -- CMD", "NAME=value")]
#[case("run --decoy /home/ann/key -- CMD", "/home/ann/key")]
#[case("run --decoy ~/../key -- CMD", "~/../key")]
#[case("run --timeout 30 -- CMD", "'30'")]
#[case("run --timeout 0s -- CMD", "'0s'")]
#[case("run --stubs gone.toml -- CMD", "gone.toml")]
#[case("run --stubs notes.txt -- CMD", "notes.txt:1")]
#[case("run --json gone/report.json -- CMD", "gone/report.json")]
#[case("run --json . -- CMD", "--json \".\"")]
#[case("run --audit colony -- CMD", "\"colony\"")]
#[case("seal -- no-such-program", "no-such-program")]
#[case("seal --fixture x -- CMD", "--fixture")]
#[case("seal --junit gone/report.xml -- CMD", "--junit \"gone/report.xml\"")]
#[case("seal --json report --junit ./report -- CMD", "the same file")]
#[case("seal --env URL={http} -- CMD", "the seal has no {http}")]
#[case("switch MODE --dry dry -- CMD", "--live")]
#[case("switch MODE --dry 1 --live 1 -- CMD", "\"1\" cannot be both")]
#[case("switch A=B --dry 0 --live 1 -- CMD", "\"A=B\"")]
#[case("switch MODE --dry 0 --live 1 -- no-such-program", "no-such-program")]
#[case("blocks --all", "--all")]
#[case("init somewhere", "somewhere")]
fn bad_usage(#[case] line: &str, #[case] cause: &str) {
    let lab = Lab::new();
    lab.write("package/notes.txt", "not a program");
    let line = line.replace("CMD", "printf it-%s ran");
    let ran = run(&mut lab.dry_test(&line.split(' ').collect::<Vec<_>>()));
    ran.has_status(2).says(cause).never_says("it-ran");
}

#[rstest]
fn bad_configuration(#[values("run -- true", "seal -- true", "blocks")] line: &str) {
    let lab = Lab::new();
    lab.write("dry-test.toml", "\ngaurd = 'kernel'");
    let ran = run(&mut lab.dry_test(&line.split(' ').collect::<Vec<_>>()));
    ran.has_status(2).says("dry-test.toml:2").says("gaurd");
}

#[rstest]
#[case("guard = 'kernel'\r[[audit]]\rname = 'a'\r")]
#[case("[[audit]]\npostgres = postgres://ann:made-up-1412@db.test/a")]
fn a_quoted_line_of_configuration_holds_no_secret_and_no_control(#[case] text: &str) {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", text);
    for mut command in [lab.dry_test(&["blocks"]), lab.test("sealed", "ledger::offline")] {
        run(&mut command).has_status(2).says("  | ").never_says("\r").never_says("made-up");
    }
}
