//! Runs a private database server so that it can harm nothing, and ends it when nobody needs it.
//!
//! ```text
//! supervisor ── warden ── server
//! ```
//!
//! Both begin as this executable. The warden outlives the supervisor, since under nextest the next
//! test is another process. It speaks through files in the server's folder, which every process sees.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::lchown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::process::{Gid, Pid, Signal, Uid, geteuid, kill_process};

use super::fork::WARDEN_NAME;
use super::guard::restrict_writes;
use crate::backend::interface::{StopSignals, USERS_LOCK};
use crate::scratch::remove_tree;
use crate::sys;

/// Says which of the two a process is to become.
const ROLE_VARIABLE: &str = "DRY_TEST_SERVER_ROLE";
/// Longer than the gap between two test processes.
const IDLE_LIMIT: Duration = Duration::from_secs(3);
const STOP_LIMIT: Duration = Duration::from_secs(5);
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
const NOBODY: u32 = 65534;

/// Watches over one program.
pub(crate) struct Warden {
    /// The start of the names of its files.
    stem: PathBuf,
    program: PathBuf,
}

impl Warden {
    /// The caller must hold the shared lock on [`USERS_LOCK`] in `folder`. Once nobody does, the
    /// program is ended and the folder removed.
    pub fn start(folder: &Path, command: &[OsString], stop: StopSignals) -> io::Result<Self> {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let stem = folder.join(format!("program-{}", STARTED.fetch_add(1, Ordering::Relaxed)));
        let log = File::create(stem.with_extension("log"))?;
        let mut warden = Command::new("/proc/self/exe");
        warden.arg0("dry-test-warden").arg(&stem);
        warden.args([stop.cleanly, stop.at_once].map(|it| it.to_string())).args(command);
        // It needs no secret, and the user's settings for the engine are not meant for this server.
        warden.env_clear().env(ROLE_VARIABLE, "warden").env("PATH", "/usr/bin:/bin:/usr/sbin");
        warden.envs(env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        warden.env("HOME", folder).env("TMPDIR", folder).current_dir(folder);
        let mut warden =
            warden.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        // Only so that it leaves no zombie.
        thread::Builder::new().spawn(move || warden.wait())?;
        Ok(Self { stem, program: command[0].clone().into() })
    }

    pub fn name(&self) -> String {
        self.program.display().to_string()
    }

    /// Whether the program succeeded, once it has ended.
    pub fn outcome(&self) -> Option<bool> {
        [("succeeded", true), ("failed", false)]
            .into_iter()
            .find_map(|(name, outcome)| self.stem.with_extension(name).exists().then_some(outcome))
    }

    /// What the program has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stem.with_extension("log")).unwrap_or_default())
            .into()
    }

    /// Asks the program to save its data and end.
    pub fn stop(&self) -> io::Result<()> {
        File::create(self.stem.with_extension("stop")).map(drop)
    }

    /// Removes a server's folder that nobody uses, and says whether it is gone. A warden that still
    /// runs there notices, and ends its program.
    pub fn remove_if_abandoned(folder: &Path) -> bool {
        match File::open(folder.join(USERS_LOCK)) {
            Ok(users) => users.try_lock().is_ok() && remove_tree(folder).is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }
}

/// Returns unless this process was started as a warden or as its program.
pub(crate) fn act_as_warden_if_asked() {
    let Some(role) = env::var_os(ROLE_VARIABLE) else { return };
    let [_, stem, cleanly, at_once, command @ ..] = sys::arguments() else { return };
    let signal = |number: &OsString| {
        let number = number.to_str().and_then(|text| text.parse().ok());
        number.and_then(Signal::from_named_raw).unwrap_or(Signal::KILL)
    };
    let (stem, stop) = (Path::new(stem), [cleanly, at_once].map(signal));
    let folder = stem.parent().unwrap_or(stem);
    let done = match role == "warden" {
        true => watch(folder, stem, stop),
        false => become_server(folder, command, stop[1]),
    };
    if let Err(error) = &done {
        eprintln!("{error}");
        let _ = File::create(stem.with_extension("failed"));
    }
    sys::exit_at_once(done.is_err().into())
}

fn watch(folder: &Path, stem: &Path, [cleanly, at_once]: [Signal; 2]) -> io::Result<()> {
    rustix::thread::set_name(WARDEN_NAME)?;
    // Out of reach of what is sent to the whole job, so that it can clean up after that.
    rustix::process::setsid()?;
    let users = File::open(folder.join(USERS_LOCK))?;
    let mut program = Command::new("/proc/self/exe");
    let mut program = program.args(&sys::arguments()[1..]).env(ROLE_VARIABLE, "server").spawn()?;
    let (mut last_used, mut has_ended) = (Instant::now(), false);
    while folder.exists() {
        if !has_ended && let Some(status) = program.try_wait()? {
            has_ended = true;
            let _ = File::create(stem.with_extension(if status.success() {
                "succeeded"
            } else {
                "failed"
            }));
        }
        if !has_ended && fs::remove_file(stem.with_extension("stop")).is_ok() {
            kill_process(Pid::from_child(&program), cleanly)?;
        }
        match users.try_lock() {
            Ok(()) if last_used.elapsed() > IDLE_LIMIT => break,
            Ok(()) => users.unlock()?,
            Err(_) => last_used = Instant::now(),
        }
        thread::sleep(BETWEEN_LOOKS);
    }
    end(&mut program, at_once)?;
    // Another warden's program may still be writing there.
    (0..50).find(|_| remove_tree(folder).inspect_err(|_| thread::sleep(BETWEEN_LOOKS)).is_ok());
    Ok(())
}

fn end(program: &mut Child, at_once: Signal) -> io::Result<()> {
    let asked = Instant::now();
    while program.try_wait()?.is_none() {
        let signal = if asked.elapsed() < STOP_LIMIT { at_once } else { Signal::KILL };
        kill_process(Pid::from_child(program), signal)?;
        thread::sleep(BETWEEN_LOOKS);
    }
    Ok(())
}

/// SQL can write files, run programs and dial other servers. So the server is held as a test is.
fn become_server(folder: &Path, command: &[OsString], at_once: Signal) -> io::Result<()> {
    if geteuid().is_root() {
        leave_root(folder)?;
    }
    // After the change of user, which would clear it.
    rustix::process::set_parent_process_death_signal(Some(at_once))?;
    let unconfined = |cause| {
        let advice = "name a scratch server with the `server` key";
        io::Error::other(format!("a private server cannot be confined here: {cause}; {advice}"))
    };
    restrict_writes(&[folder.to_owned()]).map_err(|error| unconfined(error.to_string()))?;
    sys::refuse_call(libc::SYS_connect).map_err(|error| unconfined(error.to_string()))?;
    let cause = Command::new(&command[0]).args(&command[1..]).env_remove(ROLE_VARIABLE).exec();
    let user = geteuid().as_raw();
    Err(io::Error::other(format!("the user with the id {user} cannot run it: {cause}")))
}

/// The servers refuse to run as root.
fn leave_root(folder: &Path) -> io::Result<()> {
    let give = |path: &Path| lchown(path, Some(NOBODY), Some(NOBODY));
    match give(folder) {
        // This user namespace has no other user. In one more, without any, root counts as nobody.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            return sys::enter_user_namespace();
        }
        given => given?,
    }
    for entry in walkdir::WalkDir::new(folder) {
        give(entry?.path())?;
    }
    rustix::thread::set_thread_groups(&[])?;
    rustix::thread::set_thread_gid(Gid::from_raw(NOBODY))?;
    Ok(rustix::thread::set_thread_uid(Uid::from_raw(NOBODY))?)
}
