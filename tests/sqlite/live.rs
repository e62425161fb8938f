//! A real file that another program has open.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use rstest::rstest;

use crate::support::run;
use crate::{BALLAST, QUEUE, connect, count, guarded, python, shell, shop};

#[rstest]
fn the_copy_has_its_commits_and_not_its_open_transaction(
    #[values("delete", "wal")] mode: &str,
    #[values("", BALLAST)] more: &str,
    #[values("full", "off")] synchronous: &str,
) {
    let lab = shop(mode);
    let owner = connect(&lab);
    let sql = format!("PRAGMA synchronous = {synchronous}; {more}; {QUEUE}; BEGIN; {QUEUE}");
    owner.execute_batch(&sql).unwrap();
    let read = "SELECT count(*) || ' queued' FROM outbox";
    guarded(&lab, &["run"], &shell(read)).has_status(0).says("1 queued");
    let ran = guarded(&lab, &["run"], &shell(&format!("{QUEUE}; {read}")));
    ran.has_status(1).says("2 queued").says("1 side effect").says("1 row to shop.db:outbox");
    owner.execute_batch("COMMIT").unwrap();
    assert_eq!(count(&owner, "outbox"), 2);
}

#[rstest]
fn the_copy_is_consistent_while_it_keeps_writing(
    #[values("delete", "memory", "wal")] mode: &str,
    #[values("", BALLAST)] more: &str,
) {
    let (lab, is_over) = (shop(mode), AtomicBool::new(false));
    let owner = connect(&lab);
    owner.busy_timeout(Duration::from_secs(60)).unwrap();
    let settings = format!("PRAGMA journal_mode = {mode}; PRAGMA synchronous = off; {more}");
    owner.execute_batch(&settings).unwrap();
    let script = "
db = connect(); queue(db)
print(count(db, 'customers') - count(db), *db.execute('PRAGMA integrity_check').fetchone())";
    let reports = thread::scope(|scope| {
        let is_over = &is_over;
        scope.spawn(move || {
            while !is_over.load(Ordering::Relaxed) {
                let both =
                    format!("BEGIN; {QUEUE}; INSERT INTO customers VALUES (NULL, zeroblob(900))");
                owner.execute_batch(&format!("{both}; COMMIT")).unwrap();
                thread::sleep(Duration::from_millis(1));
            }
        });
        let reports = [(); 4].map(|()| run(lab.dry_test(&["run", "--"]).args(python(script))));
        is_over.store(true, Ordering::Relaxed);
        reports
    });
    for ran in reports {
        ran.says("1 ok").says("1 side effect").says("1 row to shop.db:outbox");
    }
}

#[rstest]
fn what_a_crash_left_is_rolled_back_in_the_copy_alone(#[values("", BALLAST)] more: &str) {
    let lab = shop("delete");
    connect(&lab).execute_batch(more).unwrap();
    let crash = python(
        "db = connect(); db.executescript('PRAGMA cache_size = 1; BEGIN; DELETE FROM customers')
for _ in range(99): db.execute('INSERT INTO outbox (body) VALUES (zeroblob(3000))')
os._exit(0)",
    );
    run(lab.command(crash[0]).args(&crash[1..])).has_status(0);
    assert!(lab.path("package/data/shop.db-journal").exists());
    guarded(&lab, &["run"], &shell("SELECT name FROM customers")).has_status(0).says("Ann\nBob");
}

/// So large that the test has begun to read long before it is copied. Each row holds a generation.
const LEDGER: &str = "CREATE TABLE ledger (generation, bytes);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000)
    INSERT INTO ledger SELECT 0, zeroblob(3000) FROM n; PRAGMA wal_checkpoint(TRUNCATE);";
const FIRST_AND_LAST: &str =
    "UPDATE ledger SET generation = generation + 1 WHERE rowid IN (1, 30000)";

#[test]
fn a_large_file_with_a_log_is_read_while_it_is_copied() {
    let lab = shop("wal");
    let owner = connect(&lab);
    owner.execute_batch(&format!("{LEDGER} {FIRST_AND_LAST}")).unwrap();
    let script = "
db = connect(); db.execute('PRAGMA mmap_size = 1000000000')
print(*db.execute('SELECT generation, length(bytes) FROM ledger WHERE rowid IN (29000, 30000)'))
print('watched', os.path.exists('/dev/fd/768')); db.close()
db = connect(); print(*db.execute('SELECT sum(generation) FROM ledger'), *db.execute('PRAGMA quick_check'))";
    let ran = guarded(&lab, &["run"], &python(script));
    ran.has_status(0).says("(0, 3000) (1, 3000)\nwatched True\n(2,) ('ok',)");
    let then_a_write = format!("{script}; queue(db)");
    guarded(&lab, &["run"], &python(&then_a_write))
        .says("1 side effect")
        .says("1 row to shop.db:outbox");
    let unseen = python(
        "db = connect(); count(db); os.write(os.open('data/shop.db-wal', os.O_RDWR), b'x'); os._exit(0)",
    );
    guarded(&lab, &["run"], &unseen).has_status(1).says("changed   shop.db");
    let as_another_program =
        "connect(); print(open('data/shop.db', 'r+b').read().count(b'\\x0d', 80 << 20) > 0)";
    guarded(&lab, &["run"], &python(as_another_program)).has_status(0).says("True");
}

#[test]
fn checkpoints_wait_for_a_gradual_copy_and_no_longer() {
    let lab = shop("wal");
    let owner = connect(&lab);
    owner.execute_batch(&format!("PRAGMA synchronous = off; {LEDGER}")).unwrap();
    owner.busy_timeout(Duration::ZERO).unwrap();
    let script = "
db = connect(); print('apart', *db.execute('SELECT max(generation) - min(generation) FROM ledger WHERE generation').fetchone())
sys.stdout.flush(); sys.stdin.read()";
    let mut command = lab.dry_test(&["run", "--"]);
    let mut reader =
        command.args(python(script)).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(reader.stdout.take().unwrap()).lines();
    let is_held_off = || {
        owner
            .execute_batch(
                "UPDATE ledger SET generation = generation + 1 WHERE rowid IN (1, 15000, 30000)",
            )
            .unwrap();
        owner.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0)).unwrap()
    };
    is_held_off();
    let (mut was_held_off, mut said) = (false, said.map(Result::unwrap));
    let first = thread::scope(|scope| {
        let first = scope.spawn(|| said.next());
        while !first.is_finished() {
            was_held_off |= is_held_off();
        }
        first.join().unwrap()
    });
    assert_eq!((first.as_deref(), was_held_off), (Some("apart 0"), true));
    assert!((0..600).any(|_| !is_held_off() || {
        thread::sleep(Duration::from_millis(100));
        false
    }));
    drop(reader.stdin.take());
    assert!(reader.wait().unwrap().success());
}

#[test]
fn a_gradual_copy_of_a_file_that_changes_in_spite_of_the_locks_is_not_read() {
    let lab = shop("wal");
    connect(&lab).execute_batch(LEDGER).unwrap();
    let file = File::open(lab.path("package/data/shop.db")).unwrap();
    let read = shell("SELECT count(*) || ' rows' FROM ledger");
    let ran = thread::scope(|scope| {
        let reader = scope.spawn(|| run(lab.dry_test(&["run", "--"]).args(read)));
        while !reader.is_finished() {
            file.set_modified(SystemTime::now()).unwrap();
            thread::sleep(Duration::from_micros(100));
        }
        reader.join().unwrap()
    });
    ran.has_status(1).says("changed it while it was copied").never_says("30000 rows");
}
