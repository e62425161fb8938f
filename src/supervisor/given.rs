//! The variables that a command line sets or passes on.

use std::path::Path;

use super::error::{Error, GivenFault as Fault};
use super::run::Run;
use crate::config::{Variables, expand};
use crate::secret::looks_secret;

#[derive(Clone)]
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) struct Given {
    pub name: String,
    /// The value, which may hold placeholders. `None` passes the real one on, as a grant does.
    pub template: Option<String>,
}

impl Run {
    /// The names with their templates. From now on, their secrets are redacted.
    pub(crate) fn templates(&self, given: &[Given]) -> Result<Vec<(String, String)>, Error> {
        let mut templates = Vec::new();
        for Given { name, template } in given {
            let template = match template {
                Some(template) => {
                    self.redactor().learn_variable(name, template);
                    template.clone()
                }
                // It is passed on already, behind the folder of the stub programs.
                None if name == "PATH" => continue,
                None => self.passed_on(name).map_err(|fault| Error::Given(name.clone(), fault))?,
            };
            templates.push((name.clone(), template));
        }
        Ok(templates)
    }

    fn passed_on(&self, name: &str) -> Result<String, Fault> {
        if self.config.is_audit_variable(name) {
            return Err(Fault::AuditCredential);
        } else if self.config.is_real_key(name) {
            return Err(Fault::RealKey);
        }
        let value =
            self.environment.get(name).ok_or(Fault::Unset)?.to_str().ok_or(Fault::NoText)?;
        // The redactor knows the environment's secrets, but for those too short to be sure of.
        let is_file = Path::new(value).is_absolute() && Path::new(value).exists();
        if looks_secret(name) && !is_file && self.sorted.credentials.iter().any(|it| it == name) {
            self.redactor().learn(value);
        }
        Ok(value.replace('{', "{{").replace('}', "}}"))
    }

    /// As [`Self::templates`], for the seal, where no placeholder has a meaning.
    pub(crate) fn values(&self, given: &[Given]) -> Result<Variables, Error> {
        let value = |(name, template): (String, String)| match expand(&template, |placeholder| {
            Some(Err(placeholder.to_owned()))
        }) {
            Ok(value) => Ok((name.into(), value.into())),
            Err(placeholder) => Err(Error::Given(name, Fault::Placeholder(placeholder))),
        };
        self.templates(given)?.into_iter().map(value).collect()
    }
}
