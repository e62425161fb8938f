//! Answers the sealed process's system calls until it ends.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::process::Pid;

use super::host::Surroundings;
use super::pump::pumping;
use crate::backend::linux::fork::{Redirect, SealedProcess, end_children};
use crate::backend::linux::guard::{Guard, Redirector, Scope};
use crate::config::Variables;
use crate::config::paths::real;
use crate::model::Ledger;
use crate::protocols::Sinks;
use crate::supervisor::run::Run;
use crate::supervisor::seal::{Ended, printing, sealed_relay};
use crate::sys;

/// The inner error says why this machine cannot seal.
pub(in crate::supervisor) fn watch_sealed(
    run: &Arc<Run>,
    sealed: Option<SealedProcess>,
    redirect: &Redirect,
    variables: &Variables,
) -> Result<Result<Ended, String>, String> {
    let watched = watch(run, sealed, redirect, variables).map_err(|error| {
        // The audit comes next, and nothing may write behind its back.
        end_children();
        format!("the fork server has died or cannot be reached: {error}")
    })?;
    match (run.fault.get(), watched) {
        (Some(fault), Ok(Ended { status, .. })) if status.code().is_none() => Err(fault.clone()),
        (_, watched) => Ok(watched),
    }
}

fn watch(
    run: &Arc<Run>,
    sealed: Option<SealedProcess>,
    redirect: &Redirect,
    variables: &Variables,
) -> io::Result<Result<Ended, String>> {
    let (keeper, mut sealed) = run.keeper.get().zip(sealed).ok_or(io::ErrorKind::NotConnected)?;
    let ledger = Arc::<Ledger>::default();
    // They answer name lookups, so that a refusal can name its host.
    let sinks = Sinks::new(run.sinks.clone(), Arc::default(), Arc::default(), Arc::default());
    let host = Surroundings { run, sinks: &sinks, session: None };
    let audited = run.config.sources.iter().filter_map(|source| source.path().map(real)).collect();
    let rules =
        host.rules(run.sealed_grants.get().cloned().unwrap_or_default(), Scope::Sealed { audited });

    let (listener, pid) = match sealed.listener()? {
        Ok(confined) => confined,
        Err(reason) => return Ok(Err(reason)),
    };
    let mut redirector = Redirector::default();
    let mut guard = Guard::new(
        &listener,
        &mut redirector,
        keeper.pid,
        rules,
        &host,
        (ledger.clone(), Arc::default()),
    );
    if sys::registered().next().is_some() {
        guard.set_test_process(pid);
    }
    let relay = sealed_relay(run);
    let mut pipes = redirect.decide(relay)?;
    sys::forward_signals_to(Pid::from_raw(pid));
    sealed.release(variables)?;
    let mut until_it_ends = || {
        while guard.step([Some(keeper.as_fd())], None)? == [false] {}
        sys::forward_signals_to(None);
        io::Result::Ok(())
    };
    match relay {
        Some(relay) => printing(run, relay, |output| {
            pumping(&mut pipes, output, |pump| pump.start().and_then(|()| until_it_ends()))
        })?,
        None => until_it_ends()?,
    }
    guard.catch_up();
    guard.list_real_changes();
    Ok(Ok(Ended { status: keeper.sealed_status()?, refusals: ledger.take() }))
}
