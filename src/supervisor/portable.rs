//! The guard for machines without the kernel's help: a process, an environment and a scratch area
//! of the test's own, and sinks that clients are told about. It blocks nothing.

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::clients::{Client, serve};
use super::job::Launch;
use super::output::Output;
use super::run::Run;
use super::seal::Ended;
use super::session::Session;
use super::{context, lock};
use crate::effect::{Action, Actor, Effect, Entries, Outcome};
use crate::launch::GRACE;
use crate::policy::Variables;
use crate::wire::{
    Body, Channel, DOOR_VARIABLE, Entry, Finished, KEY_LENGTH, Pipe, PortableDoor, Relay,
};

#[cfg(not(target_os = "linux"))]
pub(super) const NO_KERNEL_GUARD: &str = "the kernel guard needs Linux";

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
        test.send(&())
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
    let status = command.status().map_err(context(&format!("cannot run {:?}", words[0])))?;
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
    let status = watch(session, command, &launch, output)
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
    mut command: Command,
    launch: &Launch,
    output: &mut Output,
) -> io::Result<Option<ExitStatus>> {
    const TICK: Duration = Duration::from_millis(2);
    let (sender, printed) = mpsc::sync_channel(16);
    let stdout = relay(Pipe::Stdout, sender.clone())?;
    let stderr = if launch.job.relay == Relay::Held {
        stdout.try_clone()?
    } else {
        relay(Pipe::Stderr, sender.clone())?
    };
    let mut child = command.stdout(stdout).stderr(stderr).spawn()?;
    drop((command, sender));

    let mut deadline = launch.job.spec.timeout.and_then(|limit| Instant::now().checked_add(limit));
    let mut status = None;
    loop {
        let mut is_silent = false;
        match printed.recv_timeout(TICK) {
            Ok((pipe, bytes)) => output.push(pipe, &bytes),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => is_silent = true,
        }
        if status.is_none() {
            status = child.try_wait()?;
            deadline = status.map(|_| Instant::now() + GRACE).or(deadline);
        }
        if status.is_some() && is_silent && !end_group(&child, false) {
            return Ok(status);
        }
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            break;
        }
        if is_silent {
            thread::sleep(TICK / 8);
        }
    }
    if status.is_some() {
        session.ledger.record(Effect::new(
            Action::LeftRunning { command: "a process".to_owned() },
            Actor::default(),
        ));
    }
    end_group(&child, true);
    let _ = child.kill().and_then(|()| child.wait());
    printed.try_iter().for_each(|(pipe, bytes)| output.push(pipe, &bytes));
    Ok(status)
}

fn relay(pipe: Pipe, sender: SyncSender<(Pipe, Vec<u8>)>) -> io::Result<io::PipeWriter> {
    let (mut reader, writer) = io::pipe()?;
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = reader.read(&mut buffer)
            && sender.send((pipe, buffer[..length].to_vec())).is_ok()
        {}
    })?;
    Ok(writer)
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
