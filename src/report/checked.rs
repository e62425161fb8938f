//! What a subcommand found. Its JSON, its JUnit report and its annotation are all made from this.

use super::github::Annotation;
use super::{Audience, Palette};
use crate::switch::Table;
use crate::verdict::Verdict;

pub(crate) struct Checked {
    /// As the user wrote it, without secrets.
    pub program: String,
    pub found: Found,
}

pub(crate) enum Found {
    Run(Verdict),
    Switch(Table),
    Seal {
        verdict: Verdict,
        is_strict: bool,
    },
    /// Nothing watched the program, so the verdict holds no effects.
    Audit(Verdict),
}

/// The exit status and JSON's `verdict` both follow from it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ruling {
    Passed,
    /// Effects, changes, or a broken switch.
    Faulted,
    /// None of those, but the program itself failed.
    ProgramFailed,
}

impl Checked {
    pub fn ruling(&self) -> Ruling {
        let (is_clean, has_failed) = match &self.found {
            Found::Switch(table) => (table.passed(), false),
            Found::Run(verdict) | Found::Seal { verdict, .. } | Found::Audit(verdict) => {
                (verdict.is_clean(), verdict.failure.is_some())
            }
        };
        match (is_clean, has_failed) {
            (false, _) => Ruling::Faulted,
            (true, true) => Ruling::ProgramFailed,
            (true, false) => Ruling::Passed,
        }
    }

    /// The line for GitHub Actions, or nothing.
    pub fn annotation(&self, title: &str) -> String {
        let report = match &self.found {
            Found::Seal { verdict, .. } | Found::Audit(verdict) => {
                return super::annotation_of_findings(title, &self.program, verdict);
            }
            _ if self.ruling() == Ruling::Passed => return String::new(),
            Found::Run(verdict) => {
                super::verdict(&self.program, verdict, Audience::Command, short())
            }
            Found::Switch(table) => super::switch(table, short()),
        };
        Annotation::error(title, &report).line()
    }
}

fn short() -> Palette {
    Palette::PLAIN.with_verbose_flag(false)
}
