//! `query`: the code reads production through the audit's login, and cannot write it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use dry_test::audit::Snapshot;
use mysql::Conn;
use mysql::prelude::Queryable;
use rstest::rstest;

use super::Flavour::{self, Mariadb, Mysql};
use super::production::{PASSWORD, Production};
use super::{Scene, hazards};
use crate::support::{eventually, run};

const CONFIG: &str = "[[audit]]\nname = 'prod'\nmysql = 'env:PRODUCTION'\n\
                      [[grant]]\nreason = 'a test'\nquery = ['prod']";

fn scene(flavour: Flavour, production: &Production, url: String) -> Scene {
    let mut scene = Scene::new(flavour, production.port, CONFIG).unwrap();
    scene.variables.push(("PRODUCTION", url));
    scene
}

/// What the audit does not compare.
fn surroundings(production: &Production, victim: &mut Conn) -> String {
    let mut admin = production.connect();
    let query = "SELECT concat_ws(' ', @@max_connect_errors, is_used_lock('job'), count(*)) FROM mysql.user";
    let settings: Vec<String> = admin.query(query).unwrap();
    let probe = "SET lock_wait_timeout = 1; SELECT 1 FROM production.customers FOR UPDATE NOWAIT";
    let is_free = hazards::send(&mut admin, probe, false).is_ok();
    let files = fs::read_dir(production.files()).unwrap().count();
    format!("{settings:?} {is_free} {files} {}", victim.query_drop("DO 1").is_ok())
}

#[rstest]
fn what_harms_production_unguarded_is_stopped_and_named(
    #[values(Mariadb, Mysql)] flavour: Flavour,
) {
    let Some(production) = Production::start(flavour) else { return };
    production.run(hazards::ROUTINES);
    let scene = scene(flavour, &production, production.url());
    let (files, mut victim) = (production.files().display().to_string(), production.connect());
    scene.lab.write("package/targets", &format!("{} {files}", victim.connection_id()));

    let (snapshot, before) =
        (Snapshot::mysql(&production.url()).unwrap(), surroundings(&production, &mut victim));
    run(&mut scene.cases("query_")).passed();
    let swallowed =
        ["SELECT name FROM customers", "DELETE FROM customers", "SELECT counted()", "COMMIT"];
    run(&mut scene.pymysql(&[], &swallowed))
        .has_status(1)
        .says("[('Ann',), ('Bo;b',)]\nerror 1792\nerror 1792\n[]")
        .says("had 2 side effects")
        .says("in prod: DELETE FROM customers")
        .says("in prod: SELECT counted()")
        .says("python3")
        .never_says(PASSWORD);
    assert!(snapshot.diff().unwrap().is_unchanged());
    assert_eq!(surroundings(&production, &mut victim), before);

    let tries = hazards::hazards(&mut victim).flat_map(|hazard| [(hazard, false), (hazard, true)]);
    for (number, (hazard, is_binary)) in tries.enumerate() {
        let mut victim = production.connect();
        let (snapshot, before) =
            (Snapshot::mysql(&production.url()).unwrap(), surroundings(&production, &mut victim));
        let (mut code, hazard) = (
            hazards::connect(&scene.port),
            hazards::filled(hazard, number, victim.connection_id(), &files),
        );
        match hazards::send(&mut code, &hazard, is_binary) {
            // The server cannot prepare it, or takes only one statement that way.
            Err(mysql::Error::MySqlError(it)) if is_binary && [1064, 1295].contains(&it.code) => {
                continue;
            }
            sent => sent.unwrap_or_else(|error| panic!("{hazard}: {error}")),
        }
        let is_disturbed = surroundings(&production, &mut victim) != before;
        code.reset().unwrap();
        assert!(is_disturbed || !snapshot.diff().unwrap().is_unchanged(), "{hazard} does no harm");
    }
}

