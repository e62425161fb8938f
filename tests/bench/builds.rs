//! What it costs to compile.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::project::{DRY_TEST, Suite, package, write};
use crate::suites::{POST, WITH_WIREMOCK};
use crate::support::cargo;
use crate::table::{Row, Table, time};

/// User and system time of a command and all it starts.
fn cpu_time(command: &mut Command) -> Duration {
    let of_children = || {
        let status = fs::read_to_string("/proc/self/stat").unwrap();
        let ticks = status
            .rsplit(')')
            .next()
            .unwrap()
            .split_whitespace()
            .skip(13)
            .take(2)
            .map(|field| field.parse::<u64>().unwrap());
        Duration::from_millis(ticks.sum::<u64>() * 10)
    };
    let before = of_children();
    time(command);
    of_children() - before
}

pub fn measure(table: &Table) {
    edit(table);
    cold(table);
}

/// All of `cargo test`, after a change to the body of one of 20 tests.
fn edit(table: &Table) {
    let [ours, theirs] =
        [("ours_edit", POST[0]), ("wiremock_edit", POST[1])].map(|(name, suite)| {
            let (suite, mut edits) = (Suite { name, count: 20, ..suite }, 0);
            move || {
                edits += 1;
                let edited = format!("fn t0() {{ std::hint::black_box({edits});");
                write(&suite.file(), &suite.source().replace("fn t0() {", &edited));
                time(suite.cargo(&["test"]).args(["--", "--exact", "t0"]))
            }
        });
    let row = Row { work: "Edit one test, build and run it", peer: WITH_WIREMOCK, goal: Some(1.0) };
    table.compare(row, ours, theirs);
}

/// Each side is built once, since that takes minutes, and its CPU time varies little.
fn cold(table: &Table) {
    let work = "Cold build, default features, CPU time";
    if !table.wants(work) {
        return;
    }
    let httpmock = "httpmock = { version = '0.9', features = ['https'] }";
    let [ours, theirs] =
        [("cold_ours", DRY_TEST), ("cold_httpmock", httpmock)].map(|(name, uses)| {
            let folder = package(name, uses);
            let _ = fs::remove_dir_all(folder.join("target"));
            time(cargo().arg("fetch").current_dir(&folder));
            cpu_time(cargo().args(["test", "--no-run"]).current_dir(folder))
        });
    let row = Row { work, peer: "httpmock with `https`", goal: Some(0.7) };
    let shown = [ours, theirs].map(|time| format!("{:.0} s", time.as_secs_f64()));
    table.print(&row, shown, ours.div_duration_f64(theirs));
}
