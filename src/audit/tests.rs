//! The audit as the supervisor uses it. `tests/audit` has the engines' own tests.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{fs, thread};

use pretty_assertions::assert_eq;
use tempfile::TempDir;

use super::*;
use crate::config::Source;
use crate::report;

/// A folder `data` to audit, and options that keep the audit's own files beside it.
struct Project {
    root: TempDir,
    options: Options,
}

impl Project {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [store, locks] = ["store", "locks"].map(|name| root.path().join(name));
        fs::create_dir(&store).unwrap();
        fs::create_dir(root.path().join("data")).unwrap();
        Self { root, options: Options { store, locks: Some(locks), ..Options::default() } }
    }

    fn source(&self, table: &str) -> Source {
        let mut source: Source = toml::from_str(&format!("name = 'colony'\n{table}")).unwrap();
        source.anchor(self.root.path());
        source
    }

    fn begin(&self, table: &str) -> Result<Audit> {
        Audit::begin(&[self.source(table)], &self.options)
    }

    fn report(&self, table: &str, change: impl FnOnce(&Path)) -> String {
        let audit = self.begin(table).unwrap();
        change(&self.root.path().join("data"));
        report::audit::lines(&audit.finish(None).unwrap()[0]).join("\n")
    }
}

#[test]
fn what_is_left_out_of_a_folder_may_come_and_go() {
    let project = Project::new();
    fs::create_dir_all(project.root.path().join("data/deep/cache")).unwrap();
    let table = "dir = 'data'\nleave_out = { '**/*.log' = 'noise', 'deep/cache/' = 'noise' }";
    let report = project.report(table, |data| {
        for name in ["a.log", "deep/b.log", "deep/cache/c"] {
            fs::write(data.join(name), "").unwrap();
        }
    });
    assert_eq!(report, "audited: colony unchanged (0 files; left out: **/*.log, deep/cache/)");
}

#[test]
fn the_audits_own_files_are_no_change_and_its_snapshots_are_removed() {
    let project = Project::new();
    let report = project.report("dir = '.'", |_| drop(project.begin("dir = '.'").unwrap()));
    assert_eq!(report, "audited: colony unchanged (0 files)");
    assert_eq!(fs::read_dir(&project.options.store).unwrap().count(), 0);
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let project = Project::new();
    let report = project.report("dir = 'data'\nleave_out = { \"\\u001bc\" = 'noise' }", |_| {});
    assert_eq!(report, "audited: colony unchanged (0 files; left out: \\u{1b}c)");
}

#[test]
fn audits_share_the_blame_exactly_if_they_overlap() {
    let project = Project::new();
    let begin = || project.begin("dir = 'data'").unwrap();
    let is_shared = |audit: Audit| audit.finish(None).unwrap()[0].shared_blame;
    let outer = begin();
    assert!(is_shared(begin()));
    fs::write(project.root.path().join("data/leak"), "").unwrap();
    let lines = report::audit::lines(&outer.finish(None).unwrap()[0]);
    assert!(lines.last().unwrap().contains("the blame is shared"), "{lines:?}");
    assert!(!is_shared(begin()));
}

#[test]
fn an_exclusive_lock_waits_for_every_shared_one() {
    let project = Project::new();
    let (source, dir) = (project.source("dir = 'data'"), project.root.path().join("locks"));
    let mut shared =
        vec![Lock::shared(&source, &dir).unwrap(), Lock::shared(&source, &dir).unwrap()];
    let (taken, when_taken) = mpsc::channel();
    thread::spawn(move || taken.send(Lock::exclusive(&source, &dir).unwrap()));
    while let Some(_held) = shared.pop() {
        assert!(when_taken.recv_timeout(Duration::from_millis(100)).is_err());
    }
    when_taken.recv_timeout(Duration::from_secs(30)).unwrap();
}

#[test]
fn progress_names_the_source() {
    let mut project = Project::new();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    project.options.progress =
        Some(Arc::new(move |it| log.lock().unwrap().push((it.source, it.done))));
    project.begin("dir = 'data'").unwrap();
    assert_eq!(*seen.lock().unwrap(), [("colony".to_owned(), 1)]);
}

