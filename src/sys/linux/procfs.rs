//! What `/proc` says about processes. One that has gone simply has no answer.

use std::fs;
use std::time::Duration;

pub(crate) struct Status {
    /// The process's id, also when a thread was asked about.
    pub id: i32,
    pub parent: i32,
    pub name: String,
    pub is_zombie: bool,
}

pub(crate) fn status(thread: i32) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{thread}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]);
    let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    Some(Status {
        id: field("Tgid:")?.parse().ok()?,
        parent: field("PPid:")?.parse().ok()?,
        name: field("Name:")?.to_owned(),
        is_zombie: field("State:")?.starts_with('Z'),
    })
}

pub(crate) fn has_thread(process: i32, thread: i32) -> bool {
    // SAFETY: signal 0 only checks that the thread is there.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) == 0 }
}

/// What the process and the children that it has reaped have used.
pub(crate) fn processor_time(process: i32) -> Option<Duration> {
    /// `/proc` counts in hundredths of a second, whatever the kernel's own tick.
    const TICK: Duration = Duration::from_millis(10);
    let bytes = fs::read(format!("/proc/{process}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The name may hold anything. After it come eleven fields, then utime, stime, cutime and cstime.
    let times = text.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    times.map(|ticks| Some(TICK * ticks.parse::<u32>().ok()?)).sum()
}

pub(crate) fn command_line(process: i32) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

/// The numbers that name the entries of a folder in `/proc`.
pub(crate) fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn threads(process: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{process}/task"))
}

pub(crate) fn children(process: i32) -> Vec<i32> {
    let mut children = Vec::new();
    for thread in threads(process) {
        let list = fs::read_to_string(format!("/proc/{process}/task/{thread}/children"))
            .unwrap_or_default();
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
