//! The real files that the seal lets tests change.

use crate::support::{Lab, run};

#[test]
fn the_seal_lists_the_real_files_that_changed_and_no_others() {
    let lab = Lab::new();
    let listed = ["package/written", "package/replaced", "package/deleted", "production/moved"];
    let others = ["package/opened", "package/target/built", "tmp/cached", "package/Cargo.toml"];
    listed.iter().chain(&others).for_each(|file| drop(lab.write(file, "")));
    let script = r#"
        echo x >> written; : > draft; mv draft replaced; rm deleted; mv ../production/moved made
        : >> opened; echo x > target/built; rm "$TMPDIR/cached"; echo x > own; echo y > own; rm own"#;
    let ran = run(&mut lab.dry_test(&["seal", "--", "sh", "-ec", script]));
    ran.has_status(0);
    for file in listed {
        ran.says(file);
    }
    for file in others.iter().chain(&["package/draft", "package/made", "package/own"]) {
        ran.never_says(file);
    }
}
