//! Adds a hive. The database is chosen once, for every write.

use std::env;
use std::process::ExitCode;

use incidents::{Result, colony};

fn main() -> ExitCode {
    incidents::finish(add())
}

fn add() -> Result<String> {
    let name = env::args().nth(1).ok_or("give the hive's name")?;
    // ANCHOR: writes
    let database = colony::database()?;
    colony::add_hive(&database, &name)?;
    colony::log_event(&database, &format!("added {name}"));
    // ANCHOR_END: writes
    Ok(format!("added {name}"))
}
