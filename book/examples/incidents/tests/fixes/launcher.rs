//! Both sides of the launcher's switch, with a stub in the resolver's place.

use std::process::Command;

use dry_test::{Dry, dry_test};

fn launch(version: &str, mode: &str) -> String {
    let launcher = format!("{}/launcher/launch-{version}.sh", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(launcher).args([mode, "printenv", "ACME_KEY"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

// ANCHOR: both_sides
#[dry_test]
fn a_live_launch_resolves_the_key(dry: Dry) {
    dry.command("resolve-key").stdout("stub-key\n").times(1);
    assert_eq!(launch("fixed", "live"), "stub-key\n");
}

#[dry_test]
fn a_dry_launch_does_not(dry: Dry) {
    dry.command("resolve-key").times(0);
    assert_eq!(launch("fixed", "dry"), "would start: printenv ACME_KEY\n");
}
// ANCHOR_END: both_sides

#[dry_test]
fn the_broken_dry_launch_does(dry: Dry) {
    let resolver = dry.command("resolve-key").times(1);
    launch("broken", "dry");
    assert_eq!(resolver.calls().len(), 1);
}
