//! A PostgreSQL server that plays production, at the usual port and socket of a private network.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use postgres::{Client, NoTls};

use super::{eventually, run, skip};

/// A superuser's.
pub const PASSWORD: &str = "made-up-4fQ9x2LmZr7Tb1Kc";

pub struct Postgres {
    pub programs: PathBuf,
    folder: tempfile::TempDir,
    server: Child,
}

/// The folder of the installed server's programs. Without one the calling test is skipped visibly.
pub fn installed() -> Option<PathBuf> {
    let usual = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap();
    let mut folders =
        env::split_paths(&path).chain(usual.map(|version| version.path().join("bin")));
    folders.find(|folder| folder.join("initdb").exists()).or_else(|| {
        skip("PostgreSQL's server programs");
        None
    })
}

/// The same for version 18, which Debian does not package.
pub fn version_18() -> Option<PathBuf> {
    env::var_os("DRY_TEST_POSTGRES_18").map(PathBuf::from).or_else(|| {
        skip("DRY_TEST_POSTGRES_18, the folder of that version's programs");
        None
    })
}

/// In a private network everybody is root, whom servers refuse. In a further namespace nobody is.
pub fn as_nobody(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig=QUIT", "unshare", "--user"]).arg(program.as_ref());
    command
}

impl Postgres {
    /// Call it in a private network. Its database `shop` begins with `sql`.
    pub fn start(programs: &Path, sql: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [data, password, log] =
            ["data", "password", "log"].map(|name| folder.path().join(name));
        fs::write(&password, PASSWORD).unwrap();
        let mut initdb = as_nobody(programs.join("initdb"));
        initdb.args([
            "-Uadmin",
            "-Ascram-sha-256",
            "-EUTF8",
            "--no-locale",
            "--no-sync",
            "--wal-segsize=1",
        ]);
        run(initdb.arg("--pwfile").arg(password).arg(&data)).has_status(0);
        fs::create_dir_all("/run/postgresql").unwrap();
        let mut server = as_nobody(programs.join("postgres"));
        server.arg("-D").arg(data).args([
            "-F",
            "-k/run/postgresql",
            "-cwal_level=logical",
            "-cautovacuum=off",
        ]);
        server.arg("-cmax_prepared_transactions=2");
        let server =
            server.stdin(Stdio::null()).stderr(fs::File::create(log).unwrap()).spawn().unwrap();
        let started = Self { programs: programs.to_owned(), folder, server };
        let url = started.url().replace("/shop", "/postgres");
        eventually("production starts", || Client::connect(&url, NoTls).is_ok());
        Client::connect(&url, NoTls).unwrap().batch_execute("CREATE DATABASE shop").unwrap();
        started.connect().batch_execute(sql).unwrap();
        started
    }

    pub fn url(&self) -> String {
        format!("postgres://admin:{PASSWORD}@127.0.0.1/shop")
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.url(), NoTls).unwrap()
    }

    /// The first value of the first row, as text.
    pub fn value(&self, query: &str) -> String {
        self.connect().query_one(&format!("SELECT ({query})::text"), &[]).unwrap().get(0)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let server = rustix::process::Pid::from_child(&self.server);
        let _ = rustix::process::kill_process(server, rustix::process::Signal::QUIT);
        let _ = self.server.wait();
    }
}

/// PgBouncer in transaction mode, with one connection that every client shares.
pub struct Pool {
    process: Child,
    _folder: tempfile::TempDir,
}

impl Pool {
    /// It takes the login of the server at `url`, which is on loopback.
    pub fn start(url: &str, port: u16) -> Self {
        let server: postgres::Config = url.parse().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [users, settings] = ["users", "pool.ini"].map(|name| folder.path().join(name));
        let password = String::from_utf8_lossy(server.get_password().unwrap());
        fs::write(&users, format!("\"{}\" \"{password}\"", server.get_user().unwrap())).unwrap();
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\npool_mode = transaction\n\
             default_pool_size = 1\nauth_type = scram-sha-256\nauth_file = {}",
            server.get_ports().first().unwrap_or(&5432),
            users.display()
        );
        fs::write(&settings, text).unwrap();
        let process = as_nobody(Self::PROGRAM).arg(settings).stderr(Stdio::null()).spawn().unwrap();
        let pool = Self { process, _folder: folder };
        eventually("the pool starts", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        pool
    }

    pub const PROGRAM: &str = "/usr/sbin/pgbouncer";
}

impl Drop for Pool {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
