//! What is PostgreSQL's own: schemas, types, policies and row versions.

use dry_test::audit::{ErrorKind, Extent};
use pretty_assertions::assert_eq;
use rstest::rstest;
use serial_test::serial;

use crate::database::Database;
use crate::database::Engine::Postgres;
use crate::{NOTHING, assert_fails, findings};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')";

#[rstest]
#[case::other_schema("CREATE SCHEMA s; CREATE TABLE s.t (LIKE t)", "INSERT INTO s.t VALUES (1)", &["s.t Added"])]
#[case::partition(
    "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE p1 PARTITION OF p DEFAULT",
    "INSERT INTO p VALUES (1)", &["p1 1 Added"]
)]
#[case::child("CREATE TABLE c () INHERITS (t)", "INSERT INTO c VALUES (9)", &["c Added"])]
#[case::no_columns("CREATE TABLE e ()", "INSERT INTO e DEFAULT VALUES", &["e Added"])]
#[case::materialised_view("CREATE MATERIALIZED VIEW m AS SELECT 1 WITH NO DATA", "REFRESH MATERIALIZED VIEW m", &["m Added", "table m Changed"])]
#[case::other_storage(
    "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler; CREATE TABLE o USING other AS TABLE t",
    "DELETE FROM o WHERE id = 1", &["o Removed"]
)]
#[case::refilled_alike("", "TRUNCATE t; INSERT INTO t VALUES (2, 'b'), (1, 'a')", &[])]
#[case::frozen("UPDATE t SET v = 'c' WHERE id = 1", "VACUUM FREEZE t", &[])]
#[case::column_replaced("", "ALTER TABLE t DROP v, ADD v text", &["t 1 Changed v", "t 2 Changed v"])]
#[case::columns_swapped(
    "ALTER TABLE t ADD w text", "ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v; ALTER TABLE t RENAME x TO w",
    &["t 1 Changed w v", "t 2 Changed w v", "table t Changed"]
)]
#[case::temporary_table("", "CREATE TEMP TABLE scratch (id serial PRIMARY KEY); INSERT INTO scratch DEFAULT VALUES", &[])]
#[case::privilege("", "GRANT SELECT ON t TO PUBLIC", &["table t Changed"])]
#[case::function("", "CREATE FUNCTION f(int) RETURNS int RETURN 1", &["function f(integer) Added"])]
#[case::label("CREATE TYPE mood AS ENUM ('ok')", "ALTER TYPE mood ADD VALUE 'sad'", &["type mood Changed"])]
#[case::constraint("", "ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0)", &["constraint t.positive Added"])]
#[case::policy("", "CREATE POLICY mine ON t USING (true)", &["policy t.mine Added"])]
#[case::comment("", "COMMENT ON TABLE t IS 'x'", &["comment on t Added"])]
#[case::collation("", "CREATE COLLATION plain FROM \"C\"", &["collation plain Added"])]
#[case::large_object("SELECT lo_from_bytea(77, 'a')", "SELECT lo_put(77, 0, 'b')", &["large object 77 Changed"])]
#[serial]
fn everything_is_discovered(#[case] setup: &str, #[case] sql: &str, #[case] expected: &[&str]) {
    let Some(mut db) = Database::create(Postgres, &format!("{TABLE}; {setup}")) else { return };
    assert_eq!(findings(&db.diff_of(sql)), expected);
}

