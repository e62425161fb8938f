//! Runs one guarded job from start to finish.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::{env, fs, io};

use super::audits::TestAudit;
use super::kept::keep_if_failed;
use super::output::{Output, Sink};
use super::run::Run;
use super::session::Session;
use super::{context, lock, portable};
use crate::config::{CONFIG_FILE, Folder, GuardChoice, Variables, scratch_variables};
use crate::model::{Observed, Outcome};
use crate::scratch::{Area, Baseline, remove_tree};
use crate::verdict::Verdict;
use crate::wire::{Entry, Job};

/// How a job is to be started, by either guard.
pub(super) struct Launch<'a> {
    pub job: &'a Job,
    pub folder: PathBuf,
    /// The same for every job in this area.
    pub area_variables: &'a Variables,
    pub variables: Vec<(OsString, Option<OsString>)>,
}

/// Runs jobs one after another, in one scratch area and on one worker.
pub(crate) struct Runner {
    run: Arc<Run>,
    bench: Option<Bench>,
    #[cfg(target_os = "linux")]
    kernel: super::kernel::Slot,
}

struct Bench {
    area: Area,
    baseline: Arc<Mutex<Baseline>>,
    variables: Variables,
    /// The last job added stub programs.
    has_stubs: bool,
    is_tidy: bool,
    /// The last job's. Dropping it can wait until that job has its answer.
    session: Option<Arc<Session>>,
}

impl Bench {
    fn new(run: &Run) -> io::Result<Self> {
        let area = Area::create(run.folder.next_area(), &run.executable)?;
        let mut variables = scratch_variables(area.folder(Folder::Home), area.folder(Folder::Temp));
        let path = run.environment.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref());
        let mut stubs_first = area.stubs.clone().into_os_string();
        stubs_first.extend([if cfg!(windows) { ";" } else { ":" }.as_ref(), path]);
        variables.push(("PATH".into(), stubs_first));
        variables.extend(run.trust_variables()?);
        Ok(Self {
            baseline: Arc::new(Mutex::new(Baseline::of_new(&area)?)),
            area,
            variables,
            has_stubs: false,
            is_tidy: true,
            session: None,
        })
    }
}

