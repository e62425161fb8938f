//! New names in `/tmp` and `/dev/shm`.

use std::fs;
use std::path::{Path, PathBuf};

use rstest::rstest;

use crate::runs_as_unguarded;
use crate::support::under::{PYTHON, Under};
use crate::support::{CASES, Lab, case_name, run, subject};

/// A name in `folder` that is free, and that nothing else will take.
fn free_name(folder: &str) -> String {
    let file = tempfile::Builder::new().prefix("files-").tempfile_in(folder).unwrap();
    file.path().display().to_string()
}

#[rstest]
fn every_kind_of_file_works_under_a_new_name(#[values("/tmp", "/dev/shm")] folder: &str) {
    let script = r#"
        umask 027; echo plan > $1; stat -c %a $1; echo more >> $1; mv $1 $1.old; ln $1.old $1; rm $1.old
        mv $1 $1.missing/ 2> /dev/null || cat $1
        umask 0; mkdir -p $1.d/e; echo WHOSE=own > $1.d/e/.env; mkfifo $1.d/fifo; stat -c %a $1.d $1.d/fifo $1.d/e/.env
        ln -s $1.d/e/.env $1.link; cat $1.link; readlink $1.link
        (sleep 0.1; cat $1.d/fifo) & echo late > $1.d/fifo; wait
        (sleep 0.1; echo early > $1.d/fifo) & cat $1.d/fifo; wait
        printf '#!/bin/sh\necho ran' > $1.sh; chmod +x $1.sh; $1.sh
        mv $1.d "$TMPDIR/moved"; mv "$TMPDIR/moved" $1.d
        rm -r $1 $1.d $1.link $1.sh"#;
    runs_as_unguarded(&Lab::new(), &["sh", "-ec", script, "sh", &free_name(folder)]);
}

#[test]
fn sockets_and_unnamed_files_work_under_a_new_name() {
    let script = "
import os, socket, sys
name = sys.argv[1]
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(name); server.listen(); client.connect(name); client.send(b'hello')
print(server.accept()[0].recv(5)); os.remove(name)
file = os.open('/tmp', os.O_TMPFILE | os.O_WRONLY); os.write(file, b'whole')
os.link(f'/proc/self/fd/{file}', name, src_dir_fd=file); os.truncate(name, 3)
print(open(name).read()); os.remove(name)";
    runs_as_unguarded(&Lab::new(), &[PYTHON, "-c", script, &free_name("/tmp")]);
}

#[test]
fn what_is_left_is_reported_and_removed_and_the_hint_permits_it() {
    let (lab, name) = (Lab::new(), free_name("/tmp"));
    let command = ["sh", "-ec", "mkdir $1; echo x > $1/left; chmod 0 $1", "sh", &name];
    let ran = Under::Run.run(&lab, &command);
    ran.has_status(1).says(&format!("created   {name}/")).says("--allow-write '$TMPDIR/files-");
    let glob = ran.text.split('\'').nth(1).unwrap().to_owned();
    assert!(!Path::new(&name).exists());
    for glob in [glob, format!("{name}/**")] {
        run(lab.dry_test(&["run", "--allow-write", &glob, "--"]).args(command)).has_status(0);
        assert!(!Path::new(&name).exists());
    }
}

#[test]
fn all_kinds_of_leftover_are_removed() {
    let name = free_name("/tmp");
    let script = r#"
        mkdir -p $1/a/b "$TMPDIR/d/e"; echo x > $1/a/b/file; ln $1/a/b/file $1/hard; ln -s / $1/link
        mkfifo $1/fifo; : > "$TMPDIR/d/e/file"; mv "$TMPDIR/d" $1/moved; mv $1/a $1/renamed
        $2 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' $1/socket
        chmod 0 $1/renamed/b; echo done"#;
    let ran = Under::Run.run(&Lab::new(), &["sh", "-ec", script, "sh", &name, PYTHON]);
    ran.has_status(1).says("done");
    assert!(!Path::new(&name).exists());
}

#[rstest]
#[case::left(":", "")]
#[case::renamed("mv $1 $1.new", ".new")]
#[case::renamed_twice("mv $1 $1.new; mv $1.new $1", "")]
#[case::moved_to_the_scratch_area("mv $1 $TMPDIR/moved", "")]
fn what_a_real_program_puts_in_a_tests_folder_is_not_removed(
    #[case] then: &str,
    #[case] ending: &str,
) {
    let name = free_name("/tmp");
    let [own, real] = ["own", "spool/real"].map(|file| Path::new(&name).join(file));
    let script = "mkdir -p $1/spool; : > $1/own; until [ -s $1/spool/real ]; do sleep 0.01; done";
    let script = format!("{script}; {then}");
    std::thread::scope(|scope| {
        let test = scope.spawn(|| {
            Under::Run.run(&Lab::new(), &["sh", "-ec", &script, "sh", &name]).has_status(1);
        });
        while !own.exists() && !test.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        fs::write(&real, "real").unwrap();
    });
    let folder = PathBuf::from(format!("{name}{ending}"));
    let (kept, is_own_left) =
        (fs::read_to_string(folder.join("spool/real")), folder.join("own").exists());
    let _ = fs::remove_dir_all(&folder);
    assert_eq!((kept.unwrap().as_str(), is_own_left), ("real", false));
}

