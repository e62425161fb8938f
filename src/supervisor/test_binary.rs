//! What a test binary becomes before `main`.

use std::ffi::OsString;
use std::path::Path;
use std::{env, process};

use super::STATUS_TROUBLE;
use super::plain_tests::TestBinary;
use super::run::Run;
use super::seal::{Sealing, exit, seal};
use crate::backend::{Given, PreparedBody};
use crate::client;
use crate::secret::Redactor;
use crate::sys::{self, Test};
use crate::wire::{self, Body, Pipe, PortableDoor, Request};

/// Returns only in a process that is sealed, to let libtest run.
pub fn start(test: &'static Test) {
    act_as_stub_if_asked();
    if PortableDoor::inherited().is_some() {
        return run_portable_body();
    }
    if wire::is_under_kernel_guard() {
        return;
    }
    let prepared = env::current_exe()
        .map_err(super::context("cannot find this executable"))
        .and_then(|file| Ok((Run::of_test_binary(&file, Path::new(test.manifest_dir))?, file)));
    let (run, file) = prepared.unwrap_or_else(|error| {
        Pipe::Stderr.write_line(&format!("dry-test: {}", Redactor::new().text(&error)));
        exit(STATUS_TROUBLE)
    });
    #[cfg(target_os = "linux")]
    super::kernel::serve_outer_seal_if_asked(&run);
    let command: Vec<_> = [file.clone().into()].into_iter().chain(arguments()).collect();
    let tests = TestBinary { sealed_command: &command[..1], file: &file, args: &command[1..] };
    seal(run, &Sealing { command: &command, tests: Some(tests), failure_status: |status| status });
}

/// Without the program's name.
fn arguments() -> impl Iterator<Item = OsString> {
    sys::arguments().iter().skip(1).cloned()
}

/// Stub programs are links to the supervisor's executable.
pub(crate) fn act_as_stub_if_asked() {
    if let Some(name) = wire::stub_name() {
        process::exit(client::command::act_as(&name, arguments().collect()));
    }
}

/// Only the process that the supervisor started for a body is given one.
fn run_portable_body() {
    let Ok(mut supervisor) = wire::connect() else { return };
    let body = supervisor
        .send(&Request::TakeBody)
        .and_then(|()| supervisor.receive::<Result<Option<Body>, String>>());
    if let Ok(Ok(Some(body))) = body {
        #[cfg(target_os = "linux")]
        sys::ignore_broken_pipes();
        let given = Given { workspace: env::current_dir().unwrap_or_default(), ..Given::default() };
        PreparedBody::new(body, given).run(&mut supervisor.0);
    }
}
