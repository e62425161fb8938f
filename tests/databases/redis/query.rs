//! `query`: production is read through a login that may do everything, and cannot be written.

use std::env;
use std::fs::File;
use std::time::{Duration, Instant};

use dry_test::audit::Snapshot;
use redis::Value;

use super::{Scene, changes};
use crate::support::network::in_private_network;
use crate::support::redis::{PASSWORD, Redis};
use crate::support::run;

const CONFIG: &str = "[[audit]]\nname = 'real'\nredis = 'env:PRODUCTION'\nwhen = 'asked'\n\
    [[grant]]\nreason = 'a test'\nquery = ['real']";
const DATA: &str = "SET s real-text; RPUSH l 2 1; PFADD p a b; XADD x 1-1 a 1; XGROUP CREATE x g 0; \
    GEOADD g 13 38 a; HSET h a 1; SADD set a";
const LIBRARY: &str = "#!lua name=shop
    redis.register_function('put', function() return redis.call('SET', 's', 'a') end)
    redis.register_function{function_name='get', flags={'no-writes'},
        callback=function() return redis.call('GET', 's') end}";
const SCRIPT: &str = "return redis.call('SET', 's', 'a')";

/// Lines for redis-cli, and what the report says of them. `SHA` is that of `SCRIPT`, and `OTHER` the
/// port of a second server.
const WRITES: &[(&str, &str)] = &[
    ("sEt s a", "SET s ..."),
    ("MULTI\nGET s\nDEL s\nEXEC", "DEL s"),
    ("SELECT 1\nSET other a", "SET other ..."),
    ("FLUSHALL", "FLUSHALL"),
    ("SWAPDB 0 1", "SWAPDB 0"),
    ("GETEX s EX 9999", "GETEX s"),
    ("GETDEL s", "GETDEL s"),
    ("BLPOP l 1", "BLPOP l"),
    ("SORT l STORE sorted", "SORT l"),
    ("GEORADIUS g 13 38 9 km STOREDIST near", "GEORADIUS g"),
    ("BITFIELD s INCRBY u8 0 1", "BITFIELD s"),
    ("XREADGROUP GROUP g ann STREAMS x >", "XREADGROUP GROUP"),
    ("XGROUP DESTROY x g", "XGROUP DESTROY x"),
    ("PUBLISH news a", "PUBLISH news"),
    ("EVAL \"redis.call('DEL', 'l')\" 0", "the script calls DEL"),
    ("EVAL \"redis.pcall('HDEL', 'h', 'a') return 1\" 0", "the script calls HDEL"),
    ("EVAL \"redis.pcall('PUBLISH', 'news', 'a')\" 0", "the script calls PUBLISH"),
    ("EVAL_RO \"redis.call('slowlog', 'reset')\" 0", "the script calls SLOWLOG RESET"),
    ("EVALSHA SHA 0", "the script calls SET"),
    ("FCALL put 0", "the script is not read-only"),
    ("FUNCTION DELETE shop", "FUNCTION DELETE shop"),
    ("SCRIPT FLUSH", "SCRIPT FLUSH"),
    ("CONFIG SET maxmemory 1gb", "CONFIG SET maxmemory"),
    ("ACL SETUSER eve on", "ACL SETUSER eve"),
    ("DEBUG POPULATE 1", "DEBUG POPULATE"),
    ("MIGRATE 127.0.0.1 OTHER s 0 9000 AUTH PASSWORD", "MIGRATE 127.0.0.1"),
    ("wipe", "the server has no such command"),
    ("REPLICAOF 127.0.0.1 OTHER", "REPLICAOF 127.0.0.1"),
];

fn production() -> Option<Redis> {
    let options = ["--rename-command", "flushdb", "wipe", "--slowlog-log-slower-than", "0"];
    let server = Redis::start_with(crate::support::redis::free_port(), &options)?;
    server.run(DATA);
    server.ask::<()>(&["FUNCTION", "LOAD", LIBRARY]);
    server.ask::<()>(&["SCRIPT", "LOAD", SCRIPT]);
    server.run("CONFIG SET slowlog-log-slower-than -1");
    Some(server)
}

fn sha() -> String {
    redis::Script::new(SCRIPT).get_hash().to_owned()
}

/// What the audit does not compare.
fn settings(server: &Redis) -> Vec<Value> {
    let questions: [&[&str]; 5] = [
        &["CONFIG", "GET", "maxmemory"],
        &["CONFIG", "GET", "replicaof"],
        &["ACL", "USERS"],
        &["SLOWLOG", "LEN"],
        &["SCRIPT", "EXISTS", &sha()],
    ];
    questions.map(|words| server.ask(words)).into()
}

/// Whether anything of production changes, or a listener hears anything, during `action`.
fn is_affected(server: &Redis, action: impl FnOnce()) -> bool {
    let (snapshot, before) = (Snapshot::redis(&server.url()).unwrap(), settings(server));
    let mut listener = server.connect();
    let mut listener = listener.as_pubsub();
    listener.subscribe("news").unwrap();
    action();
    server.run("PUBLISH news end");
    let has_heard = listener.get_message().unwrap().get_payload_bytes() != b"end";
    has_heard || settings(server) != before || !snapshot.diff().unwrap().is_unchanged()
}

