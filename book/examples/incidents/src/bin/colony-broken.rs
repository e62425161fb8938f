//! Adds a hive. The log has a path of its own, which misses the redirect.

use std::env;
use std::process::ExitCode;

use incidents::{Result, colony, deployment};

fn main() -> ExitCode {
    incidents::finish(add())
}

fn add() -> Result<String> {
    let name = env::args().nth(1).ok_or("give the hive's name")?;
    // ANCHOR: writes
    colony::add_hive(&colony::database()?, &name)?;
    colony::log_event(&deployment::path("colony.db")?, &format!("added {name}"));
    // ANCHOR_END: writes
    Ok(format!("added {name}"))
}
