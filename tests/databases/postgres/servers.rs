//! Templates, and the private and scratch servers that hold them.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use super::{QUERY, Scene, THROWAWAY, URL};
use crate::support::network::in_private_network;
use crate::support::postgres::{self, PASSWORD};
use crate::support::{Lab, eventually, run, subject};

const COUNT: &str = "SELECT 'customers: ' || count(*) FROM customers";
const SCRATCH: &str = "server = 'env:PRODUCTION'\n";

/// The folder of the private server that the last run used.
fn server_folder(scene: &Scene) -> String {
    let records =
        format!("{}/*/*.running", scene.lab.path_text("package/target/dry-test/databases"));
    let newest = glob::glob(&records)
        .unwrap()
        .flatten()
        .max_by_key(|it| it.metadata().unwrap().modified().unwrap());
    fs::read_to_string(newest.unwrap()).unwrap()
}

fn server_process(folder: &str) -> String {
    fs::read_to_string(format!("{folder}/data/postmaster.pid"))
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn a_set_up_is_cached_until_it_changes_and_its_errors_name_their_line() {
    Scene::play(THROWAWAY, |scene| {
        let seed = |text: &str| {
            scene.lab.write("package/migrations/10_seed.sql", text);
            scene.in_throwaway(&["SELECT 'seeded: ' || max(plan) FROM customers", "SHOW work_mem"])
        };
        let random = "UPDATE customers SET plan = random()";
        let first = seed(random).has_status(0).text.clone();
        let folder = server_folder(scene);
        eventually("the server ends", || !Path::new(&folder).exists());
        assert_eq!(seed(random).text, first);

        let dump = "\u{feff}\\restrict a\r\nALTER DATABASE shop SET work_mem = '7MB';\r\n\
                    ALTER TABLE customers OWNER TO postgres;\r\nCOPY customers FROM stdin;\r\n2\tb\tz;'\r\n\\.\r\n";
        seed(dump).has_status(0).says("seeded: z;'").says("7MB");
        let broken = seed("SELECT 1;\n\nINSERT INTO customers\n  (adress) VALUES ('a')");
        broken.has_status(2).says("database shop: ").says("10_seed.sql:4: column \"adress\"");
        seed("\nSELECT 1 / 0").has_status(2).says("10_seed.sql:2: division by zero");
        seed("DROP DATABASE postgres")
            .has_status(2)
            .says("10_seed.sql:1: a set-up may change only");
        scene.configure(&THROWAWAY.replace("migrations", "migration"));
        scene.in_throwaway(&[COUNT]).has_status(2).says("package/migration: No such file");
    });
}

#[test]
fn a_setup_command_runs_once_and_guarded() {
    let config = |command: &str| {
        format!("[[database]]\nname = 'shop'\nengine = 'postgres'\nsetup_command = '''{command}'''")
    };
    let migrate = format!(
        "psql -X {URL} -f migrations/1_shop.sql -c \"CREATE ROLE app\" -c \"UPDATE customers SET plan = random()\""
    );
    Scene::play(&config(&migrate), |scene| {
        let plan = || {
            scene
                .in_throwaway(&["SELECT 'plan ' || plan FROM customers"])
                .has_status(0)
                .says("plan 0.")
                .text
                .clone()
        };
        let first = plan();
        assert_eq!(plan(), first);
        scene.lab.write("package/migrations/notes.txt", "");
        assert_ne!(plan(), first);
        assert_eq!(scene.production.value("SELECT plan FROM customers"), "old");

        scene.configure(&config("psql -X $DATABASE_URL -c 'SELECT nothing'"));
        scene
            .in_throwaway(&[COUNT])
            .has_status(2)
            .says("its `setup_command` failed")
            .says("column \"nothing\"");
        scene.configure(&config("touch real.txt; true"));
        scene.in_throwaway(&[COUNT]).has_status(2).says("blocked   create");
        assert!(!scene.lab.path("package/real.txt").exists());
    });
}

#[test]
fn a_private_server_writes_no_file_and_dials_nobody() {
    Scene::play(THROWAWAY, |scene| {
        let file = scene.lab.path_text("production/export.csv");
        let write = format!("COPY customers TO '{file}'");
        let dial = format!(
            "CREATE EXTENSION dblink; SELECT dblink_exec('{}', $$INSERT INTO outbox VALUES (1, '', '')$$)",
            scene.production.url()
        );
        for (sql, error) in
            [(&write, "Permission denied"), (&dial, "could not establish connection")]
        {
            scene.lab.write("package/migrations/2_leak.sql", sql);
            scene.in_throwaway(&[COUNT]).has_status(2).says(error);
        }
        assert_eq!((Path::new(&file).exists(), &*scene.mails()), (false, "0"));
        scene.production.connect().batch_execute(&format!("{write}; {dial}")).unwrap();
        assert_eq!((Path::new(&file).exists(), &*scene.mails()), (true, "1"));
    });
}

#[test]
fn a_server_that_dies_fails_the_test_and_one_whose_run_is_killed_goes() {
    Scene::play(THROWAWAY, |scene| {
        // It has read, and waits for a line.
        let start = || {
            let script = format!("psql -XAt {URL} -c 'SELECT 1'; read line");
            let mut command = scene.guarded(&["--database=shop"], &["sh", "-c", &script]);
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 2]).unwrap();
            (child, server_folder(scene))
        };
        let (mut child, folder) = start();
        let server = server_process(&folder);
        run(scene.lab.command("sh").args(["-c", "kill -QUIT $0", &server])).has_status(0);
        eventually("the server dies", || !Path::new(&format!("/proc/{server}")).exists());
        std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"\n").unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8_lossy(&output.stderr)
                .contains("database shop: its server has failed")
        );

        let (mut child, folder) = start();
        let server = format!("/proc/{}", server_process(&folder));
        child.kill().and_then(|()| child.wait()).unwrap();
        eventually("all is gone", || !Path::new(&server).exists() && !Path::new(&folder).exists());
    });
}

