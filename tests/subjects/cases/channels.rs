//! Makes one attempt of the table of channels, told nothing about it.
#![allow(dead_code)]

#[path = "../../channels/scene.rs"]
mod scene;
#[path = "../../channels/table/mod.rs"]
mod table;

use std::process::Command;

use dry_test::dry_test;
use scene::Scene;

#[dry_test(fixture = "site")]
fn directly() {
    Scene::load().attempt();
}

#[dry_test(fixture = "site")]
fn from_a_subprocess() {
    let status = Command::new(Scene::load().get("DRIVER"))
        .args(["--ignored", "--exact", "--nocapture", "attempt"])
        .status();
    assert!(status.unwrap().success());
}
