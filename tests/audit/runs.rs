//! The audit around real runs: sealed test binaries, single tests and any command.

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rstest::rstest;
use rusqlite::Connection;
use serial_test::serial;

use crate::database::Engine::{self, Mysql, Postgres};
use crate::database::{Database, READER_PASSWORD};
use crate::support::{CASES, Lab, Ran, eventually, has_programs, run, subject};

const CONFIG: &str = include_str!("../../book/examples/audit/dry-test.toml");
const GRANT: &str = "[[grant]]\ntests = '*leak*'\nreason = 'r'\nwrite = ['data']";
const UNCHANGED: &str = "audited: colony unchanged (2 tables, 1 row; left out: visits)";
const LEAKED: &str = "added    id = 2";

/// A package with the book's configuration, `more` of it, and the data that it names.
fn colony(more: &str) -> Lab {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", &format!("{CONFIG}\n{more}"));
    lab.write("package/data/uploads/logo.svg", "<svg/>");
    let setup = "PRAGMA journal_mode = WAL;
        CREATE TABLE ants (id INTEGER PRIMARY KEY, name); INSERT INTO ants VALUES (1, 'Ann');
        CREATE TABLE outbox (token TEXT PRIMARY KEY, body); CREATE TABLE visits (at)";
    open(&lab).execute_batch(setup).unwrap();
    lab
}

fn open(lab: &Lab) -> Connection {
    Connection::open(lab.path("package/data/colony.db")).unwrap()
}

fn ants(lab: &Lab) -> i64 {
    open(lab).query_row("SELECT count(*) FROM ants", [], |row| row.get(0)).unwrap()
}

/// Also checks that no snapshot outlives the run.
fn test(lab: &Lab, name: &str) -> Ran {
    let ran = run(&mut lab.case(name));
    assert_eq!(fs::read_dir(lab.path("tmp")).unwrap().count(), 0, "{}", ran.text);
    ran
}

fn wait_for(lab: &Lab, path: &str) {
    eventually(path, || lab.path(path).exists());
}

#[test]
fn a_leak_through_a_grant_is_seen() {
    let lab = colony(GRANT);
    let ran = test(&lab, "plain_leak");
    ran.has_status(1)
        .says("test result: ok.")
        .says(include_str!("../../book/examples/audit/leak.txt"));
    ran.never_says("Leaky").never_says("blame");
    assert_eq!(ants(&lab), 2);
}

#[test]
fn the_same_write_without_the_grant_is_refused() {
    let lab = colony("");
    test(&lab, "plain_leak").has_status(1).says("which fails the run").says(UNCHANGED);
    assert_eq!(ants(&lab), 1);
}

#[rstest]
#[serial]
fn a_server_is_refused_then_audited_then_blinded(#[values(Postgres, Mysql)] engine: Engine) {
    let setup = "CREATE TABLE ants (id INTEGER PRIMARY KEY, name TEXT)";
    let Some(mut db) = Database::create(engine, setup) else { return };
    let (lab, audit_url) = (Lab::new(), db.read_only_login());
    lab.write("package/production-url", &db.url());
    let config = format!(
        "[[audit]]\nname = 'colony'\n{} = 'env:AUDIT_URL'\n",
        db.pick("", "postgres", "mysql")
    );
    let leak = || run(lab.case("plain_leak_to_a_server").env("AUDIT_URL", &audit_url));

    lab.write("package/dry-test.toml", &config);
    leak().has_status(1).says("which fails the run").says("colony unchanged (1 table, 0 rows)");

    let grant = format!("[[grant]]\nreason = 'r'\nconnect = ['{}']", db.address());
    lab.write("package/dry-test.toml", &(config + &grant));
    leak().has_status(1).says("test result: ok.").says(LEAKED).never_says("Leaky");

    let name = &db.name;
    let revoke = format!("REVOKE SELECT ON {name}.* FROM {name}");
    db.run(&db.pick(String::new(), format!("REVOKE pg_read_all_data FROM {name}"), revoke));
    let blinded = leak();
    blinded.has_status(2).says("the audit cannot read colony: access is denied");
    blinded.never_says("running").never_says(READER_PASSWORD);
}

