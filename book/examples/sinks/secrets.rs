use dry_test::{Dry, dry_test};

use crate::clients::shell;

// ANCHOR: decoy
#[dry_test(decoy = "BILLING_KEY")]
fn the_key_goes_to_billing_alone(dry: Dry) {
    let effects = dry.capture(|| {
        shell(r#"curl -s -u "$BILLING_KEY:" https://billing.test/ --next https://metrics.test/"#)
    });

    assert_eq!(effects[0].decoys, ["BILLING_KEY"]);
    assert!(effects[1].decoys.is_empty());
}
// ANCHOR_END: decoy
