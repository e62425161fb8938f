//! The system calls that the guard sees: one table, from which the filter is built and by which
//! each notification is read.

mod files;
mod net;
mod processes;

pub(super) use self::files::*;
pub(super) use self::net::*;
pub(super) use self::processes::*;
use crate::sys::Notification;

#[cfg(target_arch = "x86_64")]
pub(super) const NATIVE_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const NATIVE_ARCH: u32 = 0xc000_00b7;

/// `sendmsg` flags that no program uses. With them a process can hand its new listener to the
/// supervisor, which could not yet answer a trapped call.
pub(crate) const HANDOVER_FLAGS: u32 = (libc::MSG_FIN | libc::MSG_SYN | libc::MSG_RST) as u32;

pub(super) enum Call {
    File(FileCall),
    Exec(PathArg),
    Net(NetCall),
    Process(ProcessCall),
    Tracing(TracingCall),
    Ipc(IpcCall),
    /// It changes where the caller's paths lead. If `what` names it, a guarded test may not make it.
    ChangeView {
        what: Option<&'static str>,
    },
    Forbidden(&'static str),
    /// It seems to succeed, and does nothing.
    Skipped,
}

/// When the filter hands a call over.
#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    /// This argument is not zero.
    Set(u8),
    /// The low half of this argument is one of these values.
    OneOf(u8, &'static [u32]),
    NoneOf(u8, &'static [u32]),
    Both(&'static When, &'static When),
}

impl When {
    fn holds(self, args: &[u64; 6]) -> bool {
        let argument = |index: u8| args[usize::from(index)];
        match self {
            Self::Always => true,
            Self::Set(index) => argument(index) != 0,
            Self::OneOf(index, values) => values.contains(&(argument(index) as u32)),
            Self::NoneOf(index, values) => !values.contains(&(argument(index) as u32)),
            Self::Both(first, second) => first.holds(args) && second.holds(args),
        }
    }
}

pub(super) struct Trap {
    pub number: i64,
    pub when: When,
    read: fn(&[u64; 6]) -> Call,
}

const fn trap(number: i64, read: fn(&[u64; 6]) -> Call) -> Trap {
    Trap { number, when: When::Always, read }
}

const fn trap_if(number: i64, when: When, read: fn(&[u64; 6]) -> Call) -> Trap {
    Trap { number, when, read }
}

/// Trapped for sealed and guarded processes. The commonest come first.
pub(super) const SEALED: &[&[Trap]] = &[FILES, SOCKETS, LEGACY, OWN_PROCESS];
/// Trapped for guarded processes only.
pub(super) const GUARDED: &[&[Trap]] = &[OTHER_PROCESSES];

/// Answered as if the kernel lacked them: io_uring would bypass the filter, and the keyrings hold
/// real credentials. So is every call from [`FIRST_UNKNOWN`] on, which this table cannot judge.
pub(super) const ABSENT: &[i64] =
    &[libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
pub(super) const FIRST_UNKNOWN: i64 = 463;

/// Whether the filter hands this call over.
pub(super) fn is_trapped(number: i64, args: &[u64; 6], is_sealed: bool) -> bool {
    let tables = SEALED.iter().chain(if is_sealed { &[] } else { GUARDED });
    tables.copied().flatten().any(|trap| trap.number == number && trap.when.holds(args))
}

pub(super) fn decode(call: &Notification) -> Call {
    if call.arch == NATIVE_ARCH {
        for table in SEALED.iter().chain(GUARDED) {
            for trap in *table {
                if trap.number == call.number {
                    return (trap.read)(&call.args);
                }
            }
        }
    }
    Call::Forbidden("32-bit system calls")
}