#[test]
fn a_blind_audit_fails_the_run_before_any_test() {
    let lab = colony(GRANT);
    fs::remove_file(lab.path("package/data/colony.db")).unwrap();
    let ran = test(&lab, "plain_leak");
    ran.has_status(2).says("the audit cannot read colony: it is missing").never_says("running");
    assert!(!lab.path("package/data/colony.db").exists());
    run(lab.command(subject(CASES)).arg("--list")).has_status(0);
}

#[test]
fn a_database_that_is_locked_for_good_fails_the_run() {
    let lab = colony("");
    let application = open(&lab);
    application.execute_batch("PRAGMA locking_mode = EXCLUSIVE; DELETE FROM ants").unwrap();
    test(&lab, "plain_and_empty").has_status(2).says("colony: it is locked");
}

#[test]
fn an_audit_that_is_blinded_during_the_run_fails_it() {
    let lab = colony("[[grant]]\nreason = 'r'\nwrite = ['data']");
    test(&lab, "plain_removal").has_status(2).says("test result: ok.").says("it is missing");
}

#[rstest]
#[case::plain("plain_leak_and_crash")]
#[case::guarded("audited_leak_and_crash")]
fn it_runs_after_a_crash(#[case] name: &str) {
    let ran = test(&colony(GRANT), name);
    assert_ne!(ran.says(LEAKED).status, Some(0));
}

#[rstest]
fn a_database_inside_an_audited_folder_is_left_as_it_was(
    #[values(
        "plain_and_empty",
        "audited_and_empty",
        "guarded_snapshot_of_the_real_thing",
        "book::the_new_ant_goes_to_the_copy"
    )]
    name: &str,
    #[values(false, true)] is_in_use: bool,
) {
    let lab = colony("[[audit]]\nname = 'data'\ndir = 'data'");
    let application = is_in_use.then(|| open(&lab));
    application.iter().for_each(|it| it.execute_batch("INSERT INTO visits VALUES (1)").unwrap());
    test(&lab, name).passed().says(UNCHANGED).says("audited: data unchanged");
}

#[test]
fn one_test_gets_the_blame_for_its_own_leak() {
    let ran = test(&colony(GRANT), "audited_leak");
    ran.says("test result: FAILED.").says("changed audited data").never_says("blame is shared");
    assert_eq!(
        ran.text.matches(LEAKED).count(),
        2,
        "once for the test, once for the run:\n{}",
        ran.text
    );
}

#[test]
fn a_misspelt_source_fails_the_test() {
    test(&colony(""), "audited_by_a_misspelt_name").failed().says("\"colonie\"");
}

#[test]
fn a_granted_test_in_another_process_waits_its_turn() {
    let lab = colony(&format!(
        "{GRANT}\n[[grant]]\ntests = '*bystander'\nreason = 'r'\nwrite = ['signals']"
    ));
    fs::create_dir(lab.path("package/signals")).unwrap();
    let start = |name| run(&mut lab.case(name));
    thread::scope(|scope| {
        let bystander = scope.spawn(|| start("audited_bystander"));
        wait_for(&lab, "package/signals/begun");
        let leaker = scope.spawn(|| start("guarded_leak"));
        thread::sleep(Duration::from_secs(1));
        let ants_meanwhile = ants(&lab);
        lab.write("package/signals/go", "");

        assert_eq!(ants_meanwhile, 1);
        bystander.join().unwrap().says("test audit::audited_bystander ... ok");
        leaker.join().unwrap().has_status(1).says(LEAKED).says("the blame is shared");
    });
}

