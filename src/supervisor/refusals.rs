//! Prints what the seal refused, and saves it, since nextest and rustdoc hide the output of a test
//! that passes.

use std::path::Path;
use std::{fs, process};

use super::plain_tests::TestBinary;
use super::run::Run;
use crate::config::Granted;
use crate::model::{Entries, Touches};
use crate::report::{self, Audience, Palette};
use crate::wire::Pipe;

/// Under the state folder: one file for each run that was refused something.
pub(crate) const REFUSALS_FOLDER: &str = "refused";

/// What a report calls the sealed process.
pub(super) fn name_of(run: &Run, program: &Path, tests: Option<&TestBinary>) -> String {
    match tests {
        Some(tests) if tests.is_doctest() => format!("a doctest of {}", package(run)),
        Some(tests) => with_filters(tests.crate_name().unwrap_or(file_name(tests.file)), tests),
        None => file_name(program),
    }
}

fn package(run: &Run) -> String {
    run.environment.text("CARGO_PKG_NAME").unwrap_or_default()
}

fn with_filters(first: String, tests: &TestBinary) -> String {
    [vec![first], tests.selection().filters].concat().join(" ")
}

pub(super) fn tell(run: &Run, program: &Path, tests: Option<&TestBinary>, refusals: &Entries) {
    let folder = run.site.places.project.state_folder().join(REFUSALS_FOLDER);
    let key = match tests {
        Some(tests) if tests.is_doctest() => doctest_key(&folder, &package(run)),
        Some(tests) => key_of(&with_filters(file_name(tests.file), tests)),
        None => key_of(&file_name(program)),
    };
    let file = folder.join(key + ".txt");
    if refusals.kept.is_empty() {
        return drop(fs::remove_file(file));
    }
    let name = name_of(run, program, tests);
    let shown = report::refusals(&name, refusals, Palette::for_stderr());
    Pipe::Stderr.write(report::inert(&shown).as_bytes());
    let text = report::refusals(&name, refusals, Palette::PLAIN);
    if let Err(error) = fs::create_dir_all(&folder).and_then(|()| fs::write(&file, text)) {
        report::complain(format_args!("cannot save this list as {}: {error}", file.display()));
    }
}

/// For a sealed process that has failed.
pub(super) fn tell_withheld(
    run: &Run,
    granted: &Granted,
    tests: Option<&TestBinary>,
    is_given: &dyn Fn(&str) -> bool,
    refused: &Entries,
    touches: &Touches,
) {
    let is_set = |name: &str| is_given(name) || granted.env.iter().any(|it| it == name);
    let withheld = run.withheld(true, &is_set, &run.clues_in_sources());
    let note = match tests {
        Some(_) => report::withheld(&withheld, Audience::Seal),
        None => report::withheld_from_runner(&withheld),
    };
    let mut notes: Vec<_> = note.into_iter().chain(run.missed_in_home(touches)).collect();
    if notes.is_empty() && run.config.grants.is_empty() {
        return;
    }
    let plain = tests.and_then(|tests| tests.plain_tests(run));
    notes.extend(run.unreached_grants(plain.as_deref(), &is_set, refused));
    // Where only guarded tests ran, each has its own report.
    if plain.is_none_or(|plain| !plain.is_empty()) {
        notes.into_iter().for_each(report::complain);
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A file name that is safe, short enough, and different for every name.
fn key_of(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-");
    format!("{plain:.150}.{:.8}", blake3::hash(name.as_bytes()).to_hex().as_str())
}

/// A doctest does not know its name. Those of one rustdoc process replace those of earlier ones.
fn doctest_key(folder: &Path, package: &str) -> String {
    #[cfg(unix)]
    let rustdoc = std::os::unix::process::parent_id();
    #[cfg(not(unix))]
    let rustdoc = 0;
    let of_package = key_of(&format!("doctests of {package}"));
    let of_run = format!("{of_package}.{rustdoc}.");
    for saved in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = file_name(&saved.path());
        if name.starts_with(&of_package) && !name.starts_with(&of_run) {
            let _ = fs::remove_file(saved.path());
        }
    }
    format!("{of_run}{}", process::id())
}
