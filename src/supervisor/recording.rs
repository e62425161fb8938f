//! Saves what a job fetched in its stubs file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{Error, context};
use crate::config::paths::real;
use crate::config::{Recordings, Stubs};
use crate::model::Action;
use crate::printable::shown;
use crate::protocols::{Fetcher, Recorded};
use crate::report::complain;
use crate::secret::Redactor;
use crate::verdict::Verdict;

/// A job that is being recorded.
pub(super) struct Recording {
    pub file: PathBuf,
    pub owner: String,
    pub fetcher: Arc<Fetcher>,
}

impl Recording {
    /// A first recording is saved in spite of side effects, so that they can be studied offline. Only
    /// a run that passed replaces one.
    pub fn save(
        &self,
        verdict: &Verdict,
        redactor: &Arc<Redactor>,
        package: &Path,
    ) -> Result<(), Error> {
        let Self { file, owner, fetcher } = self;
        let is_whole = verdict.failure.is_none()
            && !verdict.leaks().any(|effect| matches!(effect.action, Action::Connection { .. }));
        let bodies = file.with_extension("bodies");
        let folder_name = bodies.file_name().unwrap_or_default().to_string_lossy();
        let recorded = fetcher.recorded(redactor, &folder_name);
        let save = || {
            let folder = file.parent().unwrap_or(file);
            fs::create_dir_all(folder)?;
            // Tests in other processes may be recorded into the same file.
            let _turn = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
            let old = Recordings::read(file, true)?;
            if !is_whole || (old.has_one_for(owner) && !verdict.passed()) {
                return Ok("the run failed, so nothing was recorded in".to_owned());
            }
            if recorded.requests == 0 {
                return Ok("nothing was fetched, so nothing was recorded in".to_owned());
            }
            write(file, &old.with(owner, &recorded.text), &recorded, &bodies)?;
            let plural = if recorded.requests == 1 { "" } else { "s" };
            Ok(format!("recorded {} request{plural} in", recorded.requests))
        };
        let done = save().map_err(context(&format!("cannot record in {}", shown(file))))?;
        complain(format_args!("{done} {}", shown(file.strip_prefix(package).unwrap_or(file))));
        Ok(())
    }
}

/// The old file stays until the new one is whole and known to load.
fn write(file: &Path, text: &str, recorded: &Recorded, bodies: &Path) -> io::Result<()> {
    for (name, body) in &recorded.bodies {
        fs::create_dir_all(bodies).and_then(|()| fs::write(bodies.join(name), body))?;
    }
    Stubs::parse(file, text).map_err(io::Error::other)?;
    let file = &real(file);
    let create = |path: &Path| File::create_new(path);
    let mut new = tempfile::Builder::new().make_in(file.parent().unwrap_or(file), create)?;
    if let Ok(old) = file.metadata() {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.persist(file)?;
    for entry in fs::read_dir(bodies).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let digest = name.strip_suffix(".bin").filter(|digest| digest.len() == 16);
        if digest.is_some_and(|it| u64::from_str_radix(it, 16).is_ok()) && !text.contains(&name) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
