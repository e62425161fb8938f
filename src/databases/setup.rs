//! The files that `setup` names, in the order in which their tools would run them.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::{Error, Result};

/// dbmate, goose and sql-migrate keep the way back in the same file, below one of these.
const DOWN_MARKERS: [&str; 3] = ["-- migrate:down", "-- +goose down", "-- +migrate down"];

pub(crate) struct SetupFile {
    pub path: PathBuf,
    /// Without a byte order mark, and with plain line ends.
    pub text: String,
}

impl SetupFile {
    /// A folder gives its files that end in `extension`.
    pub fn read_all(entries: &[PathBuf], extension: &str) -> Result<Vec<Self>> {
        let mut files = Vec::new();
        for entry in entries {
            let paths = match entry.is_dir() {
                true => migrations_in(entry, extension)?,
                false => vec![entry.clone()],
            };
            if paths.is_empty() {
                return Err(Error::EmptySetup(entry.clone()));
            }
            for path in paths {
                files.push(Self::read(path)?);
            }
        }
        Ok(files)
    }

    fn read(path: PathBuf) -> Result<Self> {
        let text = fs::read_to_string(&path).map_err(Error::at(&path))?;
        let goes_down = |line: &str| {
            let starts_with = |marker: &&str| {
                line.get(..marker.len()).is_some_and(|start| start.eq_ignore_ascii_case(marker))
            };
            DOWN_MARKERS.iter().any(starts_with)
        };
        let lines = text.trim_start_matches('\u{feff}').lines().take_while(|line| !goes_down(line));
        Ok(Self { text: lines.flat_map(|line| [line, "\n"]).collect(), path })
    }

    /// The server's `message` about what stands at this byte of the text.
    pub fn error_at(&self, offset: usize, message: impl ToString) -> Error {
        let before = &self.text.as_bytes()[..offset.min(self.text.len())];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        Error::Setup { file: self.path.clone(), line, message: message.to_string() }
    }
}

fn migrations_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
    for entry in walk.filter_entry(|it| !it.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.map_err(|error| Error::at(folder)(error.into()))?.into_path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        if path.is_file() && path.extension().is_some_and(|it| it == extension) && !undoes(&stem) {
            found.push(path);
        }
    }
    found.sort_by_cached_key(|path| order(path.strip_prefix(folder).unwrap_or(path)));
    Ok(found)
}

/// diesel's `down`, sqlx's `1_name.down`, and Flyway's `U1__name`.
fn undoes(stem: &str) -> bool {
    let is_flyway = matches!(stem.as_bytes(), [b'U', b'0'..=b'9', ..]) && stem.contains("__");
    stem == "down" || stem.ends_with(".down") || is_flyway
}

/// By the numbers of the version, so that 10 follows 9. What has no version comes last, as Flyway's
/// repeatable `R__name` must.
fn order(relative: &Path) -> (bool, Vec<u128>, PathBuf) {
    let version = |name: &str| -> Vec<u128> {
        let name = name.strip_prefix('V').unwrap_or(name);
        let name = name.split("__").next().unwrap_or_default();
        // diesel writes its time as 2024-01-31-120000, and older versions did without dashes.
        let name = name.replace('-', "");
        name.split(['.', '_']).map_while(|number| number.parse().ok()).collect()
    };
    let mut versions = relative.iter().map(|name| version(&name.to_string_lossy()));
    let numbers = versions.find(|numbers| !numbers.is_empty()).unwrap_or_default();
    (numbers.is_empty(), numbers, relative.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case::sqlx(&["9_a.up.sql", "10_b.sql"], &["9_a.down.sql", "README.md"])]
    #[case::diesel(
        &["00000000000000_first/up.sql", "20230101000000_a/up.sql", "2024-01-31-120000_b/up.sql"],
        &["2024-01-31-120000_b/down.sql", ".keep/1.sql"]
    )]
    #[case::flyway(&["V1__a.sql", "V1_2__b.sql", "V1.10__c.sql", "V2__d.sql", "R__a.sql"], &["U2__d.sql"])]
    fn a_folder_is_read_as_its_tool_would(#[case] run: &[&str], #[case] left: &[&str]) {
        let folder = tempfile::tempdir().unwrap();
        for name in run.iter().chain(left) {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("\u{feff}{name}\r\n-- migrate:down\r\nDROP")).unwrap();
        }
        let files = SetupFile::read_all(&[folder.path().to_owned()], "sql").unwrap();
        let texts: Vec<_> = files.iter().map(|file| file.text.clone()).collect();
        assert_eq!(texts, run.iter().map(|name| format!("{name}\n")).collect::<Vec<_>>());
    }
}
