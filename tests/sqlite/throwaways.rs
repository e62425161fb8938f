//! `[[database]]` with `engine = "sqlite"`.

use std::fs;

use rstest::rstest;

use crate::support::{Lab, run};
use crate::{QUEUE, SHOP, guarded, shell, shop};

const NAMED: [&str; 2] = ["run", "--database=shop"];

fn configured(keys: &str) -> Lab {
    let lab = shop("wal");
    lab.write(
        "package/dry-test.toml",
        &format!("[[database]]\nname = 'shop'\nengine = 'sqlite'\n{keys}"),
    );
    lab.write("package/migrations/9_tables.sql", &SHOP.replace("Ann", "Made up"));
    let trigger = "-- A comment; with a semicolon.\nCREATE TRIGGER no_spam BEFORE INSERT ON outbox
        WHEN new.body = ';' BEGIN SELECT raise(ABORT, 'spam'); END;";
    lab.write("package/migrations/10_trigger.sql", trigger);
    lab
}

#[test]
fn it_stands_in_where_the_code_looks() {
    let lab = configured("setup = 'migrations'\nat = 'data/shop.db'");
    let read = shell("SELECT name FROM customers");
    for words in [&NAMED[..], &["run", "--database=shop", "--fixture=."]] {
        guarded(&lab, words, &read).has_status(0).says("Made up").never_says("Ann");
        let ran = guarded(&lab, words, &shell(QUEUE));
        ran.has_status(1)
            .says("1 side effect")
            .says("1 row to shop.outbox")
            .says("\"Hello there\"");
    }
    guarded(&lab, &NAMED, &shell("INSERT INTO outbox VALUES (1, ';')")).says("spam");
    run(&mut lab.cases("passes_on_a_throwaway")).passed().says("3 passed");

    fs::remove_file(lab.path("package/data/shop.db")).unwrap();
    run(&mut lab.cases("passes_on_a_throwaway")).passed();
    guarded(&lab, &NAMED, &shell(QUEUE)).has_status(1).says("an empty one will do");
    lab.write("package/data/shop.db", "");
    guarded(&lab, &NAMED, &shell(QUEUE)).has_status(1).says("1 row to shop.outbox");
}

#[test]
fn the_template_is_cached_until_its_set_up_changes() {
    let command = "sqlite3 data/shop.db 'CREATE TABLE stamps AS SELECT random() AS stamp'";
    let lab = configured(&format!(
        "setup_command = {command:?}\nsetup = 'migrations'\nat = 'data/shop.db'"
    ));
    lab.write("package/Cargo.toml", "");
    let stamp = || {
        let ran = guarded(&lab, &NAMED, &shell("SELECT stamp FROM stamps, customers WHERE id = 1"));
        ran.has_status(0).text.lines().next().unwrap().parse::<i64>().unwrap()
    };
    let first = stamp();
    assert_eq!(stamp(), first);
    lab.write("package/migrations/11_more.sql", "CREATE TABLE more (a)");
    assert_ne!(stamp(), first);
}

#[test]
fn a_copy_of_real_data_stands_in_for_its_source_and_shows_no_values() {
    let lab = configured(
        "copy_of = 'prod'\nsetup = 'seed.sql'\n[[audit]]\nname = 'prod'\nsqlite = 'data/shop.db'",
    );
    lab.write("package/seed.sql", "INSERT INTO customers VALUES (3, 'Cy')");
    let ran = guarded(&lab, &NAMED, &shell("DELETE FROM customers"));
    ran.has_status(1).says("3 rows from shop.customers").never_says("Ann");
}

#[rstest]
#[case(
    "SELECT 1;\n\n/* ; */\nINSERT INTO\nnowhere VALUES (1);",
    "bad.sql:4: no such table: nowhere"
)]
#[case("SELECT 1;\nSELEC 2;", "bad.sql:2: near \"SELEC\": syntax error")]
#[case("CREATE TRIGGER t AFTER DELETE ON outbox BEGIN SELECT 1;\n", "bad.sql:1: incomplete input")]
#[case("BEGIN;\nDELETE FROM customers;", "bad.sql:2: a transaction is left open")]
fn a_failing_migration_names_its_file_and_line(#[case] sql: &str, #[case] error: &str) {
    let lab = configured("setup = 'migrations'");
    lab.write("package/migrations/11_bad.sql", sql);
    guarded(&lab, &NAMED, &["true"]).has_status(2).says("database shop").says(error);
}
