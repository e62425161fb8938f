//! What `dry-test run` and `dry-test switch` share: their options, and a supervisor to run jobs on.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::error::{Error, cannot};
use super::reports::{ReportOptions, closing};
use super::{Program, variables};
use crate::config::syntax::{self, Unusual};
use crate::config::{AllowWrite, Folder, Project, Spec, Stubs};
use crate::report::{Checked, Found};
use crate::supervisor::{Given, Run, Runner, new_runner};

/// What the attribute's options are to a test.
#[derive(Args)]
pub(super) struct Guarded {
    /// Run in a scratch copy of this folder, not in the current one
    #[arg(long, value_name = "DIR")]
    fixture: Option<PathBuf>,
    /// Run in a scratch folder that has a copy of this file or folder, at the same relative path
    #[arg(long, value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Set a variable, in which {http}, {smtp}, {workspace} and {database:NAME} expand; a name alone
    /// passes its real value on, even a secret
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variables::given)]
    env: Vec<Given>,
    /// Permit changes in the copy, in the scratch home (~/...) or temp folder ($TMPDIR/...), or
    /// in a database (NAME:TABLE)
    #[arg(long, value_name = "GLOB")]
    allow_write: Vec<String>,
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
    #[command(flatten)]
    reports: ReportOptions,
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

impl Guarded {
    /// Gives the exit status.
    pub fn check(
        &self,
        subcommand: &str,
        program: &Program,
        check: impl FnOnce(Prepared) -> Result<Found, Error>,
    ) -> Result<i32, Error> {
        let reports = self.reports.begin(subcommand)?.with_verbose_flag(self.verbose);
        reports.finish(self.supervise(program, check))
    }

    fn supervise(
        &self,
        program: &Program,
        check: impl FnOnce(Prepared) -> Result<Found, Error>,
    ) -> Result<Checked, Error> {
        let (mut spec, command) = (self.spec()?, self.command(program)?);
        let run = Run::of_command(&command, Project::of_command)?;
        run.reports.get_or_init(|| self.reports.files());
        let checked = run.open().map_err(Error::from).and_then(|()| {
            spec.env.extend(run.templates(&self.env)?);
            let program = program.name(&run);
            let runner = new_runner(run.clone());
            Ok(Checked {
                found: check(Prepared { runner, spec, command, name: &program })?,
                program,
            })
        });
        closing(&run, checked)
    }

    fn spec(&self) -> Result<Spec, Error> {
        // Its output is a pipe, which Python would otherwise fill in silence.
        let unbuffered = ("PYTHONUNBUFFERED".to_owned(), "1".to_owned());
        let stubs = self.stubs.as_deref().map(Stubs::read).transpose();
        Ok(Spec {
            env: vec![unbuffered],
            allow_write: self.checked_allow_write()?,
            decoys: self.decoy.clone(),
            databases: self.database.clone(),
            fixture: self.fixture.clone(),
            files: self.files.clone(),
            timeout: self.timeout,
            stubs: stubs?,
            lists_permitted: self.reports.json.is_some(),
            ..Spec::default()
        })
    }

    fn checked_allow_write(&self) -> Result<Vec<String>, Error> {
        AllowWrite::new(&self.allow_write)?;
        let is_in_workspace = |glob: &&String| {
            !glob.contains(':') && matches!(Folder::split(glob), Ok((Folder::Workspace, _)))
        };
        let runs_in_place = self.fixture.is_none() && self.files.is_empty();
        match (self.allow_write.iter().find(is_in_workspace), runs_in_place) {
            (Some(glob), true) => Err(Error::WriteInPlace(glob.clone())),
            _ => Ok(self.allow_write.clone()),
        }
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
        // A relative program runs from the copy only if it is among the files.
        let own = Path::new(&words[0]);
        if !self.files.is_empty() && own.parent().is_some_and(|folder| folder != "") {
            let own = path::absolute(own).map_err(cannot("find", own))?;
            if !self.files.iter().flat_map(path::absolute).any(|it| own.starts_with(it)) {
                words[0] = own.into();
            }
        }
        variables::find(program, &self.env).map(|()| words)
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
