//! PostgreSQL. Each test has a private network, where its production is at the usual port.

mod clients;
mod query;
mod servers;
mod throwaway;

use std::path::Path;
use std::process::Command;

use crate::support::network::in_private_network;
use crate::support::postgres::{self, Postgres};
use crate::support::{CASES, Lab, Ran, has_programs, run};

const TABLES: &str = include_str!("../../../book/examples/databases/migrations/1_shop.sql");
const THROWAWAY: &str = "[[database]]\nname = 'shop'\nengine = 'postgres'\nsetup = 'migrations'\n";
const QUERY: &str = "[[audit]]\nname = 'prod'\npostgres = 'env:PRODUCTION'\nwhen = 'asked'\n\
                     [[grant]]\nreason = 'a test'\nquery = 'prod'\n";
/// What the code believes. Production would refuse this login.
const URL: &str = "postgres://billing:wrong@localhost/production";

/// A package with migrations, and a production of the same shape. Each has one customer.
struct Scene {
    lab: Lab,
    production: Postgres,
}

impl Scene {
    fn play(config: &str, body: impl FnOnce(&Self)) {
        if let Some(programs) = postgres::installed() {
            Self::play_on(&programs, config, body);
        }
    }

    fn play_on(programs: &Path, config: &str, body: impl FnOnce(&Self)) {
        if !has_programs(&["psql"]) {
            return;
        }
        in_private_network(&[CASES], || {
            let filled = |who| {
                format!("{TABLES}INSERT INTO customers (address) VALUES ('{who}@customer.test')")
            };
            let scene =
                Self { lab: Lab::new(), production: Postgres::start(programs, &filled("real")) };
            scene.lab.write("package/migrations/1_shop.sql", &filled("made-up"));
            // With a target folder, all that is cached goes with the lab.
            scene.lab.write("package/Cargo.toml", "");
            scene.configure(config);
            body(&scene);
        });
    }

    fn configure(&self, config: &str) {
        self.lab.write("package/dry-test.toml", config);
    }

    /// With the audit's login in `PRODUCTION`, and production's programs first on `PATH`.
    fn prepared(&self, mut command: Command) -> Command {
        let path =
            format!("{}:{}", self.production.programs.display(), std::env::var("PATH").unwrap());
        command.env("PRODUCTION", self.production.url()).env("PATH", path);
        command.env("CARGO_TARGET_DIR", self.lab.path("package/target"));
        command
    }

    fn guarded(&self, options: &[&str], program: &[&str]) -> Command {
        self.prepared(
            self.lab.dry_test(&[&["run", "--timeout=5m"], options, &["--"], program].concat()),
        )
    }

    /// Each statement is sent by itself, and an error is swallowed.
    fn psql(&self, options: &[&str], statements: &[&str]) -> Ran {
        let mut command =
            self.guarded(options, &["sh", "-c", r#"psql -XAt "$@"; true"#, "sh", URL]);
        run(command.args(statements.iter().flat_map(|statement| ["-c", statement])))
    }

    fn in_throwaway(&self, statements: &[&str]) -> Ran {
        self.psql(&["--database=shop"], statements)
    }

    fn cases(&self, start: &str) -> Command {
        self.prepared(self.lab.cases(&format!("postgres::{start}")))
    }

    /// How many production has queued.
    fn mails(&self) -> String {
        self.production.value("SELECT count(*) FROM outbox")
    }
}
