//! The files that test tools write for themselves.

use std::fs;
use std::path::{Path, PathBuf};

use super::paths::{last_name, real, within};
use super::{Environment, Places};

pub(crate) const PROPTEST_FOLDER: &str = "proptest-regressions";

/// Cargo writes these in the target folder even when it has nothing to build.
const CARGO_FILES: &[&str] =
    &[".cargo-lock", ".cargo-build-lock", ".cargo-artifact-lock", ".rustc_info.json"];

#[derive(Default)]
pub(crate) struct Tooling {
    cargo_home: Option<PathBuf>,
    target: Option<PathBuf>,
    /// The cargo workspace, where a test binary is under test.
    sources: Option<PathBuf>,
    profiles: Option<PathBuf>,
    /// What `cargo insta` tells a test to write.
    insta_files: Vec<PathBuf>,
    /// What `CARGO_TARGET_TMPDIR` may name.
    pub target_temp: Vec<PathBuf>,
}

impl Tooling {
    pub fn new(
        places: &Places,
        environment: &Environment,
        profile_pattern: &Path,
        is_test_binary: bool,
    ) -> Self {
        let insta = ["INSTA_SNAPSHOT_REFERENCES_FILE", "INSTA_WARNINGS_FILE", "INSTA_PENDING_DIR"];
        Self {
            cargo_home: places.cargo_home.clone(),
            sources: is_test_binary.then(|| places.project.root.clone()),
            profiles: profile_pattern.parent().map(real),
            insta_files: insta
                .iter()
                .filter_map(|name| Some(real(&environment.path(name)?)))
                .collect(),
            target_temp: places.project.target_temps(),
            target: places.project.target.clone(),
        }
    }

    pub fn owns(&self, path: &Path, is_folder: bool) -> bool {
        let name = &*String::from_utf8_lossy(last_name(path));
        let inside = |folder: &Option<PathBuf>| path.strip_prefix(folder.as_ref()?).ok();
        inside(&self.cargo_home).is_some_and(is_cargo_bookkeeping)
            || (inside(&self.target).is_some() && CARGO_FILES.contains(&name))
            || (inside(&self.profiles).is_some() && name.ends_with(".profraw"))
            || inside(&self.sources)
                .is_some_and(|rest| is_proptest_file(rest) || is_insta_file(path, name, is_folder))
            || self.insta_files.iter().any(|file| within(path, file))
    }

    /// For `dry-test blocks`.
    #[cfg(feature = "cli")]
    pub const DESCRIPTIONS: &[&str] = &[
        "cargo: .package-cache*, .global-cache* and the index cache in CARGO_HOME; .cargo-*lock and .rustc_info.json",
        "CARGO_TARGET_TMPDIR",
        "insta: *.snap.new, *.pending-snap, and snapshots/*.snap beside Rust sources",
        "proptest: proptest-regressions/ and *.proptest-regressions",
        "coverage: *.profraw where LLVM_PROFILE_FILE points",
    ];
}

fn is_cargo_bookkeeping(rest: &Path) -> bool {
    let text = rest.to_string_lossy();
    text.starts_with(".package-cache")
        || text.starts_with(".global-cache")
        || (rest.starts_with("registry/index")
            && rest.iter().nth(3).is_some_and(|part| part == ".cache"))
}

fn is_proptest_file(rest: &Path) -> bool {
    rest.iter().any(|part| part == PROPTEST_FOLDER)
        || rest.extension().is_some_and(|extension| extension == PROPTEST_FOLDER)
}

/// Programs keep `snapshots/*.snap` of their own, so insta's are known by the sources beside them.
fn is_insta_file(path: &Path, name: &str, is_folder: bool) -> bool {
    let is_snapshot_folder = |folder: &Path| {
        let mut siblings = fs::read_dir(folder.with_file_name("")).into_iter().flatten().flatten();
        folder.ends_with("snapshots")
            && siblings.any(|sibling| sibling.path().extension().is_some_and(|end| end == "rs"))
    };
    if is_folder {
        return is_snapshot_folder(path);
    }
    name.contains(".snap.new")
        || name.ends_with(".pending-snap")
        || ((name.ends_with(".snap") || name.contains(".snap."))
            && path.parent().is_some_and(is_snapshot_folder))
}
