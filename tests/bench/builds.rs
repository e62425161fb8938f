//! What it costs to compile.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::project::{DRY_TEST, PACKAGE, Suite, package};
use crate::suites::{OURS, SEALED};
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
    let compiled = |suite: Suite<'static>| {
        move || {
            fs::write(suite.file(), suite.source()).unwrap();
            let incremental = fs::read_dir(PACKAGE.join("target/debug/incremental"))
                .into_iter()
                .flatten()
                .flatten();
            for cache in incremental.filter(|cache| {
                cache.file_name().to_string_lossy().starts_with(&format!("{}-", suite.target()))
            }) {
                fs::remove_dir_all(cache.path()).unwrap();
            }
            cpu_time(&mut suite.cargo(&["test", "--no-run"]))
        }
    };
    table.compare(
        Row { work: "Compiling 2,000 tests, CPU time", peer: "sealed_test", goal: Some(1.0) },
        compiled(OURS),
        compiled(SEALED),
    );

    let cold = |name: &'static str, dependency: &'static str| {
        move || {
            let folder = package(name, dependency);
            let _ = fs::remove_dir_all(folder.join("target"));
            // Cargo compiles a path dependency incrementally, and one from a registry not.
            cpu_time(
                cargo()
                    .args(["test", "--no-run"])
                    .env("CARGO_INCREMENTAL", "0")
                    .current_dir(folder),
            )
        }
    };
    let row = Row {
        work: "Cold build, default features, CPU time",
        peer: "httpmock with `https`",
        goal: Some(0.7),
    };
    table.compare(
        row,
        cold("cold_ours", DRY_TEST),
        cold("cold_httpmock", "httpmock = { version = '0.9', features = ['https'] }"),
    );
}
