//! `open`, for reading and for writing.

use std::io;
use std::path::Path;

use libc::{
    O_ACCMODE, O_CLOEXEC, O_CREAT, O_EXCL, O_NOFOLLOW, O_PATH, O_RDONLY, O_TMPFILE, O_TRUNC,
};
use rustix::fs::{Mode, OFlags};

use super::change::Edit;
use super::resolve::{Found, Target, resolve_argument};
use crate::effect::Attempt;
use crate::guard::calls::PathArg;
use crate::guard::rules::{Read, is_harmless_device};
use crate::guard::{Guard, Scope};
use crate::policy::paths::{last_name, within};
use crate::policy::{Folder, Part, switched_off};
use crate::sys::Reply;

impl Guard<'_> {
    pub(super) fn open(
        &mut self,
        thread: i32,
        at: PathArg,
        flags: i32,
        mode: u32,
    ) -> io::Result<Reply> {
        let has = |flag: i32| flags & flag == flag;
        if has(O_PATH) {
            return Ok(Reply::Continue);
        }
        let target = resolve_argument(
            thread,
            PathArg { follow: !has(O_NOFOLLOW) && !has(O_CREAT | O_EXCL), ..at },
        )?;
        let (path, close_on_exec) = (&target.path, has(O_CLOEXEC));
        if let Some(opened) = self.host.open_special(path, thread, &|| self.family.actor(thread)) {
            return Ok(descriptor(opened, close_on_exec));
        }
        let writes = flags & O_ACCMODE != O_RDONLY || has(O_TRUNC);
        if target.found == Found::Unnamed
            || target.standard_stream.is_some_and(|stream| stream != 0 || !writes)
        {
            return Ok(Reply::Continue);
        }
        let creates = has(O_CREAT) && !target.exists();
        if !creates && !target.exists() {
            self.note_miss(path);
            return Ok(Reply::Continue);
        }
        if !creates && has(O_CREAT | O_EXCL) {
            return Ok(Reply::Fail(libc::EEXIST));
        }
        if let Some(refusal) = self.refuse_other_process_file(thread, path) {
            return Ok(refusal);
        }
        if !creates && !writes {
            return Ok(self.read(thread, &target, Attempt::Read, close_on_exec));
        }
        let open_instead = |path: &Path| {
            let flags = OFlags::from_bits_retain(flags as u32) | OFlags::CLOEXEC | OFlags::NOCTTY;
            descriptor(
                rustix::fs::open(path, flags, Mode::from_bits_retain(mode)).map_err(Into::into),
                close_on_exec,
            )
        };
        if has(O_TMPFILE) {
            // It has no name, so any folder will do. glibc's `tmpfile` ignores TMPDIR.
            return Ok(match &self.rules.scope {
                Scope::Guarded { folders: [.., temp], .. } => open_instead(temp),
                Scope::Sealed { .. } => Reply::Continue,
            });
        }
        if !creates && (is_harmless_device(path) || path.is_dir()) {
            return Ok(Reply::Continue);
        }
        let attempt = if creates { Attempt::Create } else { Attempt::Write };
        let edit = Edit { is_certain: creates || has(O_TRUNC), ..Edit::new(attempt, &target) };
        Ok(self.edit(thread, &[edit], || open_instead(path)))
    }

    pub(super) fn note_miss(&self, path: &Path) {
        if let Some((Folder::Workspace, _)) = self.rules.scratch_folder(path) {
            self.touches.note_miss(path);
        }
    }

    /// Answers a call that reads or runs a file that exists.
    pub(super) fn read(
        &self,
        thread: i32,
        target: &Target,
        attempt: Attempt,
        close_on_exec: bool,
    ) -> Reply {
        let (path, link) = (&target.path, target.credential_link.as_deref());
        match self.rules.read(path, link.is_some()) {
            Read::Allow => Reply::Continue,
            _ if self.made.lookalikes.contains(path) => Reply::Continue,
            Read::Granted => {
                self.host.learn_secrets_of(path);
                Reply::Continue
            }
            Read::Hide => Reply::Fail(libc::ENOENT),
            Read::Refuse { is_credential } => {
                let places = &self.rules.places;
                let refusal = self.refuse(thread, attempt, places.show(path), libc::EACCES);
                let has_twin = attempt == Attempt::Read
                    && link
                        .into_iter()
                        .chain([&**path])
                        .any(|name| places.has_twin(name, is_credential))
                    && path.is_file();
                if has_twin {
                    descriptor(self.host.open_twin(path), close_on_exec)
                } else {
                    refusal
                }
            }
        }
    }

    /// Other processes, cargo among them, still have the real environment.
    fn refuse_other_process_file(&self, thread: i32, path: &Path) -> Option<Reply> {
        let owner = process_of(path).filter(|_| matches!(last_name(path), b"environ" | b"mem"))?;
        (!self.family.contains(owner) && !switched_off(Part::Reads))
            .then(|| self.refuse(thread, Attempt::Read, path.display().to_string(), libc::EACCES))
    }
}

/// The process that a path under `/proc` belongs to.
pub(super) fn process_of(path: &Path) -> Option<i32> {
    within(path, Path::new("/proc")).then(|| path.iter().nth(2)?.to_str()?.parse().ok())?
}

fn descriptor(opened: io::Result<std::os::fd::OwnedFd>, close_on_exec: bool) -> Reply {
    match opened {
        Ok(fd) => Reply::Descriptor { fd, close_on_exec },
        Err(error) => Reply::Fail(error.raw_os_error().unwrap_or(libc::EIO)),
    }
}
