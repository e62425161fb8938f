//! Tests that `tests/files` runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use dry_test::dry_test;

use crate::package;

/// The driver leaves a list of paths in the package's folder.
fn given_paths() -> Vec<PathBuf> {
    fs::read_to_string(package("paths")).unwrap().lines().map(PathBuf::from).collect()
}

#[dry_test]
fn writes_the_given_paths() {
    given_paths().iter().for_each(|path| fs::write(path, "x").unwrap());
}

fn run_the_given_script() {
    assert!(Command::new("sh").arg("-e").arg(package("script")).status().unwrap().success());
}

#[dry_test]
fn bare() {
    run_the_given_script();
}

#[dry_test(files = "own", env(MODE = "own", KEY = "own"), allow_write = "own/**")]
fn with_lists() {
    run_the_given_script();
}

#[dry_test(stubs = "own.toml", timeout = "5m")]
fn with_single_values() {
    run_the_given_script();
}

#[dry_test]
fn asks_whether_a_file_exists() {
    assert!(Path::new("data/input.csv").exists());
}

#[dry_test(allow_write = "$TMPDIR/files-*/**")]
fn meets_first() {
    meet("first", "second");
}

#[dry_test(allow_write = "$TMPDIR/files-*/**")]
fn meets_second() {
    meet("second", "first");
}

/// Writes in the given folder, and stays until the other test has done so too.
fn meet(own: &str, other: &str) {
    let folder = &given_paths()[0];
    fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(own), "x")).unwrap();
    while !folder.join(other).exists() {
        thread::sleep(Duration::from_millis(5));
    }
}

/// They run in turn in one workspace, each with the script of its own name.
mod in_turn {
    use super::*;

    fn run_script(name: &str) {
        assert!(Command::new("sh").arg("-e").arg(package(name)).status().unwrap().success());
    }

    #[dry_test(files = "data", allow_write = "data/**")]
    fn a_first() {
        run_script("first");
    }

    #[test]
    fn b_between() {
        run_script("between");
    }

    #[dry_test(files = "data")]
    fn c_second() {
        run_script("second");
    }

    #[dry_test]
    fn d_without_files() {
        assert_eq!(fs::read_dir(".").unwrap().count(), 0);
    }
}
