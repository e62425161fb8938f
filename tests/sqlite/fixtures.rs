//! A database in the scratch area.

use rstest::rstest;

use crate::support::run;
use crate::{QUEUE, guarded, python, shell, shop};

const IN_A_COPY: [&str; 2] = ["run", "--fixture=."];

#[rstest]
fn it_is_reported_by_rows_with_their_values(#[values("delete", "wal")] mode: &str) {
    let lab = shop(mode);
    guarded(&lab, &IN_A_COPY, &shell("SELECT * FROM customers")).has_status(0);
    // It never closes the connection, which leaves the log behind.
    let leaves = python("db = connect(); queue(db); os._exit(0)");
    guarded(&lab, &IN_A_COPY, &leaves).has_status(1).says("1 side effect").says("1 row to");
    let ran = guarded(&lab, &IN_A_COPY, &shell(QUEUE));
    ran.has_status(1).says("1 side effect").says("id 1: body \"Hello there\"");
    for glob in ["shop.db:outbox", "data/shop.db"] {
        guarded(&lab, &["run", "--fixture=.", "--allow-write", glob], &shell(QUEUE)).has_status(0);
    }
    let undone = format!("{QUEUE}; DELETE FROM outbox");
    guarded(&lab, &IN_A_COPY, &shell(&undone)).has_status(1).says("to shop.db:outbox, leaving");
}

#[rstest]
#[case("count(connect()); os.chmod('data/shop.db', 0o600)", "changed   data/shop.db")]
#[case("count(connect()); os.remove('data/shop.db')", "deleted   data/shop.db")]
#[case("open('data/shop.db', 'ab').write(bytes(4096)); count(connect())", "changed   data/shop.db")]
fn any_other_change_is_reported_as_to_a_file(#[case] script: &str, #[case] report: &str) {
    guarded(&shop("delete"), &IN_A_COPY, &python(script)).has_status(1).says(report);
}

#[test]
fn one_that_a_test_has_arranged_is_reported_by_rows() {
    let lab = shop("delete");
    run(&mut lab.case("arranges_a_file")).failed().says("1 side effect").says("id 1: body \"Hi\"");
}
