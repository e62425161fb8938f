//! The audit connects wherever libpq does, and nowhere else. The server is this file's own, since
//! its certificate and its `pg_hba.conf` keep changing.

use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use dry_test::audit::Snapshot;
use tempfile::TempDir;

use crate::support::{Lab, run, skip};

const NOBODY: u32 = 65534;

/// As in "Creating Certificates" in PostgreSQL's manual.
const CERTIFICATES: &str = r#"
    printf '[ca]\nbasicConstraints=critical,CA:true\n' > ca.cnf
    request() { openssl req -new -nodes -keyout $1.key -out $1.csr -subj /CN=$2; }
    sign() { name=$1 by=$2; shift 2
        openssl x509 -req -in $name.csr -CA $by.crt -CAkey $by.key -CAcreateserial -out $name.crt "$@"; }
    openssl req -new -x509 -nodes -keyout self.key -out self.crt -subj /CN=localhost
    openssl req -new -x509 -nodes -keyout root.key -out root.crt -subj /CN=root.test
    openssl req -new -x509 -nodes -keyout fake.key -out fake.crt -subj /CN=root.test
    request middle middle.test; sign middle root -extfile ca.cnf -extensions ca
    request leaf localhost; sign leaf root
    for name in deep forged expired; do cp leaf.key $name.key; cp leaf.csr $name.csr; done
    sign deep middle; cat middle.crt >> deep.crt
    sign expired root -days -1
    request client admin; sign client root
    sign forged client; cat client.crt >> forged.crt
    chmod 600 *.key
"#;

struct Server {
    folder: TempDir,
    port: u16,
}

impl Server {
    fn create() -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder: tempfile::tempdir_in("/tmp").unwrap(), port };
        if !server.sh("command -v initdb && command -v openssl") {
            skip("PostgreSQL and openssl");
            return None;
        }
        assert!(server.sh(&format!("{CERTIFICATES}\ninitdb -D data -U admin -N --no-locale")));
        Some(server)
    }

    /// Whether the script succeeded. PostgreSQL refuses to run as root.
    fn sh(&self, script: &str) -> bool {
        let mut command = Command::new("sh");
        command.arg("-ec").arg(format!("PATH=$(pg_config --bindir):$PATH\n{script}"));
        if chown(&self.folder, Some(NOBODY), None).is_ok() {
            command.uid(NOBODY);
        }
        let output = command.env("HOME", self.folder.path()).current_dir(&self.folder).output();
        output.unwrap().status.success()
    }

    fn restart(&self, certificate: &str, rule: &str, settings: &str) {
        assert!(self.sh(&format!(
            "echo '{rule}' > data/pg_hba.conf
            pg_ctl -D data -l log -m immediate -w restart -o \"-p {} -h 127.0.0.1 -k $PWD \
                -c fsync=off -c ssl=on -c ssl_ca_file=../root.crt {settings} \
                -c ssl_cert_file=../{certificate}.crt -c ssl_key_file=../{certificate}.key\"",
            self.port
        )));
    }

    fn assert_connects(&self, host: &str, query: &str, expected: bool) {
        let query = query.replace("./", &format!("{}/", self.folder.path().display()));
        let url = format!("postgres://admin@{host}:{}/postgres?{query}", self.port);
        assert_eq!(self.sh(&format!("psql -w '{url}' -c ''")), expected, "psql at {url}");
        let snapshot = Snapshot::postgres(&url);
        assert_eq!(snapshot.is_ok(), expected, "{url}: {snapshot:?}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.sh("pg_ctl -D data -m immediate stop");
    }
}

#[test]
fn the_audit_connects_exactly_where_psql_does() {
    let Some(server) = Server::create() else { return };
    let tls_only = "hostssl all all all trust";
    for (certificate, root, settings, is_valid) in [
        ("self", "self", "", true),
        ("leaf", "root", "-c ssl_max_protocol_version=TLSv1.2", true),
        ("deep", "root", "", true),
        ("forged", "root", "", false),
        ("expired", "root", "", false),
    ] {
        server.restart(certificate, tls_only, settings);
        let [ca, full] =
            ["ca", "full"].map(|m| format!("sslmode=verify-{m}&sslrootcert=./{root}.crt"));
        server.assert_connects("localhost", "sslmode=require", true);
        server.assert_connects("localhost", &full, is_valid);
        server.assert_connects("127.0.0.1", &ca, is_valid);
        server.assert_connects("127.0.0.1", &full, false);
        server.assert_connects("localhost", "sslmode=require&sslrootcert=./fake.crt", false);
    }

    server.restart("leaf", "hostnossl all all all trust", "");
    server.assert_connects("localhost", "connect_timeout=20&application_name=a", true);
    server.assert_connects("localhost", "sslmode=require", false);

    server.restart("leaf", "hostssl all all all cert", "");
    server.assert_connects("localhost", "sslcert=./client.crt&sslkey=./client.key", true);
    server.assert_connects("localhost", "sslmode=allow", false);
}

#[test]
fn a_standby_says_what_to_do_about_an_unlogged_table() {
    let Some(server) = Server::create() else { return };
    let rule = "host all all all trust";
    server.restart("leaf", rule, "");
    let url = format!("postgres://admin@127.0.0.1:{}/postgres", server.port);
    let tables = "CREATE TABLE kept AS SELECT 1; CREATE UNLOGGED TABLE cache (id int)";
    assert!(
        server.sh(&format!("psql {url} -c '{tables}' -c CHECKPOINT; touch data/standby.signal"))
    );
    server.restart("leaf", rule, "");

    let lab = Lab::new();
    let audit = |more: &str| {
        lab.write(
            "package/dry-test.toml",
            &format!("[[audit]]\nname = 'a'\npostgres = '{url}'\n{more}"),
        );
        run(&mut lab.dry_test(&["audit", "--", "true"]))
    };
    audit("").has_status(2).says("cache is unlogged").says("name it in `leave_out`");
    audit("leave_out.cache = 'unlogged'").has_status(0).says("unchanged (1 table, 1 row");
}
