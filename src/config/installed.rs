//! Programs that are installed in the real home, outside the toolchains. Tests may read and run them.

use std::fs;
use std::path::{Path, PathBuf};

use super::paths::within;

/// A program in `bin` loads its libraries from beside that folder.
pub(super) const BESIDE_BIN: [&str; 4] = ["lib", "lib64", "libexec", "pyvenv.cfg"];

/// Whether `path` is part of a Python virtual environment, as pipx and uv also make for each tool.
/// One may be made in a folder that holds other things, so only its own parts count.
pub(super) fn is_in_virtual_environment(path: &Path, home: &Path) -> bool {
    let is_part = |part: &Path| {
        BESIDE_BIN.iter().chain(&["bin", "include"]).any(|name| part.ends_with(name))
            && part.with_file_name("pyvenv.cfg").is_file()
    };
    path.ancestors().take_while(|part| *part != home).any(is_part)
}

/// The programs that links in these folders lead to, with their libraries.
pub(super) fn linked_programs(search_path: &[PathBuf], homes: &[PathBuf]) -> Vec<PathBuf> {
    let entries =
        search_path.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let programs = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .filter_map(|link| link.path().canonicalize().ok())
        .filter(|program| homes.iter().any(|home| within(program, home)) && is_executable(program));
    let mut parts = Vec::new();
    for program in programs {
        if let Some(bin) = program.parent().filter(|folder| folder.ends_with("bin")) {
            parts.extend(BESIDE_BIN.map(|name| bin.with_file_name(name)));
            parts.push(bin.to_owned());
        }
        parts.push(program);
    }
    parts
}

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    let has_mode = |file: &fs::Metadata| std::os::unix::fs::MetadataExt::mode(file) & 0o111 != 0;
    #[cfg(not(unix))]
    let has_mode = |_: &fs::Metadata| true;
    path.metadata().is_ok_and(|file| file.is_file() && has_mode(&file))
}
