//! Tests that must never overlap, and pairs that must.
#![cfg(test)]
#![deny(warnings)]

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use dry_test::dry_test;
use rstest::rstest;
use serial_test::{file_serial, parallel, serial};

/// In the one folder that guarded tests share.
fn marker(name: &str) -> PathBuf {
    let project = env!("CARGO_MANIFEST_DIR").replace('/', "-");
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{project}-{name}"))
}

fn alone(group: &str) {
    fs::create_dir(marker(group)).expect("another test holds the lock");
    thread::sleep(Duration::from_millis(100));
    fs::remove_dir(marker(group)).unwrap();
}

fn meet(own: &str, other: &str) {
    fs::write(marker(own), "").unwrap();
    while fs::remove_file(marker(other)).is_err() {
        thread::sleep(Duration::from_millis(10));
    }
}

macro_rules! in_every_order {
    ($module:ident, $lock:ident) => {
        mod $module {
            use super::*;

            fn work() {
                alone(stringify!($module));
            }

            #[dry_test]
            #[$lock(key)]
            fn above(_dry: dry_test::Dry) {
                work();
            }

            #[$lock(key)]
            #[dry_test]
            fn below() -> Result<(), std::num::ParseIntError> {
                "1".parse::<u8>()?;
                work();
                Ok(())
            }

            #[dry_test]
            #[tokio::test]
            #[$lock(key, other)]
            async fn above_tokio() {
                work();
            }

            #[dry_test]
            #[$lock(key)]
            #[tokio::test]
            async fn above_lock_and_tokio() -> Result<(), String> {
                work();
                Ok(())
            }

            #[$lock(key)]
            #[tokio::test]
            #[dry_test]
            async fn below_lock_and_tokio() {
                work();
            }

            #[dry_test]
            #[rstest]
            #[$lock(key)]
            fn above_rstest(#[values(1, 2)] _value: u8) {
                work();
            }

            #[rstest]
            #[case(1)]
            #[case(2)]
            #[$lock(key)]
            #[dry_test]
            fn below_rstest(#[case] _value: u8) {
                work();
            }

            #[$lock(key)]
            mod whole {
                #[dry_test::dry_test]
                fn inside() {
                    super::work();
                }
            }
        }
    };
}

in_every_order!(in_process, serial);
in_every_order!(by_file, file_serial);

mod together {
    use super::*;

    #[dry_test(timeout = "1m")]
    #[serial(left)]
    fn different_keys_1() {
        meet("left", "right");
    }

    #[serial(right)]
    #[dry_test(timeout = "1m")]
    fn different_keys_2() {
        meet("right", "left");
    }

    #[dry_test(timeout = "1m")]
    #[parallel]
    fn parallel_1() {
        meet("first", "second");
    }

    #[parallel]
    #[dry_test(timeout = "1m")]
    fn parallel_2() {
        meet("second", "first");
    }
}

mod beside_parallel {
    use super::*;

    #[parallel(mixed)]
    #[dry_test]
    fn parallel() {
        alone("mixed");
    }

    #[dry_test]
    #[serial(mixed)]
    fn serial() {
        alone("mixed");
    }
}
