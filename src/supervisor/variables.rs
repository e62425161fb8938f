//! The variables that sealed and guarded processes see.

use super::context;
use super::run::Run;
use crate::policy::{Granted, Variables, scratch_variables};

impl Run {
    /// What the sealed process gets on top of [`Run::variables`].
    pub(super) fn sealed_variables(&self, granted: &Granted) -> Result<Variables, String> {
        Ok([folder_variables(self)?, self.granted_variables(granted)].concat())
    }

    /// Whether a process with these grants can hold a real secret, and so could print one.
    pub(super) fn can_hold_secrets(&self, granted: &Granted) -> bool {
        !granted.env.is_empty() || !granted.read.is_empty()
    }
}

/// A scratch home, but a temp folder that other runs share. nextest starts a run for each test, and
/// locks such as those of `#[file_serial]` must meet there.
fn folder_variables(run: &Run) -> Result<Variables, String> {
    let [home, private_temp] =
        run.folder.make_sealed_folders().map_err(context("cannot make the scratch home"))?;
    let mut shared_temp = run.folder.path.parent().unwrap_or(&private_temp).to_owned();
    if run.places.is_in_real_home(&shared_temp) || run.places.is_agent_socket(&shared_temp) {
        shared_temp = run.places.project.state_folder().join("tmp");
        std::fs::create_dir_all(&shared_temp).map_err(context("cannot make a temp folder"))?;
    }
    let mut variables = scratch_variables(&home, &private_temp);
    for (name, value) in &mut variables {
        if ["TMPDIR", "TEMP", "TMP"].iter().any(|temp| name == temp) {
            *value = shared_temp.clone().into();
        }
    }
    Ok(variables)
}
