//! Runs a test binary or a test runner under the seal and the audit.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::sync::Arc;

use super::audits::RunAudit;
use super::output::Output;
use super::plain_tests::TestBinary;
use super::run::Run;
use super::{STATUS_EFFECTS, STATUS_TROUBLE, portable};
#[cfg(target_os = "linux")]
use crate::backend::linux::fork::{Redirect, SealedProcess};
use crate::config::Variables;
use crate::model::Entries;
use crate::report;
use crate::wire::{Pipe, Relay, report_lost_output};

pub(crate) struct Sealing<'a> {
    /// What the portable seal starts.
    pub command: &'a [OsString],
    pub tests: Option<TestBinary<'a>>,
    /// Turns the program's own failing status into this process's.
    pub failure_status: fn(i32) -> i32,
}

/// What became of the sealed process.
pub(super) struct Ended {
    pub status: ExitStatus,
    pub refusals: Entries,
}

/// Returns only in the sealed process, which is then to run the program. Call it while the process
/// has one thread.
pub(crate) fn seal(run: Arc<Run>, sealing: &Sealing) {
    #[cfg(target_os = "linux")]
    let started = match fork_sealed(&run) {
        Ok(None) => return std::mem::forget(run),
        Ok(Some(started)) => Ok(started),
        Err(error) => Err(error),
    };
    #[cfg(not(target_os = "linux"))]
    let started = Ok(());

    let supervised = started.and_then(|_sealed| {
        supervise(&run, sealing, |variables| {
            #[cfg(target_os = "linux")]
            let by_kernel = super::kernel::watch_sealed(&run, _sealed.0, &_sealed.1, &variables)?;
            #[cfg(not(target_os = "linux"))]
            let by_kernel = Err(portable::NO_KERNEL_GUARD.to_owned());
            by_kernel.or_else(|reason| {
                if !sealing.tests.as_ref().is_some_and(TestBinary::only_lists) {
                    Pipe::Stderr.write_line(&report::portable_seal(&reason));
                }
                portable::run_sealed(&run, sealing.command, variables)
            })
        })
    });
    run.close();
    let (status, is_clean) = supervised.unwrap_or_else(|error| {
        Pipe::Stderr.write_line(&format!("dry-test: {}", run.redactor().text(&error)));
        exit(STATUS_TROUBLE)
    });
    if report_lost_output() {
        exit(if is_clean { STATUS_TROUBLE } else { STATUS_EFFECTS });
    }
    #[cfg(target_os = "linux")]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        crate::sys::die_of(signal);
    }
    exit(match status.code() {
        _ if !is_clean => STATUS_EFFECTS,
        Some(0) => 0,
        code => (sealing.failure_status)(code.unwrap_or(STATUS_TROUBLE)),
    })
}

/// Gives `None` in the sealed process.
#[cfg(target_os = "linux")]
fn fork_sealed(run: &Run) -> Result<Option<(Option<SealedProcess>, Redirect)>, String> {
    let redirect = Redirect::new().map_err(super::context("cannot start the fork server"))?;
    let Some(sealed) = super::kernel::start_keeper(run, true)? else {
        if let Err(error) = redirect.follow() {
            Pipe::Stderr.write_line(&format!("dry-test: cannot redirect the output: {error}"));
            exit(STATUS_TROUBLE);
        }
        return Ok(None);
    };
    Ok(Some((sealed, redirect)))
}

/// Only a process that can hold a secret has its output relayed. Any other keeps its terminal.
pub(super) fn sealed_relay(run: &Run) -> Option<Relay> {
    run.sealed_grants
        .get()
        .is_some_and(|granted| run.can_hold_secrets(granted))
        .then(Relay::for_program)
}

/// Runs `watch` with an output that leads to this process's own streams.
pub(super) fn printing<T>(run: &Run, relay: Relay, watch: impl FnOnce(&mut Output) -> T) -> T {
    let mut print = |pipe: Pipe, bytes: Vec<u8>| pipe.write(&bytes);
    let mut output = Output::new(relay, run.redactor().clone(), &mut print);
    let watched = watch(&mut output);
    output.finish();
    watched
}

/// The program's exit handlers are not the supervisor's to run, as it never ran its constructors.
pub(super) fn exit(status: i32) -> ! {
    #[cfg(target_os = "linux")]
    crate::sys::exit_at_once(status);
    #[cfg(not(target_os = "linux"))]
    std::process::exit(status)
}

/// Gives the program's status, and whether the seal and the audit found nothing that fails the run.
fn supervise(
    run: &Run,
    sealing: &Sealing,
    watch: impl FnOnce(Variables) -> Result<Ended, String>,
) -> Result<(ExitStatus, bool), String> {
    let only_lists = sealing.tests.as_ref().is_some_and(TestBinary::only_lists);
    let granted = run.sealed_grants.get_or_init(|| {
        sealing.tests.as_ref().map_or_else(|| run.granted(None), |tests| tests.granted(run))
    });
    let variables = run.sealed_variables(granted)?;
    let audit = if only_lists { RunAudit::default() } else { RunAudit::begin(run)? };

    let ended = watch(variables);
    let is_unchanged = audit.finish(run);
    let Ended { status, mut refusals } = ended?;
    refusals.kept.iter_mut().for_each(|effect| run.redactor().effect(effect));
    let is_clean = refusals.dropped == 0 && refusals.kept.iter().all(|effect| effect.permitted);
    if !only_lists || !is_clean {
        super::refusals::tell(run, sealing, &refusals);
    }
    if !status.success() && !only_lists {
        super::refusals::tell_withheld(run, granted);
    }
    Ok((status, is_unchanged? && is_clean))
}
