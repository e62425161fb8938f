//! Shows on a terminal that a long snapshot is under way.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::text::escape_controls;
use crate::model::audit::{OnProgress, Progress};

/// A shorter snapshot shows nothing.
const QUIET_FOR: Duration = Duration::from_millis(500);
const BETWEEN_FRAMES: Duration = Duration::from_millis(100);

/// Runs one pass of an audit, and leaves no bar behind.
pub(crate) fn with_progress<T>(pass: impl FnOnce(Option<OnProgress>) -> T) -> T {
    if !io::stderr().is_terminal() {
        return pass(None);
    }
    let (due, meter) = (Mutex::new(Instant::now() + QUIET_FOR), Meter::new());
    pass(Some(Arc::new(move |progress| {
        if let Ok(mut due) = due.try_lock()
            && *due < Instant::now()
        {
            *due = Instant::now() + BETWEEN_FRAMES;
            meter.show(&progress);
        }
    })))
}

#[cfg(feature = "cli")]
struct Meter(indicatif::ProgressBar);

#[cfg(feature = "cli")]
impl Meter {
    fn new() -> Self {
        Self(indicatif::ProgressBar::no_length().with_finish(indicatif::ProgressFinish::AndClear))
    }

    fn show(&self, Progress { source, done, total }: &Progress) {
        let template =
            if total.is_some() { "{msg} {wide_bar} {percent}%" } else { "{msg} {human_pos}" };
        let style = indicatif::ProgressStyle::with_template(template);
        self.0.set_style(style.expect("the template is valid"));
        self.0.update(|state| {
            state.set_len(total.unwrap_or(*done));
            state.set_pos(*done);
        });
        self.0.set_message(format!("auditing {}", escape_controls(source)));
    }
}

/// A test binary does without the library that draws bars, and prints one line.
#[cfg(not(feature = "cli"))]
struct Meter(std::sync::Once);

#[cfg(not(feature = "cli"))]
impl Meter {
    fn new() -> Self {
        Self(std::sync::Once::new())
    }

    fn show(&self, Progress { source, done, total }: &Progress) {
        let share = total
            .map_or(String::new(), |total| format!(" ({}% so far)", 100 * done / total.max(1)));
        self.0.call_once(|| {
            crate::wire::Pipe::Stderr
                .write_line(&format!("auditing {}{share} ...", escape_controls(source)))
        });
    }
}
