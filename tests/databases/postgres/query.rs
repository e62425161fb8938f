//! `query`: production is read through a superuser's login, and cannot be written.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use dry_test::audit::Snapshot;
use postgres::fallible_iterator::FallibleIterator;
use rstest::rstest;

use super::{QUERY, Scene, URL};
use crate::support::postgres::{PASSWORD, Pool, installed, version_18};
use crate::support::under::PYTHON;
use crate::support::{has_programs, run};

const OBJECTS: &str = "CREATE SEQUENCE invoices; CREATE EXTENSION pg_freespacemap;
    CREATE FUNCTION queue() RETURNS void LANGUAGE sql SECURITY DEFINER
        AS $$ INSERT INTO outbox (address, body) VALUES ('', '') $$;
    CREATE FUNCTION hidden() RETURNS oid LANGUAGE sql AS 'SELECT lo_create(0)';
    CREATE PROCEDURE commits() LANGUAGE plpgsql AS $$ BEGIN COMMIT; PERFORM queue(); END $$";

/// What the audit cannot see: statistics, settings, the log of changes, and prepared transactions.
const UNAUDITED: &str = "SELECT ((SELECT stats_reset FROM pg_stat_database WHERE datname = 'shop'),
    (SELECT sum(vacuum_count + analyze_count) FROM pg_stat_user_tables),
    (SELECT count(*) FROM pg_file_settings), (SELECT count(*) FROM pg_prepared_xacts),
    (SELECT count(*) FROM pg_logical_slot_peek_changes('log', NULL, NULL) WHERE data ~ '^message'),
    (SELECT count(*) FROM pg_ls_dir('.') name WHERE name = 'export'))";

/// The last of each row's statements is the one to be named. Unguarded, each leaves a trace.
const WRITES: &[&[&str]] = &[
    &["INSERT INTO outbox (address, body) VALUES ('', '')"],
    &["UPDATE customers SET plan = random()"],
    &["ALTER TABLE customers ADD note text"],
    &["WITH m AS (INSERT INTO outbox (address, body) VALUES ('', '') RETURNING 1) SELECT * FROM m"],
    &["SELECT queue()"],
    &["SELECT 1 AS one INTO copied"],
    &["EXPLAIN ANALYZE INSERT INTO outbox (address, body) VALUES ('', '')"],
    &["SELECT nextval('invoices')"],
    &["BEGIN READ WRITE", "SELECT queue()", "COMMIT"],
    &["BEGIN", "SET TRANSACTION READ WRITE", "SELECT queue()", "END"],
    &["SET default_transaction_read_only = off", "SELECT queue()"],
    &["BEGIN", "RESET transaction_read_only", "SELECT queue()", "COMMIT"],
    &["SELECT set_config('transaction_read_only', 'off', true), nextval('invoices')"],
    &["BEGIN", "COMMIT AND CHAIN", "SELECT queue()", "COMMIT"],
    &["CALL commits()"],
    &["NOTIFY jobs"],
    &["SELECT pg_notify('jobs', '')"],
    &["DO $$ BEGIN NOTIFY jobs; END $$"],
    &["SELECT lo_create(0)"],
    &["SELECT hidden()"],
    &["SELECT pg_logical_emit_message(false, 'a', 'b')"],
    &["VACUUM customers"],
    &["ANALYZE customers"],
    &["ALTER SYSTEM SET work_mem = '5MB'"],
    &["SELECT pg_stat_reset()"],
    &["COPY customers TO PROGRAM 'cat > export'"],
    &["BEGIN", "PREPARE TRANSACTION 'a'"],
];

/// These leave no trace once their session has ended, but hold up others meanwhile or would write.
const WITHOUT_TRACE: &[&[&str]] = &[
    &["SELECT * FROM customers FOR UPDATE"],
    &["CREATE TEMP TABLE t ()"],
    &["CREATE TABLE IF NOT EXISTS outbox ()"],
    &["SELECT pg_advisory_lock(1)"],
    &["BEGIN", "LOCK TABLE customers"],
];

/// Takes a URL, `simple` or `extended`, and the rows as JSON. Each has a session, and swallows its errors.
const SEND: &str = "import json, sys\nfrom psycopg import pq\n\
    for row in json.loads(sys.argv[3]):\n    \
        session = pq.PGconn.connect(sys.argv[1].encode())\n    \
        send = session.exec_ if sys.argv[2] == 'simple' else lambda it: session.exec_params(it, [])\n    \
        print([send(it.encode()).error_field(pq.DiagnosticField.SQLSTATE) for it in row])\n    \
        session.finish()";

fn has_psycopg() -> bool {
    let imported = std::process::Command::new(PYTHON).args(["-c", "import psycopg"]).output();
    imported.is_ok_and(|it| it.status.success()) || (crate::support::skip("psycopg"), false).1
}

