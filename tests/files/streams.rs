//! Terminals, FIFOs and `ioctl`, which change the world without a write to a file.

use std::fs::File;
use std::io::{Read, Write};

use rstest::rstest;
use rustix::fs::{CWD, FileType, Mode};

use crate::runs_as_unguarded;
use crate::support::under::{PYTHON, Under};
use crate::support::{Lab, Ran, run};

/// Opens a terminal on which a line has been typed, runs a command, and says what became of it.
const WITH_TERMINAL: &str = "
import fcntl, os, select, subprocess, sys, termios
master, slave = os.openpty()
os.write(master, b'typed\\n'); os.read(master, 99)
def state():
    waiting = select.select([master, slave], [], [], 0.1)[0]
    return termios.tcgetattr(slave), termios.tcgetwinsize(slave), os.fstat(slave).st_mode, waiting
def attach(): fcntl.ioctl(0, termios.TIOCSCTTY)
how = dict(stdin=slave, start_new_session=True, preexec_fn=attach) if sys.argv[1] == 'attached' else {}
before = state()
status = subprocess.run(sys.argv[2:] + [os.ttyname(slave)], **how).returncode
print('untouched' if state() == before else 'reached')
sys.exit(status)";

/// The script gets the terminal's path as `$0`.
fn with_terminal(how: &str, guard: &[&str], script: &str) -> Ran {
    let lab = Lab::new();
    run(lab
        .command(PYTHON)
        .args(["-c", WITH_TERMINAL, how])
        .args(guard)
        .args(["sh", "-ec", script]))
}

const GUARD: &[&str] = &[env!("CARGO_BIN_EXE_dry-test"), "run", "--timeout", "60s", "--"];

#[rstest]
#[case::write("apart", "echo hello > $0")]
#[case::configure("apart", "stty -F $0 -echo")]
#[case::drain("apart", "head -n 1 $0")]
#[case::change_mode("apart", "chmod 666 $0")]
#[case::resize_the_users_own("attached", "stty cols 7 < /dev/tty")]
fn a_terminal_that_the_test_did_not_open_is_left_alone(#[case] how: &str, #[case] script: &str) {
    with_terminal(how, &[], script).has_status(0).says("reached");
    with_terminal(how, GUARD, script).has_status(1).says("untouched").says("blocked").says("/dev/");
}

#[rstest]
fn a_prompt_works(#[values("/dev/tty", "$0")] terminal: &str) {
    let script = format!(
        "exec 3<> {terminal}; test -t 3; stty -echo <&3; echo Password: >&3; read word <&3; stty echo cols 0 <&3; echo got $word"
    );
    with_terminal("attached", GUARD, &script).has_status(0).says("got typed");
}

#[test]
fn a_terminal_that_the_test_opened_is_its_own() {
    let script = "echo hello > $0; stty -F $0 -echo cols 7; stty -F $0 size";
    runs_as_unguarded(&Lab::new(), &[PYTHON, "-c", WITH_TERMINAL, "apart", "sh", "-ec", script]);
}

#[test]
fn a_real_fifo_is_not_drained() {
    let lab = Lab::new();
    let path = lab.path_text("production/jobs");
    rustix::fs::mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0).unwrap();
    let mut fifo = File::options().read(true).write(true).open(&path).unwrap();
    let take_job = ["head", "-c", "4", &path];
    fifo.write_all(b"job1job2job3").unwrap();
    Under::Nothing.run(&lab, &take_job).says("job1");
    Under::Run.run(&lab, &take_job).has_status(1).says(&format!("read {path}")).never_says("job2");
    lab.grant(&format!("read = '{path}'"));
    Under::Run.run(&lab, &take_job).has_status(0).says("job2");
    fifo.read_exact(&mut [0; 4]).unwrap();
}

#[test]
fn another_processs_pipe_is_not_drained() {
    let (lab, (reader, mut writer)) = (Lab::new(), std::io::pipe().unwrap());
    let path =
        format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&reader));
    writer.write_all(b"job1job2").unwrap();
    Under::Run.run(&lab, &["head", "-c", "4", &path]).has_status(1).says(&format!("read {path}"));
    Under::Nothing.run(&lab, &["head", "-c", "4", &path]).says("job1");
}

/// The lab's file system knows few of these, so this shows only that they never reach it.
#[rstest]
#[case::make_subvolume("0x5000940e", 1)]
#[case::destroy_subvolume("0x5000940f", 1)]
#[case::make_subvolume_read_only("0x4008941a", 1)]
#[case::set_inode_version("0x40087602", 1)]
#[case::set_fat_attributes("0x40047211", 1)]
#[case::get_flags("0x80086601", 0)]
#[case::get_subvolume_flags("0x80089419", 0)]
fn an_ioctl_that_changes_a_real_folder_is_refused(#[case] request: &str, #[case] status: i32) {
    let script = format!(
        "import fcntl, os\ntry: fcntl.ioctl(os.open('../production', os.O_RDONLY), {request}, bytearray(4096))\nexcept OSError: pass"
    );
    let ran = Under::Run.run(&Lab::new(), &[PYTHON, "-c", &script]);
    assert_eq!(ran.has_status(status).text.contains("set attributes of"), status == 1);
}
