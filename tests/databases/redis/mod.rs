//! Redis, through redis-cli and redis-rs. Production is a server that each test starts.

mod query;
mod scratch;
mod throwaway;

use std::fs::File;
use std::process::Command;

use crate::support::redis::Redis;
use crate::support::{Lab, Ran, run};

/// A package whose code knows production's address, and a login that production would refuse.
struct Scene {
    lab: Lab,
    production: Redis,
}

impl Scene {
    /// `PORT` in `config` is production's.
    fn new(config: &str) -> Option<Self> {
        Some(Self::around(Redis::start()?, config))
    }

    fn around(production: Redis, config: &str) -> Self {
        let scene = Self { lab: Lab::new(), production };
        scene.configure(config);
        scene.lab.write("package/production-url", &scene.url());
        scene
    }

    fn configure(&self, config: &str) {
        let config = config.replace("PORT", &self.production.port.to_string());
        self.lab.write("package/dry-test.toml", &config);
    }

    fn url(&self) -> String {
        format!("redis://app:any@127.0.0.1:{}", self.production.port)
    }

    /// `dry-test run`, with the audit's login in `PRODUCTION`.
    fn guarded(&self, options: &[&str], program: &[&str]) -> Command {
        let mut command =
            self.lab.dry_test(&[&["run", "--timeout", "120s"], options, &["--"], program].concat());
        command.env("PRODUCTION", self.production.url());
        command
    }

    /// redis-cli with these lines as its input. It exits with 0 whatever the server says.
    fn cli(&self, options: &[&str], lines: &str) -> Command {
        let mut command =
            self.guarded(options, &["redis-cli", "--no-auth-warning", "-u", &self.url()]);
        command.stdin(File::open(self.lab.write("package/.input/commands", lines)).unwrap());
        command
    }

    fn in_throwaway(&self, lines: &str) -> Ran {
        run(&mut self.cli(&["--database", "cache"], lines))
    }

    fn cases(&self, start: &str) -> Command {
        let mut command = self.lab.cases(&format!("redis::{start}"));
        command.env("PRODUCTION", self.production.url());
        command
    }
}

/// How many changes a server has counted.
fn changes(server: &Redis) -> String {
    let info: String = server.ask(&["INFO", "persistence"]);
    let count = info.lines().find_map(|line| line.strip_prefix("rdb_changes_since_last_save:"));
    count.unwrap().to_owned()
}
