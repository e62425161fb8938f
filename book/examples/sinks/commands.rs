use dry_test::{Dry, dry_test};

use crate::clients::shell;

// ANCHOR: both_sides
#[dry_test]
fn a_live_launch_resolves_its_key(dry: Dry) {
    let resolver = dry.command("resolve-key").stdout("key-123").times(1);

    assert_eq!(launch("--live"), "starting with key-123");

    assert_eq!(resolver.calls()[0].args(), ["--profile", "agent"]);
}

#[dry_test]
fn a_dry_launch_does_not(dry: Dry) {
    dry.command("resolve-key").times(0);

    assert_eq!(launch("--dry-run"), "would start");
}
// ANCHOR_END: both_sides

// ANCHOR: by_arguments
#[dry_test]
fn only_the_stale_pod_is_deleted(dry: Dry) {
    dry.command("kubectl").args(["get", "*"]).stdout("old-1\n");
    dry.command("kubectl").args(["delete", "pod", "old-1"]).times(1);

    shell("kubectl delete pod $(kubectl get pods)");
}
// ANCHOR_END: by_arguments

fn launch(mode: &str) -> String {
    shell(&format!(
        r#"if [ {mode} = --live ]; then echo "starting with $(resolve-key --profile agent)"; else echo would start; fi"#
    ))
}
