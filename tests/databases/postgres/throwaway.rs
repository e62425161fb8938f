//! What a throwaway reports.

use super::{Scene, THROWAWAY, URL};
use crate::support::under::PYTHON;
use crate::support::{postgres, run};

const MAIL: &str = "INSERT INTO outbox (address, body) VALUES ('a@customer.test', 'Hello')";

/// Each case is what is sent, and what the report then says. One that says nothing is clean.
#[rstest::rstest]
fn every_committed_change_is_an_effect(
    #[values(postgres::installed, postgres::version_18)] programs: fn()
        -> Option<std::path::PathBuf>,
) {
    let Some(programs) = programs() else { return };
    let cases: &[(&[&str], &[&str])] = &[
        (&["SELECT * FROM customers FOR UPDATE", "CREATE TEMP TABLE t AS SELECT 1"], &[]),
        (
            &[
                "BEGIN",
                MAIL,
                "NOTIFY jobs",
                "SELECT pg_notify('jobs', '')",
                "DROP TABLE outbox",
                "ROLLBACK",
            ],
            &[],
        ),
        (&["BEGIN", "SAVEPOINT a", MAIL, "ROLLBACK TO a", "COMMIT"], &[]),
        (&["CREATE TABLE IF NOT EXISTS outbox ()", "DELETE FROM outbox"], &[]),
        (
            &[MAIL],
            &[
                "1 side effect",
                "added     1 row to shop.outbox",
                "psql <- sh",
                MAIL,
                "id 1: address",
            ],
        ),
        (
            &["UPDATE customers SET plan = 'new'"],
            &["changed   1 row in shop.customers", r#"plan "old" -> "new""#],
        ),
        (&["TRUNCATE customers"], &["deleted   1 row from shop.customers", "TRUNCATE customers"]),
        (
            &[MAIL, "DELETE FROM outbox"],
            &["1 side effect", "to shop.outbox, leaving it as it was", MAIL, "DELETE FROM"],
        ),
        (
            &["SET session_replication_role = replica", "SELECT queue()", "DELETE FROM outbox"],
            &["SELECT queue()"],
        ),
        (
            &["CREATE TABLE t (id serial PRIMARY KEY)"],
            &["1 side effect", "added     table shop.t", "CREATE TABLE t"],
        ),
        (
            &["CREATE TABLE t (id int)", "DROP TABLE t"],
            &["1 side effect", "to shop.t, leaving it as it was"],
        ),
        (
            &["CREATE INDEX ON outbox (body)"],
            &["1 side effect", "added     index shop.outbox_body_idx"],
        ),
        (&["CREATE TABLE t AS SELECT 'hunter2' AS password"], &["SELECT '<redacted>' AS password"]),
        (&["SELECT nextval('invoices')"], &["changed   sequence shop.invoices"]),
        (
            &["SELECT setval('customers_id_seq', 1, false)"],
            &["changed   sequence shop.customers_id_seq"],
        ),
        (&["SELECT lo_create(7)"], &["added     large object shop.7"]),
        (&["NOTIFY Jobs, 'go'"], &["1 side effect", "a message on shop.jobs", r#"payload "go""#]),
        (&["SELECT pg_notify('jo' || 'bs', 'go')"], &["1 side effect", "a message on shop.jobs"]),
        (
            &["SELECT wake()", "SELECT pg_notify('worker', '')"],
            &["a message on shop.worker (2 times)"],
        ),
        (&["DROP DATABASE production"], &["blocked   in shop: DROP DATABASE production"]),
        (&["ALTER ROLE CURRENT_USER SET search_path = a"], &["blocked   in shop: ALTER ROLE"]),
        (
            &["DO 'BEGIN ALTER ROLE CURRENT_USER SET search_path = a; END'"],
            &["blocked   in shop: DO"],
        ),
        (&["COPY outbox TO PROGRAM 'mail'"], &["blocked   in shop: COPY outbox TO PROGRAM"]),
    ];
    Scene::play_on(&programs, THROWAWAY, |scene| {
        let more = format!(
            "CREATE SEQUENCE invoices; CREATE FUNCTION queue() RETURNS void LANGUAGE sql AS $$ {MAIL} $$;
             CREATE FUNCTION wake() RETURNS void LANGUAGE plpgsql AS $$ BEGIN NOTIFY worker; END $$"
        );
        scene.lab.write("package/migrations/2_more.sql", &more);
        for (statements, said) in cases {
            let ran = scene.in_throwaway(statements);
            ran.has_status(i32::from(!said.is_empty()));
            said.iter().for_each(|text| _ = ran.says(text));
            // Whatever the last one did, the next gets the template.
            let state = "SELECT count(*), min(plan), (SELECT last_value FROM outbox_id_seq) + \
                (SELECT is_called::int FROM outbox_id_seq) FROM customers";
            scene.in_throwaway(&[state]).has_status(0).says("1|old|1");
        }
        assert_eq!(scene.mails(), "0");
    });
}

/// Only the written tables are compared, and each run after the first loads the template's snapshot.
#[test]
fn what_comes_along_with_a_row_is_found_and_reaches_no_other_test() {
    let setting = "DO $$BEGIN EXECUTE format('ALTER DATABASE %I SET work_mem = 777', current_database()); END$$";
    let unseen = "INSERT INTO unwatched VALUES (repeat(md5(random()::text), 9999))";
    let cases: &[(&[&str], &str)] = &[
        (&[MAIL], ""),
        (&[MAIL, "UPDATE customers SET plan = 'new'"], r#"plan "old" -> "new""#),
        (&[MAIL, unseen], "1 row to shop.unwatched"),
        (&[MAIL, "SELECT lo_create(7)"], "large object shop.7"),
        (&[MAIL, "SELECT setval('customers_id_seq', 1, false)"], "sequence shop.customers_id_seq"),
        (&[MAIL, setting], "setting shop.work_mem"),
        (&[setting], "setting shop.work_mem"),
    ];
    Scene::play(THROWAWAY, |scene| {
        // The trigger's name is taken, so the server's counts are the only witness of this table.
        let more = "CREATE TABLE unwatched (text text);
            CREATE TRIGGER dry_test_rows BEFORE UPDATE ON unwatched
                FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
            CREATE FOREIGN DATA WRAPPER w OPTIONS (password 'made-up')";
        scene.lab.write("package/migrations/2_more.sql", more);
        for (statements, said) in cases {
            let ran = scene.psql(&["--database=shop", "--allow-write=shop:outbox"], statements);
            ran.has_status(i32::from(!said.is_empty())).says(said).never_says("wrapper");
            let state = "SELECT count(*), current_setting('work_mem') FROM outbox";
            scene.in_throwaway(&[state]).has_status(0).says("0|4MB");
        }
    });
}

#[test]
fn a_refused_connection_hints_at_a_throwaway_and_the_hints_work() {
    Scene::play("", |scene| {
        let refused = scene.psql(&[], &["CREATE TABLE t ()"]);
        let hint =
            refused.has_status(1).text.split_once("for a throwaway, --database app and").unwrap().1;
        let table: Vec<_> =
            hint.lines().skip(1).take_while(|line| !line.contains("or to read")).collect();
        scene.configure(&table.join("\n"));
        scene
            .psql(&["--database=app"], &["CREATE TABLE t ()"])
            .has_status(1)
            .says("--allow-write 'app:t'");
        scene
            .psql(&["--database=app", "--allow-write=app:t"], &["CREATE TABLE t ()"])
            .has_status(0);
        scene
            .psql(
                &["--database=app", "--fixture=migrations", "--allow-write=**"],
                &["CREATE TABLE t ()"],
            )
            .has_status(1);
    });
}

#[test]
fn it_is_found_wherever_the_code_looks_and_before_a_grant() {
    let grant = "[[grant]]\nreason = 'a test'\nconnect = 'localhost:5432'\n";
    Scene::play(&format!("{THROWAWAY}{grant}"), |scene| {
        let write = |options: &[&str], url: &str| {
            run(&mut scene
                .guarded(options, &["sh", "-c", &format!(r#"psql -X "{url}" -c "$0""#), MAIL]))
        };
        let verified = "postgres://a@db.acme.test/b?sslmode=verify-full&sslrootcert=$SSL_CERT_FILE";
        for url in [&scene.production.url(), verified, "dbname=shop", "host=/tmp"] {
            write(&["--database=shop"], url).has_status(1).says("1 row to shop.outbox");
        }
        write(&["--env=URL={database:shop}"], "$URL").has_status(1).says("1 row to shop.outbox");
        scene.configure(&format!("{THROWAWAY}at = 'db.acme.test:6543'"));
        write(&["--database=shop"], "postgres://db.acme.test:6543").says("1 row to shop.outbox");
        write(&["--database=shop"], URL)
            .has_status(1)
            .says("blocked   connect")
            .never_says("shop.outbox");
        assert_eq!(scene.mails(), "0");
    });
}

#[test]
fn a_client_that_is_malformed_or_does_not_wait_is_an_effect() {
    let send = |after_login: &str| {
        format!(
            "import socket, struct\n\
             s = socket.create_connection(('localhost', 5432))\n\
             s.sendall(struct.pack('!ii', 16, 196608) + b'user\\0a\\0\\0')\n\
             s.recv(1)\n\
             message = lambda tag, body: tag + struct.pack('!i', 4 + len(body)) + body\n\
             s.sendall({after_login})"
        )
    };
    Scene::play(THROWAWAY, |scene| {
        let late = format!("message(b'Q', b\"SELECT pg_sleep(0.5); {MAIL}\\0\")");
        for (bytes, said) in [
            ("b'Q\\0\\0\\0\\1'", "a message was malformed"),
            ("message(b'?', b'')", "a message was malformed"),
            ("message(b'B', b'x')", "connect 127.0.0.1:5432"),
            ("message(b'Q', b'SELECT 1')[:-3]", "malformed or cut off"),
            (&late, "1 row to shop.outbox"),
        ] {
            run(&mut scene.guarded(&["--database=shop"], &[PYTHON, "-c", &send(bytes)]))
                .has_status(1)
                .says(said);
        }
        let http = "import urllib.request as it; it.urlopen('http://localhost:5432')";
        run(&mut scene.guarded(&["--database=shop"], &[PYTHON, "-c", http]))
            .has_status(1)
            .says("malformed");
        let probe = "import socket; socket.create_connection(('db.acme.test', 5432))";
        run(&mut scene.guarded(&["--database=shop"], &[PYTHON, "-c", probe])).has_status(0);
    });
}

#[test]
fn the_switch_check_gives_every_value_a_fresh_copy() {
    Scene::play(THROWAWAY, |scene| {
        let check = |is_live: &str| {
            let script = format!(
                r#"[ "$(psql -XAt {URL} -c 'SELECT count(*) FROM outbox')" = 0 ] || exit 0
                if {is_live}; then psql -X {URL} -c "$0"; else [ "$MODE" = dry ] && echo planned; fi"#
            );
            let options = ["switch", "MODE", "--dry=dry", "--live=live", "--database=shop", "--"];
            run(scene.prepared(scene.lab.dry_test(&options)).args(["sh", "-c", &script, MAIL]))
        };
        check(r#"[ "$MODE" = live ]"#).has_status(0);
        check(r#"[ "$MODE" = live ] || [ "$MODE" = DRY ]"#)
            .has_status(1)
            .says("1 row to shop.outbox");
    });
}

#[test]
fn tests_arrange_capture_and_ask_for_changes() {
    Scene::play(THROWAWAY, |scene| {
        run(&mut scene.cases("passes::")).passed();
        let failed = run(&mut scene.cases("fails::"));
        failed.failed().says("0 passed; 3 failed");
        failed.says(
            "arranging_excuses_only_what_it_does passed its assertions but had 3 side effects",
        );
        failed.says("a_late_write_from_a_thread passed its assertions but had 1 side effect");
        failed.says("this test has no database \"shop\"");
        assert_eq!(scene.mails(), "0");
    });
}
