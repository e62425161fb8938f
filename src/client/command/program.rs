//! The stub program itself, which is the test binary under another name.

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::client::link::ask;
use crate::wire::sinks::{Input, LARGEST_BODY, SinkCall, SinkReply};

/// After this much silence, input that nobody asked for is taken to have ended.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// As a shell's status for a program that cannot be run.
const CANNOT_RUN: i32 = 126;

/// Reports a run of `name`, prints what the test chose, and gives the exit status. `args` do not
/// include the program's own name.
pub(crate) fn act_as(name: &str, args: Vec<OsString>) -> i32 {
    let args = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let mut reply = ask(SinkCall::ProgramStarted { name: name.into(), args });
    if let SinkReply::Read { ticket, input } = reply {
        reply = ask(SinkCall::ProgramRead { ticket, input: read(input).into() });
    }
    // The caller may have stopped listening, which does not change the status.
    match reply {
        SinkReply::Exit(output) => {
            let _ = io::stdout().write_all(&output.stdout).and_then(|()| io::stdout().flush());
            let _ = io::stderr().write_all(&output.stderr);
            output.status.into()
        }
        SinkReply::Failed(why) => {
            let _ = writeln!(io::stderr(), "{name} (a dry-test stub): {why}");
            CANNOT_RUN
        }
        _ => CANNOT_RUN,
    }
}

/// It stops one byte past the limit, so that the sink can tell. An error ends the input.
fn read(input: Input) -> Vec<u8> {
    let mut stdin = io::stdin().take(LARGEST_BODY as u64 + 1);
    let mut bytes = Vec::new();
    match input {
        Input::Nothing => {}
        Input::All => drop(stdin.read_to_end(&mut bytes)),
        Input::UpToDot => bytes = up_to_dot(&mut io::BufReader::new(stdin)),
        Input::Ready if io::stdin().is_terminal() => {}
        Input::Ready => {
            let (sender, pieces) = mpsc::channel();
            // The thread may stay blocked, and ends with the process.
            thread::spawn(move || {
                let mut piece = vec![0; 64 << 10];
                while let Ok(length @ 1..) = stdin.read(&mut piece) {
                    let _ = sender.send(piece[..length].to_vec());
                }
            });
            while let Ok(piece) = pieces.recv_timeout(LONGEST_PAUSE) {
                bytes.extend_from_slice(&piece);
            }
        }
    }
    bytes
}

fn up_to_dot(input: &mut dyn BufRead) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Ok(length @ 1..) = input.read_until(b'\n', &mut bytes) {
        let start = bytes.len() - length;
        if matches!(&bytes[start..], b".\n" | b".\r\n") {
            bytes.truncate(start);
            break;
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_lone_dot_ends_a_mail() {
        assert_eq!(super::up_to_dot(&mut &b"a.\n..\n.\nb\n"[..]), b"a.\n..\n");
    }
}
