//! Where the code under test lives.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::CONFIG_FILE;
use super::paths::{real, within, within_any};

#[derive(Clone, Debug)]
pub(crate) struct Project {
    /// The package's folder; for a command, the current one.
    pub package: PathBuf,
    /// The cargo workspace's root; for a command, the current folder or [one above](Self::reach_up).
    pub root: PathBuf,
    pub target: Option<PathBuf>,
    /// What a command line names: the program, and files among its arguments.
    pub named: Vec<PathBuf>,
}

impl Project {
    pub fn of_test_binary(manifest_dir: &Path, executable: &Path) -> Self {
        let package = real(manifest_dir);
        Self {
            root: workspace_root(&package),
            package,
            target: target_folder(executable).or_else(target_on_library_path),
            named: vec![executable.to_owned()],
        }
    }

    #[cfg(feature = "cli")]
    pub fn of_command(current: PathBuf, command: &[impl AsRef<Path>]) -> Self {
        let named = command
            .iter()
            .filter_map(|word| word.as_ref().canonicalize().ok())
            .filter(|path| path.is_file());
        Self { root: current.clone(), package: current, target: None, named: named.collect() }
    }

    /// The runner may be cargo, which needs the whole workspace and its target folder.
    #[cfg(feature = "cli")]
    pub fn of_test_runner(current: PathBuf, command: &[impl AsRef<Path>]) -> Self {
        let target = std::env::var_os("CARGO_TARGET_DIR").filter(|folder| !folder.is_empty());
        Self {
            root: workspace_root(&current),
            target: target.map(|folder| real(&current.join(folder))),
            ..Self::of_command(current, command)
        }
    }

    /// Without cargo, `dry-test.toml` marks the root. A command that is started below it would
    /// otherwise take the rest of its project for the real home. One in the home itself marks nothing.
    pub fn reach_up(&mut self, homes: &[PathBuf]) {
        let is_inside_home = |folder: &&Path| {
            within_any(folder, homes) && !homes.iter().any(|home| within(home, folder))
        };
        if self.target_folder().is_none()
            && let Some(root) = self.nearest_with(CONFIG_FILE).filter(is_inside_home)
        {
            self.root = root.to_owned();
        }
    }

    /// Where cargo builds, or would. `None` outside a cargo project.
    pub fn target_folder(&self) -> Option<PathBuf> {
        let usual = || Some(workspace_root(self.nearest_with("Cargo.toml")?).join("target"));
        self.target.clone().or_else(usual)
    }

    /// The folders that `CARGO_TARGET_TMPDIR` may name.
    pub fn target_temps(&self) -> Vec<PathBuf> {
        let Some(target) = self.target.as_deref() else { return Vec::new() };
        let of_triple = self.named.first().and_then(|program| above_profile(program));
        let of_triple = of_triple.filter(|folder| folder.parent() == Some(target));
        [target].into_iter().chain(of_triple).map(|folder| folder.join("tmp")).collect()
    }

    /// Where refusals, locks and failed tests' workspaces are kept.
    pub fn state_folder(&self) -> PathBuf {
        if let Some(target) = self.target_folder() {
            return target.join("dry-test");
        }
        // Runs from any folder below one configuration share their locks.
        let top = self.nearest_with(CONFIG_FILE).unwrap_or(&self.root);
        let name = blake3::hash(top.as_os_str().as_encoded_bytes()).to_hex();
        user_state_folder().join(&name[..16])
    }

    fn nearest_with(&self, file: &str) -> Option<&Path> {
        self.root.ancestors().find(|folder| folder.join(file).exists())
    }

    /// Whether the manifest gives the target of this crate name a `main` other than libtest's.
    pub fn has_own_harness(&self, crate_name: &str) -> bool {
        let manifest = manifest(&self.package);
        let package_name = manifest.get("package").and_then(|package| package.get("name"));
        let listed = ["test", "bench", "bin", "example"]
            .into_iter()
            .filter_map(|kind| manifest.get(kind)?.as_array())
            .flatten();
        listed.chain(manifest.get("lib")).any(|target| {
            let name = target.get("name").or(package_name).and_then(Value::as_str);
            name.is_some_and(|name| name.replace('-', "_") == crate_name)
                && target.get("harness") == Some(&Value::Boolean(false))
        })
    }

    /// The folders of all path dependencies, direct or not. It reads manifests, so ask once.
    pub fn path_dependencies(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.root.clone(), self.package.clone()];
        let mut next = 0;
        while let Some(folder) = folders.get(next).cloned() {
            next += 1;
            for path in dependency_paths(&manifest(&folder), false) {
                let dependency = real(&folder.join(path));
                if !folders.contains(&dependency) {
                    folders.push(dependency);
                }
            }
        }
        folders.split_off(2)
    }
}

