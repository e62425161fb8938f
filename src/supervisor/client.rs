//! The supervisor as a job's processes and their backend see it.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::run::Run;
use super::session::Session;
use crate::backend::Host;
use crate::config::Granted;
use crate::secret::Decoys;

/// Whose processes are asking.
#[derive(Clone)]
pub(super) enum Client {
    Sealed(Arc<Run>),
    Guarded(Arc<Session>),
}

impl Client {
    pub fn run(&self) -> &Arc<Run> {
        match self {
            Self::Sealed(run) => run,
            Self::Guarded(session) => &session.run,
        }
    }
}

impl Host for Client {
    fn twin(&self, file: &Path) -> io::Result<String> {
        match self {
            Self::Guarded(session) => session.twin(file),
            Self::Sealed(run) => {
                run.twin(file, run.sealed_grants.get_or_init(Granted::default), &Decoys::default())
            }
        }
    }

    fn learn_secrets_of(&self, file: &Path) {
        self.run().learn_secrets_of(file);
    }

    fn has_given(&self, name: &str, value: &OsStr) -> bool {
        let run = self.run();
        let mut given =
            run.site.variables.iter().chain(run.given_to_sealed.get().into_iter().flatten());
        given.rfind(|(other, _)| other == name).is_some_and(|(_, given)| given == value)
    }

    fn fill_trust_file(&self) -> io::Result<()> {
        self.run()
            .fill_trust_file()
            .map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }
}
