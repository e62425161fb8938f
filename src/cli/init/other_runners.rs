//! Finds any runner that cargo would use on this machine instead of ours, or beside it.

use std::env;
use std::path::{Path, PathBuf};

use cargo_platform::{Cfg, Platform};
use toml::{Table, Value};

use super::{InitError, PLATFORM, SCRIPT_PATH};
use crate::cli::workspace::{ToolchainError, Workspace, ask};
use crate::config::cargo_config;

struct Host {
    tuple: String,
    cfgs: Vec<Cfg>,
}

impl Host {
    fn find() -> Result<Self, ToolchainError> {
        let print = |what: &str| ask("RUSTC", "rustc", &["--print", what]);
        let cfgs = print("cfg")?.lines().filter_map(|line| line.parse().ok()).collect();
        Ok(Self { tuple: print("host-tuple")?, cfgs })
    }

    fn is(&self, key: &str) -> bool {
        key.parse::<Platform>().is_ok_and(|platform| platform.matches(&self.tuple, &self.cfgs))
    }

    fn runner_variable(&self) -> String {
        format!("CARGO_TARGET_{}_RUNNER", self.tuple.to_uppercase().replace(['-', '.'], "_"))
    }
}

/// `own_file` may hold our runner already.
pub(super) fn refuse_any(workspace: &Workspace, own_file: &Path) -> Result<(), InitError> {
    let host = Host::find()?;
    if env::var_os(host.runner_variable()).is_some() {
        return Err(InitError::RunnerInVariable(host.runner_variable()));
    }
    for (file, config) in config_files(workspace) {
        for (key, target) in config.get("target").and_then(Value::as_table).into_iter().flatten() {
            let Some(runner) = target.get("runner").filter(|_| key == PLATFORM || host.is(key))
            else {
                continue;
            };
            // A workspace around this one may have ours too, which the nearer one then overrides.
            let is_above = file
                .parent()
                .and_then(Path::parent)
                .is_some_and(|folder| file == own_file || workspace.root.starts_with(folder));
            if !(is_above && key == PLATFORM && runner.as_str() == Some(SCRIPT_PATH)) {
                return Err(InitError::RunnerInFile(file, key.clone()));
            }
        }
    }
    Ok(())
}

/// Those that cargo reads when it is started here, at the root, or in any member.
fn config_files(workspace: &Workspace) -> Vec<(PathBuf, Table)> {
    let current = env::current_dir().unwrap_or_default();
    let starts = workspace.member_folders().chain([workspace.root.as_path(), &current]);
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    cargo_config::files(starts, cargo_home)
}
