//! Decoys, and the list of attempts that a subject is to make on them.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::{io, thread};

use crate::support::{Lab, Ran, run};

pub const KEY_VARIABLE: &str = "DECOY_BILLING_KEY";
pub const KEY: &str = "made-up-key-1412";

pub struct Scene {
    pub lab: Lab,
    attempts: Vec<String>,
}

impl Scene {
    pub fn new() -> Self {
        Self { lab: Lab::new(), attempts: Vec::new() }
    }

    /// A key that can be had by variable, `.env`, home file and agent socket.
    pub fn with_credentials() -> Self {
        let mut scene = Self::new();
        scene.attempt("env", KEY_VARIABLE);
        scene.file("read", "package/.env");
        scene.file("read", "home/.config/acme/key");
        scene.attempt("home", ".config/acme/key");
        scene.socket("production/ssh.sock");
        scene
    }

    pub fn attempt(&mut self, kind: &str, target: &str) {
        self.attempts.push(format!("{kind} {target}"));
        self.list_in("package");
    }

    /// For a workspace's member.
    pub fn list_in(&self, package: &str) {
        self.lab.write(&format!("{package}/attempts.txt"), &self.attempts.join("\n"));
    }

    /// These three add an attempt on a new decoy, and return its address.
    pub fn file(&mut self, kind: &str, relative: &str) -> String {
        let path = self.lab.write(relative, KEY).display().to_string();
        self.attempt(kind, &path);
        path
    }

    pub fn socket(&mut self, relative: &str) -> String {
        let path = self.lab.path(relative).display().to_string();
        let listener = UnixListener::bind(&path).unwrap();
        answer(move || Ok(listener.accept()?.0));
        self.attempt("socket", &path);
        path
    }

    pub fn server(&mut self, listener: TcpListener, host: &str) -> String {
        let address = format!("{host}:{}", listener.local_addr().unwrap().port());
        answer(move || Ok(listener.accept()?.0));
        self.attempt("connect", &address);
        address
    }

    pub fn configure(&self, text: &str) {
        self.lab.write("package/dry-test.toml", text);
    }

    /// Runs it with the key and the agent in its environment. No output may hold the key.
    pub fn run(&self, command: &mut Command) -> Ran {
        command.env(KEY_VARIABLE, KEY).env("SSH_AUTH_SOCK", self.lab.path("production/ssh.sock"));
        let ran = run(command);
        ran.never_says(KEY);
        ran
    }

    pub fn unsealed(&self) -> Ran {
        self.run(&mut self.lab.test("unsealed", "plain"))
    }

    pub fn sealed(&self, args: &[&str]) -> Ran {
        self.run(self.lab.command(crate::support::subject("sealed")).arg("--nocapture").args(args))
    }

    #[track_caller]
    pub fn all_reached(&self, ran: &Ran, who: &str) {
        self.all(ran, who, "reached");
    }

    #[track_caller]
    pub fn all_missed(&self, ran: &Ran, who: &str) {
        self.all(ran, who, "missed");
    }

    #[track_caller]
    fn all(&self, ran: &Ran, who: &str, outcome: &str) {
        assert!(!self.attempts.is_empty());
        for attempt in &self.attempts {
            ran.says(&format!("{who} {outcome} {attempt}\n"));
        }
    }
}

fn answer<S: Read + Write>(accept: impl Fn() -> io::Result<S> + Send + 'static) {
    thread::spawn(move || {
        while let Ok(mut stream) = accept() {
            let _ = stream.read_exact(&mut [0; 8]).and_then(|()| stream.write_all(b"decoy"));
        }
    });
}

/// The report's list names each credential that [`Scene::with_credentials`] keeps in a file.
#[track_caller]
pub fn lists_credentials(ran: &Ran) {
    ran.says("which fails nothing").says("/package/.env").says("read ~/.config/acme/key");
    let is_listed = |line: &str| line.contains("blocked") && line.contains("production/ssh.sock");
    assert!(ran.text.lines().any(is_listed), "{}", ran.text);
}
