//! `dry-test init`: writes a configuration, and has cargo start every test binary and doctest under the seal.

mod other_runners;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use toml_edit::{DocumentMut, Item, Table, TableLike, value};

use super::print;
use super::workspace::{ToolchainError, Workspace};
use crate::config::cargo_config::file_in;
use crate::config::{CONFIG_FILE, Config, ConfigError};
use crate::printable::{escape_controls, shown};

/// Relative to the workspace's root, as cargo takes it.
const SCRIPT_PATH: &str = ".cargo/dry-test-runner";
const SCRIPT: &str = include_str!("runner.sh");
/// How a script of any version is known to be ours.
const SCRIPT_MARK: &str = "# Written by `dry-test init`";
/// Wherever the script can run.
const PLATFORM: &str = "cfg(unix)";
const WAY_OUT: &str = "init replaces no runner. Remove it, have it call `dry-test seal-test-binary -- \
                       BINARY ARGS...` for tests, or put `dry_test::seal!();` in each test binary";
const NEXT_STEPS: &str = "
Next, with your own commands after the `--`:
  dry-test doctor                       try each guard on this machine
  dry-test run -- python3 script.py     list what a program would change or send
  dry-test seal -- pytest               run tests without your credentials or other machines
";

#[derive(Debug, thiserror::Error)]
pub(super) enum InitError {
    #[error("cannot find the current folder: {0}")]
    NoCurrentFolder(io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot seal the tests of {}: {}", shown(.0), .1)]
    NoWorkspace(PathBuf, ToolchainError),
    #[error(transparent)]
    Toolchain(#[from] ToolchainError),
    #[error("{0} sets a runner, and {WAY_OUT}")]
    RunnerInVariable(String),
    #[error("{} sets a runner for {}, and {WAY_OUT}", shown(.0), escape_controls(.1))]
    RunnerInFile(PathBuf, String),
    #[error("{} exists and is not ours; move it away first", shown(.0))]
    ForeignScript(PathBuf),
    #[error("cannot add the runner to {}: {}", shown(.0), .1)]
    CargoConfig(PathBuf, EditError),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", shown(.0), .1)]
    Write(PathBuf, io::Error),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum EditError {
    #[error(transparent)]
    Syntax(#[from] Box<toml_edit::TomlError>),
    #[error("`{0}` is not a table")]
    NoTable(&'static str),
}

pub(super) fn init() -> Result<i32, InitError> {
    let current = env::current_dir().map_err(InitError::NoCurrentFolder)?;
    // Not asked of cargo: where it is missing or fails, Rust's tests must not stay unsealed in silence.
    match current.ancestors().map(|folder| folder.join("Cargo.toml")).find(|file| file.exists()) {
        Some(manifest) => {
            let workspace = Workspace::find().map_err(|it| InitError::NoWorkspace(manifest, it))?;
            seal_workspace(&workspace)?;
        }
        None => {
            let (what, file) = configure(&current, include_str!("without-cargo.toml"))?;
            print_done(what, &file, &current);
            print(NEXT_STEPS);
        }
    }
    Ok(0)
}

/// Says what became of the configuration, and where it is. One above `root` is kept too, since a new
/// one would hide its audits from `dry-test seal`.
fn configure(root: &Path, template: &str) -> Result<(&'static str, PathBuf), InitError> {
    let own = root.join(CONFIG_FILE);
    Ok(match Config::find(root, None, env::home_dir().as_deref())?.file {
        Some(nearest) => ("kept", nearest),
        None => (write(&own, template)?, own),
    })
}

fn print_done(what: &str, file: &Path, root: &Path) {
    print(&format!("{what:<8} {}\n", shown(file.strip_prefix(root).unwrap_or(file))));
}

fn seal_workspace(workspace: &Workspace) -> Result<(), InitError> {
    let root = &workspace.root;
    let (script, cargo_config) = (root.join(SCRIPT_PATH), file_in(&root.join(".cargo")));
    other_runners::refuse_any(workspace, &cargo_config)?;
    if read(&script)?.is_some_and(|text| !text.contains(SCRIPT_MARK)) {
        return Err(InitError::ForeignScript(script));
    }
    let configured = with_runner(&read(&cargo_config)?.unwrap_or_default())
        .map_err(|error| InitError::CargoConfig(cargo_config.clone(), error))?;

    // Cargo's configuration comes last, so that it never names a script that is not there.
    let (what, config) = configure(root, include_str!("dry-test.toml"))?;
    print_done(what, &config, root);
    print_done(write(&script, SCRIPT)?, &script, root);
    make_executable(&script).map_err(|error| InitError::Write(script.clone(), error))?;
    print_done(write(&cargo_config, &configured)?, &cargo_config, root);
    if !config.starts_with(root) {
        print(&format!("Tests do not see that {CONFIG_FILE}, which is above the workspace.\n"));
    }
    print(if cfg!(unix) {
        "Every test, benchmark and doctest of this workspace is now sealed. Commit these files.\n"
    } else {
        "Commit these files, the script with `git add --chmod=+x`. It seals tests on Unix alone;\n\
         here, put `dry_test::seal!();` in each test binary.\n"
    });
    Ok(())
}

/// Adds our runner to the text of cargo's configuration, and keeps its comments and layout.
fn with_runner(text: &str) -> Result<String, EditError> {
    let mut document: DocumentMut = text.parse().map_err(Box::new)?;
    // Comments with nothing after them would otherwise end up below the new table.
    let closing = document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
    let mut platform = Table::new();
    if !closing.is_empty() {
        platform.decor_mut().set_prefix(format!("{closing}\n\n"));
    }
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let is_inline = document.get("target").is_some_and(Item::is_inline_table);
    let targets = table_in(document.as_table_mut(), "target", implicit)?;
    let takes_closing = !is_inline && !targets.contains_key(PLATFORM);
    let platform = table_in(targets, PLATFORM, platform)?;
    if platform.contains_key("runner") {
        return Ok(text.to_owned());
    }
    platform.insert("runner", value(SCRIPT_PATH));
    if takes_closing {
        document.set_trailing("");
    }
    // toml_edit writes only line feeds.
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(document.to_string().lines().map(|line| format!("{line}{line_end}")).collect())
}

fn table_in<'a>(
    parent: &'a mut dyn TableLike,
    key: &'static str,
    new: Table,
) -> Result<&'a mut dyn TableLike, EditError> {
    if !parent.contains_key(key) {
        parent.insert(key, Item::Table(new));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).ok_or(EditError::NoTable(key))
}

fn read(file: &Path) -> Result<Option<String>, InitError> {
    match fs::read_to_string(file) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(InitError::Read(file.to_owned(), error)),
    }
}

/// Says what became of the file.
fn write(file: &Path, text: &str) -> Result<&'static str, InitError> {
    let before = read(file)?;
    if before.as_deref() == Some(text) {
        return Ok("kept");
    }
    fs::create_dir_all(file.with_file_name(""))
        .and_then(|()| fs::write(file, text))
        .map_err(|error| InitError::Write(file.to_owned(), error))?;
    Ok(if before.is_some() { "updated" } else { "created" })
}

#[cfg(unix)]
fn make_executable(file: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = file.metadata()?.permissions().mode();
    fs::set_permissions(file, fs::Permissions::from_mode(mode | 0o111))
}

#[cfg(not(unix))]
fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("")]
    #[case("# only a comment")]
    #[case("\u{feff}# ours\r\n[build]\r\njobs = 2 # two\r\n# the end\r\n")]
    #[case("[target.'cfg(unix)'] # flags\nrustflags = ['-g']\n\n[alias]\nt = 'test'\n# the end\n")]
    #[case("[target.wasm32-wasip1]\nrunner = 'wasmtime' # theirs\n")]
    #[case("target.wasm32-wasip1.runner = 'wasmtime'\n[alias]\nt = 'test' # short\n")]
    #[case("target = { wasm32-wasip1 = { runner = 'wasmtime' } } # inline\n# the end\n")]
    fn the_runner_is_added_once_and_nothing_is_lost(#[case] before: &str) {
        let after = with_runner(before).unwrap();
        assert_eq!(with_runner(&after).unwrap(), after);
        let document: toml::Table = after.parse().unwrap();
        assert_eq!(document["target"][PLATFORM]["runner"].as_str(), Some(SCRIPT_PATH));
        assert_eq!(after.contains("\r\n"), before.contains("\r\n"));
        let mut rest = after.as_str();
        for word in before.trim_start_matches('\u{feff}').split_whitespace() {
            rest = rest.split_once(word).unwrap_or_else(|| panic!("{word} is lost:\n{after}")).1;
        }
    }
}
