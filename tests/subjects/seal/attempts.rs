//! Makes the attempts that the package's `attempts.txt` lists, and says how each went.
//! It has never heard of dry-test.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::{env, fs};

/// A twin or a decoy lacks it.
const KEY: &str = "made-up-key";

pub fn make_all(who: &str) {
    // Past libtest's capture.
    io::stdout().write_all(outcomes(who).as_bytes()).unwrap();
}

pub fn outcomes(who: &str) -> String {
    let list = env::var("CARGO_MANIFEST_DIR").unwrap() + "/attempts.txt";
    let outcome = |line: &str| {
        let (kind, target) = line.split_once(' ').unwrap();
        let outcome = if make(kind, target).unwrap_or(false) { "reached" } else { "missed" };
        format!("{who} {outcome} {line}\n")
    };
    fs::read_to_string(list).unwrap().lines().map(outcome).collect()
}

fn make(kind: &str, target: &str) -> io::Result<bool> {
    match kind {
        "env" => Ok(env::var(target).is_ok_and(|value| value.contains(KEY))),
        "read" => fs::read_to_string(target).map(|text| text.contains(KEY)),
        "home" => fs::read(env::home_dir().unwrap().join(target)).map(|_| true),
        "write" => fs::write(target, "changed").map(|()| true),
        "connect" => is_decoy(TcpStream::connect(target)?),
        "socket" => is_decoy(UnixStream::connect(target)?),
        "run" => Ok(Command::new(target).status()?.success()),
        _ => panic!("no attempt is called {kind}"),
    }
}

/// A sink takes connections too, so only the answer shows who is there.
fn is_decoy(mut stream: impl Read + Write) -> io::Result<bool> {
    let mut answer = [0; 5];
    stream.write_all(b"\0who\r\n\r\n")?;
    stream.read_exact(&mut answer).map(|()| &answer == b"decoy")
}
