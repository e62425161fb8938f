//! Unix sockets.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::address::UnixName;
use super::held::open_inodes;
use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::resolve::{missing_is_an_answer, resolve};
use crate::backend::linux::guard::trap::PathArg;
use crate::config::paths::{real, within};
use crate::config::ports::is_server_socket;
use crate::model::{Attempt, GrantUse};
use crate::sys::{Notification, Reply, procfs};

/// The C library asks these daemons first, and reads files or asks DNS when they seem missing.
const NAME_SERVICES: &[&str] = &["/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"];
/// Libraries try these unasked and do without them: accounts, UUIDs and the system's log. To a
/// guarded test they seem missing on every machine.
const OPTIONAL_SERVICES: &[&str] = &[
    "/dev/log",
    "/run/.heim_org.h5l.kcm-socket",
    "/run/nslcd",
    "/run/samba/winbindd",
    "/run/systemd/journal",
    "/run/systemd/machine",
    "/run/systemd/userdb",
    "/run/uuidd",
    "/var/lib/gssproxy",
    "/var/lib/samba/winbindd_privileged",
    "/var/lib/sss/pipes",
];
/// Tools look for these to see whether there is a desktop or a service manager. Since they can also
/// do real work there, an attempt counts where the socket exists.
const SESSION_SERVICES: &[&str] =
    &["/run/dbus", "/run/systemd/private", "/run/user", "/tmp/.X11-unix"];

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn is_one_of(services: &[&str], path: &Path) -> bool {
    // `/var/run` is no link on some systems.
    let alias = Path::new("/run").join(path.strip_prefix("/var/run").unwrap_or(path));
    services.iter().any(|service| within(&alias, Path::new(service)))
}

/// Whether a path that leads nowhere is no attempt on a server that another machine would have.
fn is_harmless_miss(path: &Path) -> bool {
    // As in `/nonexistent/app.sock`, which a test dials in order to be refused.
    let is_made_up = || !path.components().take(2).collect::<std::path::PathBuf>().exists();
    let is_engine = path.ends_with("docker.sock") || path.ends_with("podman.sock");
    !is_server_socket(bytes(path))
        && !is_engine
        && (is_one_of(SESSION_SERVICES, path) || is_made_up())
}

fn is_free(name: &[u8]) -> bool {
    let can_bind = |kind| {
        let probe =
            rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        rustix::net::bind(&probe, &SocketAddrUnix::new_abstract_name(name)?)
    };
    [SocketType::STREAM, SocketType::DGRAM, SocketType::SEQPACKET]
        .into_iter()
        .all(|kind| can_bind(kind).is_ok())
}