#[test]
#[serial]
fn values_of_every_type_compare_exactly() {
    let columns = [
        ("numeric", "1.0", "1.00"),
        ("float8", "0", "-0"),
        ("bool", "true", "false"),
        ("bpchar", "a", "a "),
        ("bytea", "\\x00", "\\x0000"),
        ("json", "{}", "{ }"),
        ("interval", "1 day", "24 hours"),
        ("timestamptz", "2000-01-01 00:00:00.000001Z", "2000-01-01Z"),
        ("int[]", "{NULL}", "{}"),
        ("point", "(0,1)", "(0,1.0000000000000002)"),
        ("pair", "(,)", "(,\"\")"),
        ("mood", "ok", "sad"),
        ("amount", "1", "2"),
        ("citext", "a", "A"),
        ("aclitem", "=r/admin", "=w/admin"),
    ];
    let setup = "CREATE TYPE pair AS (a int, b text); CREATE TYPE mood AS ENUM ('ok', 'sad');
        CREATE DOMAIN amount AS int; CREATE EXTENSION citext;
        CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)";
    let Some(mut db) = Database::create(Postgres, setup) else { return };
    let mut edits = String::new();
    for (kind, before, after) in columns {
        db.run(&format!(
            "ALTER TABLE t ADD \"{kind}\" {kind}; UPDATE t SET \"{kind}\" = '{before}' WHERE id = 1"
        ));
        edits += &format!("UPDATE t SET \"{kind}\" = '{after}' WHERE id = 1;");
    }
    let expected = format!("t 1 Changed {}", columns.map(|(kind, ..)| kind).join(" "));
    assert_eq!(findings(&db.diff_of(&edits)), [expected]);
}

#[test]
#[serial]
fn a_transaction_that_was_open_during_the_snapshot_is_seen() {
    let Some(mut db) = Database::create(Postgres, TABLE) else { return };
    let mut slow = db.connect();
    slow.run("BEGIN; SAVEPOINT inner_one; UPDATE t SET v = 'late' WHERE id = 1");
    db.run("CREATE TABLE newer ()");
    let snapshot = db.snapshot().unwrap();
    assert_eq!(findings(&snapshot.diff().unwrap()), NOTHING);
    slow.run("COMMIT");
    db.run("VACUUM FREEZE t");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["t 1 Changed v"]);
}

#[test]
#[serial]
fn rows_hidden_by_a_policy_are_a_failure() {
    let setup = format!(
        "{TABLE}; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY first ON t USING (id = 1)"
    );
    let Some(mut db) = Database::create(Postgres, &setup) else { return };
    let url = db.reader("GRANT pg_read_all_data TO READER");
    assert_fails(db.snapshot_at(&url), ErrorKind::RowsHidden, "table t");
    db.run(&format!("ALTER USER {} BYPASSRLS", db.name));
    assert!(db.snapshot_at(&url).unwrap().diff().unwrap().is_unchanged());
}

#[test]
#[serial]
fn a_sequence_that_may_not_be_read_is_a_failure() {
    let Some(mut db) = Database::create(Postgres, "CREATE TABLE t (id serial)") else { return };
    let url = db.reader("GRANT SELECT ON t TO READER");
    assert_fails(db.snapshot_at(&url), ErrorKind::Denied, "t_id_seq");
}

#[test]
#[serial]
fn an_async_test_can_take_a_snapshot() {
    let Some(db) = Database::create(Postgres, TABLE) else { return };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert!(runtime.block_on(async { db.snapshot()?.diff() }).unwrap().is_unchanged());
}

#[test]
#[serial]
fn values_read_as_the_server_prints_them() {
    let setup =
        "CREATE TABLE t (at timestamp, zoned timestamptz, id uuid, small int2, printed text)";
    let Some(mut db) = Database::create(Postgres, setup) else { return };
    let diff = db.diff_of(
        "SET timezone = 'UTC';
        INSERT INTO t SELECT at, at, md5(at::text)::uuid, length(at::text) - 22 FROM (
            SELECT generate_series('4000-01-01 BC'::timestamp, '12000-01-01', '3001 days 01:02:03.0405')
            UNION SELECT generate_series('1899-12-25'::timestamp, '1901-03-05', '1 day')
            UNION SELECT generate_series('1999-12-25'::timestamp, '2004-03-05', '1 day')
            UNION VALUES ('infinity'::timestamp), ('-infinity')
        ) moments (at);
        UPDATE t SET printed = concat_ws('|', at, zoned, id, small)",
    );
    assert!(diff.rows("t").len() > 3000);
    for row in diff.rows("t") {
        let text = |name| row.after(name).unwrap().to_string().replace('"', "");
        assert_eq!(["at", "zoned", "id", "small"].map(text).join("|"), text("printed"));
    }
}

