//! The user and group by which the kernel judges one thread's access to files.

/// Runs `act` as this user and group, as far as files go. Only root can be another.
pub(crate) fn as_file_user<T>(user: u32, group: u32, act: impl FnOnce() -> T) -> T {
    // SAFETY: these calls have no preconditions, and affect this thread alone.
    let (own_group, own_user) = unsafe { (libc::setfsgid(group), libc::setfsuid(user)) };
    let result = act();
    // SAFETY: as above.
    unsafe {
        libc::setfsuid(own_user as u32);
        libc::setfsgid(own_group as u32);
    }
    result
}
