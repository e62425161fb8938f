//! Folders.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use dry_test::audit::{ErrorKind, Extent, Snapshot};
use pretty_assertions::assert_eq;
use rstest::rstest;
use tempfile::TempDir;

use crate::{NOTHING, assert_fails, findings};

fn backdate(path: &Path) {
    File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

/// Backdated, so that any write changes a time however coarse the clock is.
fn site() -> TempDir {
    let site = tempfile::tempdir().unwrap();
    fs::create_dir(site.path().join("sub")).unwrap();
    fs::write(site.path().join("sub/a"), "one").unwrap();
    ["sub/a", "sub", ""].iter().for_each(|name| backdate(&site.path().join(name)));
    site
}

#[rstest]
#[case::read(|site: &Path| drop(fs::read(site.join("sub/a"))), &[])]
#[case::new_file(|site: &Path| fs::write(site.join("b"), "").unwrap(), &["files b Added"])]
#[case::empty_folder(|site: &Path| fs::create_dir(site.join("sub/c")).unwrap(), &["files sub/c Added"])]
#[case::removed(|site: &Path| fs::remove_dir_all(site.join("sub")).unwrap(), &["files sub Removed", "files sub/a Removed"])]
#[case::same_size_and_time(
    |site: &Path| { fs::write(site.join("sub/a"), "two").unwrap(); backdate(&site.join("sub/a")) },
    &["files sub/a Changed content"]
)]
#[case::rewritten(|site: &Path| fs::write(site.join("sub/a"), "one").unwrap(), &["files sub/a Changed modified"])]
#[case::tidied_away(
    |site: &Path| { fs::write(site.join("sub/b"), "").unwrap(); fs::remove_file(site.join("sub/b")).unwrap() },
    &["files sub Changed modified"]
)]
fn a_change_is_reported_exactly(#[case] change: fn(&Path), #[case] expected: &[&str]) {
    let site = site();
    let snapshot = Snapshot::folder(&site).unwrap();
    change(site.path());
    assert_eq!(findings(&snapshot.diff().unwrap()), expected);
}

#[cfg(unix)]
#[test]
fn modes_and_links_are_compared_and_nothing_is_followed() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (site, outside) = (site(), site());
    let at = |name| site.path().join(name);
    symlink(outside.path(), at("out")).unwrap();
    symlink("nowhere", at("dangling")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(at("pipe")).status().unwrap().success());
    let snapshot = Snapshot::folder(&site).unwrap();

    fs::write(outside.path().join("new"), "").unwrap();
    assert_eq!(findings(&snapshot.diff().unwrap()), NOTHING);

    fs::set_permissions(at("sub/a"), PermissionsExt::from_mode(0o711)).unwrap();
    fs::remove_file(at("dangling")).unwrap();
    symlink("elsewhere", at("dangling")).unwrap();
    let diff = snapshot.diff().unwrap();
    let [link, file] = diff.rows("files") else { panic!("{diff}") };
    assert_eq!(link.after("content"), Some(&"elsewhere".into()));
    assert_eq!(file.after("mode"), Some(&"711".into()));
    assert_eq!(diff.read, Extent::Folder { files: 4 });
}

#[test]
fn a_missing_folder_is_a_failure_before_and_after() {
    let site = site();
    let sub = site.path().join("sub");
    assert_fails(Snapshot::folder(sub.join("a")), ErrorKind::Configuration, "no folder");
    let snapshot = Snapshot::folder(&sub).unwrap();
    fs::remove_dir_all(&sub).unwrap();
    assert_fails(snapshot.diff(), ErrorKind::Missing, "sub");
    assert_fails(Snapshot::folder(&sub), ErrorKind::Missing, "sub");
}

#[test]
#[should_panic(expected = "no table \"fils\" was compared")]
fn a_misspelt_table_does_not_pass_for_an_unchanged_one() {
    let site = site();
    Snapshot::folder(&site).unwrap().diff().unwrap().rows("fils");
}
