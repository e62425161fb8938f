//! How the installed MariaDB or MySQL runs as a private server.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::audit;
use crate::backend::StopSignals;
use crate::config::{Engine, ServerUrl};
use crate::databases::error::{Error, Result};
use crate::databases::preparation::Preparation;
use crate::databases::private_server::{DATA, Recipe};

const PACKAGE: &str = "mariadb-server or mysql-server";
const SOCKET: &str = "mysql.sock";
const INSTALLER: &str = "mariadb-install-db";
/// The data is thrown away, so nothing waits for the disk. Events would write by themselves.
const OPTIONS: &str = "--skip-networking --character-set-server=utf8mb4 --event-scheduler=OFF \
    --local-infile=1 --max-allowed-packet=1G --max-connections=2000 --performance-schema=OFF \
    --skip-log-bin --innodb-doublewrite=0 --innodb-flush-log-at-trx-commit=0 \
    --innodb-use-native-aio=0 --innodb-buffer-pool-dump-at-shutdown=0";
const MARIADB_OPTIONS: &str =
    "--debug-no-sync --innodb-log-file-size=8M --innodb-flush-method=nosync";
const MYSQL_OPTIONS: &str = "--innodb-redo-log-capacity=16M --innodb-flush-method=nosync";

pub(super) struct Installed<'a> {
    server: PathBuf,
    /// MariaDB's. MySQL's server fills its data folder by itself.
    installer: Option<PathBuf>,
    build: &'a dyn Fn(&ServerUrl) -> Result<()>,
}

pub(super) fn find_server(preparation: &Preparation) -> Result<PathBuf> {
    let usual = ["/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin"];
    preparation.find_program(&["mariadbd", "mysqld"], &usual, PACKAGE)
}

pub(super) fn admin(folder: &Path) -> ServerUrl {
    ServerUrl::of_socket(Engine::Mysql, &folder.join(SOCKET), "root")
}

impl<'a> Installed<'a> {
    pub fn new(server: PathBuf, build: &'a dyn Fn(&ServerUrl) -> Result<()>) -> Result<Self> {
        let server = server.canonicalize().map_err(Error::at(server))?;
        let find = || {
            let base = server.ancestors().nth(2).unwrap_or(&server);
            let found = ["bin", "scripts"].map(|folder| base.join(folder).join(INSTALLER));
            let missing = Error::NoProgram { program: INSTALLER, package: "mariadb-server" };
            found.into_iter().find(|path| path.is_file()).ok_or(missing)
        };
        Ok(Self { installer: server.ends_with("mariadbd").then(find).transpose()?, server, build })
    }

    fn command(&self, program: &Path, folder: &Path, options: &str) -> Vec<OsString> {
        let own = if self.installer.is_some() { MARIADB_OPTIONS } else { MYSQL_OPTIONS };
        let start =
            [program.into(), "--no-defaults".into(), option("--datadir=", &folder.join(DATA))];
        let rest = own.split(' ').chain(options.split_whitespace()).map(OsString::from);
        start.into_iter().chain(rest).collect()
    }
}

fn option(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

impl Recipe for Installed<'_> {
    const STOP: StopSignals = StopSignals::KILL;

    fn initialise(&self, folder: &Path) -> Option<Vec<OsString>> {
        Some(match &self.installer {
            Some(installer) => {
                let options =
                    "--skip-test-db --skip-name-resolve --auth-root-authentication-method=normal";
                self.command(installer, folder, options)
            }
            None => {
                self.command(&self.server, folder, "--initialize-insecure --innodb-doublewrite=0")
            }
        })
    }

    fn serve(&self, folder: &Path) -> Vec<OsString> {
        let mut command = self.command(&self.server, folder, OPTIONS);
        command.push(option("--socket=", &folder.join(SOCKET)));
        command.push(option("--pid-file=", &folder.join("server.pid")));
        command.extend(self.installer.is_none().then(|| "--mysqlx=OFF".into()));
        command
    }

    fn is_ready(&self, folder: &Path) -> bool {
        audit::mysql::connect(&admin(folder)).is_ok()
    }

    fn build(&self, folder: &Path) -> Result<()> {
        (self.build)(&admin(folder))
    }
}
