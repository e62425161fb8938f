//! What `dry-test run` and `dry-test switch` share: their options, and a supervisor to run jobs on.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::Program;
use super::error::{Error, cannot};
use crate::config::syntax::{self, Unusual};
use crate::config::{Project, Spec, Stubs};
use crate::report::json;
use crate::supervisor::{Run, Runner, new_runner};

/// What the attribute's options are to a test.
#[derive(Args)]
pub(super) struct Guarded {
    /// Run in a scratch copy of this folder, not in the current one
    #[arg(long, value_name = "DIR")]
    pub fixture: Option<PathBuf>,
    /// Set a variable; {http}, {smtp}, {workspace} and {database:NAME} expand
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Plant a fake secret, as a variable or a file (~/...), and report where it goes; .env
    /// declares that file's read and places its twin
    #[arg(long, value_name = "NAME", value_parser = decoy)]
    decoy: Vec<String>,
    /// Lead connections to a fresh copy of this [[database]] of dry-test.toml
    #[arg(long, value_name = "NAME")]
    database: Vec<String>,
    /// Take HTTP, mail and program stubs from this TOML file
    #[arg(long, value_name = "FILE")]
    pub stubs: Option<PathBuf>,
    /// End CMD and all it started after this long, such as 30s or 2m
    #[arg(long, value_name = "TIME", value_parser = syntax::time_limit)]
    timeout: Option<Duration>,
    /// List every effect, with all that it wrote or sent
    #[arg(long)]
    pub verbose: bool,
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

/// Every brace but a placeholder's is text.
fn variable(text: &str) -> Result<(String, String), &'static str> {
    let is_named = |(name, _): &(&str, &str)| syntax::variable_name(name, Unusual::Accept).is_ok();
    let (name, value) = text.split_once('=').filter(is_named).ok_or("it is not NAME=value")?;
    Ok((name.to_owned(), syntax::verbatim_but_for(&["http", "smtp", "workspace"], value)))
}

fn decoy(name: &str) -> Result<String, &'static str> {
    syntax::decoy(name, Unusual::Accept).map(|()| name.to_owned()).or(Err(
        "it is neither a variable's name nor '~/path', in quotes so that the shell leaves it",
    ))
}

/// All that a check starts from.
pub(super) struct Prepared<'a> {
    pub runner: Runner,
    pub spec: Spec,
    pub command: Vec<OsString>,
    /// The program, as the user wrote it.
    pub name: &'a str,
}

pub(super) struct Checked {
    pub status: i32,
    pub json: String,
}

impl Guarded {
    /// The JSON file is emptied first and written even after an error, so an old verdict never stays.
    pub fn check(
        &self,
        program: &Program,
        check: impl FnOnce(Prepared) -> Result<Checked, Error>,
    ) -> Result<i32, Error> {
        let Some(path) = &self.json else {
            return self.supervise(program, check).map(|checked| checked.status);
        };
        let mut file = File::create(path).map_err(cannot("write --json", path))?;
        let checked = self.supervise(program, check);
        let text = match &checked {
            Ok(checked) => &checked.json,
            Err(error) => &json::error(&error.to_string()),
        };
        file.write_all(text.as_bytes()).map_err(cannot("write --json", path))?;
        Ok(checked?.status)
    }

    fn supervise(
        &self,
        program: &Program,
        check: impl FnOnce(Prepared) -> Result<Checked, Error>,
    ) -> Result<Checked, Error> {
        let (spec, command) = (self.spec()?, self.command(program)?);
        let run = Run::of_command(&command, Project::of_command)?;
        let checked = run.open().map_err(Error::from).and_then(|()| {
            self.env.iter().for_each(|(name, value)| run.redactor().learn_variable(name, value));
            let name = &run.redactor().text(&program.words[0].to_string_lossy());
            check(Prepared { runner: new_runner(run.clone()), spec, command, name })
        });
        run.close();
        checked
    }

    fn spec(&self) -> Result<Spec, Error> {
        // Its output is a pipe, which Python would otherwise fill in silence.
        let unbuffered = ("PYTHONUNBUFFERED".to_owned(), "1".to_owned());
        let stubs = self.stubs.as_deref().map(Stubs::read).transpose();
        Ok(Spec {
            env: [unbuffered].into_iter().chain(self.env.clone()).collect(),
            decoys: self.decoy.clone(),
            databases: self.database.clone(),
            fixture: self.fixture.clone(),
            timeout: self.timeout,
            stubs: stubs?,
            lists_permitted: self.json.is_some(),
            ..Spec::default()
        })
    }

    /// The program's words, such that they work from the folder that it will run in.
    fn command(&self, program: &Program) -> Result<Vec<OsString>, Error> {
        let mut words = program.words.clone();
        if let Some(fixture) = &self.fixture {
            let fixture = fixture.canonicalize().map_err(cannot("find --fixture", fixture))?;
            if let Some(path) = seen_from_copy(Path::new(&words[0]), &fixture) {
                words[0] = path.into();
                return Ok(words);
            }
        }
        let own_path = self.env.iter().rfind(|(name, _)| name == "PATH");
        own_path.map_or_else(|| program.found(), |(_, path)| program.found_on(path.as_ref()))?;
        Ok(words)
    }
}

/// A relative program is looked for from the current folder, then from the fixture. One inside the
/// fixture runs from the copy, so that it finds the copy when it looks beside itself.
fn seen_from_copy(program: &Path, fixture: &Path) -> Option<PathBuf> {
    let folder = program.parent().filter(|folder| folder.is_relative() && *folder != "")?;
    let folder = [folder.to_owned(), fixture.join(folder)]
        .into_iter()
        .find(|folder| program.file_name().is_some_and(|name| folder.join(name).is_file()))?;
    // The program itself may be a link whose name matters, as a virtual environment's python is.
    let file = folder.canonicalize().ok()?.join(program.file_name()?);
    Some(file.strip_prefix(fixture).map_or(file.clone(), |inner| Path::new(".").join(inner)))
}
