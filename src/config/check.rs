//! Checks options that did not come through the attribute, by the attribute's own rules.

use std::path::{Component, Path, PathBuf};

use syntax::Problem;
use syntax::Unusual::Accept;

use crate::printable::escape_controls;

dry_test_macros::__syntax_module!();

/// An option's string cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{option} {} {problem}", escape_controls(&format!("{text:?}")))]
pub(crate) struct OptionError {
    option: &'static str,
    text: String,
    problem: Problem,
}

impl OptionError {
    /// For `map_err`.
    pub(super) fn of(option: &'static str, text: &str) -> impl FnOnce(Problem) -> Self {
        move |problem| Self { option, text: text.to_owned(), problem }
    }
}

/// Checks the variables and decoys that a builder has gathered.
pub(crate) fn check_options(
    env: &[(String, String)],
    decoys: &[String],
) -> Result<(), OptionError> {
    for (name, value) in env {
        // The error names the variable, since its value may be a secret.
        syntax::variable_name(name, Accept)
            .and_then(|()| syntax::text(value))
            .map_err(OptionError::of("env", name))?;
    }
    decoys
        .iter()
        .try_for_each(|name| syntax::decoy(name, Accept).map_err(OptionError::of("decoy", name)))
}

/// Where a path of `files` goes in the workspace. That of the whole package is empty.
pub(crate) fn place_in_package(path: &Path, package: &Path) -> Result<PathBuf, OptionError> {
    let inner = path.strip_prefix(package).map_or(path.to_owned(), |it| Path::new(".").join(it));
    let text = inner.to_string_lossy();
    syntax::files(&text, Accept).map_err(OptionError::of("files", &text))?;
    Ok(inner.components().filter(|part| *part != Component::CurDir).collect())
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn a_placeholder_expands_once_and_escaped_text_is_kept(before in "([{}é]|http)*", after in "([{}é]|http)*") {
        let escaped = |text: &str| text.replace('{', "{{").replace('}', "}}");
        let template = format!("{}{{http}}{}", escaped(&before), escaped(&after));
        let expanded = syntax::expand::<()>(&template, |name| (name == "http").then(|| Ok("{http}!".to_owned())));
        proptest::prop_assert_eq!(expanded, Ok(format!("{before}{{http}}!{after}")));
    }
}
