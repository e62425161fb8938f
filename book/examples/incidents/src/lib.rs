//! What the incidents' programs share, and the demonstration that runs them.

pub mod billing;
pub mod colony;
pub mod demo;
pub mod deployment;

use std::process::ExitCode;

/// These programs only print their errors.
pub type Error = Box<dyn std::error::Error>;

/// The result of anything here that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Prints a program's last line, or its error.
pub fn finish(outcome: Result<impl std::fmt::Display>) -> ExitCode {
    match outcome {
        Ok(line) => {
            println!("{line}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
