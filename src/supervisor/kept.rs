//! Keeps a copy of a failed test's workspace, without its secrets.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use super::session::Session;
use crate::config::Folder;
use crate::model::{Action, Effect, TestName};
use crate::scratch::{copy_tree, remove_tree};
use crate::secret::{Redactor, Stream};

const LARGEST: u64 = 16 << 20;

/// Leaves one copy of a failed test's workspace under `target/`, and none of a passing test's.
/// `effects` are not redacted yet.
pub(super) fn keep_if_failed(
    session: &Session,
    test: &TestName,
    effects: &[Effect],
    passed: bool,
) -> Option<PathBuf> {
    let copies =
        || session.run.site.places.project.state_folder().join("failed").join(&test.binary);
    if passed && !session.run.has_old_copies.get_or_init(|| copies().exists()) {
        return None;
    }
    let copy = copies().join(test.path.replace("::", "."));
    let workspace = session.area.folder(Folder::Workspace);
    remove_tree(&copy).ok()?;
    if passed || fs::read_dir(workspace).ok()?.next().is_none() {
        return None;
    }
    let written = effects.iter().filter_map(|effect| match &effect.action {
        Action::Changed { path, .. } => Some(copy.join(path)),
        _ => None,
    });
    let written: HashSet<_> = written.collect();
    let copied = fs::create_dir_all(&copy)
        .and_then(|()| copy_tree(workspace, &copy))
        .and_then(|()| redact_tree(&copy, &written, &session.redactor));
    copied.inspect_err(|_| drop(remove_tree(&copy))).ok().map(|()| copy)
}

fn redact_tree(root: &Path, written: &HashSet<PathBuf>, redactor: &Redactor) -> io::Result<()> {
    let mut secret_names = Vec::new();
    for entry in WalkDir::new(root).min_depth(1).contents_first(true) {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_file() {
            // A fixture's own files can hold a secret only by a grant, and then it is known.
            let stream = if written.contains(path) { Stream::new() } else { Stream::of_data() };
            redact_file(path, stream, redactor)?;
        } else if fs::read_link(path).is_ok_and(|to| holds_secret(&to.to_string_lossy(), redactor))
        {
            fs::remove_file(path)?;
            continue;
        }
        if holds_secret(&entry.file_name().to_string_lossy(), redactor) {
            secret_names.push(path.to_owned());
        }
    }
    // After the walk, which would meet them again under their new names.
    for path in secret_names {
        let mut redacted = redactor.text(&path.file_name().unwrap_or_default().to_string_lossy());
        while path.with_file_name(&redacted).symlink_metadata().is_ok() {
            redacted.push('+');
        }
        fs::rename(&path, path.with_file_name(redacted))?;
    }
    Ok(())
}

fn holds_secret(text: &str, redactor: &Redactor) -> bool {
    redactor.text(text) != text
}

fn redact_file(file: &Path, mut stream: Stream, redactor: &Redactor) -> io::Result<()> {
    // Removed first, since it may be read-only.
    let replace = |content: &[u8]| fs::remove_file(file).and_then(|()| fs::write(file, content));
    if file.metadata()?.len() > LARGEST {
        return replace(b"not kept: larger than 16 MiB\n");
    }
    let content = fs::read(file)?;
    let redacted = [stream.push(redactor, &content), stream.finish(redactor)].concat();
    if redacted == content { Ok(()) } else { replace(&redacted) }
}
