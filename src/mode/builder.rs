//! A gate's settings.

use std::path::PathBuf;

use super::gate::Settings;
use super::{Digest, Flow, Gate, Mode, Refusal, SwitchError};

const DEFAULT_LIMIT: usize = 25;

/// Sets up a [`Gate`]. The same settings serve both modes; each mode ignores the other's.
#[must_use]
pub struct GateBuilder<Reader = ()> {
    settings: Settings,
    reader: Reader,
}

impl Gate<()> {
    /// Starts building a gate for this mode.
    pub fn builder(mode: Mode) -> GateBuilder {
        let settings = Settings {
            mode,
            canary: String::new(),
            limit: DEFAULT_LIMIT,
            reviewed: None,
            pause_switch: Box::new(|| Ok(Flow::Running)),
            journal: None,
        };
        GateBuilder { settings, reader: () }
    }
}

impl<Reader> GateBuilder<Reader> {
    /// Live: the tag that the first record carries. Required, and a blank one counts as none.
    pub fn canary(mut self, tag: impl Into<String>) -> Self {
        self.settings.canary = tag.into();
        self
    }

    /// Live: the largest plan that needs no review. The default is 25 records.
    pub fn limit(mut self, records: usize) -> Self {
        self.settings.limit = records;
        self
    }

    /// Live: the digest of a dry run's plan that someone reviewed. The gate then writes that plan,
    /// whatever its size, and no other.
    pub fn reviewed(mut self, digest: impl Into<Option<Digest>>) -> Self {
        self.settings.reviewed = digest.into();
        self
    }

    /// Live: a switch that is read before every record, such as `|| Flow::from_env("OUTBOX")`.
    pub fn pause_switch(
        mut self,
        read: impl Fn() -> Result<Flow, SwitchError> + Send + Sync + 'static,
    ) -> Self {
        self.settings.pause_switch = Box::new(read);
        self
    }

    /// Dry: a file to which the records are appended, one on each line.
    pub fn journal(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.journal = Some(path.into());
        self
    }

    /// A client for reads in either mode. Give it a key that cannot write.
    pub fn reader<R>(self, reader: R) -> GateBuilder<R> {
        GateBuilder { settings: self.settings, reader }
    }

    /// Makes the gate. `connect` builds the live client, and is the place to read the live key:
    /// it is called only once a live gate has accepted a plan.
    pub fn build<Connect>(self, connect: Connect) -> Result<Gate<Connect, Reader>, Refusal> {
        let Self { settings, reader } = self;
        if settings.mode == Mode::Live && settings.canary.trim().is_empty() {
            return Err(Refusal::NoCanary);
        }
        Ok(Gate { settings, reader, connect })
    }
}