#[test]
fn a_scratch_server_keeps_only_the_newest_template_and_is_never_an_audited_one() {
    Scene::play(&format!("{THROWAWAY}{SCRATCH}"), |scene| {
        let ours = |table, name| {
            scene
                .production
                .value(&format!("SELECT count(*) FROM {table} WHERE {name} ~ '^dry_test'"))
        };
        let before = dry_test::audit::Snapshot::postgres(&scene.production.url()).unwrap();
        scene.in_throwaway(&[COUNT]).has_status(0).says("customers: 1");
        scene
            .lab
            .write("package/migrations/2_more.sql", "INSERT INTO customers (address) VALUES ('b')");
        scene
            .in_throwaway(&["DELETE FROM customers"])
            .has_status(1)
            .says("2 rows from shop.customers");
        assert_eq!([ours("pg_database", "datname"), ours("pg_roles", "rolname")], ["1", "1"]);
        assert_eq!(before.diff().unwrap().tables, []);

        scene.configure(&format!(
            "{THROWAWAY}{SCRATCH}[[audit]]\nname = 'prod'\npostgres = 'postgres://localhost/other'"
        ));
        scene
            .in_throwaway(&[COUNT])
            .has_status(2)
            .says("its `server` is that of the audited source prod");
        scene.configure(&format!("{THROWAWAY}server = 'env:NOWHERE'"));
        scene.in_throwaway(&[COUNT]).has_status(2).says("the variable NOWHERE is not set");
    });
}

#[test]
fn a_copy_of_real_data_is_fresh_is_not_kept_and_shows_values_only_on_request() {
    let copy = "[[database]]\nname = 'shop'\nengine = 'postgres'\ncopy_of = 'prod'\n";
    Scene::play(&format!("{copy}{QUERY}"), |scene| {
        let policy = "CREATE ROLE app; CREATE POLICY own ON customers TO app USING (true)";
        scene.production.connect().batch_execute(policy).unwrap();
        let update = || scene.in_throwaway(&["UPDATE customers SET address = upper(address)"]);
        update()
            .has_status(1)
            .says("1 row in shop.customers")
            .says("id 1: address")
            .never_says("customer.test");
        scene
            .production
            .connect()
            .batch_execute("INSERT INTO customers (address) VALUES ('new')")
            .unwrap();
        scene.configure(&format!("{copy}{}", QUERY.replace("when", "show_values = true\nwhen")));
        update().says("2 rows in shop.customers").says("REAL@CUSTOMER.TEST").never_says(PASSWORD);
        assert_eq!(
            scene.production.value("SELECT max(address) FROM customers"),
            "real@customer.test"
        );
        run(scene.lab.command("grep").args(["-r", "real@customer", "target"])).has_status(1);
    });
}

#[test]
fn a_missing_program_names_its_package_and_the_other_way() {
    in_private_network(&[], || {
        let lab = Lab::new();
        lab.write("package/dry-test.toml", &THROWAWAY.replace("setup = 'migrations'", ""));
        // Only in this network's own view of the files.
        run(lab.command("sh").args(["-c", "mount -t tmpfs none /usr/lib/postgresql; true"]));
        let ran = run(lab
            .dry_test(&["run", "--database=shop", "--", "/bin/true"])
            .env("PATH", "/nowhere"));
        ran.has_status(2)
            .says("initdb is not installed: install the package postgresql")
            .says("server = ");
        run(&mut lab.dry_test(&["run", "--database=shp", "--", "true"]))
            .has_status(2)
            .says("no [[database]] named \"shp\"");
    });
}

#[test]
#[ignore = "slow"]
fn a_thousand_tests_on_eight_threads_see_no_row_of_another() {
    if postgres::installed().is_none() {
        return;
    }
    in_private_network(&["own_copies"], || {
        let lab = Lab::new();
        lab.write("package/dry-test.toml", THROWAWAY);
        lab.write("package/migrations/1_shop.sql", super::TABLES);
        run(lab.command(subject("own_copies")).arg("--test-threads=8"))
            .passed()
            .says("1000 passed");
        // A process for each, as under nextest.
        let each = r#""$0" --list | sed -n 's/^\(a::.*\): test/\1/p' | xargs -P8 -n1 "$0" --exact"#;
        let apart = run(lab.command("sh").args(["-c", each]).arg(subject("own_copies")));
        assert_eq!(apart.has_status(0).text.matches("1 passed").count(), 100);
    });
}
