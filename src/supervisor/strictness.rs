//! What of the seal's list fails a run. Paths are compared as reports show them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::run::Run;
use crate::config::Granted;
use crate::config::credentials::has_dotenv_name;
use crate::config::paths::{real, within};
use crate::model::{Action, Attempt, Entries};

fn shown<'a>(run: &Run, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| run.site.places.show(path)).collect()
}

/// The runner may remove or overwrite dry-test's own reports.
pub(super) fn leave_out_reports(run: &Run, listed: &mut Entries) {
    let reports = shown(run, run.reports.get().into_iter().flatten());
    // Their folder may go too. Any real file in it is listed by itself.
    let is_own = |path: &str| reports.iter().any(|it| Path::new(it).starts_with(path));
    listed.kept.retain(|it| !matches!(&it.action, Action::Changed { path, .. } if is_own(path)));
}

/// For `--strict`.
pub(super) fn fail_the_undeclared(
    run: &Run,
    granted: &Granted,
    command: &[OsString],
    listed: &mut Entries,
) {
    // Such as the runner's own report, which is a real file from the second run on.
    let values = command[1..].iter().filter_map(|word| word.to_str()?.rsplit('=').next());
    let named: Vec<_> = values.map(|it| real(&run.site.places.project.package.join(it))).collect();
    let (named, writable) = (shown(run, &named), shown(run, &granted.write));
    // What may pass could have crowded out what may not.
    listed.dropped += u64::from(listed.is_full());
    for effect in &mut listed.kept {
        effect.permitted &= match &effect.action {
            Action::Changed { path, .. } => {
                named.contains(path) || writable.iter().any(|it| within(path.as_ref(), it.as_ref()))
            }
            Action::Blocked { attempt: Attempt::Read, target } => {
                let is_declared = |name: &String| {
                    has_dotenv_name(name.as_ref()) && Path::new(target).ends_with(name)
                };
                run.config.defaults.decoys.iter().any(is_declared)
            }
            _ => false,
        };
    }
}
