//! Tools' caches and logs in the scratch home.

use crate::command;
use crate::support::{Lab, has_programs};

/// More entries than a report keeps.
const FLOOD: &str = "mkdir -p ~/.npm/_logs; (cd ~/.npm/_logs; seq 11000 | xargs touch)";

#[test]
fn a_real_tools_caches_are_one_row_whose_hint_works() {
    if !has_programs(&["go"]) {
        return;
    }
    let lab = Lab::new();
    lab.write("package/main.go", "package main\nfunc main() {}\n");
    let script = "go list -f {{.Name}} main.go";
    let ran = command(&lab, "", script);
    ran.has_status(1).says("had 1 side effect\n").says("created   caches and logs of go (");
    let hint = ran.text.split_once("if 1 is intended: ").unwrap().1.replace('\'', "");
    (0..2).for_each(|_| _ = command(&lab, &hint, script).has_status(0));
}

#[test]
fn a_flood_of_them_hides_nothing_that_matters() {
    let script = format!(
        "{FLOOD}; echo $KEY > ~/.npm/sent; echo new >> ~/.npm/planted; echo registry=a > ~/.npmrc"
    );
    command(&Lab::new(), "--decoy KEY --decoy ~/.npm/planted", &script)
        .has_status(1)
        .says("had 4 side effects")
        .says("caches and logs of npm (11,001 paths in the scratch home)")
        .says("created   ~/.npm/sent")
        .says("carried the decoy KEY")
        .says("changed   ~/.npm/planted")
        .says("registry=a");
}

#[test]
fn the_hint_permits_no_setting_beside_them() {
    let (lab, script) = (Lab::new(), "mkdir -p ~/.gradle/caches ~/.gradle/daemon; cd ~/.gradle");
    let hint = "--allow-write '~/.gradle/caches/**' --allow-write '~/.gradle/daemon/**'";
    command(&lab, "", script).has_status(1).says(hint);
    let hint = hint.replace('\'', "");
    command(&lab, &hint, script).has_status(0);
    command(&lab, &hint, &format!("{script}; : > gradle.properties")).has_status(1);
}
