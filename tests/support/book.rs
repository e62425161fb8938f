//! Keeps the reports that the book shows equal to real output.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{Lab, ROOT, Ran, run};

pub fn example(relative: &str) -> PathBuf {
    Path::new(ROOT).join("book/examples").join(relative)
}

/// That file of `book/examples` is this output.
#[track_caller]
pub fn shows(relative: &str, output: &str) {
    is_current(&format!("book/examples/{relative}"), output);
}

/// That file of the repository is this text. With `UPDATE_BOOK` set, it is made so.
#[track_caller]
pub fn is_current(relative: &str, text: &str) {
    let file = Path::new(ROOT).join(relative);
    if env::var_os("UPDATE_BOOK").is_some() {
        fs::write(&file, text).unwrap();
    }
    let shown = fs::read_to_string(file).unwrap();
    pretty_assertions::assert_str_eq!(shown, text, "set UPDATE_BOOK=1 to rewrite {relative}");
}

/// Runs a command line of the book from its own folder, with `dry-test` on `PATH`.
pub fn run_script(lab: &Lab, relative: &str) -> Ran {
    let script = example(relative);
    let mut shell = lab.command("sh");
    run(shell.arg(&script).current_dir(script.with_file_name("")).env("PATH", path_with_command()))
}

pub fn path_with_command() -> OsString {
    let own = Path::new(env!("CARGO_BIN_EXE_dry-test")).with_file_name("");
    let inherited = env::var_os("PATH").unwrap();
    env::join_paths([own].into_iter().chain(env::split_paths(&inherited))).unwrap()
}
