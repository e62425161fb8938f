//! Who reads a report.

/// It decides in which words a report can be answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Test,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Command,
    /// Of a `setup_command`, which has no options.
    Setup,
    Seal,
}
