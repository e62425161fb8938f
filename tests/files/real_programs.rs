//! Real programs that use a name in `/tmp` while a test does.

use std::io::Read;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rstest::rstest;

use crate::support::Lab;
use crate::support::under::{PYTHON, Under};

/// A server that starts usually removes whatever socket has its name.
#[rstest]
#[case::control(Under::Nothing, true)]
#[case::guarded(Under::Run, false)]
fn a_socket_that_replaces_a_tests_own_is_real(#[case] under: Under, #[case] is_reached: bool) {
    let script = "
import socket, sys, time
server = socket.socket(socket.AF_UNIX); server.settimeout(30)
server.bind(sys.argv[1]); time.sleep(0.02); server.listen(); open('/dev/null').close()
driver = server.accept()[0]; driver.send(b'!'); driver.recv(1)
socket.socket(socket.AF_UNIX).connect(sys.argv[1])";
    let path = tempfile::NamedTempFile::new_in("/tmp").unwrap().into_temp_path();
    fs::remove_file(&path).unwrap();
    let take_the_name = || {
        let start = Instant::now();
        let mut test = loop {
            match UnixStream::connect(&path) {
                Ok(test) => break test,
                Err(error) => assert!(start.elapsed() < Duration::from_secs(60), "{error}"),
            }
            thread::sleep(Duration::from_millis(5));
        };
        test.read_exact(&mut [0]).unwrap();
        fs::remove_file(&path).unwrap();
        UnixListener::bind(&path).unwrap()
    };
    let name = path.to_str().unwrap();
    let (ran, real) = thread::scope(|scope| {
        let real = scope.spawn(take_the_name);
        (under.run(&Lab::new(), &[PYTHON, "-c", script, name]), real.join().unwrap())
    });
    assert!(path.exists(), "the real socket was removed");
    real.set_nonblocking(true).unwrap();
    assert_eq!(real.accept().is_ok(), is_reached);
    if !is_reached {
        ran.has_status(1).says("blocked").says(name);
    }
}
