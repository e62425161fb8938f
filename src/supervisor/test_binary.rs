//! What a test binary becomes before `main`.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::{env, process};

use super::error::{Error, context};
use super::plain_tests::TestBinary;
use super::requests::server_for;
use super::run::Run;
use super::seal::seal;
use super::{STATUS_TROUBLE, only_test, refusals};
use crate::model::Actor;
use crate::sys::{self, Main, Test};
use crate::wire::{self, PortableDoor};
use crate::{backend, client, report};

/// Returns only in a process that is sealed, to let libtest run.
pub fn start(test: &'static Test) {
    act_as_stub_if_asked();
    if let Some(door) = PortableDoor::inherited() {
        backend::run_body_if_given(&door).unwrap_or_else(|error| give_up(error));
    } else if !wire::is_under_kernel_guard() {
        supervise(test).unwrap_or_else(|error| give_up(error));
    }
}

fn give_up(error: impl Display) -> ! {
    report::complain(error);
    sys::exit_at_once(STATUS_TROUBLE)
}

fn supervise(test: &Test) -> Result<(), Error> {
    let file = env::current_exe().map_err(context("cannot find this executable"))?;
    let outer = backend::outer_connection()?;
    let run = Run::of_test_binary(&file, Path::new(test.manifest_dir))?;
    if let Some(connection) = outer {
        serve_outer_seal(&run, connection)?;
        sys::exit_at_once(0);
    }
    let command: Vec<_> = [file.clone().into()].into_iter().chain(arguments()).collect();
    let tests = TestBinary { sealed_command: &command[..1], file: &file, args: &command[1..] };
    if let Some(main) = Main::OF_LIBTEST.filter(|_| only_test::is_asked_for(&run, &tests)) {
        let name = refusals::name_of(&run, &file, Some(&tests));
        only_test::run(run, name, main);
    }
    seal(run, &command, &tests);
    Ok(())
}

/// Runs the guarded tests of a process that is inside another program's seal.
fn serve_outer_seal(run: &Arc<Run>, connection: wire::Channel) -> Result<(), Error> {
    run.sealed_grants.get_or_init(|| run.granted(None));
    let serve = server_for(run.clone(), None);
    let served = run.open().map(|()| serve(connection, Actor::default()));
    run.close();
    served
}

/// Without the program's name.
fn arguments() -> impl Iterator<Item = OsString> {
    sys::arguments().iter().skip(1).cloned()
}

/// Stub programs are links to the supervisor's executable, and a private server begins as it too.
pub(crate) fn act_as_stub_if_asked() {
    #[cfg(feature = "__servers")]
    backend::act_as_warden_if_asked();
    if let Some(name) = wire::stub_name() {
        process::exit(client::command::act_as(&name, arguments().collect()));
    }
}