#[rstest]
#[serial]
fn a_large_table_is_read_whole_over_any_number_of_connections(#[values(-1, 1)] limit: i32) {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v text) WITH (fillfactor = 10);
        INSERT INTO t SELECT n, repeat('x', 480 + n % 20) FROM generate_series(1, 6000) n";
    let Some(mut db) = Database::create(Postgres, setup) else { return };
    let url = db.reader(&format!(
        "GRANT pg_read_all_data TO READER; ALTER USER READER CONNECTION LIMIT {limit}"
    ));
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run("UPDATE t SET v = 'y' WHERE id = 128; DELETE FROM t WHERE id = 3000; INSERT INTO t VALUES (0)");
    let diff = snapshot.diff().unwrap();
    assert_eq!(findings(&diff), ["t 0 Added", "t 128 Changed v", "t 3000 Removed"]);
    assert_eq!(diff.read, Extent::Database { tables: vec!["t".into()], rows: 6000 });
}

const FOREIGN: &str = "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
    CREATE FOREIGN TABLE f (id int) SERVER s;
    CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (user 'ann', password 'made-up-1')";
/// It never connects.
const SUBSCRIPTION: &str = "CREATE SUBSCRIPTION s CONNECTION 'host=db.test password=made-up-1'
    PUBLICATION p WITH (connect = false, slot_name = NONE)";
const FILTERED: &str = "CREATE PUBLICATION p FOR TABLE t WHERE (id > 1)";
const AGGREGATE: &str = "CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int)";
const OPERATOR: &str = "CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq)";

