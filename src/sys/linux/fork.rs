//! What only a process with one thread may do: fork, and change its environment and descriptors.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;
use std::{io, thread};

use rustix::process::Pid;

use super::process::{exit_at_once, is_inherited, thread_id};
use super::{checked, procfs};

/// A fork has only the thread that made it, and would wait for ever for a lock that another held.
#[derive(Debug, thiserror::Error)]
#[error(
    "a thread ({0:?}) was started before `main`, and a process with threads cannot fork safely; \
     look for a preloaded or linked library that starts one as it loads"
)]
pub(crate) struct OtherThread(String);

/// Proof that this process has one thread. Its holder starts none, and gives it up before it runs
/// code that might.
pub(crate) struct SingleThreaded(PhantomData<*const ()>);

/// Proof that this is a fork with one thread, which never returns to the code that forked it.
pub(crate) struct Forked(SingleThreaded);

impl SingleThreaded {
    pub fn check() -> Result<Self, OtherThread> {
        let own = thread_id();
        let mut tries = 0..200;
        while let Some(other) = procfs::threads(own).into_iter().find(|&thread| thread != own) {
            if tries.next().is_none() {
                let name = procfs::status(other).map(|status| status.name);
                return Err(OtherThread(name.unwrap_or_default()));
            }
            // A thread that has been joined is still listed for a moment.
            thread::sleep(Duration::from_millis(1));
        }
        Ok(Self(PhantomData))
    }

    /// Gives `None` in the child.
    pub fn fork(&self) -> io::Result<Option<Pid>> {
        // SAFETY: with one thread, no lock is held in the child.
        checked(unsafe { libc::fork() }).map(Pid::from_raw)
    }

    /// Runs `child` in a fork that has joined a process group, if given one. Returns its id.
    ///
    /// A fork pays a page fault for each page of code that it runs, and in a debug build every
    /// wrapper lies on another. So this calls libc itself.
    pub fn fork_into(&self, group: Option<Pid>, child: impl FnOnce(Forked)) -> io::Result<i32> {
        let group = Pid::as_raw(group);
        // SAFETY: with one thread, no lock is held in the child.
        let pid = unsafe { libc::fork() };
        if pid != 0 {
            return checked(pid);
        }
        if group != 0 {
            // SAFETY: it has no preconditions. It fails only if the group has gone, and with it
            // whoever would signal it.
            unsafe { libc::setpgid(0, group) };
        }
        let _ = catch_unwind(AssertUnwindSafe(|| child(Forked(Self(PhantomData)))));
        exit_at_once(1)
    }

    /// Sets a variable, or with `None` removes it.
    pub fn set_variable(&self, name: &OsStr, value: Option<&OsStr>) {
        // SAFETY: no other thread reads the environment.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }

    /// Empties the environment, and the kernel's copy that `/proc/self/environ` shows.
    pub fn erase_environment(&self) -> io::Result<()> {
        let Some([start, end]) = procfs::stat(thread_id(), 50) else {
            return Err(io::Error::other("/proc/self/stat does not say where the environment is"));
        };
        // SAFETY: no other thread reads the environment. The kernel names this part of our stack,
        // and after `clearenv` nothing points into it.
        unsafe {
            libc::clearenv();
            std::ptr::write_bytes(start as *mut u8, 0, (end - start) as usize);
        }
        Ok(())
    }
}

impl Forked {
    /// Starts a program by `fork` and `execve`. Before glibc 2.38, `posix_spawn` sets the action of
    /// every signal, and each of those calls would be trapped.
    pub fn spawn(&self, program: &mut Command) -> io::Result<i32> {
        // SAFETY: the hook does nothing. That there is one makes std fork.
        unsafe { program.pre_exec(|| Ok(())) }.spawn().map(|child| child.id().cast_signed())
    }

    /// Closes a descriptor that belongs to the code that forked.
    pub fn close(&self, fd: RawFd) {
        // SAFETY: the code that owns it never runs again.
        unsafe { libc::close(fd) };
    }

    /// Closes every descriptor but the standard three and `keep`, which lists all that the fork uses.
    pub fn close_other_descriptors(&self, keep: &mut [RawFd]) -> io::Result<()> {
        keep.sort_unstable();
        let mut first = 3;
        for next_kept in keep.iter().map(|&kept| kept as u32).chain([u32::MAX]) {
            if first < next_kept {
                self.close_range(first, next_kept - 1)?;
            }
            first = first.max(next_kept.saturating_add(1));
        }
        Ok(())
    }

    fn close_range(&self, first: u32, last: u32) -> io::Result<()> {
        // SAFETY: the code that owns them never runs again.
        checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) }).map(drop)
    }

    /// Makes an inherited descriptor's number stand for `file`.
    pub fn replace_inherited(&self, fd: RawFd, file: OwnedFd) -> io::Result<()> {
        if !is_inherited(fd) {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        // SAFETY: nothing in this program owns an inherited descriptor, and no other thread uses it.
        checked(unsafe { libc::dup2(file.as_raw_fd(), fd) }).map(drop)
    }
}

impl Deref for Forked {
    type Target = SingleThreaded;

    fn deref(&self) -> &SingleThreaded {
        &self.0
    }
}
