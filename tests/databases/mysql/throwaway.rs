//! Throwaways on a private server. Production is a decoy at the port that the code dials.

use std::os::unix::net::UnixListener;

use rstest::rstest;

use super::Flavour::{self, Mariadb, Mysql};
use super::{PYTHON, Scene};
use crate::support::decoy::Decoy;
use crate::support::run;

const CONFIG: &str =
    "[[database]]\nname = 'shop'\nengine = 'mysql'\nsetup = 'shop.sql'\nat = '127.0.0.1:PORT'\n";
const SHOP: &[&str] = &["--database", "shop"];

#[rstest]
fn clients_read_cleanly_and_their_writes_are_caught(#[values(Mariadb, Mysql)] flavour: Flavour) {
    let production = Decoy::on_free_port();
    let Some(scene) = Scene::new(flavour, production.address().port(), CONFIG) else { return };
    scene.lab.write("package/mails.txt", "7\tfrom a file\n");
    let load = "LOAD DATA LOCAL INFILE 'mails.txt' INTO TABLE outbox";

    run(&mut scene.cases("throwaway_")).passed();
    run(&mut scene.cases("leaks"))
        .failed()
        .says("1 row to shop.outbox")
        .says("INSERT INTO outbox (body) VALUES (?)");

    let reads = [
        "SELECT name, queued() FROM production.a_names",
        "INSERT INTO outbox VALUES (1, 'never committed')",
    ];
    run(&mut scene.pymysql(&[SHOP, &["--env", "VERIFY=1"]].concat(), &reads))
        .has_status(0)
        .says("[('Ann', 0), ('Bo;b', 0)]");
    run(&mut scene.pymysql(SHOP, &[load, "COMMIT"]))
        .has_status(1)
        .says("1 row to shop.outbox")
        .says(load)
        .says("python3");

    for plugin in ["mysql_native_password", "caching_sha2_password", "client_ed25519"] {
        let arguments = [
            &format!("--default-auth={plugin}"),
            "--ssl",
            "-Ne",
            "USE live; SHOW TABLES FROM live",
        ];
        run(&mut scene.mariadb(SHOP, &arguments)).has_status(0).says("customers\nhistory");
    }
    run(&mut scene.mariadb(
        SHOP,
        &[
            "--local-infile",
            "-e",
            &format!("{load}; CALL queue(1); UPDATE live.customers SET name = 'Al' WHERE id = 1"),
        ],
    ))
    .has_status(1)
    .says("had 3 side effects")
    .says("body \"from a file\"")
    .says("CALL queue(1)")
    .says("1 row to shop.history");
    let secrets = r#"CREATE TABLE t AS SELECT "hunter2" AS password; CREATE USER a IDENTIFIED BY "x" PASSWORD EXPIRE"#;
    let ran = run(&mut scene.mariadb(SHOP, &["-e", secrets]));
    ran.says("SELECT '<redacted>' AS password").says("IDENTIFIED BY '<redacted>'");
    assert_eq!(production.heard(), None);
}

#[test]
fn a_socket_leads_to_the_copy_and_bad_input_is_an_effect() {
    let Some(scene) = Scene::new(Mariadb, 0, "") else { return };
    let socket = scene.lab.path_text("production/mysql.sock");
    let production = UnixListener::bind(&socket).unwrap();
    scene.configure(&CONFIG.replace("127.0.0.1:PORT", &socket));
    run(&mut scene.guarded(SHOP, &[PYTHON, "client.py", &socket, "SELECT count(*) FROM customers"])).has_status(0).says("[(2,)]");

    let send = "import socket, sys\ns = socket.socket(socket.AF_UNIX)\ns.connect(sys.argv[1])\ns.recv(999)\ns.send(bytes.fromhex(sys.argv[2]))";
    run(&mut scene.guarded(SHOP, &[PYTHON, "-c", send, &socket, ""])).has_status(0);
    for (bytes, problem) in
        [("0100000100", "no MySQL login"), ("20000001ff", "cut off"), ("474554202f", "too long")]
    {
        run(&mut scene.guarded(SHOP, &[PYTHON, "-c", send, &socket, bytes]))
            .has_status(1)
            .says(problem);
    }
    let slow = "mariadb --no-defaults -S$0 -e 'INSERT INTO history SELECT sleep(600)' & \
                until mariadb --no-defaults -S$0 -e 'SHOW PROCESSLIST' | grep -q INSERT; do :; done; kill -9 $!";
    run(&mut scene.guarded(SHOP, &["sh", "-c", slow, &socket])).has_status(1).says("still running");
    production.set_nonblocking(true).unwrap();
    assert!(production.accept().is_err());
}

#[test]
fn set_up_is_a_command_and_files_whose_errors_are_placed() {
    let production = Decoy::on_free_port();
    let command = "setup_command = \"mariadb --no-defaults -h127.0.0.1 -PPORT -e 'CREATE DATABASE app; CREATE USER app; CREATE TABLE app.plans (id INT)'\"";
    let Some(scene) =
        Scene::new(Mariadb, production.address().port(), &format!("{CONFIG}{command}"))
    else {
        return;
    };
    scene.lab.write(
        "package/shop.sql",
        "INSERT INTO plans VALUES (7);\n\nCREATE TABLE a (\n  id INT,\n  ,\n);",
    );
    run(&mut scene.pymysql(SHOP, &["SELECT 'the body'"]))
        .says("shop.sql:5: You have an error")
        .never_says("the body");
    scene.lab.write(
        "package/shop.sql",
        "SET @@SESSION.SQL_LOG_BIN = 0; GRANT ALL ON app.* TO app; INSERT INTO plans VALUES (7)",
    );
    run(&mut scene.pymysql(SHOP, &["SELECT * FROM plans"])).has_status(0).says("[(7,)]");
    assert_eq!(production.heard(), None);
}
