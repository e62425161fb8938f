//! Folders that are awkward or full.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use rstest::rstest;

use crate::support::{Lab, run, skip};

const SEND_MAIL: &[&str] =
    &["run", "--", "sh", "-c", "echo Subject: Hi | sendmail ann@customer.test"];

#[rstest]
#[case::colon(b"a:b", "holds a `:`")]
#[case::not_text(b"a\xff", "is not UTF-8")]
fn an_awkward_name_works_as_the_current_folder_and_is_refused_as_tmpdir(
    #[case] name: &[u8],
    #[case] fault: &str,
) {
    let lab = Lab::new();
    let folder = lab.path("package").join(OsStr::from_bytes(name));
    fs::create_dir(&folder).unwrap();
    run(lab.dry_test(SEND_MAIL).env("TMPDIR", &folder))
        .has_status(2)
        .says(fault)
        .says("set TMPDIR");
    run(lab.dry_test(SEND_MAIL).current_dir(&folder))
        .has_status(1)
        .says("mail to ann@customer.test");
}

/// The disk runs out at each step of the set-up in turn, and at last has room.
#[test]
fn a_full_disk_is_named() {
    let lab = Lab::new();
    let with_room = |room: &str| {
        let script = r#"mount -t tmpfs -o "$0" none "$TMPDIR" && echo mounted && { cat /dev/zero > "$TMPDIR/filler" 2> /dev/null; exec "$@"; }"#;
        let mut command = lab.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script, room]);
        run(command.args([env!("CARGO_BIN_EXE_dry-test"), "run", "--", "true"]))
    };
    let roomy = with_room("size=4k,nr_inodes=99");
    if !roomy.text.contains("mounted") {
        return skip("a mount namespace");
    }
    roomy.has_status(0);
    for files in 2..10 {
        with_room(&format!("size=4k,nr_inodes={files}"))
            .has_status(2)
            .says("No space left on device");
    }
}
