//! Real files that hold secrets: what a process gets in their place, and what must not be printed.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::run::Run;
use crate::backend::Host;
use crate::config::credentials::{has_dotenv_name, read_start};
use crate::config::paths::{real, within};
use crate::config::{Granted, Twin, has_credential_name};
use crate::lock;
use crate::scratch::Bring;
use crate::secret::{Decoys, bare_secret, looks_secret, secrets_in_file};

const LARGEST_DOTENV: u64 = 1 << 20;

impl Run {
    /// The text of this `.env` file's twin. `decoys` then traces the decoys in it.
    pub(super) fn twin(
        &self,
        file: &Path,
        granted: &Granted,
        decoys: &Decoys,
    ) -> io::Result<String> {
        if file.metadata()?.len() > LARGEST_DOTENV {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let twin = Twin::of(&read_start(file)?, &granted.env, &self.config);
        twin.secrets
            .iter()
            .for_each(|(name, value)| self.learn_variable(self.redactor(), name, value));
        twin.decoys.iter().for_each(|name| decoys.trace(name));
        Ok(twin.text)
    }

    /// What a fixture brings of one of its files, whose folder is free of links.
    pub(super) fn bring(
        &self,
        (fixture, file): (&Path, &Path),
        is_link: bool,
        granted: &Granted,
        decoys: &Decoys,
    ) -> io::Result<Bring> {
        let places = &self.site.places;
        let resolved = if is_link { real(file) } else { file.to_owned() };
        let is_credential = match is_link {
            true => resolved.is_file() && has_credential_name(file),
            false => places.credentials.contain(file),
        };
        // Whoever names a folder in the home means that folder, but not all of the home.
        let holds_home = || places.homes.iter().any(|home| within(home, fixture));
        let is_private = is_credential || (holds_home() && places.is_in_real_home(file));
        Ok(if self.reports.get().is_some_and(|reports| reports.contains(&resolved)) {
            Bring::Nothing
        } else if !is_private {
            Bring::Copy
        } else if granted.may_read(&resolved) {
            self.learn_secrets_of(&resolved);
            Bring::Copy
        } else if is_credential && has_dotenv_name(file) {
            Bring::Text(self.twin(&resolved, granted, decoys)?)
        } else {
            Bring::Nothing
        })
    }
}

impl Host for Run {
    /// Each file is read once.
    fn learn_secrets_of(&self, file: &Path) {
        let mut learnt = lock(&self.learnt_files);
        let Some(text) = learnt.insert(file.to_owned()).then(|| read_start(file).ok()).flatten()
        else {
            return;
        };
        let redactor = self.redactor();
        if has_dotenv_name(file) {
            let secrets = Twin::of(&text, &[], &self.config).secrets;
            secrets.iter().for_each(|(name, value)| self.learn_variable(redactor, name, value));
        }
        // A database or a picture has no settings.
        if text.contains('\0') {
            return;
        }
        secrets_in_file(&text).into_iter().for_each(|secret| redactor.learn(secret));
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name == ".pgpass"
            || self.environment.path("PGPASSFILE").is_some_and(|it| real(&it) == file)
        {
            let passwords = text.lines().filter_map(|line| line.splitn(5, ':').nth(4));
            passwords.for_each(|password| redactor.learn(password));
        } else if looks_secret(&name) || self.site.places.credentials.contain(file) {
            bare_secret(&text).into_iter().for_each(|secret| redactor.learn(secret));
        }
    }

    fn has_given(&self, name: &str, value: &OsStr) -> bool {
        let sealed = self.given_to_sealed.get().into_iter().flatten();
        let last = self.site.variables.iter().chain(sealed).rfind(|(other, _)| other == name);
        last.is_some_and(|(_, given)| given == value)
    }

    fn fill_trust_file(&self) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Err(error) = self.trust.get_or_init(|| self.write_roots()) {
            return Err(io::Error::new(error.kind(), error.to_string()));
        }
        Ok(())
    }
}
