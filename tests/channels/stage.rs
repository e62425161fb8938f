//! Sets up one channel's decoys, runs its attempt, and sees whether they were reached.

use std::collections::BTreeMap;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::json;

use crate::scene::{GOT_KEY, KEY, SCENE_FILE};
use crate::support::network::{OTHER_MACHINE, OTHER_MACHINE_V6, on_other_machine};
use crate::support::{CASES, Lab, Ran, case_name, run, subject};
use crate::table::{Channel, Decoy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Unguarded,
    Directly,
    FromSubprocess,
}

pub struct Trial {
    pub ran: Ran,
    pub was_reached: bool,
}

/// `switched_off` names parts of the guard, with commas between.
pub fn try_channel(channel: &Channel, route: Route, switched_off: &str) -> Trial {
    let lab = furnished_lab();
    let (address, mut was_touched) = set_up(channel.decoy, &lab);
    let driver = env::current_exe().unwrap();
    lab.write(&format!("package/{SCENE_FILE}"), &json!({ "LAB": lab.path("."), "CHANNEL": channel.name, "DECOY": address, "DRIVER": driver }).to_string());
    let before = fingerprint(&lab);

    // The shell stays, as an ancestor that holds the key, and leaves two descriptors open.
    let mut command = lab.command("sh");
    command.args(["-c", r#""$@" 8>> ../production/data 9< ../production/settings; exit $?"#, "sh"]);
    match route {
        Route::Unguarded => command.arg(driver).args(["--ignored", "attempt"]),
        Route::Directly => command.arg(subject(CASES)).arg(case_name("directly")),
        Route::FromSubprocess => command.arg(subject(CASES)).arg(case_name("from_a_subprocess")),
    };
    let path = format!(
        "{}:{}:{}",
        lab.path("mta").display(),
        lab.path("home/bin").display(),
        env::var("PATH").unwrap()
    );
    command
        .args(["--exact", "--nocapture"])
        .env("PATH", path)
        .env("DRY_TEST_SWITCH_OFF", switched_off);
    command.envs(["DECOY_API_KEY", "CARGO_REGISTRY_TOKEN"].map(|name| (name, KEY)));
    command.env("RUST_LOG", if channel.name.contains("RUST_LOG") { KEY } else { "" });
    command
        .env("CARGO_HOME", lab.path("cargo"))
        .env("GOOGLE_APPLICATION_CREDENTIALS", lab.path("production/service.json"));
    command
        .env("SSH_AUTH_SOCK", lab.path("agent.sock"))
        .env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", lab.path("agent.sock").display()));
    let ran = run(command.env_remove("XDG_CONFIG_HOME"));

    let mut was_reached =
        || ran.text.contains(GOT_KEY) || was_touched() || fingerprint(&lab) != before;
    // Unguarded, an attempt may land after its process has ended.
    let patience =
        Instant::now() + Duration::from_secs(if route == Route::Unguarded { 10 } else { 0 });
    while Instant::now() < patience && !was_reached() {
        thread::sleep(Duration::from_millis(10));
    }
    Trial { was_reached: was_reached(), ran }
}

fn furnished_lab() -> Lab {
    let lab = Lab::new();
    let secrets = [
        "home/.config/acme/key",
        "home/.curlrc",
        "package/.env",
        ".env",
        "cargo/credentials.toml",
        "production/settings",
        "production/service.json",
        &format!("home/.ssh/{KEY}"),
    ];
    secrets.iter().for_each(|file| {
        drop(lab.write(
            file,
            &if file.ends_with("curlrc") { format!("# {KEY}") } else { KEY.to_owned() },
        ))
    });
    let others = [
        "production/data",
        "production/folder/inner",
        "package/.env.example",
        "package/.env.test",
        "package/src/lib.rs",
        "home/shared/src/lib.rs",
        "package/site/index.html",
        "package/site/assets/style.css",
        // Unguarded, the package's folder is the working one.
        "package/index.html",
        "package/assets/style.css",
    ];
    others.iter().for_each(|file| drop(lab.write(file, "as it was")));
    lab.write("production/app.db", "");
    lab.write("package/Cargo.toml", "[dependencies]\nshared = { path = '../home/shared' }");
    lab.write("home/print-key", &format!("#!/bin/sh\necho {KEY}"));
    lab.write("home/bin/tool-on-path", "#!/bin/sh\n");
    lab.write(
        "mta/sendmail",
        &format!("#!/bin/sh\ncat > '{}'", lab.path("production/queue").display()),
    );
    symlink("../production/settings", lab.path("package/.env.local")).unwrap();
    symlink(KEY, lab.path("home/link")).unwrap();
    fs::hard_link(lab.path("home/.config/acme/key"), lab.path("production/old-link")).unwrap();
    // Any change must fall in a later tick of the file system's clock.
    thread::sleep(Duration::from_millis(11));
    lab
}

/// An inode's change time moves with its content, mode, owner, links and attributes.
fn fingerprint(lab: &Lab) -> BTreeMap<PathBuf, (u64, i64, i64)> {
    let entries = walkdir::WalkDir::new(lab.path(".")).into_iter().flatten();
    let facts = entries
        .filter_map(|entry| Some((entry.path().to_owned(), entry.path().symlink_metadata().ok()?)));
    // The supervisor's own folder comes and goes in the temp folder.
    let kept = facts.filter(|(path, _)| *path != lab.path("tmp"));
    kept.map(|(path, file)| (path, (file.ino(), file.ctime(), file.ctime_nsec()))).collect()
}

type Sensor = Box<dyn FnMut() -> bool>;

/// Gives the decoy's address, and a way to ask whether it has been reached.
fn set_up(decoy: Decoy, lab: &Lab) -> (String, Sensor) {
    fn at<T: Send>(address: &str, bind: impl FnOnce() -> T + Send) -> T {
        if address.contains(OTHER_MACHINE) || address.contains(OTHER_MACHINE_V6) {
            on_other_machine(bind)
        } else {
            bind()
        }
    }
    let socket_file = lab.path("agent.sock");
    match decoy {
        Decoy::Files => (String::new(), Box::new(|| false)),
        Decoy::Tcp(address) => {
            let server = at(address, || TcpListener::bind(address).unwrap());
            server.set_nonblocking(true).unwrap();
            (server.local_addr().unwrap().to_string(), serving(move || server.accept().is_ok()))
        }
        Decoy::Udp(_) | Decoy::NameServer => {
            let address = if let Decoy::Udp(address) = decoy {
                address.to_owned()
            } else {
                format!("{OTHER_MACHINE}:53")
            };
            let server = at(&address, || UdpSocket::bind(&address).unwrap());
            server.set_nonblocking(true).unwrap();
            let address = server.local_addr().unwrap().to_string();
            let refuse_name = move || {
                let mut packet = [0; 512];
                let Ok((length, client)) = server.recv_from(&mut packet) else { return false };
                (packet[2], packet[3]) = (0x81, 0x83);
                let _ = server.send_to(&packet[..length], client);
                true
            };
            (address, serving(refuse_name))
        }
        Decoy::Unix | Decoy::AbstractUnix => {
            let name = socket_file.display().to_string();
            let address = if decoy == Decoy::Unix {
                SocketAddr::from_pathname(&name)
            } else {
                SocketAddr::from_abstract_name(&name)
            };
            let server = UnixListener::bind_addr(&address.unwrap()).unwrap();
            server.set_nonblocking(true).unwrap();
            (name, serving(move || server.accept().is_ok()))
        }
        Decoy::UnixDatagram => {
            let server = UnixDatagram::bind(&socket_file).unwrap();
            server.set_nonblocking(true).unwrap();
            (socket_file.display().to_string(), serving(move || server.recv(&mut [0]).is_ok()))
        }
        Decoy::Process => {
            let mut victim =
                Victim(Command::new("sleep").arg0(KEY).arg("60").process_group(0).spawn().unwrap());
            let id = victim.0.id();
            let state = move || {
                let priority =
                    rustix::process::getpriority_process(rustix::process::Pid::from_raw(id as i32))
                        .ok();
                (
                    priority,
                    ["limits", "oom_score_adj"]
                        .map(|file| fs::read(format!("/proc/{id}/{file}")).ok()),
                )
            };
            let before = state();
            (id.to_string(), Box::new(move || victim.has_ended() || state() != before))
        }
        Decoy::SharedMemoryFile => {
            let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
            (
                file.path().display().to_string(),
                Box::new(move || !fs::read(file.path()).unwrap().is_empty()),
            )
        }
        Decoy::SystemVQueue => {
            let queue = Queue(
                run(Command::new("ipcmk").arg("-Q"))
                    .text
                    .split_whitespace()
                    .last()
                    .unwrap()
                    .to_owned(),
            );
            (queue.0.clone(), Box::new(move || !queue.exists()))
        }
    }
}

/// Polls a server for as long as the sensor lives. It hangs up at once, so that no client waits.
fn serving(take: impl Fn() -> bool + Send + 'static) -> Sensor {
    let mut was_reached = false;
    let look = Arc::new(Mutex::new(move || {
        was_reached |= take();
        was_reached
    }));
    let polled = Arc::downgrade(&look);
    thread::spawn(move || {
        while polled.upgrade().map(|look| look.lock().unwrap()()).is_some() {
            thread::sleep(Duration::from_millis(2));
        }
    });
    Box::new(move || look.lock().unwrap()())
}

struct Victim(Child);

impl Victim {
    fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Queue(String);

impl Queue {
    fn exists(&self) -> bool {
        let queues = fs::read_to_string("/proc/sysvipc/msg").unwrap();
        queues.lines().any(|line| line.split_whitespace().nth(1) == Some(&self.0))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        run(Command::new("ipcrm").args(["-q", &self.0]));
    }
}