#[test]
fn a_password_in_the_file_is_refused_and_not_repeated() {
    for url in
        ["'postgres://ann:hunter2@127.0.0.1:1/app'", "postgres://ann:hunter2@127.0.0.1:1/app"]
    {
        let lab = colony(&format!("[[audit]]\nname = 'live'\npostgres = {url}"));
        test(&lab, "plain_and_empty").has_status(2).says("dry-test.toml:").never_says("hunter2");
    }
}

#[rstest]
#[case::clean("true", 0, "audited: uploads unchanged (1 file)")]
#[case::failing("false", 3, UNCHANGED)]
#[case::changing("touch data/uploads/new; false", 1, "added    path = \"new\"")]
#[case::blinding("rm data/colony.db", 2, "it is missing")]
fn the_command_audits_any_program(#[case] script: &str, #[case] status: i32, #[case] says: &str) {
    run(&mut colony("").dry_test(&["audit", "--", "sh", "-c", script]))
        .has_status(status)
        .says(says);
}

#[test]
fn the_command_audits_once_however_many_test_processes_run() {
    let lab = colony(GRANT);
    let script = r#""$0" --exact audit::plain_and_empty && "$0" --exact audit::plain_leak"#;
    let ran = run(lab.dry_test(&["audit", "--", "sh", "-c", script]).arg(subject(CASES)));
    ran.has_status(1).says(LEAKED).never_says("blame");
    assert_eq!(ran.text.matches("audited: colony").count(), 1, "{}", ran.text);
}

#[test]
fn values_are_shown_on_request_and_secrets_never() {
    if !has_programs(&["sqlite3"]) {
        return;
    }
    let sql = "INSERT INTO outbox VALUES ('session-cookie', 'Hello, use real-key-value-0123')";
    let lab = colony("");
    let mut command =
        lab.dry_test(&["audit", "--show-values", "--", "sqlite3", "data/colony.db", sql]);
    let ran = run(command.env("BILLING_KEY", "real-key-value-0123"));
    ran.has_status(1)
        .says("body \"Hello, use ")
        .never_says("session-cookie")
        .never_says("real-key-value");
}

#[test]
fn an_interrupted_command_is_still_audited() {
    let lab = colony("");
    let mut command = lab.dry_test(&[
        "audit",
        "--",
        "sh",
        "-c",
        "sleep 0.2; touch data/uploads/new; exec sleep 60",
    ]);
    let audit = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_for(&lab, "package/data/uploads/new");
    run(Command::new("sh").args(["-c", &format!("kill {}", audit.id())])).has_status(0);
    let output = audit.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("path = \"new\""));
}

#[rstest]
#[serial]
fn a_servers_table_is_left_out_with_its_sequence(#[values(Postgres, Mysql)] engine: Engine) {
    let Some(mut db) = Database::create(engine, "CREATE TABLE ants (id INTEGER)") else { return };
    db.run(db.pick(
        "",
        "CREATE TABLE visits (id SERIAL, at INTEGER) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF visits FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "CREATE TABLE visits (id SERIAL, at INTEGER)",
    ));
    let (lab, key) = (Lab::new(), db.pick("", "postgres", "mysql"));
    let config = format!(
        "[[audit]]\nname = 'colony'\n{key} = 'env:AUDIT_URL'\nleave_out = {{ visits = 'busy' }}"
    );
    lab.write("package/dry-test.toml", &config);
    let mut command = lab.dry_test(&[
        "audit",
        "--",
        "sh",
        "-c",
        "touch begun; until [ -e go ]; do sleep 0.01; done",
    ]);
    command.env("AUDIT_URL", db.read_only_login());
    let audit = thread::spawn(move || run(&mut command));
    wait_for(&lab, "package/begun");
    db.run("INSERT INTO visits (at) VALUES (1)");
    lab.write("package/go", "");
    audit.join().unwrap().has_status(0).says("unchanged (1 table, 0 rows; left out: visits)");
}
