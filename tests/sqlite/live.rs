//! A real file that another program has open.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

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
