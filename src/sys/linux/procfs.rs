//! What `/proc` says about processes. One that has gone simply has no answer.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// A file below `/proc/THREAD`, or nothing. Names in it need not be UTF-8.
pub(crate) fn read(thread: i32, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{thread}/{file}")).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_else(|odd| String::from_utf8_lossy(odd.as_bytes()).into())
}

/// A file of `Name: value` lines.
pub(crate) struct Fields(String);

impl Fields {
    pub fn of_thread(thread: i32) -> Self {
        Self(read(thread, "status"))
    }

    pub fn of_descriptor(thread: i32, fd: i32) -> Self {
        Self(read(thread, &format!("fdinfo/{fd}")))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }

    /// Of several numbers, the last: the id that counts for files, or that of the innermost namespace.
    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.split_whitespace().next_back()?.parse().ok()
    }

    /// The letter that `ps` shows.
    pub fn state(&self) -> Option<char> {
        self.get("State")?.chars().next()
    }
}

/// `N` fields of `stat`, from the one that proc_pid_stat(5) gives the number `first`.
pub(crate) fn stat<const N: usize>(thread: i32, first: usize) -> Option<[i64; N]> {
    let text = read(thread, "stat");
    // The second field is the program's name in brackets, which may hold anything.
    let fields = text.rsplit_once(')')?.1.split_whitespace().skip(first - 3).take(N);
    fields.map(|field| field.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

pub(crate) struct Status {
    /// The process's id, also when a thread was asked about.
    pub id: i32,
    pub parent: i32,
    pub name: String,
    pub is_zombie: bool,
}

pub(crate) fn status(thread: i32) -> Option<Status> {
    let fields = Fields::of_thread(thread);
    Some(Status {
        id: fields.number("Tgid")?,
        parent: fields.number("PPid")?,
        name: fields.get("Name")?.to_owned(),
        is_zombie: fields.state()? == 'Z',
    })
}

/// The thread's process, then its ancestors.
pub(crate) fn lineage(thread: i32) -> impl Iterator<Item = Status> {
    std::iter::successors(status(thread), |child| status(child.parent))
}

/// `kind` is the name of a link in `/proc/self/ns`.
pub(crate) fn namespace(process: impl Display, kind: &str) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{process}/ns/{kind}")).ok()
}

/// In doubt the answer is yes, since a test may do more in a namespace of its own.
pub(crate) fn shares_namespace(thread: i32, kind: &str) -> bool {
    namespace(thread, kind).zip(namespace("self", kind)).is_none_or(|(its, ours)| its == ours)
}

pub(crate) fn has_thread(process: i32, thread: i32) -> bool {
    // SAFETY: signal 0 only checks that the thread is there.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) == 0 }
}

/// What the process and the children that it has reaped have used.
pub(crate) fn processor_time(process: i32) -> Option<Duration> {
    // Its own time and theirs, each in user and kernel mode, in hundredths of a second.
    let times = stat::<4>(process, 14)?;
    Some(Duration::from_millis(times.iter().sum::<i64>() as u64 * 10))
}

pub(crate) fn command_line(process: i32) -> Vec<String> {
    read(process, "cmdline").split_terminator('\0').map(str::to_owned).collect()
}

/// The numbers that name the entries of a folder in `/proc`.
pub(crate) fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn threads(process: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{process}/task"))
}

pub(crate) fn descriptors(process: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{process}/fd"))
}

pub(crate) fn children(process: i32) -> Vec<i32> {
    let mut children = Vec::new();
    for thread in threads(process) {
        let list = read(process, &format!("task/{thread}/children"));
        children.extend(list.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
    }
    children
}

/// Parents come before their children.
pub(crate) fn descendants(process: i32) -> Vec<i32> {
    let mut found = children(process);
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found
}
