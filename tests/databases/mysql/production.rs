//! A server that a test starts to stand for production, or for a scratch server.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};
use tempfile::TempDir;

use super::{Flavour, SHOP};
use crate::support::{eventually, run};

pub const PASSWORD: &str = "made-up-Zq81xKp4w";

pub struct Production {
    process: Child,
    folder: TempDir,
    pub port: u16,
}

impl Production {
    /// With the database `production`, and the superusers `admin` and `app`.
    pub fn start(flavour: Flavour) -> Option<Self> {
        let (server, folder) = (flavour.server()?, tempfile::tempdir().unwrap());
        let command = |program: PathBuf| {
            let mut command = Command::new(program);
            command.arg("--no-defaults").arg(format!("--datadir={}/data", folder.path().display()));
            command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
            command
                .args(["--innodb-flush-method=nosync", "--innodb-doublewrite=0"])
                .env("TMPDIR", folder.path());
            command
        };
        let (installer, install, options) = match flavour {
            Flavour::Mariadb => (
                "mariadb-install-db".into(),
                "--auth-root-authentication-method=normal --skip-test-db --innodb-log-file-size=8M",
                "--debug-no-sync --innodb-log-file-size=8M --character-set-server=utf8mb4",
            ),
            Flavour::Mysql => (
                server.clone(),
                "--initialize-insecure --innodb-redo-log-capacity=8M",
                "--mysqlx=off --skip-log-bin --secure-file-priv= --innodb-redo-log-capacity=8M",
            ),
        };
        run(command(installer).args(install.split(' '))).has_status(0);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let socket = format!("--socket={}/socket", folder.path().display());
        let process = command(server)
            .args(options.split(' '))
            .args([
                "--bind-address=127.0.0.1",
                "--local-infile",
                &format!("--port={port}"),
                &socket,
            ])
            .stderr(Stdio::null())
            .spawn();
        let production = Self { process: process.unwrap(), folder, port };
        eventually("the server starts", || production.try_connect().is_ok());
        production.run(&format!(
            "CREATE USER admin IDENTIFIED BY '{PASSWORD}', app IDENTIFIED BY 'any';
             GRANT ALL ON *.* TO admin, app WITH GRANT OPTION;"
        ));
        // The client takes a stored program only between delimiters of its own.
        let (start, procedure) = SHOP.split_at(SHOP.find("CREATE PROCEDURE").unwrap());
        production.run(&format!("{start}\nDELIMITER $$\n{procedure}"));
        fs::create_dir(production.files()).unwrap();
        Some(production)
    }

    /// A folder in which the server may write.
    pub fn files(&self) -> PathBuf {
        self.folder.path().join("files")
    }

    pub fn url(&self) -> String {
        format!("mysql://admin:{PASSWORD}@127.0.0.1:{}/production", self.port)
    }

    fn try_connect(&self) -> mysql::Result<Conn> {
        let socket = self.folder.path().join("socket");
        Conn::new(OptsBuilder::new().user(Some("root")).socket(socket.to_str()))
    }

    pub fn connect(&self) -> Conn {
        self.try_connect().unwrap()
    }

    #[track_caller]
    pub fn run(&self, script: &str) {
        let mut client = Command::new("mariadb");
        client.args([
            "--no-defaults",
            "-uroot",
            "-Ssocket",
            "--default-character-set=utf8mb4",
            "-e",
            script,
        ]);
        run(client.current_dir(&self.folder)).has_status(0);
    }

    #[track_caller]
    pub fn list(&self, query: &str) -> Vec<String> {
        self.connect().query(query).unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Production {
    fn drop(&mut self) {
        self.kill();
    }
}
