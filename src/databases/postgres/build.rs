//! Fills a template.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use postgres::Client;
use postgres::error::ErrorPosition;

use super::server::{Server, connect, drop_database, failed};
use crate::audit;
use crate::config::{ServerUrl, TlsMode};
use crate::databases::engine::Access;
use crate::databases::error::{Error, Result};
use crate::databases::preparation::Preparation;
use crate::databases::setup::SetupFile;
use crate::protocols::ServerCopy;
use crate::sql::postgres::{Beyond, beyond_database, statements};
use crate::sql::{Dialect, Token, tokens};

pub(super) const OWN_SQL: [&str; 2] = [include_str!("witness.sql"), include_str!("owner.sql")];
/// Where packages put the programs that are not on `PATH`.
pub(super) const USUAL_FOLDERS: &[&str] = &["/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"];
/// The comment of a template that is whole.
pub(super) const FINISHED: &str = "a template of dry-test";

const DIALECT: Dialect = Dialect::Postgres { backslashes: false };

/// The set-up runs as a superuser, since extensions need one. Tests do not.
pub(super) fn build(server: &Server, preparation: &Preparation, files: &[SetupFile]) -> Result<()> {
    let (mut admin, name) = (server.connect()?, &server.template);
    let cannot = failed("cannot make its template, for which the login must be a superuser");
    remove(&mut admin, name)?;
    let role = format!("CREATE ROLE {name} LOGIN SUPERUSER PASSWORD '{}'", server.password());
    admin.batch_execute(&role).map_err(&cannot)?;
    admin
        .batch_execute(&format!("CREATE DATABASE {name} TEMPLATE template0 OWNER {name}"))
        .map_err(&cannot)?;
    let filled = fill(server, preparation, files).and_then(|()| {
        let mut template = connect(&server.admin_at(name))?;
        OWN_SQL
            .iter()
            .try_for_each(|sql| template.batch_execute(&sql.replace("{owner}", name)))
            .map_err(&cannot)?;
        admin.batch_execute(&format!("COMMENT ON DATABASE {name} IS '{FINISHED}'")).map_err(&cannot)
    });
    filled.inspect_err(|_| drop(remove(&mut admin, name)))
}

/// Drops a template, its copies and its owner.
pub(super) fn remove(admin: &mut Client, template: &str) -> Result<()> {
    let cannot = failed("cannot drop an old template");
    let query =
        "SELECT datname::text FROM pg_database WHERE datname ~ ('^' || $1 || '(_[0-9]+)?$')";
    for row in admin.query(query, &[&template]).map_err(&cannot)? {
        drop_database(admin, row.get(0))?;
    }
    let is_known = admin.query_opt("SELECT FROM pg_roles WHERE rolname::text = $1", &[&template]);
    match is_known.map_err(&cannot)? {
        Some(_) => admin
            .batch_execute(&format!("DROP OWNED BY {template}; DROP ROLE {template}"))
            .map_err(cannot),
        None => Ok(()),
    }
}

fn fill(server: &Server, preparation: &Preparation, files: &[SetupFile]) -> Result<()> {
    let login = server.owner_at(&server.template);
    if let Some(source) = preparation.source_url()? {
        if server.is_private {
            copy_roles(&source, server)?;
        }
        copy_contents(&source, &login, preparation)?;
    }
    let (journal, listen) = (Arc::default(), None);
    let copy = ServerCopy { login: login.clone(), journal, listen, is_being_set_up: true };
    (preparation.run_setup_command)(Access::Server(Box::new(copy)))?;
    let mut owner = connect(&login)?;
    for file in files {
        run(&mut owner, file, &server.template)?;
    }
    Ok(())
}

/// Policies name them.
fn copy_roles(source: &ServerUrl, server: &Server) -> Result<()> {
    let cannot = failed("cannot copy the roles of its source");
    let query = "SELECT format('DO %L', format('BEGIN CREATE ROLE %I; \
                 EXCEPTION WHEN duplicate_object THEN END', rolname)) FROM pg_roles \
                 WHERE rolname !~ '^pg_' AND oid IN (SELECT unnest(polroles) FROM pg_policy)";
    let roles = audit::connect_postgres(source)?.query_typed(query, &[]).map_err(&cannot)?;
    let mut admin = server.connect()?;
    roles.iter().try_for_each(|row| admin.batch_execute(row.get(0))).map_err(cannot)
}

/// pg_dump reads in one read-only transaction. A copy must not subscribe to what the source does.
fn copy_contents(source: &ServerUrl, login: &ServerUrl, preparation: &Preparation) -> Result<()> {
    let find = |name| preparation.find_program(&[name], USUAL_FOLDERS, "postgresql-client");
    let mut dump = client_program(&find("pg_dump")?, source);
    dump.args(["--no-owner", "--no-acl", "--no-tablespaces", "--no-security-labels"]);
    dump.args(["--no-publications", "--no-subscriptions"]);
    let mut dump = dump.stdout(Stdio::piped()).spawn()?;
    let mut load = client_program(&find("psql")?, login);
    load.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]);
    let loaded = load.stdin(dump.stdout.take().map_or(Stdio::null(), Stdio::from)).output();
    // It holds the pipe's end, for which pg_dump would wait if psql has failed.
    drop(load);
    let dumped = dump.wait_with_output()?;
    for (name, output) in [("psql", loaded?), ("pg_dump", dumped)] {
        if !output.status.success() {
            return Err(Error::program(name, &String::from_utf8_lossy(&output.stderr)));
        }
    }
    Ok(())
}

