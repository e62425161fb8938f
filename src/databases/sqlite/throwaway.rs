//! Puts a copy of a `[[database]]` where the code looks for its own file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::paths::real;
use crate::config::{self, Config, Endpoint, Folder};
use crate::databases::error::Result;
use crate::databases::{Access, Preparation, Templates};
use crate::scratch::{Area, link};
use crate::sqlite::{Database, Origin, SqliteFiles, WorkingCopy};

impl SqliteFiles {
    /// Gives the job a copy of its own.
    pub fn add_throwaway(
        &self,
        templates: &Templates,
        preparation: &Preparation,
    ) -> Result<Access> {
        let Preparation { database, config, .. } = preparation;
        let template = templates.file(&database.name, || prepare(preparation, &self.store))?;
        let copy = |to: &Path| Ok(fs::copy(&template, to).map(drop)?);
        let copy = WorkingCopy::new(&database.name, &self.store, copy)?;
        let access = Access::File(copy.path.clone());
        let shows_values = preparation.source().is_none_or(|source| source.shows_values());
        self.lock().push(Database { shows_values, ..self.standing_in(database, config, copy) });
        Ok(access)
    }

    /// For a `setup_command`, which may change `file` as it likes.
    pub fn add_template(
        &self,
        database: &config::Database,
        config: &Config,
        file: &Path,
    ) -> Result<()> {
        let copy = WorkingCopy::watch(file.to_owned(), &self.store)?;
        self.lock()
            .push(Database { is_permitted: true, ..self.standing_in(database, config, copy) });
        Ok(())
    }

    fn standing_in(
        &self,
        database: &config::Database,
        config: &Config,
        copy: WorkingCopy,
    ) -> Database {
        let at = place_of(database, config).map_or_else(|| copy.path.clone(), real);
        Database {
            copy: Some(copy),
            ..Database::new(&database.name, &at, Origin::Throwaway, &self.store)
        }
    }
}

#[cfg(feature = "sqlite")]
use super::template::prepare;

#[cfg(not(feature = "sqlite"))]
fn prepare(_: &Preparation, _: &Path) -> Result<PathBuf> {
    Err(crate::databases::Error::FeatureOff("sqlite"))
}

/// The path that the code opens: `at`, or else that of the source which it is a copy of.
fn place_of<'a>(database: &'a config::Database, config: &'a Config) -> Option<&'a Path> {
    match &database.at {
        Some(Endpoint::Unix(path)) => Some(path),
        _ => config.source(database.copy_of.as_ref()?).ok()?.path(),
    }
}

/// In a test, a relative path leads to the workspace and `~` to the scratch home. A link there leads
/// on to the copy. Gives the folder that it has changed.
pub(crate) fn link_into(
    area: &Area,
    package: &Path,
    (database, config): (&config::Database, &Config),
    copy: &Path,
) -> io::Result<Option<Folder>> {
    let Some(at) = place_of(database, config) else { return Ok(None) };
    let inside = |folder: &Path, of| Some((of, at.strip_prefix(folder).ok()?));
    let found = inside(&database.base.join("~"), Folder::Home)
        .or_else(|| inside(package, Folder::Workspace))
        .or_else(|| inside(&database.base, Folder::Workspace));
    let Some((folder, inner)) = found.filter(|(_, inner)| inner.iter().all(|name| name != ".."))
    else {
        return Ok(None);
    };
    let place: PathBuf = area.folder(folder).join(inner);
    let parent = real(place.parent().unwrap_or(&place));
    // A fixture's link may lead out of the area.
    if !parent.starts_with(area.folder(folder)) {
        return Ok(None);
    }
    fs::create_dir_all(parent)?;
    // It takes the place of a fixture's file.
    let _ = fs::remove_file(&place);
    link(copy, &place).map(|()| Some(folder))
}
