//! Takes one guarded job from its scratch area to its verdict.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::{env, fs, io};

use super::audits::TestAudit;
use super::databases::Databases;
use super::error::{Error, context};
use super::kept::keep_if_failed;
use super::run::Run;
use super::session::Session;
use super::setup_command;
use super::variables::Clues;
use super::watch::watch;
use crate::backend::{Backends, Enclosure, Launch, Output, Serve};
use crate::config::{Database, Folder, Spec, Variables, scratch_variables};
use crate::lock;
use crate::model::{Action, Effect, Entry, Job, Kind, Observed, Outcome};
use crate::scratch::{Area, Baseline, remove_tree};
use crate::verdict::Verdict;
use crate::wire::{Printer, Trouble};

type ServerFor = fn(Arc<Run>, Option<Arc<Session>>) -> Serve;

/// Runs jobs one after another, in one scratch area and on one worker.
pub(crate) struct Runner {
    run: Arc<Run>,
    server_for: ServerFor,
    scratch: Option<Scratch>,
    /// For the next job, in place of those that it names.
    given_databases: Option<Databases>,
    is_foreground: bool,
}

/// What is kept from one job to the next.
struct Scratch {
    backends: Backends,
    area: Area,
    baseline: Arc<Mutex<Baseline>>,
    variables: Variables,
    /// The last job's, until the area has been tidied. That can wait until the job has its answer.
    last: Option<Arc<Session>>,
}

impl Scratch {
    fn new(run: &Run) -> io::Result<Self> {
        let backends = Backends::for_area();
        let area = Area::create(run.site.folder.next_area(), &run.site.executable)?;
        let mut variables = scratch_variables(area.folder(Folder::Home), area.folder(Folder::Temp));
        let path = run.environment.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref());
        let mut stubs_first = area.stubs.clone().into_os_string();
        stubs_first.extend([if cfg!(windows) { ";" } else { ":" }.as_ref(), path]);
        variables.push(("PATH".into(), stubs_first));
        variables.extend(run.trust_variables()?);
        let baseline = Arc::new(Mutex::new(Baseline::of_new(&area)?));
        Ok(Self { backends, area, baseline, variables, last: None })
    }

    fn tidy(&mut self) -> io::Result<()> {
        let Some(session) = self.last.take() else { return Ok(()) };
        if session.has_stubs.load(Ordering::Relaxed) {
            self.area.reset_stubs(&session.run.site.executable)?;
        }
        self.area.reset(&mut lock(&self.baseline))
    }
}

impl Runner {
    pub(super) fn new(run: Arc<Run>, server_for: ServerFor) -> Self {
        Self { run, server_for, scratch: None, given_databases: None, is_foreground: false }
    }

    /// For the one job of a whole run, which then gets the signals that are sent to the supervisor.
    pub fn in_foreground(self) -> Self {
        Self { is_foreground: true, ..self }
    }

    /// The error, which is redacted, says why the job could not run or could not be checked.
    pub fn run(&mut self, job: &Job, own: &Spec, printer: Printer) -> Result<Verdict, Trouble> {
        self.tidy();
        let judged = self.run.with_defaults(&job.kind, own).and_then(|spec| {
            let (session, observed) = self.observe(job, &spec, printer)?;
            let mut verdict = judge(&session, &job.kind, &spec, observed);
            if !verdict.passed() {
                verdict.observed.missed = session.missed_in_package(own, &spec);
            }
            if let Some(recording) = session.recording.get() {
                recording.save(
                    &verdict,
                    &session.redactor,
                    &self.run.site.places.project.package,
                )?;
            }
            Ok(verdict)
        });
        judged.map_err(|error| {
            self.discard();
            Trouble::new(self.run.redactor().text(&error.to_string()))
        })
    }

    /// Prepares the area for the next job. Call it early to take that off the next job's time.
    pub fn tidy(&mut self) {
        if self.scratch.as_mut().is_some_and(|scratch| scratch.tidy().is_err()) {
            self.discard();
        }
    }

    /// The run's folder goes at the end in any case.
    fn discard(&mut self) {
        if let Some(scratch) = self.scratch.take() {
            let _ = remove_tree(&scratch.area.root);
        }
    }

