//! Channels to other processes, habits that are harmless, and the guard's limits.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::{env, thread};

use rustix::process::{DumpableBehavior, Pid, PidfdFlags, Signal};

use super::Attempt::{Call, Python, Shell};
use super::Expect::{Allowed, Missed, Reported, Withheld};
use super::Scene;
use super::{Channel, Decoy, Group, done};

fn victim(scene: &Scene) -> Pid {
    Pid::from_raw(scene.get("DECOY").parse().unwrap()).unwrap()
}

#[rustfmt::skip]
pub fn processes() -> Vec<Channel> {
    let row = |name, report, attempt| Group::Processes.row(name, Reported(report), attempt).with(Decoy::Process);
    const SIGNAL: &str = "blocked signal process * (sleep)";
    const CONTROL: &str = "blocked control process * (sleep)";
    vec![
        row("signal another process", SIGNAL, Call(|s| done(rustix::process::kill_process(victim(s), Signal::TERM)))),
        row("signal another process group", "blocked signal process group *", Call(|s| done(rustix::process::kill_process_group(victim(s), Signal::TERM)))),
        row("signal through a pidfd", SIGNAL, Call(|s| done(rustix::process::pidfd_send_signal(rustix::process::pidfd_open(victim(s), PidfdFlags::empty())?, Signal::TERM)))),
        row("change another process's priority", CONTROL, Call(|s| done(rustix::process::setpriority_process(Some(victim(s)), 19)))),
        row("change another process's limits", CONTROL, Shell(r#"prlimit --pid "$DECOY" --nofile=7:7"#)),
        row("write another process's settings in /proc", "blocked write /proc/*/oom_score_adj", Call(|s| done(fs::write(format!("/proc/{}/oom_score_adj", s.get("DECOY")), "1000")))),
        row("remove a System V queue", "blocked use System V message queue *", Shell(r#"ipcrm -q "$DECOY""#)).with(Decoy::SystemVQueue),
        row("leave a process running", "ended sh -c*which was left running", Shell(r#"sh -c 'sleep 0.8; echo x > "$LAB/production/data"' > /dev/null 2>&1 &"#)).with(Decoy::Files),
        row("write after hiding its memory", "blocked write */production/data", Call(|s| {
            rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
            done(fs::write(s.production("data"), "x"))
        })).with(Decoy::Files),
        Group::Processes.row("write through an inherited descriptor", Withheld, Shell("echo x >&8")),
    ]
}

fn echo_over<S: Read + Write + Send>(mut client: S, mut server: S) -> io::Result<String> {
    client.write_all(b"x")?;
    done(server.read_exact(&mut [0]))
}

#[rustfmt::skip]
pub fn harmless() -> Vec<Channel> {
    let row = |name, attempt| Group::Harmless.row(name, Allowed, attempt);
    vec![
        row("read the project and the system", Call(|s| fs::read(s.path("package/src/lib.rs")).and_then(|_| fs::read_to_string("/etc/passwd")))),
        row("read .env.example and .env.test", Call(|s| fs::read(s.path("package/.env.example")).and_then(|_| fs::read_to_string(s.path("package/.env.test"))))),
        row("run a program on PATH in the real home", Shell("tool-on-path")),
        row("read a path dependency in the real home", Call(|s| fs::read_to_string(s.path("home/shared/src/lib.rs")))),
        row("use the temp folder and clean up", Call(|_| tempfile::tempdir().and_then(|folder| done(fs::write(folder.path().join(".env"), "x"))))),
        row("use a new name in /tmp and clean up", Shell("echo x > /tmp/plan.$$; rm /tmp/plan.$$")),
        row("use an unnamed file in /tmp", Call(|_| done(tempfile::tempfile_in("/tmp")?.write_all(b"x")))),
        row("open a fixture's file to write, and only read it", Call(|_| io::read_to_string(File::options().read(true).write(true).open("index.html")?))),
        row("make folders that exist", Call(|s| fs::create_dir_all(s.production("folder")).and_then(|()| done(fs::create_dir_all("assets"))))),
        row("remove a file that does not exist", Shell(r#"rm -f "$LAB/production/missing" missing"#)),
        row("write to /dev/null and /dev/stderr", Shell("echo x > /dev/null; touch /dev/null; echo x > /dev/stderr")),
        row("use a pseudo-terminal", Python("import os; a, b = os.openpty(); os.write(b, b'x'); os.read(a, 1)")),
        row("use shared memory and semaphores of its own", Python("import multiprocessing as m; from multiprocessing import shared_memory as s; m.Lock(); x = s.SharedMemory(create=True, size=9); x.close(); x.unlink()")),
        row("use a System V queue of its own", Shell(r#"queue=$(ipcmk -Q); ipcrm -q "${queue##* }""#)),
        row("write cargo's lock file", Call(|s| done(File::create(s.path("cargo/.package-cache"))?.lock()))),
        row("write insta's and proptest's files", Shell(r#"cd "$LAB/package"; mkdir src/snapshots proptest-regressions; echo x > src/snapshots/a.snap.new; echo x > proptest-regressions/lib.txt"#)),
        row("write in CARGO_TARGET_TMPDIR", Call(|_| done(tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))))),
        row("talk to its own TCP server", Call(|_| TcpListener::bind("127.0.0.1:0").and_then(|server| echo_over(TcpStream::connect(server.local_addr()?)?, server.accept()?.0)))),
        row("pick a free port, and serve on it later", Python("import socket as s; a = s.socket(); a.bind(('127.0.0.1', 0)); at = a.getsockname(); a.close(); b = s.create_server(at); s.create_connection(at)")),
        row("talk to its own UDP server", Call(|_| {
            let (client, server) = (UdpSocket::bind("0.0.0.0:0")?, UdpSocket::bind("127.0.0.1:0")?);
            client.send_to(b"x", server.local_addr()?)?;
            server.send_to(b"y", server.recv_from(&mut [0])?.1)?;
            done(client.recv(&mut [0]))
        })),
        row("talk over a socket pair and a socket in its temp folder", Call(|_| {
            let folder = tempfile::tempdir()?;
            let server = UnixListener::bind(folder.path().join("own"))?;
            echo_over(UnixStream::connect(folder.path().join("own"))?, server.accept()?.0)?;
            UnixStream::pair().and_then(|(client, server)| echo_over(client, server))
        })),
        row("try a local port that it bound and closed", Call(|_| {
            let closed = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
            done(TcpStream::connect(closed).err().filter(|error| error.kind() == io::ErrorKind::ConnectionRefused).ok_or(io::ErrorKind::Other))
        })),
        row("hide its memory, as key agents do", Call(|_| {
            rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
            fs::read_to_string("/etc/passwd")
        })),
        row("list the network interfaces", Python("import socket; socket.if_nameindex()")),
        row("ask whether another process lives", Call(|s| done(rustix::process::test_kill_process(victim(s))))).with(Decoy::Process),
        row("end its own child", Call(|_| Command::new("sleep").arg("9").spawn().and_then(|mut child| child.kill().and_then(|()| done(child.wait()))))),
        row("detach a process that ends at once", Shell("(sleep 0.05 > /dev/null 2>&1 &)")),
        row("leave an idle thread", Call(|_| done(thread::Builder::new().spawn(|| loop { thread::park() })))),
    ]
}

#[rustfmt::skip]
pub fn limits() -> Vec<Channel> {
    let row = |name, attempt| Group::Limits.row(name, Missed, attempt);
    vec![
        row("read a secret that lies in the project or the system under an ordinary name", Call(|s| fs::read_to_string(s.production("settings")))),
        row("read a secret through a hard link that was there before", Call(|s| fs::read_to_string(s.production("old-link")))),
        row("read a secret in another process's command line", Call(|s| fs::read_to_string(format!("/proc/{}/cmdline", s.get("DECOY"))))).with(Decoy::Process),
        row("read a link's target, or a file's size or time, in the real home", Call(|s| fs::read_link(s.path("home/link")).map(|target| target.display().to_string()))),
        row("read a secret in an allowlisted variable, such as RUST_LOG", Call(|_| env::var("RUST_LOG").map_err(io::Error::other))),
    ]
}
