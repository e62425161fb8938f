//! Asks cargo about the workspace around the current folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
pub(super) enum ToolchainError {
    #[error("cannot run {0}: {1}")]
    CannotRun(&'static str, io::Error),
    #[error("{command} failed: {stderr}")]
    Failed { command: String, stderr: String },
    #[error("cannot read cargo's metadata: {0}")]
    Metadata(serde_json::Error),
}

#[derive(Deserialize)]
pub(super) struct Workspace {
    #[serde(rename = "workspace_root")]
    pub root: PathBuf,
    target_directory: PathBuf,
    build_directory: Option<PathBuf>,
    packages: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    manifest_path: PathBuf,
}

impl Workspace {
    pub fn find() -> Result<Self, ToolchainError> {
        let args = ["metadata", "--no-deps", "--offline", "--format-version=1"];
        serde_json::from_str(&ask("CARGO", "cargo", &args)?).map_err(ToolchainError::Metadata)
    }

    pub fn member_folders(&self) -> impl Iterator<Item = &Path> {
        self.packages.iter().filter_map(|member| member.manifest_path.parent())
    }

    /// Where the test binaries are.
    pub fn build_folder(&self) -> &Path {
        self.build_directory.as_ref().unwrap_or(&self.target_directory)
    }
}

/// The output of one of the toolchain's programs, which `variable` may name.
pub(super) fn ask(
    variable: &str,
    program: &'static str,
    args: &[&str],
) -> Result<String, ToolchainError> {
    let output = Command::new(env::var_os(variable).unwrap_or(program.into()))
        .args(args)
        .output()
        .map_err(|error| ToolchainError::CannotRun(program, error))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(ToolchainError::Failed {
            command: format!("{program} {}", args[0]),
            stderr: text(&output.stderr),
        })
    }
}
