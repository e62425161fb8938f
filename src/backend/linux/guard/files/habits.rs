//! What system tools and libraries try by themselves, and can do without. The guard refuses it
//! without failing the test.

use std::fs;
use std::path::Path;

use crate::config::paths::last_name;
use crate::sys::procfs;

/// They read every process's environment, whether or not they were asked to show it.
const PROCESS_LISTERS: &[&str] =
    &["ps", "pgrep", "pkill", "pidwait", "pidof", "pstree", "top", "htop", "w"];

const SYSTEM_LIBRARIES: &[&str] = &["/usr/lib", "/lib", "/nix/store/"];

pub(super) fn is_process_lister(thread: i32) -> bool {
    fs::read_link(format!("/proc/{thread}/exe"))
        .is_ok_and(|program| PROCESS_LISTERS.iter().any(|name| program.ends_with(name)))
}

/// Whether the C library wants a password's hash. Perl asks for it whenever it looks a user up, and
/// does without, as it must unless it is root.
pub(super) fn is_password_lookup(path: &Path, thread: i32, address: u64) -> bool {
    path.as_os_str() == "/etc/shadow" && is_library_constant(thread, address)
}

/// Whether the string at `address` is a constant of a system library, and so no path of the user's.
pub(super) fn is_library_constant(thread: i32, address: u64) -> bool {
    procfs::read(thread, "maps").lines().any(|line| is_library_data(line, address) == Some(true))
}

fn is_library_data(mapping: &str, address: u64) -> Option<bool> {
    let mut fields = mapping.split_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    let (is_constant, file) = (fields.next()?.starts_with("r-"), fields.nth(3)?);
    Some(
        range.contains(&address)
            && is_constant
            && SYSTEM_LIBRARIES.iter().any(|folder| file.starts_with(folder))
            && last_name(Path::new(file)).starts_with(b"lib")
            && file.contains(".so"),
    )
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("10-20 r--p 00006000 fe:00 77   /usr/lib/x86_64-linux-gnu/libuuid.so.1.3.0", true)]
    #[case("20-30 r--p 00006000 fe:00 77   /usr/lib/x86_64-linux-gnu/libuuid.so.1.3.0", false)]
    #[case("10-20 rw-p 00006000 fe:00 77   /usr/lib/x86_64-linux-gnu/libuuid.so.1.3.0", false)]
    #[case("10-20 r--p 00006000 fe:00 77   /srv/app/target/debug/libapp.so", false)]
    #[case("10-20 r--p 00006000 fe:00 77   /usr/lib/app/job", false)]
    #[case("10-20 rw-p 00000000 00:00 0", false)]
    fn only_a_system_librarys_constants_count(#[case] mapping: &str, #[case] counts: bool) {
        assert_eq!(super::is_library_data(mapping, 0x18) == Some(true), counts);
    }
}
