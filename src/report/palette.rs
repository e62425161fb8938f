//! How a report is shown: its colours, named by meaning, and its length.

use std::env;
use std::io::{self, IsTerminal};

#[derive(Clone, Copy)]
pub(crate) struct Palette {
    pub(super) is_coloured: bool,
    /// Whether every row and all content is shown.
    pub(super) is_verbose: bool,
    /// How the reader can ask for that.
    pub(super) verbose_switch: &'static str,
}

impl Palette {
    pub const PLAIN: Self =
        Self { is_coloured: false, is_verbose: false, verbose_switch: "DRY_TEST_VERBOSE=1" };

    pub fn uncoloured() -> Self {
        Self { is_verbose: is_set("DRY_TEST_VERBOSE"), ..Self::PLAIN }
    }

    pub fn for_stderr() -> Self {
        Self::for_stream(&io::stderr())
    }

    #[cfg(feature = "cli")]
    pub fn for_stdout() -> Self {
        Self::for_stream(&io::stdout())
    }

    fn for_stream(stream: &impl IsTerminal) -> Self {
        let is_capable =
            stream.is_terminal() && env::var_os("TERM").is_some_and(|name| name != "dumb");
        Self {
            is_coloured: !is_set("NO_COLOR") && (is_set("CLICOLOR_FORCE") || is_capable),
            ..Self::uncoloured()
        }
    }

    /// For a subcommand that has `--verbose`.
    #[cfg(feature = "cli")]
    pub fn with_verbose_flag(self, is_given: bool) -> Self {
        Self { is_verbose: self.is_verbose || is_given, verbose_switch: "--verbose", ..self }
    }

    fn paint(self, code: &str, text: &str) -> String {
        if self.is_coloured && !text.is_empty() {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }

    pub fn headline(self, text: &str) -> String {
        self.paint("1", text)
    }

    pub fn leak(self, text: &str) -> String {
        self.paint("1;31", text)
    }

    pub fn detail(self, text: &str) -> String {
        self.paint("2", text)
    }

    pub fn removed(self, text: &str) -> String {
        self.paint("31", text)
    }

    pub fn added(self, text: &str) -> String {
        self.paint("32", text)
    }

    pub fn advice(self, text: &str) -> String {
        self.paint("36", text)
    }
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}
