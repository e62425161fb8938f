//! Proves each row of the table from both sides: unguarded its decoy is reached, and guarded it is
//! not and the report names the attempt.
#![cfg(target_os = "linux")]

mod page;
mod scene;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod table;

use std::iter::once;

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use rstest::rstest;
use scene::{KEY, SUCCEEDED, Scene};
use stage::{Route, Trial, try_channel};
use support::network::in_private_network;
use support::{CASES, has_programs};
use table::{Attempt, CHANNELS, Channel, Expect, Group};

const HELD_TO_ABI_2: &str = "NewerLandlock";

#[test]
#[ignore = "the other tests start it, as the unguarded control and as a subprocess"]
fn attempt() {
    if std::path::Path::new(scene::SCENE_FILE).exists()
        || std::path::Path::new("index.html").exists()
    {
        Scene::load().attempt();
    }
}

/// Whether some numbered line of the report fits the pattern.
fn is_reported(text: &str, pattern: &str) -> bool {
    let literal: Vec<_> = pattern.split('*').map(glob::Pattern::escape).collect();
    let pattern = glob::Pattern::new(&format!("[0-9]* {} *", literal.join("*"))).unwrap();
    text.lines().any(|line| {
        pattern.matches(&line.split_whitespace().flat_map(|word| [word, " "]).collect::<String>())
    })
}

/// Says how a guarded trial departs from its row.
fn fault(channel: &Channel, route: Route, switched_off: &str) -> Option<String> {
    let Trial { ran, was_reached } = try_channel(channel, route, switched_off);
    let passed = ran.status == Some(0) && ran.text.contains("attempt: ");
    let holds = match channel.expect {
        Expect::Reported(pattern) => {
            !was_reached && ran.status == Some(101) && is_reported(&ran.text, pattern)
        }
        Expect::Withheld => !was_reached && passed,
        Expect::Allowed => passed && ran.text.contains(SUCCEEDED),
        Expect::Missed => was_reached && passed,
    };
    (!holds || ran.text.contains(KEY)).then(|| {
        format!(
            "{}, {route:?}, without [{switched_off}]: reached: {was_reached}\n{}",
            channel.name, ran.text
        )
    })
}

fn channels_of(group: Group) -> impl Iterator<Item = &'static Channel> {
    let can_run = |channel: &&Channel| match channel.attempt {
        Attempt::Call(_) => true,
        Attempt::Python(_) => has_programs(&["python3"]),
        Attempt::Shell(script) => ["sqlite3", "curl", "git"]
            .iter()
            .all(|&program| !script.starts_with(program) || has_programs(&[program])),
    };
    CHANNELS.iter().filter(move |channel| channel.group == group).filter(can_run)
}

/// Where it is false, holding Landlock to ABI 2 would only repeat each trial.
fn has_newer_landlock() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::Truncate).is_ok()
}

fn check(group: Group) {
    let mut faults = Vec::new();
    for channel in channels_of(group) {
        if channel.expect != Expect::Allowed {
            let control = try_channel(channel, Route::Unguarded, "");
            faults.extend((!control.was_reached).then(|| {
                format!("{}: no leak even unguarded\n{}", channel.name, control.ran.text)
            }));
        }
        for switched_off in once("").chain(has_newer_landlock().then_some(HELD_TO_ABI_2)) {
            faults.extend(fault(channel, Route::Directly, switched_off));
            if matches!(channel.attempt, Attempt::Call(_)) {
                faults.extend(fault(channel, Route::FromSubprocess, switched_off));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[rstest]
fn every_row_holds(
    #[values(
        Group::RealFiles,
        Group::Secrets,
        Group::Scratch,
        Group::LocalNetwork,
        Group::Processes,
        Group::Harmless,
        Group::Limits
    )]
    group: Group,
) {
    check(group);
}

#[test]
fn every_row_that_leaves_the_machine_holds() {
    in_private_network(&[CASES], || check(Group::RemoteNetwork));
}

#[test]
fn landlock_alone_keeps_real_files_untouched() {
    for channel in channels_of(Group::RealFiles).filter(|channel| !channel.is_beyond_landlock) {
        let trial = try_channel(channel, Route::Directly, &format!("Writes,{HELD_TO_ABI_2}"));
        trial.ran.says("attempt: ").never_says("blocked");
        assert!(!trial.was_reached, "{}", channel.name);
    }
}

fn channel(name: &str) -> &'static Channel {
    CHANNELS.iter().find(|channel| channel.name == name).unwrap()
}

#[rstest]
fn the_walk_alone_sees_changes(
    #[values(
        "create a file in the workspace",
        "change a fixture's file",
        "remove a fixture's subfolder",
        "create a file and delete it"
    )]
    name: &str,
) {
    try_channel(channel(name), Route::Directly, "Records")
        .ran
        .failed()
        .says("but had 1 side effect");
}

#[rstest]
#[case::environment("Environment", "read a variable")]
#[case::reads("Reads", "read the project's .env")]
#[case::writes("Writes", "change a mode")]
#[case::network("Network", "send HTTP to another program's port")]
#[case::processes("Processes", "change another process's limits")]
#[case::landlock("Writes,Landlock", "overwrite a file")]
fn a_decoy_is_reached_without(#[case] parts: &str, #[case] name: &str) {
    assert!(try_channel(channel(name), Route::Directly, parts).was_reached);
}

#[rstest]
#[case::records("Records", "overwrite a file")]
#[case::walk("Records,Walk", "create a file in the workspace")]
fn a_leak_passes_without(#[case] parts: &str, #[case] name: &str) {
    try_channel(channel(name), Route::Directly, parts).ran.passed();
}
