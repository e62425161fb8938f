//! The folder that the programs are installed in, with their settings and data.

use std::path::PathBuf;
use std::{env, fs};

use crate::Result;

/// `ACME_ROOT` or, under cargo, the package's folder. So a test finds the real one unasked.
pub fn path(relative: &str) -> Result<PathBuf> {
    let root = env::var_os("ACME_ROOT").or_else(|| env::var_os("CARGO_MANIFEST_DIR"));
    Ok(PathBuf::from(root.ok_or("ACME_ROOT is not set")?).join(relative))
}

/// The text of one of its files.
pub fn read(relative: &str) -> Result<String> {
    let path = path(relative)?;
    Ok(fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?)
}

/// The value of `NAME=value` in `acme.conf`.
pub fn setting(name: &str) -> Result<String> {
    let settings = read("acme.conf")?;
    let value = settings.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    Ok(value.ok_or_else(|| format!("acme.conf does not set {name}"))?.to_owned())
}
