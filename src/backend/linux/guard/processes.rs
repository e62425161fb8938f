//! Tells the test's own processes from all others, and names them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::{fs, io};

use rustix::process::{Pid, geteuid};

use super::Guard;
use crate::model::{Actor, Attempt};
use crate::sys::procfs::{self, Fields};
use crate::sys::{self, Reply};

const LONGEST_ANCESTRY: usize = 4;
const MOST_REMEMBERED: usize = 256;
const INTERPRETERS: &[&str] =
    &["sh", "bash", "dash", "zsh", "python", "node", "perl", "ruby", "php"];

pub(super) struct Family {
    pub ancestor: i32,
    pub test: Option<i32>,
    actors: RefCell<HashMap<i32, Actor>>,
}

impl Family {
    pub fn new(ancestor: i32) -> Self {
        Self { ancestor, test: None, actors: RefCell::default() }
    }

    pub fn contains(&self, thread: i32) -> bool {
        Some(thread) == self.test
            || procfs::lineage(thread).any(|process| process.parent == self.ancestor)
    }

    pub fn is_in_test_process(&self, thread: i32) -> bool {
        self.test.is_some_and(|test| procfs::has_thread(test, thread))
    }

    pub fn actor(&self, thread: i32) -> Actor {
        if self.is_in_test_process(thread) {
            return Actor::default();
        }
        let mut actors = self.actors.borrow_mut();
        if actors.len() >= MOST_REMEMBERED {
            actors.clear();
        }
        let find = || {
            let own = procfs::lineage(thread)
                .take_while(|process| process.id != self.ancestor && Some(process.id) != self.test);
            let mut names: Vec<_> = own
                .map(|process| program_name(&procfs::command_line(process.id), process.name))
                .collect();
            // A subshell has its parent's name.
            names.dedup();
            names.truncate(LONGEST_ANCESTRY);
            Actor(names)
        };
        actors.entry(thread).or_insert_with(find).clone()
    }

    /// Drops the remembered name of a thread that is about to run another program.
    pub fn forget(&self, thread: i32) {
        self.actors.borrow_mut().remove(&thread);
    }
}

/// The program, or the script that it interprets.
fn program_name(command_line: &[String], kernel_name: String) -> String {
    let base = |word: &String| word.rsplit('/').next().unwrap_or_default().to_owned();
    let Some(program) = command_line.first().map(base).filter(|program| !program.is_empty()) else {
        return kernel_name;
    };
    if !INTERPRETERS.contains(
        &program.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.'),
    ) {
        return program;
    }
    let Some(position) = command_line.iter().skip(1).position(|word| !word.starts_with('-')) else {
        return program;
    };
    let is_inline_code = command_line[position].starts_with('-')
        && command_line[position].ends_with(['c', 'e', 'o', 'p', 'r']);
    let script = &command_line[position + 1];
    if script.contains(char::is_whitespace) || (is_inline_code && !script.starts_with(['/', '.'])) {
        program
    } else {
        base(script)
    }
}

impl Guard<'_> {
    /// Zero and negative targets are groups, as for `kill`.
    pub(super) fn signal(&self, thread: i32, target: i32, signal: i32) -> Reply {
        match target {
            _ if signal == 0 => Reply::Continue,
            ..0 if has_own_namespace(thread) => Reply::Continue,
            -1 => self.refuse(thread, Attempt::Signal, "every process".to_owned(), libc::EPERM),
            ..=0 => self.signal_group(thread, target.wrapping_neg(), signal),
            _ => self.reach_by_id(thread, Attempt::Signal, target),
        }
    }

    /// A target of 0 is the caller.
    pub(super) fn control(&self, thread: i32, target: i32) -> Reply {
        match target {
            0 => Reply::Continue,
            _ => self.reach_by_id(thread, Attempt::Control, target),
        }
    }

    pub(super) fn reach_by_fd(&self, thread: i32, attempt: Attempt, fd: i32) -> io::Result<Reply> {
        Ok(self.reach(thread, attempt, process_behind(thread, fd)?))
    }

    /// `setpriority` and `ioprio_set` can also name a whole group or user.
    pub(super) fn set_priority(&self, thread: i32, is_process: bool, id: i32) -> io::Result<Reply> {
        match is_process {
            true => Ok(self.control(thread, id)),
            false => self.forbid(thread, "the priority of a process group or user"),
        }
    }

    fn reach_by_id(&self, thread: i32, attempt: Attempt, target: i32) -> Reply {
        if has_own_namespace(thread) {
            Reply::Continue
        } else {
            self.reach(thread, attempt, target)
        }
    }

    fn reach(&self, thread: i32, attempt: Attempt, target: i32) -> Reply {
        if self.family.contains(target) {
            return Reply::Continue;
        }
        // Asked afterwards, since an own process that has just gone is no stranger.
        match procfs::status(target) {
            Some(_) if self.family.contains(target) => Reply::Continue,
            Some(procfs::Status { parent, name, .. }) if parent != 0 || target <= 2 => {
                self.refuse(thread, attempt, format!("process {target} ({name})"), libc::EPERM)
            }
            _ => Reply::Fail(libc::ESRCH),
        }
    }

    /// The test shares its group with cargo, so only its own members get the signal.
    fn signal_group(&self, thread: i32, group: i32, signal: i32) -> Reply {
        let group_of = |pid| sys::group_of(pid).ok();
        let group = if group == 0 { group_of(thread).unwrap_or(0) } else { group };
        if !(1..=libc::SIGRTMAX()).contains(&signal) {
            return Reply::Fail(libc::EINVAL);
        }
        let mut members = procfs::descendants(self.family.ancestor);
        members.retain(|&pid| group_of(pid) == Some(group));
        for &member in &members {
            let _ = sys::send_signal(member, signal);
        }
        if !members.is_empty() {
            Reply::Return(0)
        } else if Pid::from_raw(group.max(0)).is_some_and(|group| {
            rustix::process::test_kill_process_group(group) != Err(rustix::io::Errno::SRCH)
        }) {
            self.refuse(thread, Attempt::Signal, format!("process group {group}"), libc::EPERM)
        } else {
            Reply::Fail(libc::ESRCH)
        }
    }
}

