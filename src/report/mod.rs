//! Findings as text. Effects arrive here with their secrets redacted.

pub(crate) mod audit;
mod hints;
#[cfg(feature = "cli")]
pub(crate) mod json;
mod palette;
mod progress;
mod rows;
mod switch;
mod table;
mod text;
mod verdict;

pub(crate) use hints::Audience;
pub(crate) use palette::Palette;
pub(crate) use progress::with_progress;
pub(crate) use rows::one_line;
pub(crate) use switch::switch;
#[cfg(feature = "cli")]
pub(crate) use text::escape_controls;
pub(crate) use verdict::verdict;

use crate::effect::Entries;

/// What the seal refused during one run.
pub(crate) fn refusals(name: &str, refusals: &Entries, palette: Palette) -> String {
    let (failing, listed): (Vec<_>, Vec<_>) =
        refusals.kept.iter().partition(|effect| !effect.permitted);
    let mut report = String::new();
    for (effects, consequence) in
        [(listed, "which fails nothing"), (failing, "which fails the run")]
    {
        if !effects.is_empty() {
            let count = text::counted(effects.iter().map(|effect| effect.times).sum(), "attempt");
            let headline = format!(
                "dry-test: the seal refused {count} by {}, {consequence}",
                text::escape_controls(name)
            );
            report += &format!(
                "{}\n\n{}\n",
                palette.headline(&headline),
                table::table(&rows::fold(&effects), palette)
            );
        }
    }
    report
}

pub(crate) fn portable_guard(reason: &str) -> String {
    format!(
        "dry-test: using the portable guard, because {reason}. It blocks nothing. Not checked: files outside the \
         scratch area, the real home, credential files, other processes, and connections that ignore proxy variables."
    )
}

pub(crate) fn portable_seal(reason: &str) -> String {
    format!(
        "dry-test: the seal has only the allowlisted environment and a scratch home, because {reason}. \
         Not blocked: the real home, credential files, agent sockets and other machines."
    )
}
