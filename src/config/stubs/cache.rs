//! The stubs files that a run's jobs name. Many tests share one, so it is read and parsed once.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;
use std::{fs, io};

use super::{Stubs, StubsError};
use crate::config::recordings::{Recordings, Section};
use crate::lock;

#[derive(Default)]
pub(crate) struct StubsFiles(Mutex<Vec<Arc<StubsFile>>>);

pub(crate) struct StubsFile {
    path: PathBuf,
    /// Its length and time of change. Recording a test changes it during the run.
    version: Option<(u64, SystemTime)>,
    recordings: Recordings,
    /// The rules of each section, once a job has needed them.
    parsed: Vec<OnceLock<Stubs>>,
}

impl StubsFiles {
    pub fn open(&self, path: &Path, may_be_missing: bool) -> io::Result<Arc<StubsFile>> {
        let version = fs::metadata(path).and_then(|it| Ok((it.len(), it.modified()?))).ok();
        let mut files = lock(&self.0);
        files.retain(|file| file.path != path || (version.is_some() && file.version == version));
        if let Some(file) = files.iter().find(|file| file.path == path) {
            return Ok(file.clone());
        }
        let recordings = Recordings::read(path, may_be_missing)?;
        let parsed = vec![OnceLock::new(); recordings.sections().len()];
        let file = Arc::new(StubsFile { path: path.into(), version, recordings, parsed });
        files.push(file.clone());
        Ok(file)
    }
}

impl StubsFile {
    /// The rules that were written by hand, and the recording that `replayer` is to get. A test
    /// that was never recorded shares the recordings of all others.
    pub fn stubs(&self, replayer: Option<&str>) -> Result<Stubs, StubsError> {
        let shares = replayer.is_some_and(|owner| !self.recordings.has_one_for(owner));
        let mut stubs = Stubs::default();
        for (section, parsed) in self.recordings.sections().iter().zip(&self.parsed) {
            if shares || section.owner.is_none() || section.owner.as_deref() == replayer {
                stubs.extend(self.parse_once(section, parsed)?.clone());
            }
        }
        Ok(stubs)
    }

    fn parse_once<'a>(
        &self,
        section: &Section,
        parsed: &'a OnceLock<Stubs>,
    ) -> Result<&'a Stubs, StubsError> {
        if let Some(stubs) = parsed.get() {
            return Ok(stubs);
        }
        let text = self.recordings.text_of(section);
        let stubs = Stubs::parse_from_line(&self.path, text, section.first_line)?;
        Ok(parsed.get_or_init(|| stubs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(path: &str) -> String {
        format!("[[http]]\nstub = 'GET /{path}'\n")
    }

    fn places(files: &StubsFiles, file: &Path, replayer: Option<&str>) -> Vec<String> {
        let stubs = files.open(file, false).unwrap().stubs(replayer).unwrap();
        let rules = stubs.http.iter();
        rules
            .map(|it| format!("{} {}", it.title, it.declared_at.rsplit(':').next().unwrap()))
            .collect()
    }

    #[test]
    fn each_job_gets_its_sections_with_their_lines_from_the_file_as_it_is_now() {
        let (folder, files) = (tempfile::tempdir().unwrap(), StubsFiles::default());
        let file = &folder.path().join("stubs.toml");
        let record = |owner: &str| {
            let text = Recordings::read(file, false).unwrap().with(owner, &rule(owner));
            fs::write(file, text.replace('\n', "\r\n")).unwrap();
        };
        fs::write(file, format!("\u{feff}{}", rule("own").trim_end())).unwrap();
        record("b");
        assert_eq!(places(&files, file, Some("a")), ["GET /own 1", "GET /b 5"]);
        record("a");
        assert_eq!(places(&files, file, Some("a")), ["GET /own 1", "GET /a 5"]);
        assert_eq!(places(&files, file, Some("b")), ["GET /own 1", "GET /b 11"]);
        assert_eq!(places(&files, file, Some("c")), ["GET /own 1", "GET /a 5", "GET /b 11"]);
        assert_eq!(places(&files, file, None), ["GET /own 1"]);

        fs::write(file, fs::read_to_string(file).unwrap() + "[[htp]]").unwrap();
        let error = files.open(file, false).unwrap().stubs(None).unwrap_err().to_string();
        assert!(error.contains("stubs.toml:15: unknown field `htp`"), "{error}");
        fs::remove_file(file).unwrap();
        assert!(files.open(file, true).is_ok() && files.open(file, false).is_err());
    }
}
