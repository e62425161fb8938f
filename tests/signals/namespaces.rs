//! Tests that make namespaces of their own.

use rstest::rstest;

use crate::interrupts::{JOBS, TRACERS};
use crate::probe_prints;
use crate::support::under::Under;
use crate::support::{Lab, run, skip};

const UNSHARE: &str = "unshare --map-root-user --mount --pid --fork --mount-proc";

fn can_unshare() -> bool {
    let can = Under::Nothing.shell(&Lab::new(), &format!("{UNSHARE} true")).status == Some(0);
    if !can {
        skip("user namespaces");
    }
    can
}

/// Runs a script in its own namespaces. `~` is the decoy for the real home, and `$MOUNT` a folder.
fn unshared(lab: &Lab, under: Under, script: &str) -> crate::support::Ran {
    lab.write("home/keys/decoy key", "made-up\n");
    lab.write("my mount/.keep", "");
    let script = format!("HOME={:?} MOUNT={:?}; {script}", lab.path("home"), lab.path("my mount"));
    let mut words = UNSHARE.split(' ');
    run(under.command(lab, words.next().unwrap()).args(words).args(["dash", "-ec", &script]))
}

#[rstest]
#[case::as_it_is(r#"cat ~/"keys/decoy key""#)]
#[case::bound(r#"mount --bind ~/keys "$MOUNT"; cat "$MOUNT/decoy key""#)]
#[case::relative(r#"mount --bind ~ "$MOUNT"; cd "$MOUNT/keys"; cat "../keys/decoy key""#)]
#[case::linked(
    r#"mount -t tmpfs none "$MOUNT"; ln -s ~/"keys/decoy key" "$MOUNT/l"; cat "$MOUNT/l""#
)]
#[case::new_root(r#"mount --rbind / "$MOUNT"; /usr/sbin/chroot "$MOUNT" cat ~/"keys/decoy key""#)]
fn a_sealed_tests_own_mounts_expose_nothing(#[case] script: &str) {
    if can_unshare() {
        let lab = Lab::new();
        unshared(&lab, Under::Nothing, script).says("made-up");
        unshared(&lab, Under::Seal, script).never_says("made-up").says("~/keys/decoy key");
    }
}

#[rstest]
#[case::over_the_home("mount -t tmpfs none ~; mkdir ~/keys; echo own > ~/keys/a; cat ~/keys/*")]
#[case::a_dotenv_of_its_own(
    r#"mount -t tmpfs none "$MOUNT"; cd "$MOUNT"; echo own > a; mv a .env; cat .env"#
)]
#[case::own_processes("echo own > /dev/stdout; cat /proc/1/environ /proc/self/stat > /dev/null")]
fn a_sealed_test_can_use_its_own_mounts(#[case] script: &str) {
    if can_unshare() {
        for under in [Under::Nothing, Under::Seal] {
            unshared(&Lab::new(), under, script).has_status(0).says("own\n").never_says("refused");
        }
    }
}

#[test]
fn ids_in_a_tests_own_namespace_are_its_own_processes() {
    if can_unshare() {
        probe_prints("pid_namespace", &format!("unshare: ok\n{JOBS}{TRACERS}exited 0\n"));
    }
}
