//! Switches off one part of the guard, so that this crate's tests can prove the others.
//! Without the `__self-test` feature there is no switch. Nor is there one under `--all-features`,
//! which also turns on `__no-self-test`.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Part {
    Environment,
    Reads,
    Writes,
    Network,
    Processes,
    Records,
    Walk,
    Landlock,
    /// Whatever Landlock learnt after ABI 2.
    NewerLandlock,
}

#[cfg(any(not(feature = "__self-test"), feature = "__no-self-test"))]
pub(crate) const fn switched_off(_: Part) -> bool {
    false
}

/// The first call comes before any fork, while the real environment is still there.
#[cfg(all(feature = "__self-test", not(feature = "__no-self-test")))]
pub(crate) fn switched_off(part: Part) -> bool {
    static OFF: std::sync::OnceLock<Option<String>> = std::sync::OnceLock::new();
    let off = OFF.get_or_init(|| std::env::var("DRY_TEST_SWITCH_OFF").ok());
    off.as_ref().is_some_and(|parts| parts.split(',').any(|name| name == format!("{part:?}")))
}