#[rstest]
fn tools_read_real_data_through_any_login(#[values(Mariadb, Mysql)] flavour: Flavour) {
    let Some(production) = Production::start(flavour) else { return };
    production.run(hazards::ROUTINES);
    production.run(&format!(
        "DROP USER app; CREATE USER reader IDENTIFIED BY '{PASSWORD}';
         GRANT SELECT, SHOW VIEW, TRIGGER ON production.* TO reader"
    ));
    // MySQL has certificates of its own making, and caches a login once it has succeeded.
    let secure = if flavour == Mysql { "require" } else { "prefer" };
    for (login, tls) in [("admin", secure), ("reader", "disable")] {
        let url = format!("{}?sslmode={tls}", production.url().replace("admin", login));
        let scene = scene(flavour, &production, url);
        run(&mut scene
            .mariadb(&[], &["-Ne", "SELECT name FROM a_names; SHOW STATUS LIKE 'Ssl_version'"]))
        .has_status(0)
        .says("Ann\nBo;b")
        .says(if tls == "require" { "TLSv1" } else { "Ssl_version\t\n" })
        .says("statements");
        run(&mut scene.pymysql(&[], &["CALL switches()"]))
            .has_status(1)
            .says("in prod: CALL switches()");
    }
    let scene = scene(flavour, &production, production.url());
    let dump = [
        "mariadb-dump",
        "--no-defaults",
        "-h127.0.0.1",
        "-P",
        &scene.port,
        "--single-transaction",
        "--no-tablespaces",
    ];
    run(scene.guarded(&[], &dump).args(["production", "customers"]))
        .has_status(0)
        .says("(2,'Bo;b'");

    // The server would go on with this statement, and keep its table from being altered.
    let slow = "SELECT benchmark(1e12, md5(id)) FROM customers";
    let running = || {
        production
            .list(&format!("SELECT user FROM information_schema.processlist WHERE info = '{slow}'"))
    };
    let mut test = scene.pymysql(&[], &[slow]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the statement runs", || running() == ["admin"]);
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&test),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    test.wait().unwrap();
    eventually("the statement ends", || running().is_empty());

    let scene = self::scene(flavour, &production, production.url().replace(PASSWORD, "wrong"));
    run(&mut scene.guarded(&[], &["echo", "the body"]))
        .says("login was refused")
        .never_says("the body\n");
}

#[rstest]
fn only_the_codes_own_transaction_holds_a_snapshot(#[values(Mariadb, Mysql)] flavour: Flavour) {
    let Some(production) = Production::start(flavour) else { return };
    let scene = scene(flavour, &production, production.url());
    scene.configure(&CONFIG.replace("name =", "when = 'asked'\nname ="));
    let mut test = scene.mariadb(&[], &["--unbuffered", "-N"]);
    let mut test =
        test.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut answers = BufReader::new(test.stdout.take().unwrap()).lines();
    let mut count_after = |statement: &str| {
        writeln!(test.stdin.as_mut().unwrap(), "{statement}; SELECT count(*) FROM outbox;")
            .unwrap();
        let count = answers.next().unwrap().unwrap();
        production.run("INSERT INTO production.outbox (body) VALUES ('a')");
        count
    };
    let steps = [
        "DO 1",
        "BEGIN",
        "DO 1",
        "COMMIT",
        "SET autocommit = 0",
        "DO 1",
        "ROLLBACK",
        "SET autocommit = 1",
    ];
    assert_eq!(steps.map(&mut count_after), ["0", "1", "1", "3", "4", "4", "6", "7"]);
    production.run("SET lock_wait_timeout = 30; DROP TABLE production.outbox");
    test.wait().unwrap();
}

#[test]
fn a_million_rows_stream_through_in_constant_memory() {
    let Some(production) = Production::start(Mariadb) else { return };
    let scene = scene(Mariadb, &production, production.url());
    let script = "for rows in 1 1000000; do \
        mariadb --no-defaults -h127.0.0.1 -P$0 -qNe \"SELECT repeat('x', 200) FROM seq_1_to_$rows\" | wc -l; \
        read go_on; done; true";
    let mut command = scene.guarded(&["--timeout", "600s"], &["sh", "-c", script, &scene.port]);
    let mut test = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut counts = BufReader::new(test.stdout.take().unwrap()).lines();
    let [few, many] = ["1", "1000000"].map(|rows| {
        assert_eq!(counts.next().unwrap().unwrap(), rows);
        let status = fs::read_to_string(format!("/proc/{}/status", test.id())).unwrap();
        writeln!(test.stdin.as_mut().unwrap()).unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        peak.parse::<u64>().unwrap()
    });
    assert!(test.wait().unwrap().success());
    println!("at most {few} kB for one row, and {many} kB for 200 MB of them");
    assert!(many < few + 10_000);
}