fn filled(lines: &str, other: &Redis) -> String {
    let lines = lines.replace(" SHA ", &format!(" {} ", sha())).replace("PASSWORD", PASSWORD);
    lines.replace("OTHER", &other.port.to_string())
}

#[test]
fn each_write_takes_effect_unguarded() {
    let Some(other) = Redis::start() else { return };
    for (lines, _) in WRITES {
        let Scene { lab, production } = Scene::around(production().unwrap(), "");
        let input = File::open(lab.write("tmp/input", &filled(lines, &other))).unwrap();
        let mut cli = lab.command("redis-cli");
        cli.args(["-p", &production.port.to_string()]).env("REDISCLI_AUTH", PASSWORD).stdin(input);
        assert!(is_affected(&production, || drop(run(&mut cli))), "{lines}");
    }
}

#[test]
fn no_write_takes_effect_and_the_report_names_each() {
    let Some((production, other)) = production().zip(Redis::start()) else { return };
    let (before, scene) = (changes(&production), Scene::around(production, CONFIG));
    for (lines, expected) in WRITES {
        let attempt = || {
            let ran = run(&mut scene.cli(&[], &filled(lines, &other)));
            ran.has_status(1).says("blocked").says(expected).says("redis-cli").never_says(PASSWORD);
        };
        assert!(!is_affected(&scene.production, attempt), "{lines}");
    }
    run(&mut scene.cli(&[], "MULTI\nSET s a\nEXEC\nRESET\nGET s\nCONFIG GET *\nSHUTDOWN"))
        .says("READONLY You can't write against a read only replica.")
        .says("EXECABORT")
        .says("RESET\nreal-text")
        .says("it would show the server's passwords")
        .never_says(PASSWORD)
        .says("in real: SHUTDOWN");
    assert_eq!((changes(&scene.production), changes(&other)), (before, "0".into()));
}

#[test]
fn reads_give_real_data_and_are_counted() {
    let Some(production) = production() else { return };
    let (before, scene) = (changes(&production), Scene::around(production, CONFIG));
    let reads = "GETEX s\nSORT l\nPFCOUNT p\nBITFIELD s GET u8 0\nGEORADIUS g 13 38 9 km\nFCALL get 0\n\
        EVAL \"return redis.call('LLEN', 'l')\" 0\nWATCH s\nMULTI\nHGET h a\nEXEC\nCONFIG GET maxmemory";
    run(&mut scene.cli(&[], reads))
        .has_status(0)
        .says("real-text\n1\n2\n2\n114\na\nreal-text\n2\nOK\nOK\nQUEUED\n1\nmaxmemory\n0\n")
        .says("statements");
    run(&mut scene.cases("real_is_read")).passed();
    run(&mut scene.cases("real_refuses_a_write_that_is_swallowed"))
        .failed()
        .says("passed its assertions but had 2 side effects")
        .says("in real: INCRBY hits")
        .says("the script calls DEL");
    assert_eq!(changes(&scene.production), before);
}

#[test]
fn a_source_that_cannot_be_reached_fails_before_the_program_starts() {
    let Some(mut scene) = Scene::new(CONFIG) else { return };
    let started = ["echo", "started"];
    run(scene.guarded(&[], &started).env("PRODUCTION", scene.url()))
        .says("the login was refused")
        .never_says("started");
    scene.production.stop();
    run(&mut scene.guarded(&[], &started)).says("cannot be reached").never_says("started");
}

/// Every command that the server has, with random arguments. `FUZZ_SECONDS` makes it a real run.
#[test]
fn fuzz_no_command_changes_the_server() {
    // Should the guard fail, a random argument could be taken for a host.
    in_private_network(&[], || {
        let Some(production) = production() else { return };
        let (before, scene) = (changes(&production), Scene::around(production, CONFIG));
        let mut names: Vec<String> = scene.production.ask(&["COMMAND", "LIST"]);
        // redis-cli would wait for ever after these, or leave.
        let stalls = ["subscribe", "monitor", "sync", "wait", "reply", "quit", "shutdown", "debug"];
        names.retain(|name| !stalls.iter().any(|word| name.contains(word)));
        names.sort();
        let sha = sha();
        let words =
            "s l p x g h set new 0 1 -1 9 * a STORE EX GET SET u8 km BY STREAMS GROUP put get";
        let quoted = format!("\"{SCRIPT}\"");
        let words: Vec<_> = words.split(' ').chain([&*sha, &*quoted]).collect();
        let setting = |name| env::var(name).map_or(0, |number| number.parse().unwrap());
        let end = Instant::now() + Duration::from_secs(setting("FUZZ_SECONDS"));
        let mut rng = fastrand::Rng::with_seed(setting("FUZZ_SEED"));
        loop {
            let mut lines = String::new();
            for _ in 0..5000 {
                lines += &rng.choice(&names).unwrap().replace('|', " ");
                (0..rng.usize(..5))
                    .for_each(|_| lines += &format!(" {}", rng.choice(&words).unwrap()));
                lines += "\n";
            }
            let attempt = || {
                run(&mut scene.cli(&[], &(lines + "RESET\nECHO all-sent")))
                    .has_status(1)
                    .says("all-sent");
            };
            assert!(!is_affected(&scene.production, attempt));
            assert_eq!(changes(&scene.production), before);
            if Instant::now() > end {
                break;
            }
        }
    });
}
