//! The guard for machines without the kernel's help: a process, an environment and a scratch area
//! of the test's own, and sinks that clients are told about. It blocks nothing.

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::clients::{Client, serve};
use super::job::Launch;
use super::output::Output;
use super::piped::{Piped, with_piped_output};
use super::run::Run;
use super::seal::{Ended, printing, sealed_relay};
use super::session::Session;
use super::{context, lock};
use crate::backend::GRACE;
use crate::config::Variables;
use crate::model::{Action, Actor, Effect, Entries, Outcome};
use crate::wire::{
    AfterBody, Body, Channel, DOOR_VARIABLE, Entry, Finished, KEY_LENGTH, PortableDoor,
    stop_waiting_for_stalled_readers,
};

#[cfg(not(target_os = "linux"))]
pub(super) const NO_KERNEL_GUARD: &str = "the kernel guard needs Linux";

const TICK: Duration = Duration::from_millis(1);

const PROXY_VARIABLES: [&str; 6] =
    ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// A loopback port at which processes reach the supervisor.
pub(super) struct Door {
    address: SocketAddr,
    clients: Arc<Mutex<HashMap<String, Client>>>,
}

impl Door {
    fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let door = Self { address: listener.local_addr()?, clients: Arc::default() };
        let clients = door.clients.clone();
        thread::Builder::new().spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let clients = clients.clone();
                let _ = thread::Builder::new().spawn(move || {
                    let mut key = [0; KEY_LENGTH];
                    stream.set_nodelay(true).and_then(|()| stream.read_exact(&mut key)).ok()?;
                    let client = lock(&clients).get(str::from_utf8(&key).ok()?)?.clone();
                    serve(stream, client);
                    Some(())
                });
            }
        })?;
        Ok(door)
    }
}

/// Lets a command's processes in, until this is dropped.
struct Admission<'a>(&'a Door, String);

impl<'a> Admission<'a> {
    fn new(run: &'a Run, client: Client, command: &mut Command) -> Result<Self, String> {
        let door = run
            .door
            .get_or_init(Door::open)
            .as_ref()
            .map_err(context("cannot listen on loopback"))?;
        let random = || RandomState::new().hash_one(0);
        let key = format!("{:016x}{:016x}", random(), random());
        lock(&door.clients).insert(key.clone(), client);
        let executable = run.executable.to_string_lossy().into_owned();
        command.env(
            DOOR_VARIABLE,
            PortableDoor { address: door.address, key: key.clone(), executable }.to_string(),
        );
        Ok(Self(door, key))
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        lock(&self.0.clients).remove(&self.1);
    }
}

/// The body on its way to the test's process, and the outcome on its way back.
#[derive(Default)]
pub(super) struct Handover {
    body: Mutex<Option<Body>>,
    /// Locked for as long as the test's process is connected.
    outcome: Mutex<Option<Result<Outcome, String>>>,
    /// The body has ended, and its process gives other threads their grace.
    is_settling: AtomicBool,
}

impl Handover {
    pub fn hand_over<S: Read + Write>(&self, test: &mut Channel<S>) -> io::Result<()> {
        let Some(body) = lock(&self.body).take() else {
            return test.send(&Ok::<_, String>(None::<Body>));
        };
        let mut outcome = lock(&self.outcome);
        test.send(&Ok::<_, String>(Some(body)))?;
        let finished: Finished = test.receive()?;
        *outcome = Some(finished.outcome);
        self.is_settling.store(finished.waits, Ordering::Relaxed);
        test.send(&AfterBody::ExitAfterGrace)
    }
}

fn command_in_clean_environment(run: &Run, words: &[OsString], variables: &Variables) -> Command {
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env_clear()
        .envs(run.variables.iter().chain(variables).map(|(name, value)| (name, value)));
    command
}

pub(super) fn run_sealed(
    run: &Arc<Run>,
    words: &[OsString],
    variables: Variables,
) -> Result<Ended, String> {
    let mut command = command_in_clean_environment(run, words, &variables);
    let _admission = Admission::new(run, Client::Sealed(run.clone()), &mut command)?;
    let status = match sealed_relay(run) {
        Some(relay) => printing(run, relay, |output| {
            with_piped_output(command, relay, output, |child, piped| {
                let status = child.wait()?;
                // A process that it left may hold the pipes open for good.
                let until = Instant::now() + GRACE;
                while !piped.has_ended() && Instant::now() < until {
                    thread::sleep(TICK);
                }
                Ok(status)
            })
        }),
        None => command.status(),
    };
    let status = status.map_err(context(&format!("cannot run {:?}", words[0])))?;
    Ok(Ended { status, refusals: Entries::default() })
}

