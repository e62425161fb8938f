//! Runs a test binary or a test runner under the seal and the audit.

use std::ffi::OsString;
use std::sync::Arc;

use super::audits::RunAudit;
use super::databases::Databases;
use super::error::Error;
use super::plain_tests::TestBinary;
use super::requests::server_for;
use super::run::Run;
use super::watch::watch;
use super::{STATUS_COMMAND_FAILED, STATUS_EFFECTS, STATUS_TROUBLE, refusals};
use crate::backend::{Backends, Enclosure, Launch, Output};
use crate::config::Spec;
use crate::config::paths::real;
use crate::databases::Judge;
use crate::model::{Entry, Job, Kind, Ledger, Outcome, Relay};
use crate::protocols::Sinks;
use crate::report::{self, complain, complain_of_lost_output};
// The program's exit handlers are not the supervisor's to run, as it never ran its constructors.
use crate::sys::{self, exit_at_once};
use crate::wire::{Pipe, streams_are_joined};

/// Returns only in the sealed process, which is then to run `command`. That is a test runner, unless
/// `tests` describes it. It fails unless the process has one thread.
pub(crate) fn seal(run: Arc<Run>, command: &[OsString], tests: Option<&TestBinary>) {
    let supervised = match Backends::for_seal(&run.site.variables, &run.site.folder) {
        Ok(Some(backends)) => supervise(&run, backends, command, tests),
        Ok(None) => return std::mem::forget(run),
        Err(error) => Err(error.into()),
    };
    run.close();
    let (outcome, is_clean) = supervised.unwrap_or_else(|error| {
        complain(run.redactor().text(&error.to_string()));
        exit_at_once(STATUS_TROUBLE)
    });
    if complain_of_lost_output() {
        exit_at_once(if is_clean { STATUS_TROUBLE } else { STATUS_EFFECTS });
    }
    if let Outcome::Signalled(signal) = outcome {
        sys::die_of(signal);
    }
    exit_at_once(match (outcome, tests) {
        _ if !is_clean => STATUS_EFFECTS,
        (Outcome::Exited(0), _) => 0,
        (_, None) => STATUS_COMMAND_FAILED,
        (Outcome::Exited(status), Some(_)) => status,
        (_, Some(_)) => STATUS_TROUBLE,
    })
}

/// Gives the program's outcome, and whether the seal and the audit found nothing that fails the run.
fn supervise(
    run: &Arc<Run>,
    mut backends: Backends,
    command: &[OsString],
    tests: Option<&TestBinary>,
) -> Result<(Outcome, bool), Error> {
    let only_lists = tests.is_some_and(TestBinary::only_lists);
    let granted = run
        .sealed_grants
        .get_or_init(|| tests.map_or_else(|| run.granted(None), |tests| tests.granted(run)));
    let variables = run.sealed_variables(granted)?;
    let audit = if only_lists { RunAudit::default() } else { RunAudit::begin(run)? };

    let relay = match run.can_hold_secrets(granted) {
        true => Relay::Data { joined: streams_are_joined() },
        false => Relay::Direct,
    };
    let output = Output::new(relay, run.redactor().clone(), Pipe::printer());
    let sources = &run.config.sources;
    // The sinks answer name lookups, so that a refusal can name its host, and serve `query`.
    let ledger = Arc::<Ledger>::default();
    let databases = Databases::none(run);
    let routes = if only_lists { Vec::new() } else { databases.routes(run, granted)? };
    let for_sinks = if routes.is_empty() { Arc::default() } else { ledger.clone() };
    let sinks = Sinks::new(run.sinks.clone(), for_sinks, Arc::default(), Arc::default());
    sinks.open_databases(routes);
    let launch = Launch {
        job: &Job { kind: Kind::Seal, entry: Entry::Program(command.to_vec()), relay },
        spec: &Spec::default(),
        site: &run.site,
        enclosure: Enclosure::Seal {
            audited_files: sources.iter().filter_map(|source| source.path().map(real)).collect(),
            audited_servers: sources.iter().flat_map(|source| run.endpoints_of(source)).collect(),
        },
        variables,
        changes: Vec::new(),
        granted,
        ledger: &ledger,
        sinks: &sinks,
        output: &output,
        host: &**run,
        twin: &|file| run.twin(file, granted, &Default::default()),
        sqlite: &databases.sqlite,
        is_unchanged: &|_| false,
        serve: server_for(run.clone(), None),
    };
    let ended = backends.choose(&launch, run.config.guard).and_then(|(processes, portable)| {
        if let Some(reason) = portable.filter(|_| !only_lists) {
            Pipe::Stderr.write_line(&report::portable_seal(&reason));
        }
        watch(processes, &launch)
    });
    sinks.finish();
    databases.sqlite.finish(&Judge { ledger: &ledger, allow_write: &Default::default() });
    output.finish();
    let is_unchanged = audit.finish(run);
    let outcome = ended?;

    let mut refused = launch.ledger.take();
    refused.kept.iter_mut().for_each(|effect| run.redactor().effect(effect));
    let is_clean = refused.dropped == 0 && refused.kept.iter().all(|effect| effect.permitted);
    if !only_lists || !is_clean {
        refusals::tell(run, command[0].as_ref(), tests, &refused);
    }
    if outcome != Outcome::Exited(0) && !only_lists {
        refusals::tell_withheld(run, granted);
    }
    Ok((outcome, is_unchanged? && is_clean))
}
