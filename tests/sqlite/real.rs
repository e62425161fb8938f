//! A real file, with no entry in `dry-test.toml`.

use rstest::rstest;

use crate::support::run;
use crate::{BALLAST, QUEUE, connect, count, guarded, python, shell, shop, state};

const UNDONE: &str = "UPDATE customers SET name = 'Eve' WHERE id = 1;
    UPDATE customers SET name = 'Ann' WHERE id = 1;";

#[rstest]
fn a_select_is_clean_and_a_write_is_named_by_table_and_key(
    #[values("delete", "wal")] mode: &str,
    #[values("", BALLAST)] more: &str,
) {
    let lab = shop(mode);
    connect(&lab).execute_batch(more).unwrap();
    guarded(&lab, &["run"], &python("connect().close()")).has_status(0);
    guarded(&lab, &["run"], &shell("SELECT name FROM customers")).has_status(0).says("Ann\nBob");

    let sql = format!("{QUEUE}; {QUEUE}; UPDATE customers SET name = name || 'ie' WHERE id = 1");
    let ran = guarded(&lab, &["run"], &shell(&sql));
    ran.has_status(1).says("2 side effects").says("2 rows to shop.db:outbox  ").says("sqlite3\n");
    ran.says("1 row in shop.db:customers").says("id 1: name\n");
    ran.never_says("Annie").never_says("Hello there");
    let allowed = ["run", "--allow-write=shop.db:outbox", "--allow-write=shop.db:customers"];
    guarded(&lab, &allowed, &shell(&sql)).has_status(0);

    run(lab.command("sqlite3").args(&shell(&sql)[1..])).has_status(0);
    assert_eq!(count(&connect(&lab), "outbox"), 2);
}

#[rstest]
fn a_committed_write_counts_although_it_is_undone(
    #[values(
        "journal_mode = delete",
        "journal_mode = truncate",
        "journal_mode = persist",
        "journal_mode = off",
        "locking_mode = exclusive; PRAGMA synchronous = off",
        "journal_mode = wal",
        "journal_mode = wal; PRAGMA locking_mode = exclusive"
    )]
    pragma: &str,
) {
    let lab = shop(if pragma.contains("wal") { "wal" } else { "delete" });
    let sql = format!("PRAGMA {pragma}; {QUEUE}; {UNDONE}");
    let ran = guarded(&lab, &["run", "--allow-write=shop.db:outbox"], &shell(&sql));
    ran.has_status(1).says("1 side effect").says("to shop.db:customers, leaving it as it was");
}

#[rstest]
fn what_is_rolled_back_is_no_effect(#[values("delete", "wal")] mode: &str) {
    let lab = shop(mode);
    // It outgrows the cache, and so reaches the file.
    let large = "PRAGMA cache_size = 1; BEGIN; DELETE FROM customers;
        INSERT INTO customers SELECT NULL, zeroblob(3000) FROM generate_series(1, 200); ROLLBACK;";
    let nested = "BEGIN; SAVEPOINT a; DELETE FROM customers; ROLLBACK TO a; COMMIT;";
    guarded(&lab, &["run"], &shell(&format!("{large} {nested}"))).has_status(0);
    let then_a_commit = format!("{large} {QUEUE}");
    guarded(&lab, &["run", "--allow-write=shop.db:outbox"], &shell(&then_a_commit)).has_status(0);
}

#[rstest]
#[case("CREATE TABLE notes (text)", "table shop.db:notes")]
#[case("CREATE TABLE notes (text); DROP TABLE notes", "to shop.db:sqlite_schema, leaving")]
#[case("PRAGMA user_version = 7", "setting shop.db:user_version")]
#[case("PRAGMA journal_mode = wal", "setting shop.db:journal_mode")]
#[case("INSERT INTO sqlite_sequence VALUES ('a', 1); DELETE FROM sqlite_sequence", "to shop.db, ")]
fn other_changes_are_named(#[case] sql: &str, #[case] report: &str) {
    guarded(&shop("delete"), &["run"], &shell(sql)).has_status(1).says(report);
}

#[rstest]
fn connections_and_processes_share_the_copy(
    #[values("delete", "wal")] mode: &str,
    #[values("", BALLAST)] more: &str,
    #[values("run", "seal")] verb: &str,
) {
    let lab = shop(mode);
    connect(&lab).execute_batch(more).unwrap();
    let script = "
reader, writer = connect('mode=ro'), connect()
reader.execute('PRAGMA mmap_size = 100000000')
assert count(reader) == count(writer) == 0
add = ['sqlite3', '-cmd', '.timeout 60000', 'data/shop.db', 'INSERT INTO outbox (body) VALUES (2)']
others = [subprocess.Popen(add) for _ in range(4)]
for _ in range(20): queue(writer)
assert [other.wait() for other in others] == [0] * 4
print(count(reader), count(connect('mode=ro')), *reader.execute('PRAGMA integrity_check').fetchone())";
    let ran = guarded(&lab, &[verb], &python(script));
    ran.has_status((verb == "run").into()).says("24 24 ok").says("24 rows to shop.db:outbox");
}

#[test]
fn a_transaction_that_has_read_the_real_file_cannot_overwrite_a_later_commit() {
    let lab = shop("delete");
    connect(&lab).execute_batch(BALLAST).unwrap();
    let script = "
db = connect(); db.execute('BEGIN'); count(db)
subprocess.run(['sqlite3', 'data/shop.db', 'INSERT INTO outbox (body) VALUES (2)'], check=True)
try: queue(db)
except sqlite3.OperationalError as error: print(error)
db.execute('ROLLBACK'); queue(db)";
    let ran = guarded(&lab, &["run"], &python(script));
    ran.says("database is locked").says("2 rows to shop.db:outbox");
}

