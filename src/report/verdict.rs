//! The report on one guarded run.

use super::hints::{hint_lines, missed_lines};
use super::rows::fold;
use super::table::table;
use super::text::{counted, escape_controls};
use super::{Audience, Palette};
use crate::model::Observed;
use crate::verdict::{Failure, Verdict};

pub(crate) fn verdict(
    name: &str,
    verdict: &Verdict,
    audience: Audience,
    palette: Palette,
) -> String {
    let Observed { effects, unmet, audits, missed, withheld, kept, .. } = &verdict.observed;
    let rows = fold(&verdict.leaks().collect::<Vec<_>>());
    let count = rows.iter().map(|row| row.times).sum::<u64>() + effects.dropped;
    let mut report = format!(
        "{}\n",
        palette.headline(&format!(
            "{} {}",
            escape_controls(name),
            summary(verdict, count, audience)
        ))
    );
    if !rows.is_empty() {
        report += &format!("\n{}", table(&rows, audience, palette));
    }
    if effects.dropped > 0 {
        report += &format!(
            "     and {} that were only counted\n",
            counted(effects.dropped, "more effect")
        );
    }

    let mut notes: Vec<_> = unmet
        .iter()
        .map(|unmet| {
            escape_controls(&format!(
                "unmet: {}: expected {}, seen {} ({})",
                unmet.rule,
                unmet.wanted,
                counted(unmet.seen, "time"),
                unmet.declared_at
            ))
        })
        .collect();
    notes.extend(effects.grants_used.iter().map(|used| {
        let (key, target) = used.key_and_target();
        format!("granted: {key} {}, where the guard sees nothing", escape_controls(target))
    }));
    notes.extend(effects.reads.iter().map(|(read, &count)| {
        let (key, target, unit) = read.words();
        format!(
            "granted: {key} {}, with {} let through",
            escape_controls(target),
            counted(count, unit)
        )
    }));
    notes.extend(audits.iter().flat_map(|audited| audited.lines.clone()));
    notes.extend(super::withheld(withheld, audience));
    notes.extend(missed_lines(missed, audience, palette));
    notes.extend(hint_lines(&rows, audience, palette));
    notes.extend(kept.iter().map(|folder| {
        format!("workspace kept in {}", escape_controls(&folder.display().to_string()))
    }));
    if !notes.is_empty() {
        report.push('\n');
        report.extend(notes.iter().map(|note| format!("  {note}\n")));
    }
    report
}

fn summary(verdict: &Verdict, effects: u64, audience: Audience) -> String {
    let Observed { unmet, audits, .. } = &verdict.observed;
    let mut findings = Vec::new();
    if effects > 0 {
        findings.push(format!("had {}", counted(effects, "side effect")));
    }
    if !unmet.is_empty() {
        findings.push(format!("left {} unmet", counted(unmet.len() as u64, "expectation")));
    }
    if audits.iter().any(|audited| !audited.is_unchanged) {
        findings.push("changed audited data".to_owned());
    }
    let succeeded = if audience == Audience::Test { "passed its assertions" } else { "succeeded" };
    let nothing = match verdict.observed.effects.grants_used.len() as u64 {
        0 => "had no side effects".to_owned(),
        used => format!("used {}; the guard saw nothing else", counted(used, "grant")),
    };
    match (&verdict.failure, findings.join(" and ")) {
        (None, findings) if findings.is_empty() => format!("{succeeded} and {nothing}"),
        (None, findings) => format!("{succeeded} but {findings}"),
        (Some(failure), findings) if findings.is_empty() => {
            format!("{}; it {nothing}", failed(failure))
        }
        (Some(failure), findings) => format!("{}, and {findings}", failed(failure)),
    }
}

pub(super) fn failed(failure: &Failure) -> String {
    match failure {
        Failure::Own => "failed".to_owned(),
        Failure::DidNotPanic => "did not panic as expected".to_owned(),
        Failure::WrongPanic { expected } => {
            format!("panicked without the expected text {expected:?}")
        }
        Failure::ExitedEarly(status) => {
            format!("exited early with status {status}, before the end of its body")
        }
        Failure::Status(status) => format!("failed with status {status}"),
        Failure::TimedOut(limit) => format!("timed out after {limit:?}"),
        Failure::Crashed(2) => "was ended by SIGINT".to_owned(),
        Failure::Crashed(6) => "crashed with SIGABRT".to_owned(),
        Failure::Crashed(9) => "was ended by SIGKILL".to_owned(),
        Failure::Crashed(11) => {
            "crashed with SIGSEGV (a stack overflow or a bad pointer)".to_owned()
        }
        Failure::Crashed(15) => "was ended by SIGTERM".to_owned(),
        Failure::Crashed(signal) => format!("was ended by signal {signal}"),
    }
}
