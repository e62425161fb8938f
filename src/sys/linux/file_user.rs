//! The user and group by which the kernel judges one thread's access to files.

/// Runs `act` as this user and group, as far as files go. Only root can be another.
pub(crate) fn as_file_user<T>(user: u32, group: u32, act: impl FnOnce() -> T) -> T {
    // SAFETY: these calls have no preconditions, and affect this thread alone.
    let swap = |user, group| unsafe { (libc::setfsuid(user) as u32, libc::setfsgid(group) as u32) };
    let (own_user, own_group) = swap(user, group);
    let result = act();
    swap(own_user, own_group);
    result
}