#[test]
fn an_unset_variable_is_a_failure() {
    let error = Project::new().begin("mysql = 'env:AUDIT_URL'").err().unwrap();
    let expected =
        "the audit cannot read colony: it is set up wrongly (the variable AUDIT_URL is not set)";
    assert_eq!(error.to_string(), expected);
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use pretty_assertions::assert_eq;
    use rusqlite::Connection;

    use super::*;

    const COLONY: &str = "sqlite = 'data/colony.db'";

    fn colony(project: &Project) -> Connection {
        let connection = Connection::open(project.root.path().join("data/colony.db")).unwrap();
        let setup = "PRAGMA journal_mode = WAL;
            CREATE TABLE ants (id INTEGER PRIMARY KEY, name); INSERT INTO ants VALUES (1, 'Ann');
            CREATE TABLE visits (id INTEGER PRIMARY KEY AUTOINCREMENT)";
        connection.execute_batch(setup).unwrap();
        connection
    }

    #[test]
    fn values_are_kept_only_on_request() {
        let project = Project::new();
        let colony = colony(&project);
        let audit = project.begin(COLONY).unwrap();
        colony
            .execute_batch("UPDATE ants SET name = 'Bea'; CREATE VIEW v AS SELECT 'Bea'")
            .unwrap();
        let audited = &audit.finish(None).unwrap()[0];
        assert!(!format!("{audited:?}").contains("Bea"));
        let expected = [
            "audited: colony changed (2 tables, 1 row)",
            "  ants: 1 changed",
            "    changed  id = 1: name",
            "  view v added",
        ];
        assert_eq!(report::audit::lines(audited), expected);

        let rename = |_: &Path| colony.execute_batch("UPDATE ants SET name = NULL").unwrap();
        let report = project.report(&format!("{COLONY}\nshow_values = true"), rename);
        assert!(report.ends_with("changed  id = 1: name \"Bea\" -> NULL"), "{report}");
    }

    #[test]
    fn a_change_deep_in_a_long_value_is_shown() {
        let project = Project::new();
        let colony = colony(&project);
        let rename = |last: &str| {
            let name = format!("{}{last}", "Ann,".repeat(50));
            colony.execute("UPDATE ants SET name = ?1", [name]).unwrap();
        };
        rename("Bea");
        let report = project.report(&format!("{COLONY}\nshow_values = true"), |_| rename("Cy"));
        let lines: Vec<_> = report.lines().skip(3).map(str::trim).collect();
        assert_eq!(lines, ["name (< before, > after):", "Ann,", "Ann,", "Ann,", "<Bea", ">Cy"]);
    }

    #[test]
    fn all_rows_are_counted_and_the_first_by_key_are_listed() {
        let project = Project::new();
        let colony = colony(&project);
        let report = project.report(COLONY, |_| {
            for id in 250..275 {
                colony.execute("INSERT INTO ants (id) VALUES (?1), (-?1)", [id]).unwrap();
            }
        });
        let lines: Vec<_> = report.lines().collect();
        assert_eq!(lines[1..3], ["  ants: 50 added", "    added    id = -274"]);
        assert_eq!(lines[11..], ["    added    id = -265", "    and 40 more"]);
    }

    #[test]
    fn a_table_is_left_out_with_its_sequence_and_must_exist() {
        let project = Project::new();
        let colony = colony(&project);
        let visit = |_: &Path| colony.execute_batch("INSERT INTO visits DEFAULT VALUES").unwrap();
        let report = project.report(&format!("{COLONY}\nleave_out = {{ visits = 'busy' }}"), visit);
        assert_eq!(report, "audited: colony unchanged (1 table, 1 row; left out: visits)");

        let error =
            project.begin(&format!("{COLONY}\nleave_out = {{ vists = 'busy' }}")).err().unwrap();
        assert!(error.to_string().contains("\"vists\""), "{error}");
    }

    #[test]
    fn a_copy_is_of_one_moment_while_the_log_is_written_and_restarted() {
        let project = Project::new();
        let (colony, scratch) = (colony(&project), tempfile::tempdir().unwrap());
        let setup = "PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 8; DELETE FROM ants;
            WITH s (n) AS (SELECT 1 UNION SELECT n + 1 FROM s LIMIT 500)
            INSERT INTO ants SELECT n, printf('%2000d', 0) FROM s";
        colony.execute_batch(setup).unwrap();
        let source = project.source(COLONY);
        let copier = thread::spawn(move || {
            for number in 0..20 {
                let copy = scratch.path().join(number.to_string());
                stage(&source, &copy).unwrap();
                let query = "SELECT count(DISTINCT name) FROM ants WHERE id IN (1, 500)";
                assert_eq!(
                    Connection::open(copy).unwrap().query_row(query, [], |row| row.get(0)),
                    Ok(1)
                );
            }
        });
        while !copier.is_finished() {
            let bump = "UPDATE ants SET name = printf('%2000d', name + 1) WHERE id IN (1, 500)";
            colony.execute_batch(bump).unwrap();
        }
        copier.join().unwrap();
    }

    #[test]
    fn a_staging_copy_is_one_file_with_what_was_in_the_log() {
        let project = Project::new();
        let (_colony, scratch) = (colony(&project), tempfile::tempdir().unwrap());
        let (source, copy) = (project.source(COLONY), scratch.path().join("copy.db"));
        stage(&source, &copy).unwrap();
        assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1);
        let name = Connection::open(&copy)
            .unwrap()
            .query_row("SELECT name FROM ants", [], |row| row.get(0));
        assert_eq!(name, Ok("Ann".to_owned()));

        assert!(stage(&source, &copy).is_err());
        assert_eq!(
            stage(&project.source("dir = 'data'"), &copy).unwrap_err().kind(),
            ErrorKind::Configuration
        );
    }
}
