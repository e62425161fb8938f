//! Findings as text. Effects arrive here with their secrets redacted.

mod audience;
pub(crate) mod audit;
mod complaint;
mod content;
mod database;
#[cfg(feature = "cli")]
mod database_json;
mod diff;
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

pub(crate) use audience::Audience;
pub(crate) use complaint::{complain, complain_of_lost_output};
pub(crate) use palette::Palette;
pub(crate) use progress::with_progress;
pub(crate) use rows::one_line;
pub(crate) use switch::switch;
pub(crate) use text::escape_controls;
pub(crate) use verdict::verdict;

use crate::config::CONFIG_FILE;
use crate::model::{Action, Entries, Withheld};

/// What the seal refused during one run, and the real files that it let change.
pub(crate) fn refusals(name: &str, refusals: &Entries, palette: Palette) -> String {
    let name = text::escape_controls(name);
    let (changed, refused): (Vec<_>, Vec<_>) =
        refusals.kept.iter().partition(|effect| matches!(effect.action, Action::Changed { .. }));
    let is_on_a_copy = |effect: &&crate::model::Effect| matches!(&effect.action, Action::Database(it) if database::pattern(it).is_some());
    let (on_copies, refused): (Vec<_>, Vec<_>) = refused.into_iter().partition(is_on_a_copy);
    let (listed, failing): (Vec<_>, Vec<_>) = refused.into_iter().partition(|it| it.permitted);
    let mut report = String::new();
    for (effects, consequence) in
        [(listed, "which fails nothing"), (failing, "which fails the run")]
    {
        if !effects.is_empty() {
            let count = text::counted(effects.iter().map(|effect| effect.times).sum(), "attempt");
            let headline = format!("dry-test: the seal refused {count} by {name}, {consequence}");
            let rows = rows::fold(&effects);
            report += &format!(
                "{}\n\n{}\n",
                palette.headline(&headline),
                table::table(&rows, Audience::Seal, palette)
            );
            let hints = hints::hint_lines(&rows, Audience::Seal, palette);
            report.extend(hints.iter().map(|hint| format!("  {hint}\n")));
            report += if hints.is_empty() { "" } else { "\n" };
        }
    }
    if !changed.is_empty() {
        let count = text::counted(changed.len() as u64, "real file");
        let headline = format!("dry-test: {name} changed or deleted {count}, which fails nothing");
        let table = table::table(&rows::fold(&changed), Audience::Seal, palette);
        report += &format!("{}\n\n{table}\n", palette.headline(&headline));
    }
    if !on_copies.is_empty() {
        let headline = format!(
            "dry-test: {name} wrote to private copies of SQLite files, which fails nothing"
        );
        let table = table::table(&rows::fold(&on_copies), Audience::Seal, palette);
        report += &format!("{}\n\n{table}\n", palette.headline(&headline));
    }
    report
}

/// A note that names variables, and says how a process gets them.
pub(crate) fn withheld(variables: &[Withheld], audience: Audience) -> Option<String> {
    let describe = |Withheld { name, has_decoy }: &Withheld| {
        text::escape_controls(name) + if *has_decoy { " (its secret part)" } else { "" }
    };
    let names: Vec<_> = variables.iter().map(describe).collect();
    let stand_in = match audience {
        Audience::Test => "env(..) or decoy gives a stand-in, and ",
        Audience::Command => "--env or --decoy gives a stand-in, and ",
        Audience::Setup => "env under [defaults] gives a stand-in, and ",
        Audience::Seal => "",
    };
    (!names.is_empty()).then(|| {
        format!(
            "withheld: {}; {stand_in}a [[grant]] with env in {CONFIG_FILE} gives the real value",
            names.join(", ")
        )
    })
}

pub(crate) fn portable_guard(reason: &str) -> String {
    format!(
        "dry-test: using the portable guard, because {reason}. It blocks nothing. Not checked: files outside the \
         scratch area, the real home, credential files, other processes, and connections that ignore proxy variables."
    )
}

pub(crate) fn portable_seal(reason: &str) -> String {
    format!(
        "dry-test: the seal only withholds secret variables and gives a scratch home, because {reason}. \
         Not blocked: the real home, credential files, agent sockets and other machines."
    )
}