/// The login goes by variables, since anybody can read a command line.
fn client_program(program: &Path, url: &ServerUrl) -> Command {
    let tls = match url.tls {
        TlsMode::Disable => "disable",
        TlsMode::Prefer => "prefer",
        TlsMode::Require => "require",
        TlsMode::VerifyCa => "verify-ca",
        TlsMode::VerifyFull => "verify-full",
    };
    let path = |path: &Path| path.display().to_string();
    let system_roots = (url.tls >= TlsMode::VerifyCa).then(|| "system".to_owned());
    let variables = [
        ("PGHOST", Some(url.host.clone())),
        ("PGPORT", Some(url.port.to_string())),
        ("PGUSER", url.user.clone()),
        ("PGPASSWORD", url.password.clone()),
        ("PGDATABASE", url.database.clone()),
        ("PGOPTIONS", url.options.clone()),
        ("PGSSLMODE", Some(tls.to_owned())),
        ("PGSSLROOTCERT", url.root_certificate.as_deref().map(path).or(system_roots)),
        ("PGSSLCERT", url.identity.as_ref().map(|[certificate, _]| path(certificate))),
        ("PGSSLKEY", url.identity.as_ref().map(|[_, key]| path(key))),
        ("PGCHANNELBINDING", url.requires_channel_binding.then(|| "require".to_owned())),
        ("PGCONNECT_TIMEOUT", Some(url.connect_timeout.as_secs().to_string())),
        ("PATH", std::env::var("PATH").ok()),
    ];
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(variables.into_iter().filter_map(|(name, value)| Some((name, value?))));
    command.arg("--no-password").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

/// One statement at a time, so that an error has a line. A file is one transaction, as migration
/// tools have it, unless it holds something that cannot be in one.
fn run(client: &mut Client, file: &SetupFile, template: &str) -> Result<()> {
    let steps = steps(&file.text);
    let is_atomic = steps.iter().all(|step| !step.manages_transactions());
    let own = |client: &mut Client, sql: &str, at: usize| {
        client.batch_execute(sql).map_err(|error| explain(file, at, "", error))
    };
    own(client, if is_atomic { "BEGIN" } else { "" }, 0)?;
    for Step { start, sql, rows } in steps {
        let words = || tokens(sql.as_bytes(), DIALECT);
        let sql = match (beyond_database(words()), words().take(3).collect::<Vec<_>>().as_slice()) {
            // Whatever it calls its database, this one is meant.
            (Some(Beyond::Server), [verb, object, name])
                if verb.is("alter") && object.is("database") =>
            {
                format!("ALTER DATABASE {template}{}", &sql[name.end()..])
            }
            (Some(Beyond::Server), _) => {
                return Err(
                    file.error_at(start, "a set-up may change only its own database and roles")
                );
            }
            _ => sql.to_owned(),
        };
        let done = match rows {
            None => client.batch_execute(&sql),
            Some(rows) => client.copy_in(&*sql).and_then(|mut copy| {
                // If that fails, so does the end, and with the server's words.
                let _ = copy.write_all(rows.as_bytes());
                copy.finish().map(drop)
            }),
        };
        done.map_err(|error| explain(file, start, &sql, error))?;
    }
    let end = file.text.trim_end().len();
    own(client, "COMMIT", end)?;
    // A dump empties the search path.
    own(client, "RESET SESSION AUTHORIZATION; RESET ALL; DISCARD TEMP", end)
}

fn explain(file: &SetupFile, start: usize, sql: &str, error: postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else { return failed("its server has failed")(error) };
    let within = match refusal.position() {
        Some(&ErrorPosition::Original(letter)) => sql.char_indices().nth(letter as usize - 1),
        _ => None,
    };
    let detail = refusal.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
    file.error_at(start + within.map_or(0, |(at, _)| at), format!("{}{detail}", refusal.message()))
}

struct Step<'a> {
    start: usize,
    sql: &'a str,
    /// What follows a `COPY .. FROM stdin`, as pg_dump writes it.
    rows: Option<&'a str>,
}

impl Step<'_> {
    fn manages_transactions(&self) -> bool {
        let words: Vec<Token> = tokens(self.sql.as_bytes(), DIALECT).take(8).collect();
        // An enum's new value cannot be used before it is committed.
        words[0].is_any(&["begin", "start", "commit", "vacuum", "call"])
            || words.iter().any(|word| word.is("concurrently"))
            || words.windows(2).any(|pair| pair[0].is("add") && pair[1].is("value"))
    }
}

fn steps(text: &str) -> Vec<Step<'_>> {
    let (mut steps, mut at) = (Vec::new(), 0);
    let after_line = |from: usize| text[from..].find('\n').map_or(text.len(), |end| from + end + 1);
    while let Some(found) = statements(&text.as_bytes()[at..], false).next() {
        let (start, end) = (at + found.start, at + found.end);
        let sql = &text[start..end];
        // pg_dump puts these around its output. They are for psql.
        if sql.starts_with("\\restrict") || sql.starts_with("\\unrestrict") {
            at = after_line(start);
            continue;
        }
        at = end;
        let mut words = tokens(sql.as_bytes(), DIALECT);
        let has_rows =
            words.next().is_some_and(|it| it.is("copy")) && words.any(|it| it.is("stdin"));
        let rows = has_rows.then(|| {
            let first = after_line(end);
            let lines = text[first..].split_inclusive('\n').take_while(|line| *line != "\\.\n");
            let last = first + lines.map(str::len).sum::<usize>();
            at = after_line(last);
            &text[first..last]
        });
        steps.push(Step { start, sql, rows });
    }
    steps
}
