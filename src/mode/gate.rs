//! The gate, through which every write goes.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::{
    AsyncWriter, Digest, Flow, Mode, Permit, Plan, Record, Refusal, RunError, Summary, SwitchError,
    Writer,
};

pub(super) struct Settings {
    pub mode: Mode,
    pub canary: String,
    pub limit: usize,
    pub reviewed: Option<Digest>,
    pub pause_switch: Box<dyn Fn() -> Result<Flow, SwitchError> + Send + Sync>,
    pub journal: Option<PathBuf>,
}

/// Owns the live client, and is the only way to it.
///
/// A gate runs one plan, and sees all of it first: a plan that it refuses writes nothing.
///
/// | Mode | [`run`](Self::run) |
/// |---|---|
/// | dry | Returns the plan and appends it to the journal. The live client is never built. |
/// | live | Refuses a plan that is over the limit or not the reviewed one. Otherwise writes the first record with the canary tag, then the rest, until one fails or the switch says `paused`. |
///
/// The [module](super) has an example. The live client cannot be taken out:
///
/// ```compile_fail,E0616
/// # use dry_test::mode::{Gate, Mode};
/// let gate = Gate::builder(Mode::Dry).build(|| "the live client").unwrap();
/// let client = (gate.connect)();
/// ```
/// ```compile_fail,E0614
/// # use dry_test::mode::{Gate, Mode};
/// let gate = Gate::builder(Mode::Dry).build(|| "the live client").unwrap();
/// let client = &*gate;
/// ```
///
/// Nor can one gate pass the limit in several small plans:
///
/// ```compile_fail,E0382
/// # use dry_test::mode::{Gate, Writer};
/// fn twice<W: Writer>(gate: Gate<fn() -> Result<W, W::Error>>, records: &[W::Record]) {
///     let _ = gate.run(records);
///     let _ = gate.run(records);
/// }
/// ```
#[must_use = "a gate writes nothing until it is run"]
pub struct Gate<Connect, Reader = ()> {
    pub(super) settings: Settings,
    pub(super) reader: Reader,
    pub(super) connect: Connect,
}

impl<Connect, Reader> Gate<Connect, Reader> {
    /// The mode that it was built for.
    pub fn mode(&self) -> Mode {
        self.settings.mode
    }

    /// The client for reads.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Plans these records or writes them, as the mode says.
    pub fn run<W: Writer>(self, records: &[W::Record]) -> Result<Summary, RunError<W::Error>>
    where
        Connect: FnOnce() -> Result<W, W::Error>,
    {
        let mut run = Run::admit(&self.settings, records)?;
        if run.is_open {
            let mut writer = (self.connect)().map_err(RunError::Connect)?;
            while let Some(permit) = run.next_permit()? {
                run.count(writer.write(permit))?;
            }
        }
        Ok(run.summary)
    }

    /// As [`run`](Self::run), for an [`AsyncWriter`] that an async closure builds. Records are
    /// written one at a time.
    pub async fn run_async<W: AsyncWriter>(
        self,
        records: &[W::Record],
    ) -> Result<Summary, RunError<W::Error>>
    where
        Connect: AsyncFnOnce() -> Result<W, W::Error>,
    {
        let mut run = Run::admit(&self.settings, records)?;
        if run.is_open {
            let mut writer = (self.connect)().await.map_err(RunError::Connect)?;
            while let Some(permit) = run.next_permit()? {
                run.count(writer.write(permit).await)?;
            }
        }
        Ok(run.summary)
    }
}

/// Every decision of a run, shared by the blocking and the async loop.
struct Run<'a, R> {
    settings: &'a Settings,
    records: &'a [R],
    summary: Summary,
    /// Whether there is anything for the live client to do.
    is_open: bool,
}

impl<'a, R: Record> Run<'a, R> {
    fn admit<E>(settings: &'a Settings, records: &'a [R]) -> Result<Self, RunError<E>> {
        let summary = Summary { mode: settings.mode, plan: Plan::of(records), written: 0 };
        let mut run = Self { settings, records, summary, is_open: false };
        match settings.mode {
            Mode::Dry => run.append_to_journal()?,
            Mode::Live if run.flow()? == Flow::Paused => {}
            Mode::Live => {
                run.check_review().map_err(RunError::Refused)?;
                run.is_open = !records.is_empty();
            }
        }
        Ok(run)
    }

    fn check_review(&self) -> Result<(), Refusal> {
        let (records, limit) = (self.records.len(), self.settings.limit);
        match self.settings.reviewed {
            Some(reviewed) if reviewed != self.summary.plan.digest() => {
                Err(Refusal::PlanChanged { reviewed })
            }
            None if records > limit => Err(Refusal::Unreviewed { records, limit }),
            _ => Ok(()),
        }
    }

    fn append_to_journal<E>(&self) -> Result<(), RunError<E>> {
        let Some(path) = &self.settings.journal else { return Ok(()) };
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(self.summary.plan.to_string().as_bytes()))
            .map_err(|error| RunError::Journal { path: path.clone(), error })
    }

    fn flow<E>(&self) -> Result<Flow, RunError<E>> {
        let written = self.summary.written;
        (self.settings.pause_switch)().map_err(|error| RunError::PauseSwitch { written, error })
    }

    fn next_permit<E>(&self) -> Result<Option<Permit<'a, R>>, RunError<E>> {
        let Some(record) = self.records.get(self.summary.written) else { return Ok(None) };
        let canary = (self.summary.written == 0).then_some(self.settings.canary.as_str());
        Ok((self.flow()? == Flow::Running).then_some(Permit { record, canary }))
    }

    fn count<E>(&mut self, outcome: Result<(), E>) -> Result<(), RunError<E>> {
        outcome.map_err(|error| RunError::Write { written: self.summary.written, error })?;
        self.summary.written += 1;
        Ok(())
    }
}
