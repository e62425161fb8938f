//! What the drivers share. `tests/README.md` says what drivers and subjects are.
#![allow(dead_code)]

pub mod book;
pub mod decoy;
#[cfg(target_os = "linux")]
pub mod network;
#[cfg(target_os = "linux")]
pub mod postgres;
#[cfg(unix)]
pub mod redis;
#[cfg(target_os = "linux")]
pub mod seccomp;
pub mod under;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The subject that most drivers share, each with a module of its own name.
pub const CASES: &str = "cases";

/// The full name of a test, or of a module, in this driver's part of [`CASES`].
pub fn case_name(name: &str) -> String {
    format!("{}::{name}", env!("CARGO_CRATE_NAME"))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch these, and would run again for the values that a test inherits.
    withhold(&mut cargo, &["CARGO_PKG_", "CARGO_MANIFEST_"]);
    cargo
}

/// Removes the inherited variables whose names start with one of these.
fn withhold(command: &mut Command, starts: &[&str]) {
    for (name, _) in env::vars() {
        if starts.iter().any(|start| name.starts_with(start)) {
            command.env_remove(name);
        }
    }
}

/// Runs a cargo build, and returns the executable of the target `name`.
pub fn built(cargo: &mut Command, name: &str) -> PathBuf {
    let output = cargo.arg("--message-format=json-render-diagnostics").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flatten();
    let artifact = messages
        .find(|message| message["target"]["name"] == name && message["executable"].is_string());
    PathBuf::from(artifact.unwrap()["executable"].as_str().unwrap())
}

/// As [`built`], in a project whose dependencies are too heavy for this package's own build. `ROOT` in
/// its manifest stands for this package. It stays in one place, so it needs the network only once.
pub fn built_apart(project: &str, manifest: &str, args: &[&str], name: &str) -> PathBuf {
    let projects = Path::new(env!("CARGO_TARGET_TMPDIR")).join("apart");
    let project = projects.join(project);
    fs::create_dir_all(&project).unwrap();
    // The same tests run again inside their private networks, at any time.
    let turn = fs::File::create(project.join("turn")).unwrap();
    turn.lock().unwrap();
    fs::write(project.join("Cargo.toml"), manifest.replace("ROOT", ROOT)).unwrap();
    if !project.join("Cargo.lock").exists() {
        fs::copy(format!("{ROOT}/Cargo.lock"), project.join("Cargo.lock")).unwrap();
    }
    built(
        cargo().args(args).arg("--target-dir").arg(projects.join("target")).current_dir(project),
        name,
    )
}

/// Builds a `[[test]]` target of this package, and returns its executable.
pub fn subject(name: &str) -> PathBuf {
    static BUILT: Mutex<Option<HashMap<String, PathBuf>>> = Mutex::new(None);
    let variable = subject_variable(name);
    let build =
        || built(cargo().args(["test", "--no-run", "--test", name]).current_dir(ROOT), name);
    BUILT
        .lock()
        .unwrap()
        .get_or_insert_default()
        .entry(name.to_owned())
        .or_insert_with(|| env::var_os(variable).map_or_else(build, PathBuf::from))
        .clone()
}

/// Hands a built subject to a driver that runs again where cargo cannot.
fn subject_variable(name: &str) -> String {
    format!("DRY_TEST_SUBJECT_{name}")
}

/// A temp folder with a made-up home and a made-up package, so that a subject has nothing real near it.
pub struct Lab {
    folder: tempfile::TempDir,
    /// The shared target folder in which its project was built.
    target: OnceLock<PathBuf>,
}

/// Removes the project's executables, which take tens of megabytes each and are never run again.
/// `cargo clean --package` would also remove other projects' tests of the same name.
impl Drop for Lab {
    fn drop(&mut self) {
        let built = self.target.get().and_then(|target| target.join("debug/deps").read_dir().ok());
        let lab = self.folder.path().to_string_lossy();
        for path in built.into_iter().flatten().flatten().map(|entry| entry.path()) {
            // Beside each, rustc lists the files and variables that it was made from.
            if path.extension().is_some_and(|extension| extension == "d")
                && fs::read_to_string(&path).is_ok_and(|inputs| inputs.contains(&*lab))
            {
                let _ = fs::remove_file(path.with_extension(""));
            }
        }
    }
}

