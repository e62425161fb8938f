//! The `dry-test` command: arguments and printing.

mod audit;
mod blocks;
mod completions;
mod doctor;
mod error;
mod guarded;
mod init;
mod reports;
mod run;
mod seal;
mod switch;
mod variables;
mod workspace;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser};

use self::error::Error;
use crate::report::{complain, complain_of_lost_output};
use crate::supervisor::{self, STATUS_EFFECTS, STATUS_TROUBLE};
use crate::wire::Pipe;

/// Prove that a program had no side effects.
#[derive(Parser)]
#[command(
    name = "dry-test",
    version,
    after_help = "Exit status: 0 clean; 1 effects or changes found, or a broken switch; 2 bad usage, \
                  bad configuration, no guard, or an audit that could not read; 3 no effects, but CMD itself failed."
)]
enum Cli {
    /// Run a program under the guard, and report what it did or tried
    Run(run::Arguments),
    /// Run a test runner without credentials, the real home or other machines, and audit around it
    Seal(seal::Arguments),
    /// Run a program under every value of its dry-run switch, and tabulate which go live
    Switch(switch::Arguments),
    /// Run a program unguarded, between two snapshots of every audited source
    Audit(audit::Arguments),
    /// Write a dry-test.toml, and in a cargo workspace seal every test binary and doctest
    Init,
    /// List what is denied and what is granted here: names, never values
    Blocks,
    /// Try each guard against a decoy, and say what holds on this machine
    Doctor,
    /// Print the script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
    /// Make one of the doctor's attempts
    #[command(hide = true)]
    Probe(doctor::ProbeArguments),
    /// Run one of cargo's test binaries under the seal
    #[command(hide = true, disable_help_flag = true)]
    SealTestBinary(Program),
}

#[derive(Args)]
struct Program {
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

impl Program {
    /// Checked first, so that a typo is bad usage and not a command that failed.
    fn found(&self) -> Result<&[OsString], Error> {
        self.found_on(&env::var_os("PATH").unwrap_or_default())
    }

    fn found_on(&self, search_path: &OsStr) -> Result<&[OsString], Error> {
        let program = Path::new(&self.words[0]);
        let exists =
            |path: &Path| path.is_file() || (cfg!(windows) && path.with_extension("exe").is_file());
        let is_found = match program.components().count() {
            1 => env::split_paths(search_path).any(|folder| exists(&folder.join(program))),
            _ => exists(program),
        };
        if is_found { Ok(&self.words) } else { Err(Error::NoProgram(program.into())) }
    }
}

/// Unlike `print!`, it does not panic when the reader has gone, as `head` does.
fn print(text: &str) {
    Pipe::Stdout.write(text.as_bytes());
}

/// The command's `main`.
pub fn command_line() -> ExitCode {
    supervisor::act_as_stub_if_asked();
    let status = dispatch().unwrap_or_else(|error| {
        complain(error);
        STATUS_TROUBLE
    });
    let is_trouble = complain_of_lost_output() && status != STATUS_EFFECTS;
    ExitCode::from(if is_trouble { STATUS_TROUBLE } else { status } as u8)
}

/// Prints the help, the version or a usage error. clap's own printing ignores a failure to write.
fn print_usage(usage: clap::Error) -> Result<i32, Error> {
    match usage.print().and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::Print(error)),
        _ => Ok(usage.exit_code()),
    }
}

fn dispatch() -> Result<i32, Box<dyn std::error::Error>> {
    Ok(match Cli::try_parse() {
        Err(usage) => print_usage(usage)?,
        Ok(Cli::Run(arguments)) => run::run(&arguments)?,
        Ok(Cli::Seal(arguments)) => seal::seal(&arguments)?,
        Ok(Cli::Audit(arguments)) => audit::audit(&arguments)?,
        Ok(Cli::Switch(arguments)) => switch::switch(arguments)?,
        Ok(Cli::Init) => init::init()?,
        Ok(Cli::Blocks) => blocks::blocks()?,
        Ok(Cli::Doctor) => doctor::doctor()?,
        Ok(Cli::Completions { shell }) => completions::completions(shell, &Cli::command()),
        Ok(Cli::Probe(arguments)) => doctor::probe(&arguments)?,
        Ok(Cli::SealTestBinary(program)) => seal::seal_test_binary(&program)?,
    })
}
