//! What `#[dry_test]` does on libtest's thread: it has the body run elsewhere, and prints the verdict.

use std::panic::Location;
use std::sync::LazyLock;
use std::{env, panic};

use super::link;
use crate::config::Spec;
use crate::model::{Body, Code, Entry, Job, Kind, Relay, TestName};
use crate::report::{self, Annotation, Audience, Palette};
use crate::sys::{self, Test};
use crate::wire::{Pipe, streams_are_joined};

static RELAY: LazyLock<Relay> = LazyLock::new(|| {
    let is_asked = env::args_os().any(|word| word == "--nocapture" || word == "--no-capture");
    if is_asked || env::var_os("RUST_TEST_NOCAPTURE").is_some_and(|value| value != "0") {
        Relay::Live { joined: streams_are_joined() }
    } else {
        Relay::Held
    }
});

/// Returns if the test passed. `entry` is its entry in the linker section.
#[track_caller]
pub fn run(test: &'static Test, entry: &'static Option<&'static Test>) {
    let name = TestName::new(test.module, test.name);
    let path = name.path.clone();
    let line = Location::caller().line();
    let fail = |shown: &str, plain: &str| -> ! {
        // The folder has moved if the tests were built elsewhere.
        let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(test.manifest_dir.into());
        fail(shown, Annotation::error(&path, plain).at(package.as_ref(), test.file, line))
    };
    let job = Job {
        kind: Kind::Test { name, source: test.file.to_owned() },
        entry: Entry::Body(Body {
            code: Code::Test(sys::index_of(entry)),
            thread_name: path.clone(),
        }),
        relay: *RELAY,
    };
    let verdict =
        link::run(job, Spec::of_test(test.options), Box::new(print)).unwrap_or_else(|error| {
            let text = format!("{path} could not be checked: {error}\n");
            fail(&text, &text)
        });
    verdict.observed.portable.as_deref().inspect(|reason| say_guard_is_portable(reason));
    let text = |palette| report::verdict(&path, &verdict, Audience::Test, palette);
    if !verdict.passed() {
        fail(&text(Palette::for_stderr()), &text(Palette::PLAIN));
    } else if verdict.has_remarks() {
        print_report(&report::inert(&text(Palette::for_stderr())));
    }
}

/// Once, and past libtest's capture, which would hide it for a test that passes.
fn say_guard_is_portable(reason: &str) {
    static SAID: std::sync::Once = std::sync::Once::new();
    SAID.call_once(|| Pipe::Stderr.write_line(&report::portable_guard(reason)));
}

fn print(pipe: Pipe, bytes: Vec<u8>) {
    match *RELAY {
        // Only the print macros reach libtest's capture.
        Relay::Held => print!("{}", String::from_utf8_lossy(&bytes)),
        _ => pipe.write(&bytes),
    }
}

fn print_report(text: &str) {
    match *RELAY {
        Relay::Held => eprint!("{text}"),
        _ => Pipe::Stderr.write(text.as_bytes()),
    }
}

/// Fails the test without a second panic message.
fn fail(text: &str, annotation: Annotation) -> ! {
    print_report(&format!("\n{}{}", report::inert(text), annotation.line()));
    panic::resume_unwind(Box::new(text.lines().next().unwrap_or_default().to_owned()))
}
