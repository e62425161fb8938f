//! A configuration under a wrong name must not be skipped in silence.

use rstest::rstest;

use crate::support::{Lab, run};
use crate::{PLAIN, Way};

const AUDIT: &str = "[[audit]]\nname = 'books'\ndir = '../production'";

#[rstest]
fn a_misnamed_file_is_an_error(
    #[values(
        "dry_test.toml",
        ".dry-test.toml",
        "Dry-test.toml",
        "drytest.TOML",
        "dry-test.toml.txt",
        ".config/dry-test.toml"
    )]
    name: &str,
) {
    let lab = Lab::new();
    lab.write(&format!("package/{name}"), AUDIT);
    for way in [Way::Run, Way::Seal, PLAIN] {
        run(&mut way.script(&lab, "echo it ran"))
            .has_status(2)
            .says(&format!("/package/{name} is not read"))
            .says("/package/dry-test.toml")
            .never_says("it ran");
    }
}

#[rstest]
#[case::a_report(&["dry-test.json", "dry-test-stubs.toml"])]
#[case::beside_the_right_one(&["dry_test.toml", "dry-test.toml"])]
fn other_files_are_none(#[case] names: &[&str]) {
    let lab = Lab::new();
    names.iter().for_each(|name| drop(lab.write(&format!("package/{name}"), AUDIT)));
    run(&mut Way::Seal.script(&lab, "true")).has_status(0);
}