#[test]
fn a_large_file_is_not_copied_to_be_read() {
    let lab = shop("delete");
    connect(&lab).execute_batch(BALLAST).unwrap();
    let script = "
db = connect(); file = lambda: os.path.samefile('/dev/fd/1023', 'data/shop.db')
count(db); print(file()); queue(db); print(file())";
    guarded(&lab, &["run"], &python(script)).says("True\nFalse");
}

#[rstest]
#[case::without_locks("queue(connect('nolock=1')); assert count(connect('nolock=1')) == 1")]
#[case::killed(
    "db = connect(); queue(db); db.execute('BEGIN'); queue(db); os.kill(os.getpid(), 9)"
)]
#[case::attached(
    "db = sqlite3.connect(os.environ['TMPDIR'] + '/own.db'); db.executescript('''
        ATTACH 'data/shop.db' AS shop; CREATE TABLE t (a);
        BEGIN; INSERT INTO t VALUES (1); INSERT INTO outbox (body) VALUES (1); COMMIT''')"
)]
#[case::attaching(
    "db = connect(); db.execute('ATTACH ? AS own', [os.environ['TMPDIR'] + '/own.db'])
db.executescript('BEGIN; CREATE TABLE own.t (a); INSERT INTO outbox (body) VALUES (1); COMMIT')"
)]
fn an_unusual_writer_is_caught(#[case] script: &str, #[values("", BALLAST)] more: &str) {
    let lab = shop("delete");
    connect(&lab).execute_batch(more).unwrap();
    guarded(&lab, &["run"], &python(script)).says("1 row to shop.db:outbox").never_says("Error");
}

#[rstest]
#[case("open('data/shop.db', 'r+b').write(b'spoilt')", "changed   shop.db")]
#[case("os.write(os.open('data/shop.db', os.O_RDWR | os.O_NOFOLLOW), b'x')", "blocked   write")]
#[case("open('data/shop.db', 'w')", "blocked   write")]
#[case("connect().close(); os.remove('data/shop.db')", "blocked   delete")]
#[case("connect().close(); open('data/shop.db-journal', 'w+')", "blocked   create")]
#[case("sqlite3.connect('data/new.db')", "blocked   create")]
#[case(
    "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (99, 99)); connect()",
    "fewer than 1024"
)]
fn what_is_no_transaction_fails_too(#[case] script: &str, #[case] report: &str) {
    guarded(&shop("delete"), &["run"], &python(script)).has_status(1).says(report);
}

#[test]
fn grants_audits_and_the_home_keep_their_meaning() {
    let lab = shop("wal");
    lab.write("package/dry-test.toml", "[[audit]]\nname = 'shop'\nsqlite = 'data/shop.db'");
    guarded(&lab, &["seal"], &shell(QUEUE)).has_status(1).says("blocked").says("fails the run");
    guarded(&lab, &["run"], &shell(QUEUE)).has_status(1).says("1 row to").never_says("Hello there");
    lab.write(
        "package/dry-test.toml",
        &(lab.read("package/dry-test.toml") + "\nshow_values = true"),
    );
    guarded(&lab, &["run"], &shell(QUEUE)).says("body \"Hello there\"");

    let private = lab.path_text("home/shop.db");
    std::fs::copy(lab.path("package/data/shop.db"), &private).unwrap();
    // A file that is one of the command's words could be read in any case.
    let read = ["sqlite3", &format!("file:{private}"), "SELECT name FROM customers"];
    guarded(&lab, &["run"], &read).has_status(1).says("blocked").never_says("Ann");
    lab.grant(&format!("read = '{private}'"));
    guarded(&lab, &["run"], &read).has_status(0).says("Ann");

    lab.grant("write = 'data/shop.db'");
    run(lab.dry_test(&["run", "--"]).args(shell(QUEUE))).has_status(0);
    assert_eq!(count(&connect(&lab), "outbox"), 1);
}

#[test]
fn the_seal_leaves_a_tests_own_files_alone() {
    let lab = shop("delete");
    let script = r#"
        sqlite3 own.db 'CREATE TABLE outbox (id)'; sqlite3 own.db 'INSERT INTO outbox VALUES (1)'
        sqlite3 data/shop.db "$1"; : >> data/shop.db; sqlite3 data/shop.db "$1"; cp own.db data/shop.db
        sqlite3 data/shop.db 'SELECT count(*) || " table" FROM sqlite_schema'"#;
    let ran = run(&mut lab.dry_test(&["seal", "--", "sh", "-ec", script, "sh", QUEUE]));
    ran.has_status(0).says("1 table").says("2 rows to shop.db:outbox").never_says("own.db");
    assert_eq!(count(&connect(&lab), "outbox"), 1);
}

#[rstest]
fn a_test_arranges_captures_and_asks_for_changes(#[values("delete", "wal")] mode: &str) {
    let lab = shop(mode);
    let before = state(&lab);
    run(&mut lab.cases("passes_on_the_real_file")).passed();
    let ran = run(&mut lab.case("swallows_errors"));
    ran.failed().says("1 row to shop.db:outbox").says(r#"allow_write = "shop.db:outbox""#);
    assert_eq!(state(&lab), before);
}
