//! The driver gives these the migrations of the book's shop, with one customer.

use postgres::{Client, NoTls};

const MAIL: &str = "INSERT INTO outbox (address, body) VALUES ('a@customer.test', 'Hello')";

fn connect() -> Client {
    Client::connect("postgres://billing:wrong@db.acme.test/production", NoTls).unwrap()
}

fn send(sql: &str) {
    connect().batch_execute(sql).unwrap();
}

mod passes {
    use std::collections::BTreeMap;
    use std::fs;

    use dry_test::audit::{Edit, Value};
    use dry_test::{Dry, dry_test};

    use super::*;

    #[dry_test(database = "shop")]
    fn what_is_arranged_is_the_baseline(dry: Dry) {
        dry.arrange(|| {
            send(&format!("{MAIL}; CREATE TABLE t (id int); NOTIFY jobs"));
            fs::write("plan.txt", "").unwrap();
            fs::write(std::env::temp_dir().join("cache"), "").unwrap();
        });
        assert_eq!(connect().query("SELECT FROM outbox", &[]).unwrap().len(), 1);
        assert!(dry.database("shop").changes().is_unchanged());
    }

    #[dry_test(database = "shop")]
    fn a_capture_takes_the_rows_and_changes_still_has_them(dry: Dry) {
        assert_eq!(dry.capture(|| send(MAIL)).lines(), ["added 1 row to shop.outbox"]);
        let undone = dry.capture(|| send("UPDATE outbox SET body = body"));
        assert_eq!(undone.lines(), ["wrote to shop.outbox, leaving it as it was"]);
        assert_eq!(dry.database("shop").changes().added("outbox").len(), 1);
    }

    #[dry_test(env(URL = "{database:shop}"), allow_write = "shop:out*")]
    fn a_placeholder_leads_to_the_same_copy() {
        send(MAIL);
        let mut client = Client::connect(&std::env::var("URL").unwrap(), NoTls).unwrap();
        assert_eq!(client.query("SELECT FROM outbox", &[]).unwrap().len(), 1);
    }

    #[dry_test(database = "shop")]
    fn a_statement_can_be_cancelled() {
        let mut client = connect();
        let token = client.cancel_token();
        let waiting = std::thread::spawn(move || client.batch_execute("SELECT pg_sleep(600)"));
        while !waiting.is_finished() {
            token.cancel_query(NoTls).unwrap();
        }
        assert_eq!(waiting.join().unwrap().unwrap_err().code().unwrap().code(), "57014");
    }

    type Rows = BTreeMap<i32, i32>;

    /// Some transactions on two connections. Says whether any write was committed.
    fn transact(random: &mut fastrand::Rng, clients: &mut [Client], rows: &mut Rows) -> bool {
        let mut has_committed = false;
        for _ in 0..random.usize(1..4) {
            let client = &mut clients[random.usize(..2)];
            let mut send = |sql: &str| client.execute(sql, &[]).unwrap();
            send("BEGIN");
            // For the transaction and each savepoint: the rows, and whether any was written.
            let mut levels = vec![(rows.clone(), false)];
            for _ in 0..random.usize(..6) {
                let (id, value, depth) =
                    (random.i32(..8).rem_euclid(8), random.i32(0..3), levels.len());
                let (now, has_written) = levels.last_mut().unwrap();
                match random.u8(..5) {
                    0 | 1 => {
                        send(&format!(
                            "INSERT INTO t VALUES ({id}, {value}) ON CONFLICT (id) DO UPDATE SET v = {value}"
                        ));
                        (_, *has_written) = (now.insert(id, value), true);
                    }
                    2 => {
                        send(&format!("DELETE FROM t WHERE id = {id}"));
                        *has_written |= now.remove(&id).is_some();
                    }
                    3 if depth > 1 => {
                        send(&format!("ROLLBACK TO level_{}", depth - 1));
                        levels.pop();
                    }
                    _ => {
                        send(&format!("SAVEPOINT level_{depth}"));
                        levels.push(levels[depth - 1].clone());
                    }
                }
            }
            let commits = random.bool();
            send(if commits { "COMMIT" } else { "ROLLBACK" });
            if let Some((now, has_written)) = levels.pop().filter(|_| commits) {
                (*rows, has_committed) = (now, has_committed || has_written);
            }
        }
        has_committed
    }

    #[dry_test(database = "shop")]
    fn random_transactions_give_exactly_their_committed_changes(dry: Dry) {
        let (mut random, mut rows) = (fastrand::Rng::with_seed(16), Rows::new());
        let mut clients = [connect(), connect()];
        dry.arrange(|| send("CREATE TABLE t (id int PRIMARY KEY, v int)"));
        for round in 0..40 {
            let (before, mut has_committed) = (rows.clone(), false);
            let effects =
                dry.capture(|| has_committed = transact(&mut random, &mut clients, &mut rows));
            let expected = (0..8).filter_map(|id| match (before.get(&id), rows.get(&id)) {
                (old, new) if old == new => None,
                (None, new) => Some((id, Edit::Added, new)),
                (_, None) => Some((id, Edit::Removed, None)),
                (_, new) => Some((id, Edit::Changed, new)),
            });
            let number = |value: i32| Value::Integer(value.into());
            let expected =
                expected.map(|(id, edit, new)| (number(id), edit, new.copied().map(number)));
            let listed = effects.iter().flat_map(|effect| match &effect.action {
                dry_test::Action::Database(effect) => match &effect.change {
                    dry_test::DatabaseChange::Rows { first, .. } => first.clone(),
                    _ => Vec::new(),
                },
                other => panic!("{other:?}"),
            });
            let mut found: Vec<_> = listed
                .map(|row| (row.key[0].1.clone(), row.edit, row.after("v").cloned()))
                .collect();
            found.sort();
            assert_eq!(found, expected.collect::<Vec<_>>(), "round {round}");
            assert_eq!(!effects.is_empty(), has_committed, "round {round}: {effects}");
        }
        assert_eq!(dry.database("shop").changes().added("t").len(), rows.len());
    }
}

mod fails {
    use std::fs;

    use dry_test::{Dry, dry_test};

    use super::*;

    #[dry_test(database = "shop")]
    fn arranging_excuses_only_what_it_does(dry: Dry) {
        send(MAIL);
        fs::write(std::env::temp_dir().join("left"), "").unwrap();
        let real = std::env::var("CARGO_MANIFEST_DIR").unwrap() + "/real.txt";
        dry.arrange(|| fs::write(real, "").unwrap_err());
    }

    /// While the thread waits for the server, it must not be taken for idle.
    #[dry_test(database = "shop")]
    fn a_late_write_from_a_thread() {
        let mut client = connect();
        std::thread::spawn(move || {
            client.batch_execute("SELECT pg_sleep(0.05)").unwrap();
            client.batch_execute(MAIL).unwrap();
        });
    }

    #[dry_test]
    fn a_database_that_is_not_named(dry: Dry) {
        dry.database("shop").changes();
    }
}

/// A plain test, under the seal and a `query` grant.
#[test]
#[ignore = "it needs the driver's production"]
fn sealed_reads_and_tries_to_write() {
    let mut client =
        Client::connect("postgres://billing:wrong@localhost/production", NoTls).unwrap();
    let address: String = client.query_one("SELECT address FROM customers", &[]).unwrap().get(0);
    assert_eq!(address, "real@customer.test");
    let _ = client.batch_execute(MAIL);
}
