dry_test::seal!();

#[test]
fn has_no_billing_key() {
    assert!(std::env::var("DECOY_BILLING_KEY").is_err());
}