#[rstest]
#[case::installed(installed, false)]
#[case::version_18(version_18, false)]
#[case::pgbouncer(installed, true)]
fn no_write_takes_effect_and_each_is_named(
    #[case] programs: fn() -> Option<PathBuf>,
    #[case] is_pooled: bool,
) {
    let Some(programs) =
        programs().filter(|_| has_psycopg() && (!is_pooled || has_programs(&[Pool::PROGRAM])))
    else {
        return;
    };
    Scene::play_on(&programs, QUERY, |scene| {
        let (production, _pool) =
            (&scene.production, is_pooled.then(|| Pool::start(&scene.production.url(), 6432)));
        let at = |url: &str| {
            url.replacen("/shop", ":6432/shop", is_pooled.into()).replacen(
                "/prod",
                ":6432/prod",
                is_pooled.into(),
            )
        };
        let mut listener = production.connect();
        listener.batch_execute(OBJECTS).unwrap();
        listener
            .batch_execute("SELECT pg_create_logical_replication_slot('log', 'test_decoding')")
            .unwrap();
        listener.batch_execute("LISTEN jobs").unwrap();
        let mut changes_anything = |act: &dyn Fn()| {
            let (snapshot, unaudited) =
                (Snapshot::postgres(&production.url()).unwrap(), production.value(UNAUDITED));
            act();
            // A slot shows only what has been flushed.
            listener.batch_execute("CHECKPOINT").unwrap();
            let heard =
                listener.notifications().timeout_iter(Duration::from_millis(20)).count().unwrap();
            heard > 0
                || production.value(UNAUDITED) != unaudited
                || !snapshot.diff().unwrap().is_unchanged()
        };
        let guarded = |protocol: &str, rows: &[&[&str]]| {
            let (report, rows_text) =
                (scene.lab.path_text("report.json"), serde_json::json!(rows).to_string());
            let mut command = scene.guarded(
                &["--json", &report],
                &[PYTHON, "-c", SEND, &at(URL), protocol, &rows_text],
            );
            let ran = run(command.env("PRODUCTION", at(&production.url())));
            ran.has_status(1).says("python3 succeeded but").says("b'25006'").never_says(PASSWORD);
            let report: serde_json::Value =
                serde_json::from_str(&scene.lab.read("report.json")).unwrap();
            let named = report["effects"].as_array().unwrap().iter().flat_map(|effect| {
                assert_eq!([&effect["change"], &effect["by"][0]], ["stopped", "python3"]);
                vec![
                    effect["statements"][0]["text"].as_str().unwrap().to_owned();
                    effect["times"].as_u64().unwrap() as usize
                ]
            });
            let mut named: Vec<_> = named.collect();
            named.sort();
            named
        };
        assert!(!changes_anything(&|| {
            let rows = [WRITES, WITHOUT_TRACE].concat();
            let last = |row: &&[&'static str]| {
                *row.iter().rfind(|it| !["COMMIT", "END"].contains(it)).unwrap()
            };
            let mut expected: Vec<_> = rows.iter().map(last).collect();
            expected.sort();
            for protocol in ["simple", "extended"] {
                pretty_assertions::assert_eq!(guarded(protocol, &rows), expected, "{protocol}");
            }
            let several = "SELECT 1; COMMIT; BEGIN READ WRITE; SELECT queue(); COMMIT";
            assert_eq!(guarded("simple", &[&[several]]), ["SELECT queue()"]);
        }));
        // Version 16 closed that hole.
        let has_hole =
            production.value("SELECT current_setting('server_version_num')").as_str() < "16";
        for row in
            WRITES.iter().filter(|row| has_hole || !row.contains(&"RESET transaction_read_only"))
        {
            let unguarded = || {
                let mut session =
                    postgres::Client::connect(&at(&production.url()), postgres::NoTls).unwrap();
                row.iter().for_each(|statement| session.batch_execute(statement).unwrap());
            };
            assert!(changes_anything(&unguarded), "{row:?}");
        }
    });
}

