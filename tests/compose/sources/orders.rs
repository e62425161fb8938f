//! Every order that works. Each test calls `act` once, so all must fail once the package holds `LEAK`.
#![cfg(test)]
#![forbid(unsafe_code)]
#![deny(warnings)]

mod book;

use dry_test::{Dry, dry_test};
use rstest::{fixture, rstest};

fn act() {
    assert_eq!(std::env::current_dir().unwrap(), Dry::current().workspace());
    if std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/LEAK")).exists() {
        std::fs::write("leak", "").unwrap();
    }
}

#[fixture]
fn acting() {
    act();
}

#[fixture]
#[once]
fn acting_once() -> u8 {
    act();
    1
}

mod alone {
    use super::*;

    const TEST: u8 = 1;

    /// Documented.
    #[dry_test]
    #[inline(never)]
    #[expect(unused_variables)]
    pub(crate) fn r#loop(dry: dry_test::Dry) -> Result<(), String> {
        #![allow(unused_mut)]
        let mut unchanged = TEST;
        assert_eq!(unchanged, 1);
        act();
        Ok(())
    }

    #[dry_test::test(env(JSON = r#"{"a":{"b":1}}"#, "a.b" = "{{http}}\t{workspace}"), timeout = "1m")]
    fn with_options(dry: Dry) {
        assert_eq!(std::env::var("JSON").unwrap(), r#"{"a":{"b":1}}"#);
        let expanded = format!("{{http}}\t{}", dry.workspace().display());
        assert_eq!(std::env::var("a.b").unwrap(), expanded);
        act();
    }

    #[cfg_attr(unix, dry_test)]
    fn conditional() {
        act();
    }

    macro_rules! generate {
        ($(#[$meta:meta])* $vis:vis $name:ident($dry:ident: $type:ty) $limit:literal $body:block) => {
            #[dry_test(timeout = $limit)]
            $(#[$meta])*
            $vis fn $name($dry: $type) $body
        };
    }
    generate!(#[should_panic = "x"] generated(_dry: Dry) "1m" { act(); panic!("x") });
}

mod built_in {
    use super::*;

    #[test]
    #[dry_test]
    fn below_test() {
        act();
    }

    #[dry_test]
    #[test]
    #[should_panic]
    fn above_test(_dry: Dry) {
        act();
        panic!();
    }

    #[should_panic]
    #[dry_test]
    fn below_should_panic() {
        act();
        panic!();
    }

    #[test]
    #[should_panic(expected = "x")]
    #[dry_test]
    fn below_both() {
        act();
        panic!("x");
    }
}

mod imported_as_test {
    use dry_test::test;

    #[test]
    fn alone() {
        super::act();
    }

    #[rstest::rstest]
    #[dry_test::dry_test(timeout = "1m")]
    fn under_rstest() {
        super::act();
    }
}

mod with_rstest {
    use super::*;

    #[dry_test]
    #[rstest]
    fn above_with_a_fixture(#[from(acting)] _acted: (), #[values(1, 2)] _value: u8) {}

    #[rstest]
    #[dry_test]
    fn below_with_a_once_fixture(#[from(acting_once)] _acted: &u8) {}

    #[rstest]
    #[case(1)]
    #[should_panic]
    #[case::two(2)]
    #[dry_test::test]
    fn below_the_cases(#[case] number: u8, #[from(acting)] _acted: ()) {
        assert_eq!(number, 1);
    }

    #[rstest]
    #[dry_test(env(CASE = "1"))]
    #[case("1")]
    #[dry_test(env(CASE = "2"))]
    #[case("2")]
    fn on_each_case(#[case] number: &str, #[from(acting)] _acted: ()) {
        assert_eq!(std::env::var("CASE").unwrap(), number);
    }

    #[rstest]
    #[test_attr(dry_test)]
    #[case(1)]
    #[case(2)]
    fn as_test_attr(#[case] _number: u8, #[from(acting)] _acted: ()) {}

    #[dry_test]
    #[rstest]
    #[test_attr(tokio::test)]
    #[case(1)]
    #[case(2)]
    #[timeout(std::time::Duration::from_secs(60))]
    async fn above_test_attr(#[case] _number: u8, #[from(acting)] _acted: ()) {}

    #[rstest]
    #[case(async {})]
    #[dry_test]
    #[tokio::test]
    #[awt]
    async fn with_a_future(
        #[case]
        #[future]
        _ready: (),
        #[from(acting)] _acted: (),
    ) {
    }

    #[rstest_reuse::template]
    #[rstest]
    #[case(1)]
    #[case(2)]
    fn numbers(#[case] _number: u8) {}

    #[dry_test]
    #[rstest_reuse::apply(numbers)]
    fn above_a_template(#[case] _number: u8, #[from(acting)] _acted: ()) {}
}

mod with_tokio {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[dry_test]
    #[should_panic]
    async fn below(_dry: Dry) {
        act();
        panic!();
    }
}

/// Unlike tokio's, this attribute puts its `#[test]` first.
mod with_actix {
    use super::*;

    #[dry_test]
    #[actix_rt::test]
    #[should_panic]
    async fn above(_dry: Dry) {
        act();
        panic!();
    }

    #[actix_rt::test]
    #[dry_test]
    async fn below() {
        act();
    }
}

mod with_test_case {
    use test_case::{test_case, test_matrix};

    use super::*;

    #[dry_test]
    #[test_case(1)]
    #[test_case(2 => panics "x")]
    fn above(number: u8, _dry: Dry) {
        act();
        assert!(number == 1, "x");
    }

    #[test_case(1 => 1)]
    #[dry_test]
    #[test_case(2 => 2)]
    fn between(number: u8) -> u8 {
        act();
        number
    }

    #[test_matrix([1, 2])]
    #[dry_test]
    #[should_panic]
    fn below(_number: u8) {
        act();
        panic!();
    }

    #[dry_test]
    #[test_case(1)]
    #[test_case(2)]
    #[tokio::test]
    async fn asynchronous(_number: u8) {
        act();
    }
}

mod with_test_log {
    use dry_test::dry_test;
    use test_log::test;

    fn act() {
        assert!(log::log_enabled!(log::Level::Error));
        super::act();
    }

    #[dry_test]
    #[test]
    fn above() {
        act();
    }

    #[test]
    #[dry_test]
    fn below() {
        act();
    }

    #[dry_test]
    #[test_log::test(tokio::test)]
    async fn asynchronous() {
        act();
    }
}

mod with_proptest {
    use super::*;

    proptest::proptest! {
        #[test]
        #[dry_test]
        fn below_test(_number in 0..10) {
            act();
        }
    }

    #[dry_test]
    #[proptest::property_test]
    fn above_property_test(_number: u8) {
        act();
    }
}
