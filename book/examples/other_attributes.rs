//! The examples of "With other attributes". `tests/compose` builds them as a module of `orders.rs`.

use dry_test::{Dry, dry, dry_test};
use rstest::rstest;

use crate::act;

// ANCHOR: rstest
#[dry_test]
#[rstest]
#[case("ann")]
#[case("bob")]
fn each_case_has_its_own_workspace(dry: Dry, #[case] customer: &str) {
    assert!(!dry.workspace().join(customer).exists());
    act();
}
// ANCHOR_END: rstest

// ANCHOR: tokio
#[dry_test]
#[tokio::test]
async fn spawned_tasks_are_guarded_too() -> Result<(), tokio::task::JoinError> {
    tokio::spawn(async { act() }).await
}
// ANCHOR_END: tokio

// ANCHOR: proptest
proptest::proptest! {
    #[dry_test]
    fn all_inputs_share_one_guarded_process(_number in 0..10) {
        act();
    }
}
// ANCHOR_END: proptest
