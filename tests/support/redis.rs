//! A Redis server that a test starts to stand for production.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use redis::{Connection, FromRedisValue};
use tempfile::TempDir;

use super::{eventually, has_programs};

/// The password of the user `default`, who may do everything.
pub const PASSWORD: &str = "made-up-Zq81xKp4w";

pub struct Redis {
    process: Child,
    folder: TempDir,
    pub port: u16,
}

impl Redis {
    /// `None`, and the test is skipped, if Redis is not installed.
    pub fn start() -> Option<Self> {
        Self::start_with(free_port(), &[])
    }

    pub fn start_with(port: u16, options: &[&str]) -> Option<Self> {
        if !has_programs(&["redis-server", "redis-cli"]) {
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let process = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--unixsocket", "socket"])
            .args(["--save", "", "--requirepass", PASSWORD, "--enable-debug-command", "yes"])
            .args(options)
            .current_dir(&folder)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { process, folder, port };
        eventually("Redis starts", || server.try_connect().is_ok());
        Some(server)
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    fn try_connect(&self) -> redis::RedisResult<Connection> {
        let url = format!("redis+unix://{}?pass={PASSWORD}", self.socket().display());
        redis::Client::open(url)?.get_connection()
    }

    pub fn connect(&self) -> Connection {
        self.try_connect().unwrap()
    }

    /// Runs commands that `;` separates, whose words hold no space.
    #[track_caller]
    pub fn run(&self, commands: &str) {
        let mut pipeline = redis::pipe();
        for words in commands.split(';').map(|one| one.split_whitespace().collect::<Vec<_>>()) {
            pipeline.cmd(words[0]).arg(&words[1..]);
        }
        pipeline.exec(&mut self.connect()).unwrap();
    }

    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connect()).unwrap()
    }

    pub fn stop(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
