//! Machines that deny the guard some of what it uses.

use std::process::Command;
use std::thread;

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

use crate::support::seccomp;
use crate::support::under::Under;
use crate::support::{Lab, Ran, run};

/// Runs a command as a container would whose seccomp profile denies these calls.
fn denying(calls: &[i64], command: &mut Command) -> Ran {
    seccomp::failing(calls, libc::EPERM, || run(command))
}

/// The restriction stays with a thread of its own, and with what that starts.
fn after(restrict: impl FnOnce() + Send, command: &mut Command) -> Ran {
    let restricted = || {
        restrict();
        run(command)
    };
    thread::scope(|scope| scope.spawn(restricted).join().unwrap())
}

fn still_guards(denied: &[i64]) -> Ran {
    let lab = Lab::new();
    lab.write("home/key", "made-up");
    let script = format!("cat {}; echo went on", lab.path("home/key").display());
    Under::Nothing.shell(&lab, &script).says("made-up");
    for under in [Under::Run, Under::Seal] {
        let ran = denying(denied, under.command(&lab, "dash").args(["-c", &script]));
        ran.says("went on").says("~/key").never_says("made-up");
    }
    denying(denied, &mut lab.dry_test(&["doctor"]))
}

#[test]
fn without_ptrace_programs_run_and_doctor_says_so() {
    still_guards(&[libc::SYS_ptrace]).has_status(0).says("may not use ptrace");
}

#[test]
fn without_process_vm_readv_every_guard_holds() {
    let doctor = still_guards(&[libc::SYS_process_vm_readv, libc::SYS_process_vm_writev]);
    doctor.has_status(0).never_says("may not use ptrace");
}

/// The kernel hides a process whose program is unreadable, or whose group is not its real one.
#[test]
fn where_no_memory_can_be_read_the_cause_is_named() {
    let lab = Lab::new();
    let hidden = lab.path("dry-test");
    let mut install = lab.command("install");
    run(install.args(["-m", "111", env!("CARGO_BIN_EXE_dry-test")]).arg(&hidden)).has_status(0);
    for words in
        [&["run", "--", "echo", "it ran"][..], &["seal", "--", "echo", "it ran"], &["doctor"]]
    {
        let mut command = lab.command("setpriv");
        if rustix::process::geteuid().is_root() {
            command.args(["--bounding-set=-sys_ptrace", "--egid=1", "--keep-groups"]);
        }
        let ran = run(command.arg(&hidden).args(words));
        ran.says("may not read the memory");
        // The seal goes on without the kernel, as it does on any machine that has no guard.
        if words[0] != "seal" {
            ran.has_status(2).never_says("it ran\n");
        }
    }
}

#[test]
fn dropping_to_another_user_works_or_fails_with_the_cause() {
    // Nobody else can drop.
    if !rustix::process::geteuid().is_root() {
        run(&mut Lab::new().dry_test(&["doctor"])).never_says("CAP_SYS_PTRACE");
        return;
    }
    let lab = Lab::new();
    let without = || remove_capability_from_bounding_set(CapabilitySet::SYS_PTRACE).unwrap();
    let is_able = rustix::thread::capabilities(None).unwrap().effective;
    for under in [Under::Run, Under::Seal] {
        let mut command = under.command(&lab, "setpriv");
        command.args(["--reuid=65534", "/bin/cat", "/dev/null"]);
        if is_able.contains(CapabilitySet::SYS_PTRACE) {
            run(&mut command).has_status(0);
        }
        after(without, &mut command).has_status(1).says("user 65534").says("CAP_SYS_PTRACE");
    }
    after(without, &mut lab.dry_test(&["doctor"])).has_status(0).says("CAP_SYS_PTRACE");
}