impl Lab {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("lab-")
            .tempdir_in(env::temp_dir().canonicalize().unwrap())
            .unwrap();
        for name in ["home", "package", "tmp", "production"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        Self { folder, target: OnceLock::new() }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn path_text(&self, relative: &str) -> String {
        self.path(relative).display().to_string()
    }

    /// Writes a `dry-test.toml` with one grant to every test and command, such as `env = 'KEY'`.
    pub fn grant(&self, keys: &str) {
        self.write("package/dry-test.toml", &format!("[[grant]]\nreason = 'a test'\n{keys}"));
    }

    /// Writes a file and the folders that lead to it. One that starts with `#!` is executable.
    pub fn write(&self, relative: &str, content: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if content.starts_with("#!") {
            // By another process: a fork of this one could hold the file open while it is run.
            let script = r#"printf %s "$2" > "$1" && chmod +x "$1""#;
            assert!(
                Command::new("sh")
                    .args(["-c", script, "sh"])
                    .arg(&path)
                    .arg(content)
                    .status()
                    .unwrap()
                    .success()
            );
        } else {
            fs::write(&path, content).unwrap();
        }
        path
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Runs in the made-up package, with the made-up home and temp folder. Toolchains stay usable.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for (name, usual) in
            [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")]
        {
            command.env(
                name,
                env::var_os(name)
                    .map_or_else(|| env::home_dir().unwrap().join(usual), PathBuf::from),
            );
        }
        for (name, folder) in
            [("HOME", "home"), ("TMPDIR", "tmp"), ("CARGO_MANIFEST_DIR", "package")]
        {
            command.env(name, self.path(folder));
        }
        for name in ["RUST_BACKTRACE", "RUST_TEST_NOCAPTURE", "CLICOLOR_FORCE", "GITHUB_ACTIONS"] {
            command.env_remove(name);
        }
        command.current_dir(self.path("package")).stdin(Stdio::null());
        command
    }

    /// A shell's background job inherits SIGINT as ignored, and one under `nohup` SIGHUP.
    pub fn with_default_signals(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.command("env");
        command.arg("--default-signal").arg(program.as_ref());
        command
    }

    /// For a throwaway project that is built in `target`, with nothing of the cargo that runs this test.
    pub fn project_command(&self, program: &str, target: &Path) -> Command {
        self.target.get_or_init(|| target.to_owned());
        let mut command = self.command(program);
        withhold(&mut command, &["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_BUILD_"]);
        withhold(&mut command, &["CARGO_TARGET_", "NEXTEST", "INSTA_", "PROPTEST_"]);
        command.env_remove("CI").env_remove("LD_LIBRARY_PATH");
        command.env("CARGO_TARGET_DIR", target).env("CARGO_TERM_COLOR", "never");
        // Nobody debugs or edits these projects, and the two would take most of their disk.
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        command
    }

    /// One test of a subject, by its full name.
    pub fn test(&self, subject_name: &str, test: &str) -> Command {
        let mut command = self.command(subject(subject_name));
        command.args(["--exact", test]);
        command
    }

    /// One of this driver's cases.
    pub fn case(&self, name: &str) -> Command {
        self.test(CASES, &case_name(name))
    }

    /// This driver's cases whose names start so.
    pub fn cases(&self, start: &str) -> Command {
        let mut command = self.command(subject(CASES));
        command.arg(case_name(start));
        command
    }

    pub fn dry_test(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_dry-test"));
        command.args(args);
        command
    }
}

/// A process that has ended.
pub struct Ran {
    /// `None` after a signal.
    pub status: Option<i32>,
    /// Its output, then its error output.
    pub text: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    Ran {
        status: output.status.code(),
        text: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    }
}

impl Ran {
    #[track_caller]
    pub fn has_status(&self, status: i32) -> &Self {
        assert_eq!(self.status, Some(status), "{}", self.text);
        self
    }

    /// libtest ran at least one test, and all passed.
    #[track_caller]
    pub fn passed(&self) -> &Self {
        self.has_status(0).says("test result: ok.").never_says("ok. 0 passed")
    }

    #[track_caller]
    pub fn failed(&self) -> &Self {
        self.has_status(101).says("test result: FAILED.")
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.text.contains(text), "{text:?} is missing from:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.text.contains(text), "{text:?} is in:\n{}", self.text);
        self
    }
}

/// Waits until something holds, and fails after a minute.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let patience = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < patience, "never: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Says, past libtest's capture, that the calling test lacks something. In CI that is a failure.
pub fn skip(needs: &str) {
    use std::io::Write;
    let test = thread::current().name().unwrap_or_default().to_owned();
    assert!(env::var_os("CI").is_none(), "{test} needs {needs}, and CI skips nothing");
    std::io::stderr().write_all(format!("SKIPPED {test}: it needs {needs}\n").as_bytes()).unwrap();
}

/// Whether all these programs are on `PATH`. If not, the calling test is skipped visibly.
pub fn has_programs(programs: &[&str]) -> bool {
    let is_missing = |program: &&&str| {
        !env::split_paths(&env::var_os("PATH").unwrap())
            .any(|folder| folder.join(program).is_file())
    };
    programs.iter().find(is_missing).map(|program| skip(program)).is_none()
}
