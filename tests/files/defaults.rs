//! `[defaults]`, alone and under a job's own options.

use crate::support::{Lab, run};
use crate::{command, in_case};

const USES_EVERY_DEFAULT: &str = r#"
    [ "$MODE" = dry ]; [ -n "$KEY" ]; grep -q plan data/plans.csv; : > app.log
    [ "$(kubectl)" = default ]; sqlite3 shop.db 'SELECT * FROM outbox'"#;

fn lab(more: &str) -> Lab {
    let lab = Lab::new();
    for (file, name) in [("stubs.toml", "default"), ("own.toml", "own")] {
        let stubs = format!("[[command]]\nname = 'kubectl'\nstdout = '{name}'");
        lab.write(&format!("package/{file}"), &stubs);
    }
    lab.write("package/data/plans.csv", "plan");
    lab.write("package/own/list", "");
    lab.write("package/shop.sql", "CREATE TABLE outbox (id)");
    let config = format!(
        "[[database]]\nname = 'shop'\nengine = 'sqlite'\nsetup = 'shop.sql'\nat = 'shop.db'\n\
         [defaults]\nenv.MODE = 'dry'\ndecoy = 'KEY'\nfiles = 'data'\nallow_write = '*.log'\n\
         database = 'shop'\nstubs = 'stubs.toml'\n{more}"
    );
    lab.write("package/dry-test.toml", &config);
    lab
}

#[test]
fn tests_commands_and_trials_take_every_default() {
    if !crate::support::has_programs(&["sqlite3"]) {
        return;
    }
    let lab = lab("");
    in_case(&lab, "bare", USES_EVERY_DEFAULT).passed();
    command(&lab, "--files own", USES_EVERY_DEFAULT).has_status(0);
    in_case(&lab, "bare", "echo $KEY > leak").failed().says("carried the decoy KEY");
    // A run of a stub program is an effect in a switch check.
    let script = USES_EVERY_DEFAULT.replace("$(kubectl)", "default");
    let switched =
        format!("{script}\ncase $SEND in no) ;; yes) echo sent; : > sent;; *) exit 1;; esac");
    let check = ["switch", "SEND", "--dry=no", "--live=yes", "--files=own", "--", "sh", "-ec"];
    run(lab.dry_test(&check).arg(switched)).has_status(0);
}

#[test]
fn own_options_add_to_lists_and_win_otherwise() {
    let script = "[ $MODE$KEY = ownown ]; cat data/plans.csv own/list; : > own/new; : > app.log";
    in_case(&lab(""), "with_lists", script).passed();
    let lab = lab("timeout = '200ms'");
    in_case(&lab, "bare", "sleep 60").failed().says("timed out after 200ms");
    command(&lab, "", "sleep 60").says("timed out after 200ms");
    let script = "sleep 0.3; [ $(kubectl) = own ]";
    in_case(&lab, "with_single_values", script).passed();
    command(&lab, "--stubs own.toml --timeout 5m", script).has_status(0);
}

#[test]
fn a_command_stays_in_place() {
    let lab = lab("");
    command(&lab, "", "cat own/list; pwd").has_status(0).says(&lab.path_text("package"));
    command(&lab, "", ": > app.log").has_status(1).says("blocked");
    assert!(!lab.path("package/app.log").exists());
}

#[test]
fn a_grant_of_the_real_value_wins_over_a_default_decoy() {
    let lab = lab("[[grant]]\nreason = 'r'\ntests = '*::bare'\nenv = 'KEY'");
    lab.write("package/script", "[ $KEY = made-up-1412 ]");
    run(lab.case("bare").env("KEY", "made-up-1412")).passed();
    run(lab.case("with_single_values").env("KEY", "made-up-1412")).failed();
}

#[test]
fn a_set_up_takes_the_variables_and_decoys_alone() {
    let lab = Lab::new();
    lab.write("package/stubs.toml", "[[command]]\nname = 'kubectl'\ntimes = 1");
    lab.write(
        "package/dry-test.toml",
        "[defaults]\nenv.MODE = 'dry'\ndecoy = 'KEY'\ndatabase = 'shop'\nstubs = 'stubs.toml'\ntimeout = '50ms'\n\
         [[database]]\nname = 'shop'\nengine = 'sqlite'\n\
         setup_command = 'sleep 0.2 && [ $MODE = dry ] && [ -n \"$KEY\" ]'",
    );
    command(&lab, "--timeout 5m", "kubectl").has_status(0);
}

#[test]
fn each_package_of_a_workspace_takes_the_files_in_its_folder() {
    let lab = Lab::new();
    lab.write("Cargo.toml", "[workspace]");
    lab.write("package/data/plans.csv", "");
    lab.write("other/logs/today", "");
    lab.write("dry-test.toml", "[defaults]\nfiles = ['package/data', 'other/logs']");
    in_case(&lab, "bare", "[ \"$(find . -type f)\" = ./data/plans.csv ]").passed();
}

#[test]
fn a_bad_default_stops_everything_at_its_line() {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "[defaults]\nfiles = [\n  '.',\n  'dtaa',\n]");
    for ran in [command(&lab, "", "echo it ran"), in_case(&lab, "bare", "echo it ran")] {
        ran.has_status(2).says("dry-test.toml:4: cannot find \"dtaa\"").never_says("it ran");
    }
}
