//! `execve`: a program in the real home is not run, and neither is the real `sendmail`.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::FileType;

use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::resolve::{Found, Target, read_path, resolve};
use crate::backend::linux::guard::trap::PathArg;
use crate::config::paths::{last_name, real, within};
use crate::config::{Part, switched_off};
use crate::model::Attempt;
use crate::sys::{Notification, Reply};

/// An attempt on these counts even on a machine without a mail server.
const USUAL_SENDMAILS: &[&str] = &["/usr/sbin/sendmail", "/usr/lib/sendmail"];

/// A script's interpreter may be a script too, and the kernel follows this many.
const MOST_INTERPRETERS: usize = 5;
/// How much of a file the kernel reads to find its interpreter.
const HEAD_LENGTH: usize = 256;

impl Guard<'_> {
    pub(super) fn exec(&mut self, call: &Notification, at: PathArg) -> io::Result<Reply> {
        let thread = call.thread;
        self.family.forget(thread);
        let written = read_path(at)?;
        let asked = Path::new(OsStr::from_bytes(&written));
        let target = resolve(at, written.clone())?;
        if self.is_real_sendmail(asked, &target) && !switched_off(Part::Processes) {
            let stand_in = CString::new(self.launch.sendmail().into_os_string().into_vec())?;
            let can_redirect = !self.policy.is_sealed() && call.number == libc::SYS_execve;
            if can_redirect && let Ok(restart) = self.restart_with_path(thread, stand_in) {
                return Ok(restart);
            }
            self.record(thread, Attempt::Run, asked.display().to_string(), true);
            return Ok(Reply::Fail(libc::EACCES));
        }
        Ok(match target.found {
            Found::Existing => self.run(target),
            Found::Unnamed => Reply::Continue,
            Found::Missing => {
                self.note_miss(&target.path);
                Reply::Continue
            }
        })
    }

    /// The kernel starts a script's interpreter without another call, so that is judged here too.
    fn run(&self, program: Target) -> Reply {
        std::iter::successors(Some(program), interpreter_of)
            .take(1 + MOST_INTERPRETERS)
            .map(|program| self.read(&program, Attempt::Run, false))
            .find(|reply| !matches!(reply, Reply::Continue))
            .unwrap_or(Reply::Continue)
    }

    fn is_real_sendmail(&self, asked: &Path, target: &Target) -> bool {
        let resolved = &*target.path;
        if last_name(asked) != b"sendmail" && last_name(resolved) != b"sendmail" {
            return false;
        }
        if !target.exists() {
            return !self.policy.is_sealed()
                && USUAL_SENDMAILS.iter().any(|usual| asked == Path::new(usual));
        }
        // A project may have a mock of its own, and ours is a link to the test binary.
        let project = &self.policy.places.project;
        let is_ours = real(&self.launch.sendmail()) == resolved;
        let is_mock = self.is_test_ground(resolved)
            || self.files.lookalikes.contains(resolved)
            || (project.target.is_some() && within(resolved, &project.root));
        !(is_ours || is_mock || self.policy.granted.may_read(resolved))
    }
}

fn interpreter_of(script: &Target) -> Option<Target> {
    if script.kind != FileType::RegularFile {
        return None;
    }
    let mut head = [0; HEAD_LENGTH];
    let length = File::open(&script.path).ok()?.read(&mut head).ok()?;
    let written = interpreter_in(&head[..length])?.to_vec();
    resolve(PathArg::from_working_folder(script.thread, true), written)
        .ok()
        .filter(|program| program.found == Found::Existing)
}

fn interpreter_in(head: &[u8]) -> Option<&[u8]> {
    let line = head.strip_prefix(b"#!")?.split(|byte| b"\n\0".contains(byte)).next()?;
    line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn the_interpreter_is_the_first_word(gap in "[ \t]{0,2}", path in "[a-z/.]{1,9}", rest in "([ \t\n][a-z/ \n]{0,9})?") {
        let script = format!("#!{gap}{path}{rest}");
        proptest::prop_assert_eq!(interpreter_in(script.as_bytes()), Some(path.as_bytes()));
        let without = format!("#!{gap}\n{path}");
        proptest::prop_assert_eq!(interpreter_in(without.as_bytes()), None);
    }
}
