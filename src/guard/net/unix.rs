//! Unix sockets.

use std::io;
use std::path::Path;

use super::address::UnixName;
use crate::effect::{Attempt, GrantUse};
use crate::guard::Guard;
use crate::guard::calls::PathArg;
use crate::guard::files::{missing_is_an_answer, resolve};
use crate::policy::paths::{last_name, within};
use crate::sys::Reply;

/// The C library asks these daemons first, and reads files or asks DNS when they seem missing.
const NAME_SERVICES: &[&str] =
    &["/run/nscd", "/var/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"];
const ACCOUNT_SERVICES: &[&str] = &["/run/systemd/userdb", "/var/lib/sss/pipes"];

fn from_working_folder(follow: bool) -> PathArg {
    PathArg { folder: libc::AT_FDCWD, address: 0, follow, may_be_empty: false }
}

fn is_database_socket(path: &Path) -> bool {
    let name = last_name(path);
    name.starts_with(b".s.PGSQL.") || matches!(name, b"mysql.sock" | b"mysqld.sock")
}

impl Guard<'_> {
    pub(super) fn bind_unix(&mut self, thread: i32, name: UnixName) -> io::Result<Reply> {
        match name {
            UnixName::Path(path) => missing_is_an_answer(
                resolve(thread, from_working_folder(false), path)
                    .map(|target| self.make_special(thread, &target)),
            ),
            UnixName::Abstract(name) => {
                // If the name is taken, the bind will fail, and the socket there is a stranger's.
                let is_free =
                    rustix::net::SocketAddrUnix::new_abstract_name(&name).is_ok_and(|address| {
                        [rustix::net::SocketType::STREAM, rustix::net::SocketType::DGRAM]
                            .into_iter()
                            .all(|kind| {
                                let probe = rustix::net::socket_with(
                                    rustix::net::AddressFamily::UNIX,
                                    kind,
                                    rustix::net::SocketFlags::CLOEXEC,
                                    None,
                                );
                                probe.and_then(|probe| rustix::net::bind(&probe, &address)).is_ok()
                            })
                    });
                if is_free {
                    self.network.abstract_names.insert(name);
                }
                Ok(Reply::Continue)
            }
        }
    }

    pub(super) fn reach_unix(
        &mut self,
        thread: i32,
        name: UnixName,
        attempt: Attempt,
    ) -> io::Result<Reply> {
        match name {
            UnixName::Path(path) => missing_is_an_answer(self.reach_path(thread, path, attempt)),
            UnixName::Abstract(name) => {
                let shown = format!("@{}", String::from_utf8_lossy(&name).trim_end_matches('\0'));
                let is_local_server = self.rules.is_sealed() && !shown.contains("dbus");
                Ok(if is_local_server || self.network.abstract_names.contains(&name) {
                    Reply::Continue
                } else {
                    self.refuse(thread, attempt, shown, libc::ECONNREFUSED)
                })
            }
        }
    }

    fn reach_path(&mut self, thread: i32, written: Vec<u8>, attempt: Attempt) -> io::Result<Reply> {
        let target = resolve(thread, from_working_folder(true), written)?;
        let (path, rules) = (&target.path, &self.rules);
        let is_one_of =
            |services: &[&str]| services.iter().any(|service| within(path, Path::new(service)));
        let fails = if rules.destinations.granted_sockets.contains(path) {
            self.ledger.note_grant_use(GrantUse::Connect(rules.places.show(path)));
            return Ok(Reply::Continue);
        } else if rules.is_test_ground(path) {
            return Ok(Reply::Continue);
        } else if is_one_of(NAME_SERVICES)
            || (!rules.is_sealed() && is_one_of(ACCOUNT_SERVICES))
            || (!target.exists() && (rules.is_sealed() || !is_database_socket(path)))
        {
            return Ok(Reply::Fail(libc::ENOENT));
        } else if !rules.is_sealed() || rules.destinations.is_audited_socket(path) {
            true
        } else if rules.places.is_agent_socket(path) && !self.made.lookalikes.contains(path) {
            false
        } else {
            return Ok(Reply::Continue);
        };
        self.record(thread, attempt, rules.places.show(path), fails);
        Ok(Reply::Fail(libc::EACCES))
    }
}
