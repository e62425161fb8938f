//! What stands in for `linux/` on other systems, where there is no kernel guard.

use std::ffi::OsString;
use std::sync::LazyLock;

pub(crate) fn thread_id() -> i32 {
    0
}

/// Only the kernel guard waits for them.
pub(crate) fn has_other_threads(_joined: i32) -> bool {
    false
}

pub(crate) fn arguments() -> &'static [OsString] {
    static ARGUMENTS: LazyLock<Vec<OsString>> = LazyLock::new(|| std::env::args_os().collect());
    &ARGUMENTS
}

/// There are none, since ours is the last.
#[derive(Clone, Copy)]
pub(crate) struct LaterConstructors;

impl LaterConstructors {
    pub fn find() -> Self {
        Self
    }

    pub fn run(self) {}
}

/// The program's constructors have run by now, so its `main` can no longer run without them.
pub(crate) enum Main {}

impl Main {
    pub const OF_LIBTEST: Option<Self> = None;

    pub fn run_alone(self, _: Box<dyn FnOnce(i32) -> std::convert::Infallible + Send>) -> ! {
        match self {}
    }
}

/// The doctor tries these only under a kernel guard.
pub(crate) mod abilities {
    pub(crate) use self::try_being_traced as try_opening_as_another_user;

    pub(crate) fn try_being_traced() -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

pub(crate) fn executed_path() -> std::path::PathBuf {
    std::env::current_exe().unwrap_or_default()
}

pub(crate) use std::process::exit as exit_at_once;

/// The caller goes on to exit with a status instead.
pub(crate) fn die_of(_signal: i32) {}

pub(crate) fn ignore_broken_pipes() {}

#[cfg(unix)]
pub(crate) fn forward_signals_to(_: Option<rustix::process::Pid>) {}

pub(crate) mod wakers {
    pub(crate) fn is_alarm_due(_: std::time::Duration) -> bool {
        false
    }
}
