//! The ways in which a body can end. Tests in `fails` must fail.

use std::env;
use std::process::Command;

use dry_test::dry_test;

fn printed(program: &str, argument: &str) -> String {
    String::from_utf8(Command::new(program).arg(argument).output().unwrap().stdout).unwrap()
}

#[dry_test(env(DECLARED = "seen"))]
#[tokio::test(flavor = "multi_thread")]
async fn a_variable_is_seen_everywhere() {
    tokio::task::yield_now().await;
    assert_eq!(env::var("DECLARED").unwrap(), "seen");
    assert_eq!(tokio::spawn(async { env::var("DECLARED") }).await.unwrap().unwrap(), "seen");
    assert_eq!(printed("printenv", "DECLARED"), "seen\n");
}

#[dry_test]
fn but_not_by_a_sibling() {
    println!("the sibling's output");
    assert!(env::var_os("DECLARED").is_none());
    assert_eq!(std::thread::current().name(), Some("but_not_by_a_sibling"));
}

#[test]
fn nor_by_a_plain_test() {
    assert!(env::var_os("DECLARED").is_none());
}

#[dry_test]
#[should_panic(expected = "x")]
fn panics_as_expected() {
    panic!("x");
}

#[dry_test]
fn runs_cargo() {
    assert!(printed(env!("CARGO"), "--version").starts_with("cargo 1."));
}

mod fails {
    use super::*;

    #[dry_test]
    fn returns_an_error() -> Result<(), &'static str> {
        Err("boom")
    }

    #[dry_test]
    #[ignore = "slow"]
    fn ignored() {
        panic!("the ignored test ran");
    }

    #[dry_test]
    fn exits() {
        std::process::exit(0);
    }

    #[dry_test]
    fn leaves_a_process() {
        Command::new("sleep").arg("60").spawn().unwrap();
    }

    #[dry_test]
    #[should_panic(expected = "x")]
    fn panics_otherwise() {
        panic!("y");
    }

    #[dry_test]
    #[should_panic(expected = "x")]
    fn only_leaves_a_file() {
        std::fs::write("left", "").unwrap();
    }

    #[dry_test]
    #[should_panic(expected = "x")]
    fn panics_and_leaves_a_file() {
        std::fs::write("left", "").unwrap();
        panic!("x");
    }

    #[test]
    #[dry_test]
    #[should_panic]
    fn does_not_panic_below_test() {}
}
