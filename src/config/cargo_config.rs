//! Finds and reads cargo's own configuration.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

/// The file that cargo reads in a `.cargo` folder.
pub(crate) fn file_in(folder: &Path) -> PathBuf {
    Some(folder.join("config")).filter(|old| old.is_file()).unwrap_or(folder.join("config.toml"))
}

/// Each file that cargo reads when it is started in one of `starts`, and each that those include.
/// A file that cannot be read or parsed is left out, since cargo itself refuses it.
pub(crate) fn files<'a>(
    starts: impl IntoIterator<Item = &'a Path>,
    cargo_home: Option<PathBuf>,
) -> Vec<(PathBuf, Table)> {
    let folders = starts.into_iter().flat_map(Path::ancestors).map(|folder| folder.join(".cargo"));
    let folders = folders.chain(cargo_home).filter(|folder| folder.is_dir());
    let mut waiting: Vec<_> = folders.map(|folder| file_in(&folder)).collect();
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    while let Some(file) = waiting.pop() {
        let text = fs::read_to_string(&file).ok().filter(|_| seen.insert(file.canonicalize().ok()));
        let Some(table) = text.and_then(|text| text.parse::<Table>().ok()) else { continue };
        let included = table.get("include").and_then(Value::as_array).into_iter().flatten();
        let paths = included.filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
        waiting.extend(paths.map(|path| file.with_file_name("").join(path)));
        found.push((file, table));
    }
    found
}

/// The names in every `[env]` table. Cargo has set their values already.
pub(crate) fn variable_names(package: &Path, cargo_home: Option<PathBuf>) -> HashSet<String> {
    let tables = files([package], cargo_home).into_iter();
    let variables = tables.filter_map(|(_, mut table)| match table.remove("env")? {
        Value::Table(variables) => Some(variables),
        _ => None,
    });
    variables.flatten().map(|(name, _)| name).collect()
}