#[rstest]
#[case::subscription("", SUBSCRIPTION, &["subscription s Added"])]
#[case::subscription_option(SUBSCRIPTION, "ALTER SUBSCRIPTION s SET (binary = true)", &["subscription s Changed"])]
#[case::subscription_password(SUBSCRIPTION, "ALTER SUBSCRIPTION s CONNECTION 'host=db.test password=made-up-2'", &["subscription s Changed"])]
#[case::filter(FILTERED, "ALTER PUBLICATION p SET TABLE t WHERE (id > 2)", &["publication p Changed"])]
#[case::same_filter(FILTERED, "ALTER PUBLICATION p SET TABLE t WHERE (id > 1)", &[])]
#[case::published_columns("CREATE PUBLICATION p FOR TABLE t", "ALTER PUBLICATION p SET TABLE t (id)", &["publication p Changed"])]
#[case::publication_option(FILTERED, "ALTER PUBLICATION p SET (publish_via_partition_root)", &["publication p Changed"])]
#[case::aggregate(AGGREGATE, "CREATE OR REPLACE AGGREGATE total(int) (sfunc = int4mi, stype = int)", &["function total(integer) Changed"])]
#[case::cast("", "CREATE CAST (point AS int) WITH INOUT", &["cast (pg_catalog.point AS integer) Added"])]
#[case::cast_context(
    "CREATE CAST (point AS int) WITH INOUT", "DROP CAST (point AS int); CREATE CAST (point AS int) WITH INOUT AS IMPLICIT",
    &["cast (pg_catalog.point AS integer) Changed"]
)]
#[case::mapping(FOREIGN, "DROP USER MAPPING FOR PUBLIC SERVER s", &["user mapping public on s Removed"])]
#[case::mapping_password(FOREIGN, "ALTER USER MAPPING FOR PUBLIC SERVER s OPTIONS (SET password 'made-up-2')", &["user mapping public on s Changed"])]
#[case::server_key(FOREIGN, "ALTER SERVER s OPTIONS (key 'made-up-2')", &["server s Changed"])]
#[case::server_privilege(FOREIGN, "GRANT USAGE ON FOREIGN SERVER s TO PUBLIC", &["server s Changed"])]
#[case::wrapper(FOREIGN, "ALTER FOREIGN DATA WRAPPER w OPTIONS (key 'made-up-2')", &["foreign-data wrapper w Changed"])]
#[case::foreign_table(FOREIGN, "ALTER FOREIGN TABLE f OPTIONS (url 'db://a:made-up-2@b.test')", &["table f Changed"])]
#[case::foreign_column(FOREIGN, "ALTER FOREIGN TABLE f ALTER id OPTIONS (column_name 'x')", &["table f Changed"])]
#[case::storage("", "ALTER TABLE t ALTER v SET STORAGE EXTERNAL", &["table t Changed"])]
#[case::compression("", "ALTER TABLE t ALTER v SET COMPRESSION pglz", &["table t Changed"])]
#[case::statistics_target("", "ALTER TABLE t ALTER v SET STATISTICS 5", &["table t Changed"])]
#[case::toast_option("", "ALTER TABLE t SET (toast.autovacuum_enabled = off)", &["table t Changed"])]
#[case::index_target("CREATE INDEX i ON t (lower(v))", "ALTER INDEX i ALTER 1 SET STATISTICS 5", &["index i Changed"])]
#[case::cluster("", "ALTER TABLE t CLUSTER ON t_pkey", &["index t_pkey Changed"])]
#[case::statistics("CREATE STATISTICS s ON id, v FROM t", "ALTER STATISTICS s SET STATISTICS 5", &["statistics object s Changed"])]
#[case::sequence_owner("CREATE SEQUENCE s", "ALTER SEQUENCE s OWNED BY t.id", &["sequence s Changed"])]
#[case::operator(OPERATOR, "ALTER OPERATOR === (int, int) SET (restrict = eqsel)", &["operator ===(integer,integer) Changed"])]
#[case::text_search("", "ALTER TEXT SEARCH CONFIGURATION english DROP MAPPING FOR url", &["text search configuration pg_catalog.english Changed"])]
#[case::dictionary("CREATE TEXT SEARCH DICTIONARY d (template = simple)", "ALTER TEXT SEARCH DICTIONARY d (accept = false)", &["text search dictionary d Changed"])]
#[case::language("", "REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC", &["language plpgsql Changed"])]
#[case::access_method("", "CREATE ACCESS METHOD m TYPE TABLE HANDLER heap_tableam_handler", &["access method m Added"])]
#[case::extension_member("", "ALTER EXTENSION plpgsql ADD TABLE t", &["extension plpgsql Changed"])]
#[case::catalog_privilege("", "GRANT SELECT ON pg_statistic TO PUBLIC", &["privileges on pg_statistic Changed"])]
#[case::schema_comment("", "COMMENT ON SCHEMA public IS 'x'", &["comment on public Changed"])]
#[case::upkeep("CREATE STATISTICS s ON id, v FROM t", "ANALYZE; REINDEX TABLE t", &[])]
#[case::temporary_objects(
    "", "CREATE TEMP TABLE x (a int, b int); CREATE STATISTICS s ON a, b FROM x; CREATE CAST (x AS int) WITH INOUT;
    CREATE OPERATOR pg_temp.=== (leftarg = int, rightarg = int, function = int4eq)", &[]
)]
#[serial]
fn a_reader_sees_every_catalog_and_no_password(
    #[case] setup: &str,
    #[case] sql: &str,
    #[case] expected: &[&str],
) {
    let Some(mut db) = Database::create(Postgres, &format!("{TABLE}; {setup}")) else { return };
    let url = db.read_only_login();
    let snapshot = db.snapshot_at(&url);
    db.run(sql);
    let diff = snapshot.and_then(|snapshot| snapshot.diff());
    db.run("DROP SUBSCRIPTION IF EXISTS s");
    let diff = diff.unwrap();
    assert_eq!(findings(&diff), expected);
    assert!(!format!("{diff:?}").contains("made-up"), "{diff:?}");
}

