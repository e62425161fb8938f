//! `dry-test seal`, and what cargo's runner calls.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache};

use super::Program;
use super::error::{Error, cannot};
use crate::config::Project;
use crate::supervisor::{self, Run, STATUS_COMMAND_FAILED, TestBinary};
use crate::wire::is_under_kernel_guard;

pub(super) fn seal(program: &Program) -> Result<i32, Error> {
    let command = program.found()?;
    if !is_under_kernel_guard() {
        supervisor::seal(Run::of_command(command, Project::of_test_runner)?, command, None);
    }
    become_program(command)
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
        supervisor::seal(Run::of_test_binary(&file, &current)?, command, Some(&tests));
    }
    become_program(command)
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

fn become_program(words: &[OsString]) -> Result<i32, Error> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    #[cfg(unix)]
    let status =
        Err::<std::process::ExitStatus, _>(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    let status = command.status();
    status
        .map(|status| status.code().unwrap_or(STATUS_COMMAND_FAILED))
        .map_err(cannot("run", &words[0]))
}