impl Runner {
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            run,
            bench: None,
            #[cfg(target_os = "linux")]
            kernel: Default::default(),
        }
    }

    /// An error says why the job could not run, or could not be checked.
    pub fn run(&mut self, job: &Job, sink: Sink) -> Result<Observed, String> {
        self.tidy();
        let observed = self.observe(job, sink);
        if observed.is_err() {
            self.discard();
        }
        observed.map_err(|error| self.run.redactor().text(&error))
    }

    /// Prepares the area for the next job. Call it early to take that off the next job's time.
    pub fn tidy(&mut self) {
        let Some(bench) = self.bench.as_mut().filter(|bench| !bench.is_tidy) else { return };
        bench.session = None;
        let stubs =
            if bench.has_stubs { bench.area.reset_stubs(&self.run.executable) } else { Ok(()) };
        bench.is_tidy = stubs.and_then(|()| bench.area.reset(&mut lock(&bench.baseline))).is_ok();
        if !bench.is_tidy {
            self.discard();
        }
    }

    /// The run's folder goes at the end in any case.
    fn discard(&mut self) {
        #[cfg(target_os = "linux")]
        self.kernel.retire();
        if let Some(bench) = self.bench.take() {
            let _ = remove_tree(&bench.area.root);
        }
    }

    fn observe(&mut self, job: &Job, sink: Sink) -> Result<Observed, String> {
        let (run, spec) = (&self.run, &job.spec);
        #[cfg(target_os = "linux")]
        if self.bench.is_none() {
            self.kernel.fork_ahead(run);
        }
        let bench = match &mut self.bench {
            Some(bench) => bench,
            None => {
                self.bench.insert(Bench::new(run).map_err(context("cannot make the scratch area"))?)
            }
        };
        bench.is_tidy = false;
        if let Some(source) = &job.source {
            run.folder.link_source(&run.places.project.root, source);
        }
        let granted = run.granted(spec.test.as_ref());
        let session = Arc::new(Session::new(
            run,
            spec,
            // The switch check runs the live value too, which must do no harm.
            if spec.switch.is_some() { granted.only_to_read() } else { granted },
            &bench.area,
            &bench.baseline,
        )?);
        let is_program = matches!(job.entry, Entry::Program { .. });
        let folder = match spec.runs_in_place() {
            true => env::current_dir().map_err(context("cannot find the current folder"))?,
            false => bench.area.folder(Folder::Workspace).to_owned(),
        };
        let audit = TestAudit::begin(run, spec, &session.granted)?;

        let mut output = Output::new(job.relay, session.redactor.clone(), sink);
        let executed = session.arrange(spec).and_then(|variables| {
            let launch = Launch { job, folder, area_variables: &bench.variables, variables };
            #[cfg(target_os = "linux")]
            let by_kernel = self.kernel.execute(&session, &launch, &mut output)?;
            #[cfg(not(target_os = "linux"))]
            let by_kernel = Err(portable::NO_KERNEL_GUARD.to_owned());
            or_portable(by_kernel, &session, launch, &mut output)
        });
        let unmet = session.sinks.finish();
        output.finish();
        bench.has_stubs = session.has_stubs.load(Ordering::Relaxed);
        let (outcome, portable) = executed?;
        session.compare(&Folder::ALL)?;

        let is_attribute = !is_program && spec.switch.is_none();
        let mut observed = Observed {
            outcome,
            effects: session.with_declared_reads(session.ledger.take()),
            unmet,
            audits: audit.finish(run)?,
            missed: Vec::new(),
            withheld: Vec::new(),
            portable,
            kept: None,
        };
        let verdict = Verdict::of(spec, &observed, !is_attribute);
        let (passed, has_failed) = (verdict.passed(), verdict.failure.is_some());
        if has_failed {
            observed.withheld = session.withheld(spec, &clues(run, job, &observed.outcome));
        }
        if let (Some(test), true) = (&spec.test, is_attribute) {
            observed.kept = keep_if_failed(&session, test, &observed.effects.kept, passed);
        }
        if !passed {
            observed.missed = session.missed_in_package();
        } else if is_attribute {
            // Nobody is shown what it was permitted to do.
            observed.effects.kept.clear();
        }
        observed.effects = session.redacted(observed.effects);
        bench.session = Some(session);
        Ok(observed)
    }
}

/// Text that may mention the variables which a failed job looked for.
fn clues(run: &Run, job: &Job, outcome: &Outcome) -> String {
    let source = job.source.as_ref().map(|file| run.places.project.root.join(file));
    let mut clues = source.and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
    if let Outcome::Panicked(message) = outcome {
        clues.extend([" ", message]);
    }
    clues
}

fn or_portable(
    by_kernel: Result<Outcome, String>,
    session: &Arc<Session>,
    launch: Launch,
    output: &mut Output,
) -> Result<(Outcome, Option<String>), String> {
    match (by_kernel, session.run.config.guard) {
        (Ok(outcome), _) => Ok((outcome, None)),
        (Err(reason), GuardChoice::BestAvailable) if launch.job.spec.switch.is_some() => {
            Err(format!(
                "the portable guard blocks nothing, so the live value would really run; \
             the check needs the kernel guard, but {reason}"
            ))
        }
        (Err(reason), GuardChoice::BestAvailable) => {
            Ok((portable::execute(session, launch, output)?, Some(reason)))
        }
        (Err(reason), GuardChoice::Kernel) => Err(format!(
            "the guard cannot start: {reason}\n\
             To accept the weaker portable guard here, put this line in {CONFIG_FILE}:\n    guard = \"best-available\""
        )),
    }
}
