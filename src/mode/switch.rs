//! Switches with exactly two spellings and no default.

use std::str::FromStr;
use std::{env, fmt};

use crate::printable::escape_controls;

/// Whether a run may write. Parse it once, where the program starts, and pass it on.
///
/// ```
/// use dry_test::mode::Mode;
///
/// assert_eq!("dry".parse(), Ok(Mode::Dry));
/// let error = "true".parse::<Mode>().unwrap_err();
/// assert_eq!(error.to_string(), r#"the switch is "true", but must be "dry" or "live""#);
/// ```
///
/// It has no default, and is no `bool`:
///
/// ```compile_fail,E0599
/// let mode = dry_test::mode::Mode::default();
/// ```
/// ```compile_fail,E0277
/// let mode: dry_test::mode::Mode = true.into();
/// ```
/// ```compile_fail,E0277
/// let is_live: bool = dry_test::mode::Mode::Live.into();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// `dry`: say what would be written.
    Dry,
    /// `live`: write it.
    Live,
}

/// Whether a live [`Gate`](super::Gate) lets records through at the moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    /// `running`
    Running,
    /// `paused`
    Paused,
}

macro_rules! spelled {
    ($switch:ident { $($position:ident = $word:literal),* }) => {
        impl $switch {
            /// Parses this environment variable. It is an error for it to be unset.
            pub fn from_env(variable: &str) -> Result<Self, SwitchError> {
                let value = env::var_os(variable);
                let value = value.as_ref().map(|value| value.to_string_lossy());
                Self::parse(value.as_deref(), Some(variable))
            }

            fn parse(value: Option<&str>, variable: Option<&str>) -> Result<Self, SwitchError> {
                match value {
                    $(Some($word) => Ok(Self::$position),)*
                    _ => Err(SwitchError {
                        variable: variable.map(str::to_owned),
                        value: value.map(str::to_owned),
                        accepted: [$($word),*],
                    }),
                }
            }
        }

        impl FromStr for $switch {
            type Err = SwitchError;

            fn from_str(value: &str) -> Result<Self, SwitchError> {
                Self::parse(Some(value), None)
            }
        }

        impl fmt::Display for $switch {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self {
                    $(Self::$position => $word,)*
                })
            }
        }
    };
}

spelled!(Mode { Dry = "dry", Live = "live" });
spelled!(Flow { Running = "running", Paused = "paused" });

/// A switch was unset, or said something other than its two words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SwitchError {
    variable: Option<String>,
    value: Option<String>,
    accepted: [&'static str; 2],
}

impl fmt::Display for SwitchError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let switch = self.variable.as_deref().unwrap_or("the switch");
        let value = self.value.as_ref().map_or("not set".to_owned(), |value| format!("{value:?}"));
        let [first, second] = self.accepted;
        let text = format!("{switch} is {value}, but must be {first:?} or {second:?}");
        formatter.write_str(&escape_controls(&text))
    }
}

impl std::error::Error for SwitchError {}
