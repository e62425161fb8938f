//! Findings as text. Effects arrive here with their secrets redacted.

mod audience;
pub(crate) mod audit;
#[cfg(feature = "cli")]
mod checked;
mod complaint;
mod content;
mod database;
#[cfg(feature = "cli")]
mod database_json;
mod diff;
mod github;
mod hints;
#[cfg(feature = "cli")]
pub(crate) mod json;
#[cfg(feature = "cli")]
pub(crate) mod junit;
mod palette;
mod progress;
mod rows;
mod seal;
mod switch;
mod table;
mod text;
mod unreached;
mod verdict;

pub(crate) use audience::Audience;
#[cfg(feature = "cli")]
pub(crate) use checked::{Checked, Found, Ruling};
#[cfg(feature = "cli")]
pub(crate) use complaint::complaint;
pub(crate) use complaint::{complain, complain_of_lost_output};
pub(crate) use github::{Annotation, inert};
pub(crate) use palette::Palette;
pub(crate) use progress::with_progress;
pub(crate) use rows::one_line;
pub(crate) use seal::{annotation_of_findings, refusals};
pub(crate) use switch::switch;
pub(crate) use text::escape_controls;
pub(crate) use unreached::{Unreached, missed_in_home, unreached};
pub(crate) use verdict::verdict;

use crate::config::CONFIG_FILE;
use crate::model::Withheld;

/// A note that names variables, and says how a process gets them.
pub(crate) fn withheld(variables: &[Withheld], audience: Audience) -> Option<String> {
    let ways = match audience {
        Audience::Test => "env(..) or decoy gives a stand-in, and ",
        Audience::Command => "--env NAME=value or --decoy gives a stand-in, and --env NAME or ",
        Audience::Setup => "env under [defaults] gives a stand-in, and ",
        Audience::Seal => "",
    };
    withheld_but_for(variables, ways)
}

/// For `dry-test seal`, which unlike a test binary has options.
pub(crate) fn withheld_from_runner(variables: &[Withheld]) -> Option<String> {
    withheld_but_for(variables, "--env NAME=value gives a stand-in, and --env NAME or ")
}

fn withheld_but_for(variables: &[Withheld], ways: &str) -> Option<String> {
    let describe = |Withheld { name, has_decoy }: &Withheld| {
        text::escape_controls(name) + if *has_decoy { " (its secret part)" } else { "" }
    };
    let names: Vec<_> = variables.iter().map(describe).collect();
    (!names.is_empty()).then(|| {
        format!(
            "withheld: {}; {ways}a [[grant]] with env in {CONFIG_FILE} gives the real value",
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