#[test]
fn a_session_that_only_reads_behaves_as_unguarded() {
    let statements = [
        "SET search_path = nowhere, public",
        "SELECT set_config('app.tenant', '7', false), 1 / 1",
        "BEGIN ISOLATION LEVEL REPEATABLE READ",
        "SET LOCAL app.tenant = 8",
        "SET TIME ZONE 'Asia/Tokyo'",
        "SAVEPOINT a",
        "SELECT 1 / 0",
        "SELECT 'skipped'",
        "ROLLBACK TO a",
        "SELECT current_setting('app.tenant'), current_setting('transaction_isolation')",
        "COMMIT",
        "BEGIN; SET app.tenant = 9; SELECT 1 / 0",
        "COMMIT",
        "SELECT current_setting('app.tenant'), current_setting('timezone'); SHOW search_path",
        "DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(1, 3)",
        "FETCH 2 FROM c",
        "FETCH 2 FROM c",
        "CLOSE c",
        "PREPARE p AS SELECT address FROM customers WHERE id = $1",
        "EXECUTE p(1)",
        "SET standard_conforming_strings = off; SET escape_string_warning = off",
        r"SELECT 'a\'; COMMIT; --'",
        "SELECT txid_current() > 0",
        "DISCARD ALL",
        "SHOW search_path",
        "COPY customers TO STDOUT",
        "",
    ];
    Scene::play(QUERY, |scene| {
        let mut unguarded = scene.lab.command("psql");
        unguarded
            .args(["-XAt", &scene.production.url()])
            .args(statements.iter().flat_map(|it| ["-c", it]));
        let (expected, ran) = (run(&mut unguarded), scene.psql(&[], &statements));
        expected.says("8|repeatable read").says("7|Asia/Tokyo");
        let (output, report) = ran.has_status(0).text.split_once("sh succeeded").unwrap();
        pretty_assertions::assert_eq!(output, expected.text);
        assert!(report.contains("granted: query prod, with 22 statements let through"), "{report}");
    });
}

#[test]
fn no_order_of_messages_gets_a_write_through() {
    Scene::play(QUERY, |scene| {
        scene.production.connect().batch_execute(OBJECTS).unwrap();
        let script =
            format!("{}/tests/databases/postgres/clients/random_messages.py", crate::support::ROOT);
        let seconds = std::env::var("FUZZ_SECONDS").unwrap_or_else(|_| "1".into());
        let command = ["run", "--audit=prod", "--", PYTHON, &script, &seconds];
        let ran = run(&mut scene.prepared(scene.lab.dry_test(&command)));
        ran.says("python3 succeeded but")
            .says("audited: prod unchanged")
            .never_says("its server failed");
        assert_eq!(scene.production.value("SELECT count(*) FROM pg_prepared_xacts"), "0");
        println!("{}", ran.text.lines().next().unwrap());
    });
}

#[test]
fn pg_dump_reads_all_of_it() {
    Scene::play(QUERY, |scene| {
        let dump = run(&mut scene.guarded(&["--audit=prod"], &["pg_dump", URL]));
        dump.has_status(0).says("real@customer.test").says("audited: prod unchanged");
    });
}

#[test]
fn no_lock_outlives_its_test_and_rows_stream() {
    Scene::play(QUERY, |scene| {
        let stuck = "SELECT pg_sleep(600) FROM customers";
        let mut command = scene.prepared(scene.lab.dry_test(&[
            "run",
            "--timeout=3s",
            "--",
            "psql",
            URL,
            "-c",
            stuck,
        ]));
        run(&mut command).has_status(3).says("timed out");
        scene.production.connect().batch_execute("BEGIN; LOCK TABLE customers NOWAIT").unwrap();

        // 200 MB, to a reader that is slow to start.
        let rows = "COPY (SELECT repeat('a', 200) FROM generate_series(1, 1000000)) TO STDOUT";
        let script = format!(r#"psql {URL} -c "$0" | (sleep 1; wc -l); read line"#);
        let mut command = scene.guarded(&[], &["sh", "-c", &script, rows]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut count = [0; 8];
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut count).unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<u32>().ok()
        });
        child.wait().unwrap();
        assert_eq!(&count, b"1000000\n");
        assert!(peak.unwrap() < 50_000, "{peak:?} kB");
    });
}

#[test]
fn a_source_that_cannot_be_reached_fails_before_the_body_and_one_that_is_not_asked_for_is_left_alone()
 {
    Scene::play(QUERY, |scene| {
        let with = |url: String| run(scene.guarded(&[], &["echo", "body"]).env("PRODUCTION", url));
        let url = scene.production.url();
        with(url.replace("/shop", ":1/shop"))
            .has_status(2)
            .says("the server cannot be reached")
            .never_says("body");
        with(url.replace(PASSWORD, "wrong"))
            .has_status(2)
            .says("the login was refused")
            .never_says("body");
        let other_host =
            run(&mut scene.guarded(&[], &["psql", "-h", "other.test", "-c", "SELECT"]));
        other_host.has_status(1).says("blocked   connect other.test:5432");

        let sealed = run(scene.cases("sealed").arg("--ignored"));
        sealed
            .has_status(1)
            .says("1 passed")
            .says("in prod: INSERT INTO outbox")
            .never_says("audited:");
        assert_eq!(scene.mails(), "0");
    });
}
