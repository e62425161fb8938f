//! `dry-test seal`, and what cargo's runner calls.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use clap::Args;
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache};

use super::error::{Error, cannot};
use super::reports::{ReportOptions, closing};
use super::{Program, variables};
use crate::config::{Project, Variables};
use crate::report::{Checked, Found};
use crate::supervisor::{self, Given, Run, STATUS_COMMAND_FAILED, Terms, TestBinary};
use crate::sys;
use crate::verdict::{Failure, Verdict};
use crate::wire::is_under_kernel_guard;

#[derive(Args)]
pub(super) struct Arguments {
    /// Fail the run for all that the seal lists: a refusal, a changed real file, or a write to a
    /// real SQLite file
    #[arg(long)]
    strict: bool,
    /// Set a variable; a name alone passes its real value on, even a secret
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variables::given)]
    env: Vec<Given>,
    #[command(flatten)]
    reports: ReportOptions,
    #[command(flatten)]
    program: Program,
}

/// Which process has returned.
enum Side {
    Supervisor(Box<Checked>),
    /// It is to set these variables, and become the program.
    Sealed(Variables),
}

pub(super) fn seal(arguments: &Arguments) -> Result<i32, Error> {
    let reports = arguments.reports.begin("seal")?;
    let checked = match arguments.supervise() {
        Ok(Side::Sealed(variables)) => return become_program(&arguments.program.words, variables),
        Ok(Side::Supervisor(checked)) => *checked,
        Err(error) => return reports.finish(Err(error)),
    };
    let signal = match checked.found {
        Found::Seal { verdict: Verdict { failure: Some(Failure::Crashed(it)), .. }, .. } => {
            Some(it)
        }
        _ => None,
    };
    let status = reports.finish(Ok(checked))?;
    if let Some(signal) = signal {
        sys::die_of(signal);
    }
    Ok(status)
}

impl Arguments {
    fn supervise(&self) -> Result<Side, Error> {
        let Self { strict, env, reports, program } = self;
        variables::find(program, env)?;
        if is_under_kernel_guard() {
            return self.inside_guard().map(Side::Sealed);
        }
        let run = Run::of_command(&program.words, Project::of_test_runner)?;
        run.reports.get_or_init(|| reports.files());
        let terms = Terms { is_strict: *strict, variables: env.clone() };
        let Some(ended) = supervisor::seal_runner(&run, &program.words, &terms).transpose() else {
            std::mem::forget(run);
            return Ok(Side::Sealed(Variables::new()));
        };
        let found =
            Found::Seal { verdict: closing(&run, ended.map_err(Error::from))?, is_strict: *strict };
        Ok(Side::Supervisor(Box::new(Checked { program: program.name(&run), found })))
    }

    /// The outer supervisor seals the program, and this process would learn nothing from it.
    fn inside_guard(&self) -> Result<Variables, Error> {
        if self.strict {
            return Err(Error::InsideGuard("--strict"));
        } else if !self.reports.files().is_empty() {
            return Err(Error::InsideGuard("--json or --junit"));
        } else if self.env.is_empty() {
            return Ok(Variables::new());
        }
        let run = Run::of_command(&self.program.words, Project::of_test_runner)?;
        closing(&run, run.values(&self.env).map_err(Error::from))
    }
}

pub(super) fn seal_test_binary(program: &Program) -> Result<i32, Error> {
    let command = program.found()?;
    let file = Path::new(&command[0]).canonicalize().map_err(cannot("find", &command[0]))?;
    if !is_under_kernel_guard() && !supervises_itself(&file) {
        let (own, current) = (env::current_exe()?, env::current_dir()?);
        let sealed_command =
            [own.into(), "seal-test-binary".into(), "--".into(), command[0].clone()];
        let tests =
            TestBinary { sealed_command: &sealed_command, file: &file, args: &command[1..] };
        supervisor::seal(Run::of_test_binary(&file, &current)?, command, &tests);
    }
    become_program(command, Variables::new())
}

/// Whether the binary holds a `#[dry_test]` or `seal!()`, of any version. It reads the headers alone.
fn supervises_itself(binary: &Path) -> bool {
    let Ok(file) = File::open(binary).map(ReadCache::new) else { return false };
    let count = count_entries::<FileHeader64<Endianness>>(&file)
        .or_else(|| count_entries::<FileHeader32<Endianness>>(&file));
    // The first entry is the crate's own placeholder.
    count.is_some_and(|count| count > 1)
}

/// Not through `object::File`, which would load the symbol table.
fn count_entries<Elf: FileHeader>(file: &ReadCache<File>) -> Option<u64> {
    let header = Elf::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, file).ok()?;
    let (_, entries) = sections.section_by_name(endian, b"dry_test_entries")?;
    Some(entries.sh_size(endian).into() / size_of::<Elf::Word>() as u64)
}

fn become_program(words: &[OsString], variables: Variables) -> Result<i32, Error> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables);
    #[cfg(unix)]
    let status =
        Err::<std::process::ExitStatus, _>(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    let status = command.status();
    status
        .map(|status| status.code().unwrap_or(STATUS_COMMAND_FAILED))
        .map_err(cannot("run", &words[0]))
}
