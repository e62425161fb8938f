//! How `run`, `switch`, `seal` and `audit` end: `--json`, `--junit`, an annotation and a status.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;

use super::Program;
use super::error::{Error, cannot};
use crate::config::paths::real;
use crate::report::{self, Annotation, Checked, Palette, Ruling, json, junit};
use crate::supervisor::{Run, STATUS_COMMAND_FAILED, STATUS_EFFECTS};
use crate::wire::{Pipe, Trouble};

/// What a file says until the end, and so what it says if dry-test is killed.
const UNFINISHED: &str = "dry-test is still running, or was ended before it had a verdict";

#[derive(Args)]
pub(super) struct ReportOptions {
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write the report to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    Junit,
}

impl Format {
    fn cannot_write(self, path: &Path) -> impl FnOnce(io::Error) -> Error {
        cannot(if matches!(self, Self::Json) { "write --json" } else { "write --junit" }, path)
    }
}

struct Destination {
    format: Format,
    path: PathBuf,
    /// A pipe or a device is held open and written once. A file is opened anew each time, since the
    /// program may have removed or replaced it.
    stream: Option<File>,
}

pub(super) struct Reports {
    /// Such as `dry-test run`.
    title: String,
    destinations: Vec<Destination>,
    palette: Palette,
    began: Instant,
}

impl ReportOptions {
    /// The real paths of the files.
    pub fn files(&self) -> Vec<PathBuf> {
        let absolute = self.json.iter().chain(&self.junit).flat_map(std::path::absolute);
        absolute.map(|path| real(&path)).collect()
    }

    /// Call it first: it replaces the last run's verdict, and finds a file that cannot be written.
    pub fn begin(&self, subcommand: &str) -> Result<Reports, Error> {
        let mut reports = Reports {
            title: format!("dry-test {subcommand}"),
            destinations: Vec::new(),
            palette: Palette::uncoloured(),
            began: Instant::now(),
        };
        // Each is tried, so that one bad path does not leave an old verdict in the other.
        let mut fault = None;
        for (format, path) in [(Format::Json, &self.json), (Format::Junit, &self.junit)] {
            if let Some(path) = path {
                fault =
                    fault.or(reports.add(format, path).map_err(format.cannot_write(path)).err());
            }
        }
        match fault {
            Some(error) => Err(reports.give_up(error)),
            None => Ok(reports),
        }
    }
}

impl Reports {
    fn add(&mut self, format: Format, path: &Path) -> io::Result<()> {
        // The file behind `/dev/stdout` holds other output too.
        let is_stream = ["/dev", "/dev/fd", "/proc/self/fd"]
            .iter()
            .any(|it| path.parent() == Some(it.as_ref()))
            || path.metadata().is_ok_and(|file| !file.is_file());
        let stream = is_stream.then(|| File::options().append(true).open(path)).transpose()?;
        if !is_stream {
            if self.destinations.iter().any(|other| real(&other.path) == real(path)) {
                return Err(io::Error::other("--json names the same file"));
            }
            self.write(&File::create(path)?, format, Err(UNFINISHED))?;
        }
        self.destinations.push(Destination { format, path: path.to_owned(), stream });
        Ok(())
    }

    pub fn with_verbose_flag(self, is_given: bool) -> Self {
        Self { palette: self.palette.with_verbose_flag(is_given), ..self }
    }

    /// Gives the exit status.
    pub fn finish(self, checked: Result<Checked, Error>) -> Result<i32, Error> {
        let checked = checked.map_err(|error| self.give_up(error))?;
        Pipe::Stderr.write(checked.annotation(&self.title).as_bytes());
        self.save(Ok(&checked))?;
        Ok(match checked.ruling() {
            Ruling::Passed => 0,
            Ruling::Faulted => STATUS_EFFECTS,
            Ruling::ProgramFailed => STATUS_COMMAND_FAILED,
        })
    }

    fn give_up(&self, error: Error) -> Error {
        let message = report::complaint(&error);
        Pipe::Stderr.write(Annotation::error(&self.title, &message).line().as_bytes());
        self.save(Err(&message)).unwrap_or_else(report::complain);
        error
    }

    fn save(&self, checked: Result<&Checked, &str>) -> Result<(), Error> {
        let save = |Destination { format, path, stream }: &Destination| {
            let written = match stream {
                Some(stream) => self.write(stream, *format, checked),
                None => create_again(path).and_then(|file| self.write(&file, *format, checked)),
            };
            written.map_err(format.cannot_write(path))
        };
        let saved: Vec<_> = self.destinations.iter().map(save).collect();
        saved.into_iter().collect()
    }

    fn write(
        &self,
        file: &File,
        format: Format,
        checked: Result<&Checked, &str>,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(file);
        match (format, checked) {
            (Format::Json, Ok(checked)) => json::write(&mut out, checked)?,
            (Format::Json, Err(message)) => json::write_error(&mut out, message)?,
            (Format::Junit, _) => {
                let cases = match checked {
                    Ok(checked) => junit::cases(checked, self.palette),
                    Err(message) => vec![junit::Case::error(message)],
                };
                junit::write(&mut out, &self.title, &cases, self.began.elapsed())?;
            }
        }
        out.flush()
    }
}

/// A test runner may have cleared the folder of reports.
fn create_again(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path))
}

impl Program {
    /// For a report.
    pub(super) fn name(&self, run: &Run) -> String {
        run.redactor().text(&self.words[0].to_string_lossy())
    }
}

/// Closes the run, and takes the secrets that it knows out of an error.
pub(super) fn closing<T>(run: &Run, ended: Result<T, Error>) -> Result<T, Error> {
    run.close();
    ended.map_err(|error| Trouble::new(run.redactor().text(&error.to_string())).into())
}
