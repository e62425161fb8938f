//! Runs a test binary or a test runner under the seal and the audit.

use std::ffi::OsString;
use std::sync::Arc;

use super::audits::RunAudit;
use super::databases::Databases;
use super::error::Error;
use super::given::Given;
use super::plain_tests::TestBinary;
use super::requests::server_for;
use super::run::Run;
use super::watch::watch;
use super::{STATUS_EFFECTS, STATUS_TROUBLE, refusals, strictness};
use crate::backend::{self, Backends, Enclosure, Launch, Output};
use crate::config::Spec;
use crate::config::paths::real;
use crate::databases::Judge;
use crate::model::{Entry, Job, Kind, Ledger, Observed, Outcome, Relay, Touches};
use crate::protocols::Sinks;
use crate::report::{self, complain, complain_of_lost_output};
// The program's exit handlers are not the supervisor's to run, as it never ran its constructors.
use crate::sys::{self, exit_at_once};
use crate::verdict::{Failure, Verdict};
use crate::wire::{Pipe, streams_are_joined};

/// What the command line of `dry-test seal` asks for.
#[derive(Default)]
pub(crate) struct Terms {
    /// All that the seal lists then fails the run.
    pub is_strict: bool,
    pub variables: Vec<Given>,
}

/// Returns only in the sealed process, which is then to run `command`. It fails unless the process
/// has one thread.
pub(crate) fn seal(run: Arc<Run>, command: &[OsString], tests: &TestBinary) {
    let Some(supervised) = fork(&run, command, Some(tests), &Terms::default()).transpose() else {
        return std::mem::forget(run);
    };
    exit_as(&run, &refusals::name_of(&run, command[0].as_ref(), Some(tests)), supervised)
}

/// Closes the run of the test binary called `name`, and exits as that did unless something was found.
pub(super) fn exit_as(run: &Run, name: &str, supervised: Result<Verdict, Error>) -> ! {
    run.close();
    let verdict = supervised.unwrap_or_else(|error| {
        complain(run.redactor().text(&error.to_string()));
        exit_at_once(STATUS_TROUBLE)
    });
    let is_clean = verdict.is_clean();
    // A list that fails nothing is no news here: nextest has one for each test.
    if !is_clean {
        Pipe::Stderr.write(report::annotation_of_findings("dry-test", name, &verdict).as_bytes());
    }
    if complain_of_lost_output() {
        exit_at_once(if is_clean { STATUS_TROUBLE } else { STATUS_EFFECTS });
    }
    if let Some(Failure::Crashed(signal)) = verdict.failure {
        sys::die_of(signal);
    }
    exit_at_once(match verdict.observed.outcome {
        _ if !is_clean => STATUS_EFFECTS,
        Outcome::Exited(status) => status,
        _ => STATUS_TROUBLE,
    })
}

/// As [`seal`], for a test runner. It returns twice: with `None` in the sealed process, and later in
/// the supervisor, which is to close the run.
#[cfg(feature = "cli")]
pub(crate) fn seal_runner(
    run: &Arc<Run>,
    command: &[OsString],
    terms: &Terms,
) -> Result<Option<Verdict>, Error> {
    fork(run, command, None, terms)
}

fn fork(
    run: &Arc<Run>,
    command: &[OsString],
    tests: Option<&TestBinary>,
    terms: &Terms,
) -> Result<Option<Verdict>, Error> {
    let backends = Backends::for_seal(&run.site.variables, &run.site.folder)?;
    backends.map(|backends| supervise(run, backends, command, tests, terms)).transpose()
}

fn supervise(
    run: &Arc<Run>,
    mut backends: Backends,
    command: &[OsString],
    tests: Option<&TestBinary>,
    terms: &Terms,
) -> Result<Verdict, Error> {
    let only_lists = tests.is_some_and(TestBinary::only_lists);
    let granted = run
        .sealed_grants
        .get_or_init(|| tests.map_or_else(|| run.granted(None), |tests| tests.granted(run)));
    let given = run.values(&terms.variables)?;
    let is_secret = |value: &str| run.redactor().text(value) != value;
    let is_given_a_secret = given.iter().any(|(_, value)| is_secret(&value.to_string_lossy()));
    let variables = &[&run.sealed_variables(granted)?[..], &given].concat();
    let audit = if only_lists { RunAudit::default() } else { RunAudit::begin(run)? };

    let relay = match is_given_a_secret || run.can_hold_secrets(granted) {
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
    let touches = Arc::new(Touches::new(ledger.clone()));
    let launch = Launch {
        is_foreground: true,
        job: &Job { kind: Kind::Seal, entry: Entry::Program(command.to_vec()), relay },
        spec: &Spec::default(),
        site: &run.site,
        enclosure: Enclosure::Seal {
            audited_files: sources.iter().filter_map(|source| source.path().map(real)).collect(),
            audited_servers: sources.iter().flat_map(|source| run.endpoints_of(source)).collect(),
            touches: touches.clone(),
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
        match &portable {
            // It would refuse nothing, and so pass whatever happened.
            Some(reason) if terms.is_strict => {
                return Err(backend::Error::NoStrictSeal(reason.clone()));
            }
            Some(reason) if !only_lists => Pipe::Stderr.write_line(&report::portable_seal(reason)),
            _ => {}
        }
        Ok((watch(processes, &launch)?, portable))
    });
    sinks.finish();
    databases.sqlite.finish(&Judge { ledger: &ledger, allow_write: &Default::default() });
    output.finish();
    let audits = audit.finish(run);
    let (outcome, portable) = ended?;

    let mut effects = launch.ledger.take();
    if terms.is_strict {
        strictness::fail_the_undeclared(run, granted, command, &mut effects);
    }
    strictness::leave_out_reports(run, &mut effects);
    effects.kept.iter_mut().for_each(|effect| run.redactor().effect(effect));
    let observed = Observed { effects, portable, ..Observed::of(outcome) };
    let mut verdict = Verdict::of(&Kind::Seal, None, observed);
    if !only_lists || !verdict.is_clean() {
        refusals::tell(run, command[0].as_ref(), tests, &verdict.observed.effects);
    }
    if verdict.failure.is_some() && !only_lists {
        let is_given = |name: &str| given.iter().any(|(it, _)| it == name);
        refusals::tell_withheld(
            run,
            granted,
            tests,
            &is_given,
            &verdict.observed.effects,
            &touches,
        );
    }
    verdict.observed.audits = audits?;
    Ok(verdict)
}
