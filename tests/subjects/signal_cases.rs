//! The subject of tests/signals. Its constructors hide the arguments from std, as musl does.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::{fs, ptr};

use dry_test::{Dry, dry_test};
use rustix::fs::{Mode, OFlags};

type Constructor = extern "C" fn(c_int, *const *const c_char, *const *const c_char);

/// It runs directly after std's constructor, and before dry-test's.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static HIDE: Constructor = hide_arguments;

extern "C" fn hide_arguments(_: c_int, _: *const *const c_char, variables: *const *const c_char) {
    if cfg!(target_env = "gnu") {
        // SAFETY: the entry before this one is std's constructor, which only stores its arguments.
        let of_std = unsafe { std::hint::black_box(&raw const HIDE).sub(1).read() };
        of_std(0, ptr::null(), variables);
    }
    assert_eq!(std::env::args_os().len(), 0);
}

#[used]
#[unsafe(link_section = ".init_array")]
static LATER: Constructor = note_count;
static COUNT: AtomicI32 = AtomicI32::new(0);

extern "C" fn note_count(count: c_int, _: *const *const c_char, _: *const *const c_char) {
    COUNT.store(count, Ordering::Relaxed);
}

#[dry_test]
fn a_later_constructor_gets_the_arguments() {
    assert_eq!(COUNT.load(Ordering::Relaxed), 3);
}

#[dry_test]
fn a_stub_gets_its_arguments(dry: Dry) {
    let resolver = dry.command("resolve-key");
    Command::new("resolve-key").args(["--profile", "", "agent"]).status().unwrap();
    assert_eq!(resolver.calls()[0].args(), ["--profile", "", "agent"]);
}

/// The driver names the script as the last argument.
fn run_script() {
    let words = fs::read_to_string("/proc/self/cmdline").unwrap();
    let script = words.split_terminator('\0').next_back().unwrap();
    assert!(Command::new("dash").arg(script).status().unwrap().success());
}

#[dry_test]
fn guarded_script() {
    run_script();
}

#[test]
fn sealed_script() {
    run_script();
}

fn is_untraced() {
    Command::new("dash").args(["-c", "true"]).status().unwrap();
    assert!(fs::read_to_string("/proc/thread-self/status").unwrap().contains("TracerPid:\t0\n"));
}

#[dry_test]
fn guarded_and_untraced() {
    is_untraced();
}

#[test]
fn sealed_and_untraced() {
    is_untraced();
}

/// Opens a file while an alarm rings whose handler lacks `SA_RESTART`. std would hide the EINTR.
fn open_under_alarms() {
    static RUNG: AtomicI32 = AtomicI32::new(0);
    extern "C" fn note(_: c_int) {
        RUNG.fetch_add(1, Ordering::Relaxed);
    }
    let (thread, is_done) =
        (rustix::thread::gettid().as_raw_nonzero().get(), AtomicBool::default());
    // SAFETY: zero is a valid `sigaction`, and the handler only counts.
    unsafe {
        let action =
            libc::sigaction { sa_sigaction: note as *const () as usize, ..std::mem::zeroed() };
        libc::sigaction(libc::SIGALRM, &action, ptr::null_mut());
    }
    let failures = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                // SAFETY: it takes no pointers.
                unsafe { libc::syscall(libc::SYS_tkill, thread, libc::SIGALRM) };
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let mut failures = 0;
        while RUNG.load(Ordering::Relaxed) < 200 {
            let opened = rustix::fs::open("/dev/null", OFlags::RDONLY, Mode::empty());
            failures += u32::from(opened.is_err());
        }
        is_done.store(true, Ordering::Relaxed);
        failures
    });
    assert_eq!(failures, 0);
}

#[rstest::rstest]
#[dry_test]
fn alarms_when_guarded(#[values(1, 2, 3, 4, 5, 6)] _copy: u8) {
    open_under_alarms();
}

#[test]
fn alarms_when_sealed() {
    open_under_alarms();
}
