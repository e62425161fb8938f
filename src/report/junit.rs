//! The `--junit` document: one suite, with a case for each thing that can fail by itself.

use std::io::{self, Write};
use std::time::Duration;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::text::escape_controls;
use super::{Audience, Checked, Found, Palette, Ruling};
use crate::model::Audited;
use crate::switch::Table;
use crate::verdict::Verdict;

pub(crate) struct Case {
    name: String,
    state: State,
    /// Its first line is the message of a case that did not pass.
    report: String,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Passed,
    Failed,
    /// It could not be checked.
    Error,
}

impl Case {
    fn new(name: impl Into<String>, passed: bool, report: String) -> Self {
        let state = if passed { State::Passed } else { State::Failed };
        Self { name: name.into(), state, report }
    }

    pub fn error(message: &str) -> Self {
        Self { name: "dry-test".to_owned(), state: State::Error, report: message.to_owned() }
    }
}

pub(crate) fn cases(checked: &Checked, palette: Palette) -> Vec<Case> {
    let (program, passed) = (&checked.program, checked.ruling() == Ruling::Passed);
    match &checked.found {
        Found::Run(verdict) => {
            vec![Case::new(
                program,
                passed,
                super::verdict(program, verdict, Audience::Command, palette),
            )]
        }
        Found::Switch(table) => switch_cases(table, palette),
        Found::Seal { verdict, .. } => {
            let effects = &verdict.observed.effects;
            let held = verdict.leaks().next().is_none() && effects.dropped == 0;
            let seal = Case::new("the seal", held, super::refusals(program, effects, palette));
            [own_outcome(program, verdict), seal].into_iter().chain(audits(verdict)).collect()
        }
        Found::Audit(verdict) => {
            [own_outcome(program, verdict)].into_iter().chain(audits(verdict)).collect()
        }
    }
}

fn own_outcome(program: &str, verdict: &Verdict) -> Case {
    let report =
        verdict.failure.iter().map(|it| format!("{program} {}", super::verdict::failed(it)));
    Case::new(program, verdict.failure.is_none(), report.collect())
}

fn audits(verdict: &Verdict) -> impl Iterator<Item = Case> {
    verdict.observed.audits.iter().map(|Audited { name, is_unchanged, lines, .. }| {
        Case::new(format!("the audit of {name}"), *is_unchanged, lines.join("\n"))
    })
}

/// Values are not folded as in the table, so that each keeps its name from one run to the next.
fn switch_cases(table: &Table, palette: Palette) -> Vec<Case> {
    let report = super::switch(table, palette);
    let whole = Case::new(format!("the switch {}", table.name), table.passed(), report);
    let values = table.trials.iter().map(|trial| {
        let (label, breach) = (&trial.label, trial.breach());
        let report = breach.map(|it| format!("{label} {}", it.in_words()));
        Case::new(format!("{} {label}", table.name), breach.is_none(), report.unwrap_or_default())
    });
    [whole].into_iter().chain(values).collect()
}

/// The first case gets all of the `time`.
pub(crate) fn write(
    out: impl Write,
    suite: &str,
    cases: &[Case],
    time: Duration,
) -> io::Result<()> {
    let count = |state| cases.iter().filter(|case| case.state == state).count().to_string();
    let seconds = format!("{:.3}", time.as_secs_f64());
    let (tests, failures, errors) =
        (cases.len().to_string(), count(State::Failed), count(State::Error));
    let totals = [
        ("name", suite),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", &errors),
        ("time", &seconds),
    ];
    let mut xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let element = xml.create_element("testsuite").with_attributes(totals);
        element.with_attribute(("skipped", "0")).write_inner_content(|xml| {
            let times = [&*seconds].into_iter().chain(std::iter::repeat("0"));
            cases.iter().zip(times).try_for_each(|(case, time)| write_case(xml, suite, case, time))
        })?;
        Ok(())
    })?;
    xml.get_mut().write_all(b"\n")
}

fn write_case(
    xml: &mut Writer<impl Write>,
    suite: &str,
    case: &Case,
    time: &str,
) -> io::Result<()> {
    let name = valid(&case.name);
    let attributes = [("name", &*name), ("classname", suite), ("time", time)];
    let element = xml.create_element("testcase").with_attributes(attributes);
    if case.report.is_empty() && case.state == State::Passed {
        return element.write_empty().map(drop);
    }
    let lines: Vec<_> = case.report.trim_end().split('\n').map(valid).collect();
    element.write_inner_content(|xml| {
        let message = ("message", &*lines[0]);
        let element = match case.state {
            State::Passed => xml.create_element("system-out"),
            State::Failed => xml.create_element("failure").with_attribute(message),
            State::Error => xml.create_element("error").with_attribute(message),
        };
        element.write_text_content(BytesText::new(&lines.join("\n"))).map(drop)
    })?;
    Ok(())
}

/// XML cannot hold most controls, nor these two characters, even as references.
fn valid(line: &str) -> String {
    escape_controls(line).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}