/// In a PID namespace that the test has made, every id names one of the test's own processes.
fn has_own_namespace(thread: i32) -> bool {
    !procfs::shares_namespace(thread, "pid")
}

/// The id that we know a descendant of `ancestor` by, given the one that `asker` knows it by.
pub(super) fn in_our_namespace(asker: i32, id: i32, ancestor: i32) -> Option<i32> {
    if !has_own_namespace(asker) {
        return Some(id);
    }
    let namespace = procfs::namespace(asker, "pid");
    let innermost_id = |thread| Fields::of_thread(thread).number("NSpid");
    let mut threads = procfs::descendants(ancestor).into_iter().flat_map(procfs::threads);
    threads.find(|&thread| {
        innermost_id(thread) == Some(id) && procfs::namespace(thread, "pid") == namespace
    })
}

/// Explains an error that comes of the kernel hiding a process from the guard.
pub(super) fn why_hidden(thread: i32, error: &io::Error) -> Option<String> {
    let is_hidden = fs::read_link(format!("/proc/{thread}/cwd"))
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    if error.kind() != io::ErrorKind::PermissionDenied || !is_hidden {
        return None;
    }
    let (status, own) = (Fields::of_thread(thread), geteuid().as_raw().to_string());
    let cause = match status.get("Uid")?.split_whitespace().find(|&user| user != own) {
        Some(user) => format!("the process has become user {user}"),
        None => "the process has changed its user or group, or its program is unreadable".into(),
    };
    Some(format!("{cause}, and to look into it dry-test needs CAP_SYS_PTRACE"))
}

/// The process that a pidfd or a folder in `/proc` names, or -1 once that has gone.
fn process_behind(thread: i32, fd: i32) -> io::Result<i32> {
    /// They stand for the calling thread and for its process.
    const PIDFD_SELF: [i32; 2] = [-10_000, -10_001];
    if PIDFD_SELF.contains(&fd) {
        return Ok(thread);
    }
    let link = fs::read_link(format!("/proc/{thread}/fd/{fd}")).unwrap_or_default();
    if let Some(name) = link.to_str().and_then(|link| link.strip_prefix("/proc/")) {
        let process = name.strip_suffix(" (deleted)").map_or(name.parse(), |_| Ok(-1));
        return process.map_err(|_| io::Error::from_raw_os_error(libc::EBADF));
    }
    Fields::of_descriptor(thread, fd).number("Pid").ok_or(io::Error::from_raw_os_error(libc::EBADF))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case(&["/usr/bin/curl", "-s", "url"], "curl")]
    #[case(&["/bin/sh", "./bin/launch.sh", "--dry"], "launch.sh")]
    #[case(&["/bin/sh", "-e", "./launch.sh"], "launch.sh")]
    #[case(&["python3.11", "-u", "job.py"], "job.py")]
    #[case(&["sh", "-ec", "true"], "sh")]
    #[case(&["sh", "-c", "./run --token x"], "sh")]
    #[case(&[], "zombie")]
    fn a_script_is_named_and_inline_code_is_not(#[case] words: &[&str], #[case] name: &str) {
        let words: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
        assert_eq!(super::program_name(&words, "zombie".to_owned()), name);
    }
}
