//! Throwaways on a server that is not ours, and copies of real data.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use dry_test::audit::Snapshot;
use rstest::rstest;

use super::Flavour::{self, Mariadb, Mysql};
use super::production::Production;
use super::{PYTHON, Scene};
use crate::support::run;

const DATABASE: &str = "[[database]]\nname = 'shop'\nengine = 'mysql'\nat = '127.0.0.1:PORT'\n";
const SHOP: &[&str] = &["--database", "shop"];
const WRITE: [&str; 2] = ["INSERT INTO production.outbox (body) VALUES ('hello')", "COMMIT"];

#[rstest]
fn a_scratch_server_keeps_what_is_not_ours(#[values(Mariadb, Mysql)] flavour: Flavour) {
    let Some(mut server) = Production::start(flavour) else { return };
    let config = format!("{DATABASE}setup = 'shop.sql'\nserver = 'env:SCRATCH'");
    let mut scene = Scene::new(flavour, server.port, &config).unwrap();
    scene.variables.push(("SCRATCH", server.url()));
    let snapshot = Snapshot::mysql(&server.url()).unwrap();
    let ours = || server.list("SHOW DATABASES LIKE 'dry%'");

    run(&mut scene.cases("throwaway_")).passed();
    run(&mut scene.pymysql(SHOP, &WRITE)).has_status(1).says("1 row to shop.outbox");
    let template = ours();
    let is_template = |name: &String| name.trim_end_matches("_log").ends_with("_t");
    assert!(template.iter().all(is_template), "{template:?}");
    scene.lab.write("package/shop.sql", "CREATE TABLE other (id INT)");
    run(&mut scene.pymysql(SHOP, &["SHOW TABLES"])).has_status(0).says("[('other',)]");
    assert!(ours().len() == template.len() && ours() != template);
    assert!(
        server.list("SELECT user FROM mysql.user WHERE user LIKE 'dry%'").iter().all(is_template)
    );
    assert!(snapshot.diff().unwrap().is_unchanged());

    run(scene.lab.command(PYTHON).args(["client.py", &scene.port]).args(WRITE)).has_status(0);
    assert_eq!(snapshot.diff().unwrap().added("outbox").len(), 1);

    let script = "mariadb --no-defaults -h127.0.0.1 -P$0 -Ne 'SELECT 1'; read go_on; true";
    let mut test = scene.guarded(SHOP, &["sh", "-c", script, &scene.port]);
    let mut test =
        test.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(test.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    server.kill();
    let (status, mut report) = (test.wait().unwrap(), String::new());
    test.stderr.unwrap().read_to_string(&mut report).unwrap();
    assert!(!status.success() && report.contains("database shop: its server failed"), "{report}");
}

#[rstest]
fn a_copy_of_production_has_its_rows_and_programs(#[values(Mariadb, Mysql)] flavour: Flavour) {
    let Some(production) = Production::start(flavour) else { return };
    production.run(
        "USE production; SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
         CREATE TABLE kinds (id INT PRIMARY KEY AUTO_INCREMENT, a FLOAT, b BLOB, c JSON, d BIT(9), e POINT,
             f TEXT CHARSET latin1, g TIMESTAMP(6) NULL, h DECIMAL(30, 9), i ENUM('x', 'y'), j TIME, k YEAR);
         ALTER TABLE visits ADD l BINARY(2) DEFAULT x'fe00'; INSERT INTO visits (n) VALUES (1);
         INSERT INTO kinds VALUES (0, 1.2345678, x'ff00', '{\"a\": \"é\"}', 257, point(1, 2), 'é',
             '2024-02-29 01:02:03.456', 1e20, 'y', '-100:00:01', 2024), (5, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
    );
    let config =
        format!("{DATABASE}copy_of = 'prod'\n[[audit]]\nname = 'prod'\nmysql = 'env:PRODUCTION'");
    let mut scene = Scene::new(flavour, production.port, &config).unwrap();
    scene.variables.push(("PRODUCTION", production.url()));
    let read = "SELECT id, a + 0e0, b, c, d, e, f, g, h, i, j, k, queued(), default(l) FROM a_names, kinds LEFT JOIN visits ON true";
    let real = run(scene.lab.command(PYTHON).args(["client.py", &scene.port, read]));
    run(&mut scene.pymysql(SHOP, &[read, "UPDATE customers SET name = upper(name)", "COMMIT"]))
        .has_status(1)
        .says(&real.says("b'\\xfe\\x00'").text)
        .says("2 rows in shop.customers")
        .says("2 rows to shop.history")
        .never_says("ANN");
    assert_eq!(production.list("SELECT name FROM production.customers"), ["Ann", "Bo;b"]);
}