    fn observe(
        &mut self,
        job: &Job,
        spec: &Spec,
        printer: Printer,
    ) -> Result<(Arc<Session>, Observed), Error> {
        let run = &self.run;
        let run_setup = |database: &Database, access| {
            let given_databases = Some(Databases::being_set_up(run, database, access)?);
            let mut runner = Self { given_databases, ..Self::new(run.clone(), self.server_for) };
            setup_command::run(database, |job, spec, printer| runner.run(job, spec, printer))
        };
        let databases = match self.given_databases.take() {
            Some(given) => given,
            None => Databases::open(run, spec, &run_setup)?,
        };
        let Scratch { backends, area, baseline, variables, last } = match &mut self.scratch {
            Some(scratch) => scratch,
            none => {
                none.insert(Scratch::new(run).map_err(context("cannot make the scratch area"))?)
            }
        };
        if let Kind::Test { source, .. } = &job.kind {
            run.site.folder.link_source(&run.site.places.project.root, source);
        }
        let session =
            last.insert(Arc::new(Session::new(run, &job.kind, spec, area, baseline, databases)?));
        let folder = match session.runs_in_place {
            true => env::current_dir().map_err(context("cannot find the current folder"))?,
            false => area.folder(Folder::Workspace).to_owned(),
        };
        let audit = TestAudit::begin(run, &job.kind, spec, &session.granted)?;

        if matches!(job.entry, Entry::Program(_)) {
            session.sinks.keep_no_history();
        }
        let output = Output::new(job.relay, session.redactor.clone(), printer);
        let ended = session.prepare(&job.kind, spec).and_then(|changes| {
            let (allow_write, touches) = (session.allow_write.clone(), session.touches.clone());
            let launch = Launch {
                job,
                is_foreground: self.is_foreground,
                spec,
                site: &run.site,
                enclosure: Enclosure::Area { area, folder, allow_write, touches },
                variables,
                changes,
                granted: &session.granted,
                ledger: &session.ledger,
                sinks: &session.sinks,
                output: &output,
                host: &**run,
                twin: &|file| session.twin(file),
                sqlite: &session.databases.sqlite,
                is_unchanged: &|path| lock(baseline).is_unchanged(path),
                serve: (self.server_for)(run.clone(), Some(session.clone())),
            };
            let (processes, portable) = backends.choose(&launch, run.config.guard)?;
            Ok((watch(processes, &launch)?, portable))
        });
        let unmet = session.sinks.finish();
        output.finish();
        let (outcome, portable) = ended?;
        session.databases.finish(&session.judge())?;
        session.compare(&Folder::ALL)?;
        let observed = Observed {
            outcome,
            effects: session.with_declared_reads(session.ledger.take()),
            unmet,
            audits: audit.finish(run)?,
            missed: Default::default(),
            withheld: Vec::new(),
            portable,
            kept: None,
        };
        Ok((session.clone(), observed))
    }
}

/// Reaches the verdict, adds what may explain a failure, and takes the secrets out.
fn judge(session: &Session, kind: &Kind, spec: &Spec, observed: Observed) -> Verdict {
    let mut verdict = Verdict::of(kind, spec.should_panic.as_deref(), observed);
    let (passed, observed) = (verdict.passed(), &mut verdict.observed);
    if verdict.failure.is_some() {
        let text = clues(&session.run, kind, &observed.outcome);
        // What the guard has blocked is the likelier cause.
        let is_blocked = |it: &Effect| !it.permitted && matches!(it.action, Action::Blocked { .. });
        let only_mentioned = observed.effects.kept.iter().any(is_blocked);
        observed.withheld = session.withheld(kind, spec, &Clues { text, only_mentioned });
    }
    if let Kind::Test { name, .. } = kind {
        observed.kept = keep_if_failed(session, name, &observed.effects.kept, passed);
        if passed {
            // Nobody is shown what it was permitted to do.
            observed.effects.kept.clear();
        }
    }
    observed.effects.kept.iter_mut().for_each(|effect| session.redactor.effect(effect));
    verdict
}

/// Text that may mention the variables which a failed job looked for.
fn clues(run: &Run, kind: &Kind, outcome: &Outcome) -> String {
    let mut clues = String::new();
    if let Kind::Test { source, .. } = kind {
        clues.extend(fs::read_to_string(run.site.places.project.root.join(source)));
    }
    if let Outcome::Panicked(message) = outcome {
        clues.extend([" ", message]);
    }
    clues
}