#[test]
#[serial]
fn a_user_mapping_that_may_not_be_read_is_a_failure() {
    let Some(mut db) = Database::create(Postgres, TABLE) else { return };
    let url = db.reader("GRANT SELECT ON t TO READER");
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run(FOREIGN);
    assert_fails(snapshot.diff(), ErrorKind::Denied, "user mappings: the audit's role needs");
}

#[test]
#[serial]
fn a_replication_slot_counts_but_not_its_position() {
    let Some(mut db) = Database::create(Postgres, TABLE) else { return };
    let (url, slot) = (db.read_only_login(), db.name.clone());
    let mut findings_of = |sql: &str| {
        let snapshot = db.snapshot_at(&url).unwrap();
        db.run(&sql.replace("SLOT", &slot));
        findings(&snapshot.diff().unwrap())
    };
    let made = findings_of("SELECT pg_create_physical_replication_slot('SLOT', true)");
    let moved = findings_of(
        "SELECT pg_switch_wal(), pg_create_physical_replication_slot('temporary', true, true);
        SELECT pg_replication_slot_advance('SLOT', pg_current_wal_lsn())",
    );
    let dropped = findings_of("SELECT pg_drop_replication_slot('SLOT')");
    assert_eq!(made, [format!("replication slot {slot} Added")]);
    assert_eq!(moved, NOTHING);
    assert_eq!(dropped, [format!("replication slot {slot} Removed")]);
}

#[rstest]
#[case::domain_over_enum("CREATE TYPE e AS ENUM ('a', ''); CREATE DOMAIN d AS e", "d", "")]
#[case::domain_over_array("CREATE TYPE e AS ENUM ('a'); CREATE DOMAIN d AS e[]", "d", "{a}")]
#[case::domain_over_row("CREATE TYPE p AS (a int, b int); CREATE DOMAIN d AS p", "d", "(,)")]
#[case::domain_over_range("CREATE DOMAIN d AS int4range", "d", "[1,2)")]
#[case::revoked(
    "CREATE EXTENSION citext; REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC",
    "citext",
    ""
)]
#[serial]
fn a_reader_can_read_any_type(#[case] setup: &str, #[case] kind: &str, #[case] value: &str) {
    let table = format!("CREATE TABLE t (id int PRIMARY KEY, v {kind}); INSERT INTO t VALUES (1)");
    let Some(mut db) = Database::create(Postgres, &format!("{setup}; {table}")) else { return };
    let url = db.read_only_login();
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run(&format!("UPDATE t SET v = '{value}'"));
    assert_eq!(snapshot.diff().unwrap().rows("t")[0].after("v"), Some(&value.into()));
}

#[test]
#[serial]
fn a_reader_sees_large_objects_and_which_column_is_new() {
    let setup = format!("{TABLE}; SELECT lo_from_bytea(77, 'a')");
    let Some(mut db) = Database::create(Postgres, &setup) else { return };
    let url = db.read_only_login();
    let snapshot = db.snapshot_at(&url).unwrap();
    db.run("SELECT lo_put(77, 0, 'b'); ALTER TABLE t ADD w int");
    let diff = snapshot.diff().unwrap();
    assert_eq!(findings(&diff), ["large object 77 Changed", "table t Changed"]);
    assert!(diff.to_string().contains("table t changed, column w added"), "{diff}");
    db.run(&format!("REVOKE pg_read_all_data FROM {0}; GRANT SELECT ON t TO {0}", db.name));
    assert_fails(snapshot.diff(), ErrorKind::Denied, "pg_largeobject in `leave_out`");
}