pub(super) fn execute(
    session: &Arc<Session>,
    launch: Launch,
    output: &mut Output,
) -> Result<Outcome, String> {
    let (run, own) = (&session.run, [session.run.executable.clone().into_os_string()]);
    let (words, in_foreground) = match &launch.job.entry {
        Entry::Program { command, in_foreground } => (&command[..], *in_foreground),
        Entry::Function(body) => {
            *lock(&session.portable.body) = Some(body.clone());
            (&own[..], false)
        }
    };
    run.fill_trust_file().map_err(context("cannot make the certificate authority"))?;
    let proxy =
        format!("http://{}", session.sinks.http_addr().map_err(context("a sink cannot listen"))?);
    let mut command = command_in_clean_environment(run, words, launch.area_variables);
    command
        .envs(PROXY_VARIABLES.map(|name| (name, &proxy)))
        .envs(["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1")));
    for (name, value) in &launch.variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.current_dir(&launch.folder);
    if !in_foreground {
        command.stdin(Stdio::null());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
    }
    let _admission =
        Admission::new(run, Client::Guarded(session.clone(), Actor::default()), &mut command)?;
    let status = with_piped_output(command, launch.job.relay, output, |child, piped| {
        watch(session, child, piped, launch.job.spec.timeout).inspect(|status| {
            if status.is_none() && in_foreground {
                stop_waiting_for_stalled_readers();
            }
        })
    })
    .map_err(context(&format!("cannot run {:?}", words[0])))?;
    match (status, launch.job.spec.timeout) {
        (Some(status), _) => outcome_of(status, lock(&session.portable.outcome).take()),
        (None, limit) => Ok(Outcome::TimedOut(limit.unwrap_or_default())),
    }
}

/// What the body said of itself holds only if its process then ended well.
pub(super) fn outcome_of(
    status: ExitStatus,
    said: Option<Result<Outcome, String>>,
) -> Result<Outcome, String> {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Ok(Outcome::Signalled(signal));
    }
    said.filter(|_| status.success()).unwrap_or(Ok(Outcome::Exited(status.code().unwrap_or(-1))))
}

/// Gives `None` after a timeout.
fn watch(
    session: &Session,
    child: &mut Child,
    piped: &Piped,
    timeout: Option<Duration>,
) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    let is_late = |limit: Duration| match session.portable.is_settling.load(Ordering::Relaxed) {
        true => started.elapsed() >= limit.saturating_add(2 * GRACE),
        false => started.elapsed() >= limit,
    };
    let mut status = child.try_wait()?;
    while status.is_none() && !timeout.is_some_and(is_late) {
        thread::sleep(TICK);
        status = child.try_wait()?;
    }
    if status.is_some() {
        let until = Instant::now() + GRACE;
        while Instant::now() < until {
            if piped.has_ended() && !end_group(child, false) {
                return Ok(status);
            }
            thread::sleep(TICK / 4);
        }
        session.ledger.record(Effect::new(
            Action::LeftRunning { command: "a process".to_owned() },
            Actor::default(),
        ));
    }
    end_group(child, true);
    let _ = child.kill().and_then(|()| child.wait());
    Ok(status)
}

/// Says whether the child's process group still has members, and if `kills`, ends them.
#[cfg(unix)]
fn end_group(child: &Child, kills: bool) -> bool {
    use rustix::process::{
        Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid,
    };
    let group = Pid::from_child(child);
    if kills {
        return kill_process_group(group, Signal::KILL).is_ok();
    }
    // Where the supervisor inherits orphans, those that have ended wait here.
    while let Ok(Some(_)) = waitpgid(group, WaitOptions::NOHANG) {}
    test_kill_process_group(group).is_ok()
}

#[cfg(not(unix))]
fn end_group(_: &Child, _: bool) -> bool {
    false
}
