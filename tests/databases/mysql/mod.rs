//! MariaDB and MySQL, through the `mysql` crate, PyMySQL and the mariadb client.

mod hazards;
mod production;
mod query;
mod scratch;
mod throwaway;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Lab, has_programs, skip};

const SHOP: &str = include_str!("shop.sql");
const PYTHON: &str = "/usr/bin/python3";

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    Mariadb,
    Mysql,
}

impl Flavour {
    /// `None`, and the test is skipped, if the server or a client is not installed.
    fn server(self) -> Option<PathBuf> {
        let import = Command::new(PYTHON).args(["-c", "import pymysql"]).output();
        let (server, needs) = match self {
            _ if !has_programs(&["mariadb"]) => return None,
            _ if !import.is_ok_and(|it| it.status.success()) => (None, "python3-pymysql"),
            Self::Mariadb => (Some("/usr/sbin/mariadbd".into()), "mariadb-server"),
            Self::Mysql => (env::var_os("DRY_TEST_MYSQLD").map(PathBuf::from), "DRY_TEST_MYSQLD"),
        };
        server.filter(|it| it.exists()).ok_or_else(|| skip(needs)).ok()
    }
}

/// A package whose code knows production's port.
struct Scene {
    lab: Lab,
    port: String,
    variables: Vec<(&'static str, String)>,
}

impl Scene {
    /// `PORT` in `config` stands for `port`.
    fn new(flavour: Flavour, port: u16, config: &str) -> Option<Self> {
        let folder = flavour.server()?.parent()?.to_owned();
        let variables = vec![("PATH", format!("{}:/usr/bin:/bin", folder.display()))];
        let scene = Self { lab: Lab::new(), port: port.to_string(), variables };
        scene.configure(config);
        scene.lab.write("package/shop.sql", SHOP);
        scene.lab.write("package/client.py", include_str!("client.py"));
        scene.lab.write("package/production-port", &scene.port);
        Some(scene)
    }

    fn configure(&self, config: &str) {
        self.lab.write("package/dry-test.toml", &config.replace("PORT", &self.port));
    }

    fn guarded(&self, options: &[&str], program: &[&str]) -> Command {
        let mut command = self.lab.dry_test(&[&["run"], options, &["--"], program].concat());
        command.envs(self.variables.clone());
        command
    }

    fn pymysql(&self, options: &[&str], statements: &[&str]) -> Command {
        let mut command = self.guarded(options, &[PYTHON, "client.py", &self.port]);
        command.args(statements);
        command
    }

    fn mariadb(&self, options: &[&str], arguments: &[&str]) -> Command {
        let login = ["mariadb", "--no-defaults", "-h127.0.0.1", "-P", &self.port, "-uapp", "-pany"];
        self.guarded(options, &[&login, arguments].concat())
    }

    fn cases(&self, start: &str) -> Command {
        let mut command = self.lab.cases(&format!("mysql::{start}"));
        command.envs(self.variables.clone());
        command
    }
}
