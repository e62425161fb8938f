//! `/etc/passwd` as tests read it. Java and ssh take the home from there, and not from `$HOME`.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{MemfdFlags, Mode};

const ACCOUNTS: &str = "/etc/passwd";

/// Whether a call opens the list as C libraries do. `cp` and `tar` use other flags, and would
/// complain that the file that they got is not the one that they saw.
pub(super) fn is_account_lookup(path: &Path, flags: i32) -> bool {
    let telling =
        libc::O_ACCMODE | libc::O_CLOEXEC | libc::O_TRUNC | libc::O_NONBLOCK | libc::O_NOFOLLOW;
    path.as_os_str() == ACCOUNTS && flags & telling == libc::O_RDONLY | libc::O_CLOEXEC
}

/// A copy of the list in which this user lives in `home`.
pub(super) fn open_accounts(home: &Path) -> io::Result<OwnedFd> {
    let user = rustix::process::getuid().as_raw().to_string();
    let accounts = with_home(&fs::read(ACCOUNTS)?, &user, home.as_os_str().as_encoded_bytes());
    let mut copy = File::from(rustix::fs::memfd_create("passwd", MemfdFlags::CLOEXEC)?);
    rustix::fs::fchmod(&copy, Mode::from_raw_mode(0o644))?;
    copy.write_all(&accounts)?;
    copy.rewind()?;
    Ok(copy.into())
}

fn with_home(accounts: &[u8], user: &str, home: &[u8]) -> Vec<u8> {
    let edit = |line: &[u8]| {
        let mut fields: Vec<_> = line.split(|&byte| byte == b':').collect();
        if fields.len() == 7 && fields[2] == user.as_bytes() {
            fields[5] = home;
        }
        fields.join(&b':')
    };
    accounts.split_inclusive(|&byte| byte == b'\n').flat_map(edit).collect()
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn only_this_users_home_changes(others in "([a-z:#+]{0,9}\n|ann:x:1[0-9]:1::/home/ann:sh\n){0,4}") {
        let list = |home: &str| format!("{others}me:x:1:1:Me:{home}:sh\n{others}").into_bytes();
        proptest::prop_assert_eq!(with_home(&list("/home/me"), "1", b"/scratch"), list("/scratch"));
    }
}
