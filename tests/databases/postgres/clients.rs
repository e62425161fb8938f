//! Real clients, unmodified. Each program here prints a customer, and on request writes three mails.

use std::path::PathBuf;
use std::sync::OnceLock;

use rstest::rstest;

use super::{QUERY, Scene, THROWAWAY};
use crate::support::network::in_private_network;
use crate::support::under::PYTHON;
use crate::support::{Lab, ROOT, book, built_apart, has_programs, postgres, run, skip};

/// The program `clients`, and the book's tests. `None` without libpq, which diesel links.
fn rust() -> Option<[PathBuf; 2]> {
    static BUILT: OnceLock<[PathBuf; 2]> = OnceLock::new();
    if !succeeds(&["pkg-config", "libpq"]) {
        skip("libpq's headers");
        return None;
    }
    let manifest = include_str!("rust/manifest.toml");
    let build = || {
        [("build", "clients"), ("test", "book")].map(|(verb, name)| {
            let only = if verb == "test" { &["--no-run", "--test=book"][..] } else { &[] };
            built_apart("postgres", manifest, &[&[verb], only].concat(), name)
        })
    };
    Some(BUILT.get_or_init(build).clone())
}

fn succeeds(words: &[&str]) -> bool {
    let output = std::process::Command::new(words[0]).args(&words[1..]).output();
    output.is_ok_and(|output| output.status.success())
}

/// The words that start a client, unless the test is skipped for want of it.
fn program(client: &str) -> Option<Vec<String>> {
    let script = |name: &str| format!("{ROOT}/tests/databases/postgres/clients/{name}");
    let (is_there, words) = match client {
        "psql" => (true, ["sh".into(), script("with_psql.sh")]),
        "psycopg" => (
            succeeds(&[PYTHON, "-c", "import psycopg"]),
            [PYTHON.into(), script("with_psycopg.py")],
        ),
        "node-postgres" => {
            (succeeds(&["node", "-e", "require('pg')"]), ["node".into(), script("with_node.js")])
        }
        _ => (true, [rust()?[0].display().to_string(), client.into()]),
    };
    if !is_there {
        skip(client);
    }
    (is_there && has_programs(&["psql"])).then(|| words.into())
}

#[rstest]
fn a_client_reads_cleanly_and_has_its_writes_caught(
    #[values("sqlx", "diesel", "tokio-postgres", "psycopg", "node-postgres", "psql")] client: &str,
) {
    let Some(program) = program(client) else { return };
    Scene::play(&format!("{THROWAWAY}{QUERY}"), |scene| {
        let guarded = |options: &[&str], url: &str, mode: &str| {
            run(&mut scene.guarded(options, &[&program[0], &program[1], url, mode]))
        };
        let theirs = "postgres://billing:wrong@localhost/production";
        let elsewhere = ["postgres://a:b@db.acme.test/c", "postgres://a@%2Frun%2Fpostgresql/c"];
        scene.configure(THROWAWAY);
        for url in [theirs].into_iter().chain(elsewhere) {
            guarded(&["--database=shop"], url, "read").has_status(0).says("made-up@customer.test");
        }
        let caught = guarded(&["--database=shop"], theirs, "write");
        caught.has_status(1).says("succeeded but had 1 side effect").says("3 rows to shop.outbox");
        caught
            .says(r#"address "a@customer.test", body "Hello""#)
            .says("--allow-write 'shop:outbox'");

        scene.configure(QUERY);
        guarded(&[], theirs, "read")
            .has_status(0)
            .says("real@customer.test")
            .says("granted: query prod");
        guarded(&[], theirs, "write")
            .has_status(1)
            .says("cannot execute INSERT in a read-only transaction");
        assert_eq!(scene.mails(), "0");

        let control = [&program[1], &scene.production.url(), "write"];
        run(scene.lab.command(&program[0]).args(control)).has_status(0).says("real@customer.test");
        assert_eq!(scene.mails(), "3");
    });
}

#[test]
fn the_books_examples_run() {
    let (Some([_, tests]), Some(_)) = (rust(), postgres::installed()) else { return };
    in_private_network(&[], || {
        let lab = Lab::new();
        for file in ["dry-test.toml", "migrations/1_shop.sql"] {
            let text = std::fs::read_to_string(format!("{ROOT}/book/examples/databases/{file}"));
            lab.write(&format!("package/{file}"), &text.unwrap());
        }
        let password = "made-up-8Hq2Zx7LmP4r";
        lab.write(
            "package/.env",
            &format!("DATABASE_URL=postgres://billing:{password}@db.acme.test/production"),
        );
        run(lab.command(&tests).args(["--skip", "a_dry_run"])).passed().says("2 passed");
        let leak = run(lab.command(&tests).arg("a_dry_run"));
        let report = &leak.failed().text
            [leak.text.find("with_sqlx::a_dry_run_queues_no_mail passed").unwrap()..];
        book::shows("databases/report.txt", &report[..report.find("\n\n\n").unwrap() + 1]);
    });
}
