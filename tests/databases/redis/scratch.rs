//! Throwaways on a scratch server, such as a CI service.

use super::Scene;
use super::throwaway::{AT, CONFIG, SEED};
use crate::support::redis::Redis;
use crate::support::run;

fn scene() -> Option<(Scene, Redis)> {
    let scene = Scene::new(&format!("{CONFIG}{AT}server = 'env:SCRATCH'"))?;
    scene.lab.write("package/seed.redis", SEED);
    Some((scene, Redis::start()?))
}

#[test]
fn tests_take_turns_and_leave_it_empty() {
    let Some((scene, scratch)) = scene() else { return };
    let mut cases = scene.cases("alone");
    run(cases.args(["--test-threads", "4"]).env("SCRATCH", scratch.url())).passed();
    let mut cli = scene.cli(&["--database", "cache"], "SET a:1 1\nCONFIG GET require*");
    run(cli.env("SCRATCH", scratch.url()))
        .has_status(1)
        .says("1 key to cache.a")
        .says("it would show the server's passwords");
    assert_eq!(scratch.ask::<u64>(&["DBSIZE"]), 0);
}

#[test]
fn a_server_that_others_use_is_refused_and_left_alone() {
    let Some((scene, scratch)) = scene() else { return };
    let attempt = || run(scene.cli(&["--database", "cache"], "PING").env("SCRATCH", scratch.url()));
    let worker = scratch.connect();
    attempt().says("another program is connected to it").never_says("PONG");
    drop(worker);
    scratch.run("SELECT 7; SET theirs 1");
    attempt().says("it holds keys").never_says("PONG");
    assert_eq!(super::changes(&scratch), "1");
}
