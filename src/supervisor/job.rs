//! Runs one guarded job from start to finish.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::{env, fs, io};

use super::audits::TestAudit;
use super::output::{Output, Sink};
use super::run::Run;
use super::session::Session;
use super::{context, lock, portable};
use crate::effect::{Action, Observed, Outcome};
use crate::launch::{Area, Baseline, copy_tree, remove_tree};
use crate::policy::{CONFIG_FILE, Folder, GuardChoice, TestName, Variables, scratch_variables};
use crate::secret::{Redactor, Stream};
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
        let session = Arc::new(Session::new(
            run,
            spec,
            run.granted(spec.test.as_ref()),
            &bench.area,
            &bench.baseline,
        )?);
        let is_program = matches!(job.entry, Entry::Program { .. });
        let folder = match spec.test.is_none() && spec.fixture.is_none() {
            true => env::current_dir().map_err(context("cannot find the current folder"))?,
            false => bench.area.folder(Folder::Workspace).to_owned(),
        };
        let audit = TestAudit::begin(run, &spec.audit, &session.granted)?;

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
            effects: session.ledger.take(),
            unmet,
            audits: audit.finish(run)?,
            missed: Vec::new(),
            portable,
            kept: None,
        };
        let passed = Verdict::of(spec, &observed, is_program).passed();
        if !passed {
            observed.missed = session.missed_in_package();
        } else if is_attribute {
            // Nobody is shown what it was permitted to do.
            observed.effects.kept.clear();
        }
        observed.effects = session.redacted(observed.effects);
        if let (Some(test), true) = (&spec.test, is_attribute) {
            observed.kept = keep_if_failed(&session, test, &observed, passed);
        }
        bench.session = Some(session);
        Ok(observed)
    }
}

fn or_portable(
    by_kernel: Result<Outcome, String>,
    session: &Arc<Session>,
    launch: Launch,
    output: &mut Output,
) -> Result<(Outcome, Option<String>), String> {
    match (by_kernel, session.run.config.guard) {
        (Ok(outcome), _) => Ok((outcome, None)),
        (Err(reason), GuardChoice::BestAvailable) => {
            Ok((portable::execute(session, launch, output)?, Some(reason)))
        }
        (Err(reason), GuardChoice::Kernel) => Err(format!(
            "the guard cannot start: {reason}\n\
             To accept the weaker portable guard here, put this line in {CONFIG_FILE}:\n    guard = \"best-available\""
        )),
    }
}

/// Leaves one copy of a failed test's workspace under `target/`, and none of a passing test's.
fn keep_if_failed(
    session: &Session,
    test: &TestName,
    observed: &Observed,
    passed: bool,
) -> Option<PathBuf> {
    let copies = || session.run.places.project.state_folder().join("failed").join(&test.binary);
    if passed && !session.run.has_old_copies.get_or_init(|| copies().exists()) {
        return None;
    }
    let copy = copies().join(test.path.replace("::", "."));
    let workspace = session.area.folder(Folder::Workspace);
    remove_tree(&copy).ok()?;
    if passed || fs::read_dir(workspace).ok()?.next().is_none() {
        return None;
    }
    let written = observed.effects.kept.iter().filter_map(|effect| match &effect.action {
        Action::Changed { path, .. } => Some(copy.join(path)),
        _ => None,
    });
    let copied = fs::create_dir_all(&copy).and_then(|()| copy_tree(workspace, &copy));
    if copied
        .and_then(|()| { written }.try_for_each(|file| redact_file(&file, &session.redactor)))
        .is_err()
    {
        let _ = remove_tree(&copy);
        return None;
    }
    Some(copy)
}

fn redact_file(file: &Path, redactor: &Redactor) -> io::Result<()> {
    const LARGEST: u64 = 16 << 20;
    let Some(metadata) = file.symlink_metadata().ok().filter(fs::Metadata::is_file) else {
        return Ok(());
    };
    if metadata.len() > LARGEST {
        return fs::remove_file(file)
            .and_then(|()| fs::write(file, "not kept: larger than 16 MiB\n"));
    }
    let (content, mut stream) = (fs::read(file)?, Stream::new());
    let redacted = [stream.push(redactor, &content), stream.finish(redactor)].concat();
    if redacted == content {
        Ok(())
    } else {
        fs::remove_file(file).and_then(|()| fs::write(file, redacted))
    }
}
