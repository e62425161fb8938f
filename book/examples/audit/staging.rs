use dry_test::audit::{Edit, Snapshot};
use dry_test::{Dry, dry_test};

use super::hatch;

// ANCHOR: staging
#[dry_test(audit = "colony")]
fn the_new_ant_goes_to_the_copy(dry: Dry) {
    let copy = dry.staging("colony");
    let snapshot = Snapshot::sqlite(&copy).unwrap();

    hatch(&copy, "Bea").unwrap();

    let diff = snapshot.diff().unwrap();
    let [ant] = diff.rows("ants") else { panic!("{diff}") };
    assert_eq!((ant.edit, ant.after("name")), (Edit::Added, Some(&"Bea".into())));
    assert!(diff.rows("outbox").is_empty());
}
// ANCHOR_END: staging