/// A folder of this user alone. It ignores `TMPDIR` if it can, since two runs may differ in that.
#[cfg(unix)]
fn user_state_folder() -> PathBuf {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    let user = rustix::process::geteuid().as_raw();
    let is_own = |folder: &PathBuf| {
        let _ = fs::DirBuilder::new().mode(0o700).create(folder);
        folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
    };
    let in_temp = [super::paths::machine_temp().to_owned(), std::env::temp_dir()]
        .map(|temp| real(&temp).join(format!("dry-test-state-{user}")));
    let in_home = || std::env::home_dir().unwrap_or_default().join(".cache/dry-test");
    in_temp.into_iter().find(is_own).unwrap_or_else(in_home)
}

/// On Windows, each user has a temp folder of their own.
#[cfg(not(unix))]
fn user_state_folder() -> PathBuf {
    std::env::temp_dir().join("dry-test-state")
}

fn manifest(folder: &Path) -> Table {
    let text = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
    text.parse().unwrap_or_default()
}

fn dependency_paths(table: &Table, in_dependencies: bool) -> Vec<&str> {
    let tables = table.iter().filter_map(|(key, value)| Some((key, value.as_table()?)));
    let inner = tables.flat_map(|(key, inner)| {
        dependency_paths(inner, in_dependencies || key.ends_with("dependencies") || key == "patch")
    });
    inner.chain(table.get("path").and_then(Value::as_str).filter(|_| in_dependencies)).collect()
}

/// The nearest workspace at or above `package` that does not exclude it.
pub(crate) fn workspace_root(package: &Path) -> PathBuf {
    let is_root = |folder: &&Path| {
        // Every test process asks, so the manifest is parsed only in the rare case that needs it.
        let Ok(text) = fs::read_to_string(folder.join("Cargo.toml")) else { return false };
        let excludes_package = || {
            let manifest = manifest(folder);
            let excluded = manifest.get("workspace").and_then(|it| it.get("exclude")?.as_array());
            let mut paths = excluded.into_iter().flatten().filter_map(Value::as_str);
            paths.any(|path| package.starts_with(folder.join(path)))
        };
        text.lines()
            .any(|line| line.trim_start_matches([' ', '\t', '\u{feff}']).starts_with("[workspace"))
            && !(*folder != package && package.join("Cargo.lock").exists() && excludes_package())
    };
    package.ancestors().find(is_root).unwrap_or(package).to_owned()
}

/// Cargo marks its target folder. An unpacked nextest archive has the layout without the mark.
fn target_folder(executable: &Path) -> Option<PathBuf> {
    let mut above = executable.ancestors().skip(3).take(5);
    let marked = above.find(|folder| folder.join(".rustc_info.json").exists());
    marked.or_else(|| above_profile(executable)).map(Path::to_owned)
}

/// The folder that holds `debug`: the target folder, or with `--target` the triple's folder in it.
/// A test lies in `debug/deps`, or in the newer layout in `debug/build/PACKAGE/HASH/out`.
fn above_profile(executable: &Path) -> Option<&Path> {
    let above = |steps| executable.ancestors().nth(steps);
    let is_named = |steps, name| above(steps).is_some_and(|folder: &Path| folder.ends_with(name));
    if is_named(4, "build") && is_named(1, "out") {
        above(6)
    } else {
        above(3).filter(|_| is_named(1, "deps"))
    }
}

/// A doctest is built in the temp folder, but cargo puts the target folder on its library path.
fn target_on_library_path() -> Option<PathBuf> {
    let folders = std::env::var_os("LD_LIBRARY_PATH")?;
    std::env::split_paths(&folders)
        .map(|folder| folder.join("doctest"))
        .filter(|program| above_profile(program).is_some())
        .find_map(|program| target_folder(&program))
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;

    #[test]
    fn runs_from_any_folder_of_a_project_share_one_state_folder() {
        let temp = tempfile::tempdir().unwrap();
        let (top, inner) = (real(temp.path()), real(temp.path()).join("jobs"));
        let state = |folder: &Path| Project::of_command(folder.into(), &[""; 0]).state_folder();
        fs::write(top.join(CONFIG_FILE), "").unwrap();
        assert_eq!(state(&inner), state(&top));
        assert!(!state(&top).starts_with(&top));
        fs::write(top.join("Cargo.toml"), "").unwrap();
        assert_eq!(state(&inner), top.join("target/dry-test"));
    }
}
