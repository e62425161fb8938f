//! The process's own environment. Only single-threaded processes, fresh from a fork, change it.

use std::ffi::OsStr;
use std::{fs, io};

/// Empties the environment, and the kernel's copy that `/proc/self/environ` shows.
pub(crate) fn erase_environment() -> io::Result<()> {
    // SAFETY: no other thread reads the environment.
    unsafe { libc::clearenv() };
    let stat = fs::read("/proc/self/stat")?;
    // Counted from the end, the fields are: exit_code, env_end, env_start.
    let mut bounds = stat
        .rsplit(|&byte| byte == b' ')
        .skip(1)
        .map(|field| str::from_utf8(field).ok().and_then(|field| field.parse::<usize>().ok()));
    let (Some(Some(end)), Some(Some(start))) = (bounds.next(), bounds.next()) else {
        return Err(io::Error::other("/proc/self/stat does not say where the environment is"));
    };
    // SAFETY: the kernel names this part of our stack, and nothing points into it any more.
    unsafe { std::ptr::write_bytes(start as *mut u8, 0, end - start) };
    Ok(())
}

/// Sets a variable, or with `None` removes it.
pub(crate) fn set_variable(name: &OsStr, value: Option<&OsStr>) {
    // SAFETY: no other thread reads the environment.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}
