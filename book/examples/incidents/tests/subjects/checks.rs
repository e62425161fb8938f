//! The tests that let the incidents through. Each checks what its author thought of.

use std::process::Command;

use incidents::{colony, deployment};

pub fn billing_dry_run_succeeds(agent: &str) {
    let printed = output_of(Command::new(agent).env("AGENT_MODE", "dry"));
    assert!(printed.contains("2 records"));
}

pub fn launcher_dry_run_names_the_command(script: &str) {
    let launcher = deployment::path("launcher").unwrap().join(script);
    let printed = output_of(Command::new(launcher).args(["dry", "worker"]));
    assert_eq!(printed, "would start: worker\n");
}

pub fn colony_writes_to_staging(program: &str) {
    let folder = tempfile::tempdir().unwrap();
    let staging = folder.path().join("staging.db");
    output_of(Command::new(program).arg("test-hive").env("COLONY_DB", &staging));
    let staging = colony::open(&staging).unwrap();
    let name = staging.query_one("SELECT name FROM hives", [], |row| row.get::<_, String>(0));
    assert_eq!(name.unwrap(), "test-hive");
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
