//! `execve`: a program in the real home is not run, and neither is the real `sendmail`.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::missing_is_an_answer;
use super::resolve::{Found, read_path, resolve};
use crate::effect::Attempt;
use crate::guard::Guard;
use crate::guard::calls::PathArg;
use crate::policy::paths::{last_name, real, within};
use crate::policy::{Part, switched_off};
use crate::sys::{Notification, Reply};

/// An attempt on these counts even on a machine without a mail server.
const USUAL_SENDMAILS: &[&str] = &["/usr/sbin/sendmail", "/usr/lib/sendmail"];

impl Guard<'_> {
    /// `None` if the call has been answered already.
    pub(in crate::guard) fn exec(
        &mut self,
        call: &Notification,
        at: PathArg,
    ) -> io::Result<Option<Reply>> {
        let thread = call.thread;
        self.family.forget(thread);
        let written = read_path(thread, at)?;
        let asked = Path::new(OsStr::from_bytes(&written));
        let target = match resolve(thread, at, written.clone()) {
            Ok(target) => target,
            Err(error) => return missing_is_an_answer(Err(error)).map(Some),
        };
        if self.is_real_sendmail(asked, &target.path, target.exists())
            && !switched_off(Part::Processes)
        {
            let stand_in = CString::new(self.host.sendmail().into_os_string().into_vec())?;
            let can_redirect = !self.rules.is_sealed() && call.number == libc::SYS_execve;
            if can_redirect && self.restart_with_path(call, &stand_in).is_ok() {
                return Ok(None);
            }
            self.record(thread, Attempt::Run, asked.display().to_string(), true);
            return Ok(Some(Reply::Fail(libc::EACCES)));
        }
        Ok(Some(match target.found {
            Found::Existing => self.read(thread, &target, Attempt::Run, false),
            Found::Unnamed => Reply::Continue,
            Found::Missing => {
                self.note_miss(&target.path);
                Reply::Continue
            }
        }))
    }

    fn is_real_sendmail(&self, asked: &Path, resolved: &Path, exists: bool) -> bool {
        if last_name(asked) != b"sendmail" && last_name(resolved) != b"sendmail" {
            return false;
        }
        if !exists {
            return !self.rules.is_sealed()
                && USUAL_SENDMAILS.iter().any(|usual| asked == Path::new(usual));
        }
        // A project may have a mock of its own, and ours is a link to the test binary.
        let project = &self.rules.places.project;
        let is_ours = real(&self.host.sendmail()) == resolved;
        let is_mock = self.rules.is_test_ground(resolved)
            || self.made.lookalikes.contains(resolved)
            || (project.target.is_some() && within(resolved, &project.root));
        !(is_ours || is_mock || self.rules.granted.may_read(resolved))
    }
}