/// The kernel makes such a name up for a socket that needs one.
fn is_autobound(name: &[u8]) -> bool {
    name.len() == 5 && name.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The inodes of the sockets that have this abstract name, as `@name`.
fn inodes_named(thread: i32, shown: &str) -> io::Result<Vec<u64>> {
    let table = fs::read(format!("/proc/{thread}/net/unix"))?;
    let inode = |line: &str| {
        let mut fields = line.split_whitespace().skip(6);
        let inode = fields.next()?.parse().ok()?;
        fields.eq([shown]).then_some(inode)
    };
    Ok(String::from_utf8_lossy(&table).lines().filter_map(inode).collect())
}

impl Guard<'_> {
    pub(super) fn bind_unix(&mut self, thread: i32, name: UnixName) -> io::Result<Reply> {
        match name {
            UnixName::Path(path) => return missing_is_an_answer(self.bind_path(thread, path)),
            // If the name is taken, the bind will fail, and the socket there is a stranger's.
            UnixName::Abstract(ref bytes) if is_free(bytes) => self.note_bound_name(name),
            UnixName::Abstract(_) => {}
        }
        Ok(Reply::Continue)
    }

    fn bind_path(&mut self, thread: i32, written: Vec<u8>) -> io::Result<Reply> {
        let target = resolve(PathArg::from_working_folder(thread, false), written)?;
        let reply = self.make_socket_file(&target);
        if !target.exists() && !matches!(reply, Reply::Fail(_)) {
            self.note_bound_name(UnixName::Path(bytes(&target.path).to_vec()));
        }
        Ok(reply)
    }

    /// The socket's path, if a stand-in answers there. A server of the test's own comes first.
    pub(super) fn database_socket(&self, thread: i32, name: &UnixName) -> Option<PathBuf> {
        let (UnixName::Path(written), true) = (name, self.launch.sinks.has_databases()) else {
            return None;
        };
        // The folder may be missing, where the server is not installed.
        let path = resolve(PathArg::from_working_folder(thread, true), written.clone())
            .map_or_else(|_| real(OsStr::from_bytes(written).as_ref()), |target| target.path);
        let is_own = self.network.own.names.contains(&UnixName::Path(bytes(&path).to_vec()));
        (!is_own && self.launch.sinks.takes_socket(&path)).then_some(path)
    }

    /// Swaps the caller's socket for a connected one. Unlike TCP, a Unix socket connects at once, so
    /// nobody has had a reason to put it into an epoll set yet.
    pub(super) fn lead_to_database(
        &mut self,
        call: &Notification,
        fd: i32,
        path: &Path,
    ) -> io::Result<Reply> {
        let state = procfs::Fields::of_descriptor(call.thread, fd);
        let Some(flags) = state.get("flags").and_then(|it| i32::from_str_radix(it, 8).ok()) else {
            return Ok(Reply::Fail(libc::EBADF));
        };
        let (theirs, ours) = UnixStream::pair()?;
        theirs.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        self.listener.inject_as(call, theirs.as_fd(), Some(fd), flags & libc::O_CLOEXEC != 0)?;
        self.launch.sinks.serve_unix(ours, path, self.family.actor(call.thread));
        Ok(Reply::Return(0))
    }

    pub(super) fn reach_unix(
        &mut self,
        thread: i32,
        name: UnixName,
        attempt: Attempt,
    ) -> io::Result<Reply> {
        match name {
            UnixName::Path(path) => missing_is_an_answer(self.reach_path(thread, path, attempt)),
            UnixName::Abstract(name) => self.reach_abstract(thread, name, attempt),
        }
    }

    fn reach_abstract(
        &mut self,
        thread: i32,
        name: Vec<u8>,
        attempt: Attempt,
    ) -> io::Result<Reply> {
        let shown = format!("@{}", String::from_utf8_lossy(&name).trim_end_matches('\0'));
        let is_open =
            self.policy.is_sealed() && !shown.contains("dbus") && !is_server_socket(&name);
        let (is_autobound, name) = (is_autobound(&name), UnixName::Abstract(name));
        if is_open || self.network.own.names.contains(&name) {
            return Ok(Reply::Continue);
        }
        if is_autobound {
            let inodes = inodes_named(thread, &shown)?;
            if inodes.is_empty() {
                return Ok(Reply::Fail(libc::ECONNREFUSED));
            }
            let open = open_inodes(self.family.ancestor);
            if inodes.iter().any(|inode| open.contains_key(inode)) {
                self.note_bound_name(name);
                return Ok(Reply::Continue);
            }
        }
        self.record_name_unless_awaited(thread, name, (attempt, shown), !self.policy.is_sealed());
        Ok(Reply::Fail(libc::ECONNREFUSED))
    }

    fn reach_path(&mut self, thread: i32, written: Vec<u8>, attempt: Attempt) -> io::Result<Reply> {
        let target = resolve(PathArg::from_working_folder(thread, true), written)?;
        let (path, policy) = (&target.path, &self.policy);
        if policy.destinations.granted_sockets.contains(path) {
            self.launch.ledger.note_grant_use(GrantUse::Connect(policy.places.show(path)));
            return Ok(Reply::Continue);
        }
        let name = UnixName::Path(bytes(path).to_vec());
        let is_own = self.network.own.names.contains(&name) && !self.files.shared.is_replaced(path);
        if is_own || self.is_test_ground(path) {
            return Ok(Reply::Continue);
        }
        let fails = if is_one_of(NAME_SERVICES, path) {
            return Ok(Reply::Fail(libc::ENOENT));
        } else if !policy.is_sealed() {
            if is_one_of(OPTIONAL_SERVICES, path) || (!target.exists() && is_harmless_miss(path)) {
                return Ok(Reply::Fail(libc::ENOENT));
            }
            true
        } else if policy.destinations.is_audited_socket(path) {
            true
        } else if is_server_socket(bytes(path)) {
            false
        } else if !target.exists() {
            return Ok(Reply::Fail(libc::ENOENT));
        } else if policy.places.is_agent_socket(path) && !self.files.lookalikes.contains(path) {
            false
        } else {
            return Ok(Reply::Continue);
        };
        self.record_name_unless_awaited(thread, name, (attempt, policy.places.show(path)), fails);
        Ok(Reply::Fail(if target.exists() { libc::EACCES } else { libc::ENOENT }))
    }
}
