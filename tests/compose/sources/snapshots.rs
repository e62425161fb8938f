//! Snapshots, whose names must not depend on the attribute.

#[dry_test::dry_test]
fn test_plain() {
    insta::assert_snapshot!("first");
    insta::assert_snapshot!("second");
    insta::assert_snapshot!("inline", @"inline");
}

#[dry_test::dry_test]
#[tokio::test]
async fn asynchronous() {
    insta::assert_snapshot!("text");
}

#[dry_test::dry_test]
#[rstest::rstest]
#[case("text")]
fn with_a_case(#[case] text: &str) {
    insta::assert_snapshot!(text);
}
