//! Tests that use the `data/shop.db` of the made-up package in which `tests/sqlite` runs them.

use std::env;
use std::path::Path;

use dry_test::{Action, Dry, dry_test};
use rusqlite::Connection;

use crate::package;

fn queue(shop: &Connection) -> rusqlite::Result<usize> {
    shop.execute("INSERT INTO outbox (body) VALUES ('Hi')", [])
}

fn open(path: impl AsRef<Path>) -> Connection {
    Connection::open(path).unwrap()
}

#[dry_test]
fn swallows_errors() {
    let _ = Connection::open(package("data/shop.db")).and_then(|shop| queue(&shop));
}

#[dry_test(allow_write = "shop.db:outbox")]
fn passes_on_the_real_file(dry: Dry) {
    let shop = open(package("data/shop.db"));
    assert!(dry.database("shop.db").changes().is_unchanged());
    dry.arrange(|| shop.execute("INSERT INTO customers VALUES (3, 'Cy')", []).unwrap());
    queue(&shop).unwrap();
    let changes = dry.database("shop.db").changes();
    assert_eq!(changes.added("outbox")[0].after("body"), Some(&"Hi".into()));
    assert!(changes.rows("customers").is_empty());

    let effects = dry.capture(|| _ = shop.execute("DELETE FROM customers", []).unwrap());
    let [effect] = &effects[..] else { panic!("{effects}") };
    assert!(matches!(&effect.action, Action::Database(it) if it.database == "shop.db"));
    assert_eq!(dry.database("shop.db").changes().removed("customers").len(), 3);
}

#[dry_test]
fn arranges_a_file(dry: Dry) {
    let table = "CREATE TABLE outbox (id INTEGER PRIMARY KEY, body)";
    dry.arrange(|| open("own.db").execute(table, []).unwrap());
    queue(&open("own.db")).unwrap();
}

fn queues_the_only_mail(dry: &Dry, path: &str) {
    queue(&open(path)).unwrap();
    let changes = dry.database("shop").changes();
    assert_eq!(changes.added("outbox")[0].after("id"), Some(&1.into()));
}

#[dry_test(database = "shop", allow_write = "shop:outbox")]
fn passes_on_a_throwaway_by_its_place(dry: Dry) {
    queues_the_only_mail(&dry, "data/shop.db");
}

#[dry_test(allow_write = "shop:outbox", env(DATABASE_URL = "{database:shop}"))]
fn passes_on_a_throwaway_by_its_url(dry: Dry) {
    queues_the_only_mail(&dry, &env::var("DATABASE_URL").unwrap()["sqlite://".len()..]);
}

#[dry_test(database = "shop")]
fn passes_on_a_throwaway_that_it_only_reads() {
    let count = |row: &rusqlite::Row| row.get::<_, i64>(0);
    assert_eq!(open("data/shop.db").query_row("SELECT count(*) FROM outbox", [], count), Ok(0));
}