#[rstest]
#[case::as_the_entry("mv $2 $1", "")]
#[case::into_a_folder("mkdir $1; mv $2 $1/real", "/real")]
#[case::by_a_link("ln $2 $1; rm $2", "")]
#[case::and_on("mv $2 $1.first; mv $1.first $1", "")]
fn a_granted_file_that_a_test_moves_there_is_not_removed(#[case] script: &str, #[case] at: &str) {
    let (lab, name) = (Lab::new(), free_name("/tmp"));
    // On the same file system, or `mv` would copy it.
    let granted = tempfile::tempdir_in("/tmp").unwrap();
    let real = format!("{}/real", granted.path().display());
    fs::write(&real, "real").unwrap();
    lab.grant(&format!("write = '{}'", granted.path().display()));
    Under::Run.run(&lab, &["sh", "-ec", script, "sh", &name, &real]).has_status(1).says(&name);
    let kept = fs::read_to_string(format!("{name}{at}"));
    let _ = fs::remove_dir_all(&name).or_else(|_| fs::remove_file(&name));
    assert_eq!(kept.unwrap(), "real");
}

#[rstest]
fn what_was_there_before_stays_real(
    #[values(
        "echo x > $1",
        "rm $1",
        "mv $1 $1.new",
        ": > $1.new; mv $1.new $1",
        "ln $1 $1.new",
        "ln -s $1 $1.new; : > $1.new",
        ": > $1-wal"
    )]
    script: &str,
) {
    let real = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let name = real.path().to_str().unwrap();
    fs::write(name, "real").unwrap();
    Under::Run.run(&Lab::new(), &["sh", "-c", script, "sh", name]).has_status(1).says("blocked");
    assert_eq!(fs::read_to_string(name).unwrap(), "real");
    assert!(
        [".new", "-wal"].iter().all(|end| fs::symlink_metadata(format!("{name}{end}")).is_err())
    );
}

fn two_tests_share_a_name(in_one_process: bool) {
    let (lab, name) = (Lab::new(), free_name("/tmp"));
    lab.write("package/paths", &name);
    let start = |filter: &str| {
        run(lab
            .command("timeout")
            .arg("120")
            .arg(subject(CASES))
            .args([&case_name(filter), "--test-threads=2"]))
        .passed();
    };
    let filters: &[_] = if in_one_process { &["meets_"] } else { &["meets_first", "meets_second"] };
    std::thread::scope(|scope| {
        filters.iter().for_each(|filter| drop(scope.spawn(|| start(filter))))
    });
    assert!(!Path::new(&name).exists());
}

#[rstest]
fn two_tests_at_once_may_use_one_name(#[values(true, false)] in_one_process: bool) {
    two_tests_share_a_name(in_one_process);
}

#[test]
#[ignore = "it takes a minute"]
fn two_tests_at_once_may_use_one_name_a_thousand_times() {
    (0..1000).for_each(|round| two_tests_share_a_name(round % 2 == 0));
}

#[test]
fn runs_that_race_to_write_and_remove_one_name_are_clean() {
    let (lab, name) = (Lab::new(), free_name("/tmp"));
    let script = "
import os, sys
for _ in range(1000):
    open(sys.argv[1], 'w').close()
    try: os.remove(sys.argv[1])
    except FileNotFoundError: pass";
    let race = || {
        Under::Run.run(&lab, &[PYTHON, "-c", script, &name]).has_status(0);
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(race))));
    assert!(!Path::new(&name).exists());
}

#[test]
fn an_unnamed_file_can_be_linked_into_a_granted_folder_only() {
    let lab = Lab::new();
    let script = "
import os
file = os.open('../production', os.O_TMPFILE | os.O_WRONLY, 0o600); os.write(file, b'whole')
os.link(f'/proc/self/fd/{file}', '../production/new', src_dir_fd=file)";
    Under::Run
        .run(&lab, &[PYTHON, "-c", script])
        .has_status(1)
        .says("create")
        .says("production/new");
    assert!(!lab.path("production/new").exists());
    // On another file system than the scratch area, from which a link could not be made.
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    for folder in [lab.path_text("production"), elsewhere.path().display().to_string()] {
        lab.grant(&format!("write = '{folder}'"));
        Under::Run
            .run(&lab, &[PYTHON, "-c", &script.replace("../production", &folder)])
            .has_status(0);
        assert_eq!(fs::read_to_string(format!("{folder}/new")).unwrap(), "whole");
    }
}
