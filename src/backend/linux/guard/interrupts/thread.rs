//! What to do when a traced thread stops.

use std::collections::VecDeque;
use std::ffi::CString;
use std::io;

use crate::backend::linux::guard::calls::{Filter, is_trapped};
use crate::sys::{self, Ptrace, SignalInfo, Stop, ThreadSignals, Tracee};

#[derive(Default)]
pub(super) struct Thread {
    /// It is to be released at its next stop.
    pub is_leaving: bool,
    /// The path for the `execve` that it is about to repeat.
    pub new_path: Option<CString>,
    /// It is on its way into a trapped call, and no handler may run before that is received.
    is_repeating: bool,
    /// The signals that have been held back for that.
    held: Vec<SignalInfo>,
    /// Those that have been sent again. Each takes the place of its placeholder on delivery.
    resent: VecDeque<SignalInfo>,
}

impl Thread {
    /// Lets the thread go on, and says whether it is still traced.
    pub fn pass(&mut self, tracee: Tracee, stop: Stop, filter: Filter) -> io::Result<bool> {
        if let Some(path) = self.new_path.take() {
            tracee.replace_path(&path)?;
            self.is_repeating = true;
        }
        let signal = match stop {
            // A thread that cannot be examined gets its signal as it would untraced.
            Stop::Signal(signal) => match self.holds_back(tracee, signal, filter) {
                Ok(true) => 0,
                Ok(false) | Err(_) => signal,
            },
            _ => 0,
        };
        if self.is_leaving {
            self.send_held_signals(tracee.0);
            return tracee.request(Ptrace::Detach(signal)).map(|()| false);
        }
        let go_on =
            if matches!(stop, Stop::Group) { Ptrace::Listen } else { Ptrace::Resume(signal) };
        tracee.request(go_on).map(|()| true)
    }

    /// Sends a placeholder for each signal that was held back, and says whether there were any.
    pub fn send_held_signals(&mut self, thread: i32) -> bool {
        self.is_repeating = false;
        if self.held.is_empty() {
            return false;
        }
        let Some(ThreadSignals { process, .. }) = ThreadSignals::of(thread) else { return false };
        let mut has_sent = false;
        for info in self.held.drain(..) {
            if sys::send_placeholder(process, thread, info.signal).is_ok() {
                if !info.is_queued() {
                    self.resent.retain(|earlier| earlier.signal != info.signal);
                }
                self.resent.push_back(info);
                has_sent = true;
            }
        }
        has_sent
    }

    fn holds_back(&mut self, tracee: Tracee, signal: i32, filter: Filter) -> io::Result<bool> {
        let was_resent = self.restore_info(tracee, signal)?;
        if !self.is_repeating {
            if was_resent {
                return Ok(false);
            }
            let call = tracee.restartable_call()?;
            if !call.is_some_and(|call| is_trapped(call.number, &call.args, filter)) {
                #[cfg(target_arch = "x86_64")]
                undo_wake_up(tracee, signal)?;
                return Ok(false);
            }
        }
        let signals = ThreadSignals::of(tracee.0).ok_or(io::ErrorKind::NotFound)?;
        // With a placeholder on its way, the call was received, and has blocked in the kernel.
        let has_blocked = self.resent.iter().any(|info| signals.due.contains(info.signal));
        if !signals.caught.contains(signal) || (has_blocked && !self.is_repeating) {
            return Ok(false);
        }
        let info = tracee.signal_info()?;
        if info.is_queued() || self.held.iter().all(|earlier| earlier.signal != signal) {
            self.held.push(info);
        }
        self.is_repeating = true;
        Ok(true)
    }

    /// Gives a signal that was sent again its first sender and value back. Says if it was one.
    fn restore_info(&mut self, tracee: Tracee, signal: i32) -> io::Result<bool> {
        let place = self.resent.iter().position(|info| info.signal == signal);
        let Some(original) = place.and_then(|place| self.resent.remove(place)) else {
            return Ok(false);
        };
        let arrived = tracee.signal_info()?;
        if !arrived.is_placeholder() {
            // The placeholder has merged with this signal, or the program has discarded it.
            if !arrived.is_queued() {
                return Ok(false);
            }
            // This one has overtaken the placeholder, so they change places.
            self.resent.push_back(arrived);
        }
        tracee.request(Ptrace::SetSignalInfo(&original))?;
        Ok(true)
    }
}

/// Even an ignored signal wakes a traced thread, and a few calls fail whenever they are woken.
#[cfg(target_arch = "x86_64")]
fn undo_wake_up(tracee: Tracee, signal: i32) -> io::Result<()> {
    let Some(call) = tracee.failed_call()? else { return Ok(()) };
    let can_repeat = match call.number {
        // An event loop works out the time that is left, and would be late if the wait began anew.
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (call.args[3] as i32) < 0,
        libc::SYS_epoll_pwait2 => call.args[3] == 0,
        libc::SYS_rt_sigtimedwait => call.args[2] == 0,
        // The descriptor is closed in spite of the error.
        libc::SYS_close => false,
        _ => true,
    };
    let is_ignored = |signals: ThreadSignals| {
        let by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH].contains(&signal);
        signals.ignored.contains(signal) || (by_default && !signals.caught.contains(signal))
    };
    if can_repeat && ThreadSignals::of(tracee.0).is_some_and(is_ignored) {
        tracee.repeat_failed_call()?;
    }
    Ok(())
}
