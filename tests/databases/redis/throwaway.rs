//! Throwaways on private servers.

use std::{fs, thread};

use super::{Scene, changes};
use crate::support::network::in_private_network;
use crate::support::redis::{PASSWORD, Redis};
use crate::support::{eventually, run};

pub const CONFIG: &str = "[[database]]\nname = 'cache'\nengine = 'redis'\nsetup = 'seed.redis'\n";
pub const AT: &str = "at = '127.0.0.1:PORT'\n";
pub const SEED: &str =
    "\u{feff}# Who is there.\r\nHSET user:1 name \"Ann Lee\"\r\nRPUSH jobs b a\r\n";

fn scene(more: &str) -> Option<Scene> {
    let scene = Scene::new(&format!("{CONFIG}{AT}{more}"))?;
    scene.lab.write("package/seed.redis", SEED);
    Some(scene)
}

#[test]
fn redis_cli_reads_cleanly_and_its_write_misses_production() {
    let Some(scene) = scene("") else { return };
    let reads = "HGET user:1 name\nMULTI\nSET a 1\nDISCARD\nSORT jobs ALPHA\nGETEX a\nSELECT 99\n\
        EVAL \"return redis.call('GET', 'migrate')\" 0\nHELLO 3 AUTH a b\nCONFIG GET *\nCLIENT SETINFO a b";
    scene.in_throwaway(reads).has_status(0).says("Ann Lee").says("no side effects");
    scene
        .in_throwaway("SET session:7 hello\nHSET user:1 name Bo\nDEL jobs")
        .has_status(1)
        .says("1 key to cache.session")
        .says("SET session:7 ...")
        .says("name \"session:7\": type \"string\", value \"hello\"")
        .says("1 key in cache.user")
        .says("1 key from cache.jobs")
        .says("redis-cli");
    scene.in_throwaway("HGET user:1 name").has_status(0).says("Ann Lee");
    assert_eq!(changes(&scene.production), "0");

    let mut unguarded = scene.lab.command("redis-cli");
    run(unguarded.args([
        "-p",
        &scene.production.port.to_string(),
        "-a",
        PASSWORD,
        "SET",
        "a",
        "1",
    ]));
    assert_eq!(changes(&scene.production), "1");
}

#[test]
fn what_leaves_no_difference_counts_too() {
    let Some(scene) = scene("") else { return };
    let script = "EVAL \"redis.call('INCR', 'n:1') redis.call('DEL', 'n:1')\" 0";
    scene
        .in_throwaway(&format!(
            "SET lock:1 a\nDEL lock:1\nDEL absent:1\n{script}\nPUBLISH news hello\nSELECT 2\nFLUSHDB\n\
             SUNIONSTORE both:1 left:1 right:1\nCONFIG SET requirepass hunter22\nSHUTDOWN\nJSON.SET a . 1\n\
             EVAL \"pcall(redis.call, 'slowlog', 'reset')\" 0"
        ))
        .has_status(1)
        .says("to cache.lock, leaving it as it was")
        .says("DEL absent:1")
        .says("INCR n:1 (in a script)")
        .says("a message on cache.news")
        .says("to all of cache")
        .says("cache.db2.both")
        .never_says("db2.left")
        .says("in cache: CONFIG SET requirepass ...")
        .never_says("hunter22")
        .says("in cache: SHUTDOWN")
.says("the script calls SLOWLOG RESET")
        .says("the server has no such command");
}

#[test]
fn a_permitted_table_does_not_excuse_flushall() {
    let Some(scene) = scene("") else { return };
    let allowed =
        ["--database", "cache", "--allow-write", "cache:user", "--allow-write", "cache:jobs"];
    run(&mut scene.cli(&allowed, "DEL user:1 jobs")).has_status(0);
    run(&mut scene.cli(&allowed, "FLUSHALL")).has_status(1).says("FLUSHALL");
}

#[test]
fn redis_rs_reads_cleanly_and_has_its_writes_caught() {
    let Some(scene) = scene("") else { return };
    run(&mut scene.cases("clean_")).passed();
    run(&mut scene.cases("leaks_in_a_pipeline_a_transaction_and_a_script"))
        .failed()
        .says("passed its assertions but had 3 side effects")
        .says("2,000 keys to cache.piped")
        .says("1 key to cache.atomic")
        .says("SET scripted:1 ... (in a script)");
    assert_eq!(changes(&scene.production), "0");
}

#[test]
fn parallel_tests_see_only_their_own_keys() {
    let Some(scene) = scene("") else { return };
    run(scene.cases("alone").args(["--test-threads", "8"])).passed().says("24 passed");
}

#[test]
fn a_malformed_or_stalled_client_is_an_effect() {
    let Some(scene) = scene("") else { return };
    run(&mut scene.cases("misbehaves"))
        .failed()
        .says("no Redis command")
        .says("cut off")
        .says("1 key to cache.inline")
        .says("0 passed; 3 failed");
}

#[test]
fn a_server_that_dies_fails_the_test() {
    let Some(scene) = scene("") else { return };
    let script = format!(
        "redis-cli -u {} info server | grep process_id; until [ -e {} ]; do sleep 0.1; done",
        scene.url(),
        scene.lab.path_text("package/.input/killed")
    );
    let mut command = scene.guarded(&["--database", "cache"], &["sh", "-c", &script]);
    let output = scene.lab.write("production/output", "");
    let ran = thread::scope(|scope| {
        let ran = scope.spawn(|| run(command.stdout(fs::File::create(&output).unwrap())));
        eventually("it runs", || fs::read_to_string(&output).unwrap().contains('\n'));
        let id = fs::read_to_string(&output).unwrap().replace("process_id:", "");
        let id = rustix::process::Pid::from_raw(id.trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(id, rustix::process::Signal::KILL).unwrap();
        scene.lab.write("package/.input/killed", "");
        ran.join().unwrap()
    });
    assert_ne!(ran.status, Some(0));
    ran.says("database cache: its server failed");
    scene.in_throwaway("HGET user:1 name").has_status(0).says("Ann Lee");
}

#[test]
fn a_bad_set_up_names_its_file_and_line() {
    let Some(scene) = scene("") else { return };
    for (seed, expected) in [
        ("SET a 1\n\nLPUSH a 1", "seed.redis:3: WRONGTYPE"),
        ("SET a x\nMULTI\nINCR a\nEXEC", "seed.redis:3: ERR value is not an integer"),
        ("SET a \"1", "seed.redis:1: its quotes are unbalanced"),
        ("MULTI\nSET a 1", "seed.redis:2: the file ends inside a MULTI"),
        ("SHUTDOWN", "seed.redis:1: SHUTDOWN is about the whole server"),
    ] {
        scene.lab.write("package/seed.redis", seed);
        scene.in_throwaway("PING").says(expected).never_says("PONG");
    }
    let mut without = scene.guarded(&["--database", "cache"], &["/bin/true"]);
    run(without.env("PATH", "/nowhere")).says("redis-server is not installed").says("server = ");
}

#[test]
fn lifetimes_start_anew_in_every_copy() {
    let Some(scene) = scene("") else { return };
    scene.lab.write("package/seed.redis", "SET brief:1 here PX 3000\nSET long:1 a EX 9999");
    let allowed = ["--database", "cache", "--allow-write", "cache:new"];
    let script = format!("redis-cli -u {} set new:1 a; sleep 3", scene.url());
    run(&mut scene.guarded(&allowed, &["sh", "-c", &script])).has_status(0);
    scene.in_throwaway("GET brief:1").has_status(0).says("here");
}

#[test]
fn a_template_comes_from_a_source_then_a_command_then_files() {
    let more = "copy_of = 'real'\nsetup_command = 'redis-cli -p PORT RPUSH jobs command'\n\
        [[audit]]\nname = 'real'\nredis = 'env:PRODUCTION'\nwhen = 'asked'";
    let Some(scene) = scene(more) else { return };
    scene.production.run("RPUSH jobs source; SELECT 4; SET card:1 4111 EX 9999");
    let library = "#!lua name=shop\nredis.register_function('one', function() return 'called' end)";
    scene.production.ask::<()>(&["FUNCTION", "LOAD", library]);
    let before = changes(&scene.production);
    let reads = "LRANGE jobs 0 -1\nFCALL one 0";
    scene.in_throwaway(reads).has_status(0).says("source\ncommand\nb\na\ncalled");
    scene
        .in_throwaway("SELECT 4\nDEL card:1\nFUNCTION DELETE shop")
        .has_status(1)
        .says("1 key from cache.db4.card")
        .says("library cache.shop")
        .never_says("4111");
    assert_eq!(changes(&scene.production), before);
}

#[test]
fn the_usual_port_on_any_host_tls_and_the_socket_lead_to_the_copy() {
    in_private_network(&[], || {
        let Some(production) = Redis::start_with(6379, &[]) else { return };
        let scene = Scene::around(production, CONFIG);
        scene.lab.write("package/seed.redis", SEED);
        for way in
            ["", "-h cache.acme.test", "-h cache.acme.test --tls", "-s /run/redis/redis.sock"]
        {
            let script = format!("redis-cli {way} -3 hget user:1 name && redis-cli {way} del jobs");
            run(&mut scene.guarded(&["--database", "cache"], &["sh", "-c", &script]))
                .has_status(1)
                .says("Ann Lee")
                .says("1 key from cache.jobs");
        }
        assert_eq!(changes(&scene.production), "0");
    });
}

#[test]
fn the_switch_check_gives_every_value_a_fresh_copy() {
    let Some(scene) = scene("") else { return };
    let script = format!(
        "case $MODE in dry) ;; live) redis-cli -u {} rpop jobs ;; *) exit 2 ;; esac",
        scene.url()
    );
    let options = ["switch", "MODE", "--dry", "dry", "--live", "live", "--database", "cache", "--"];
    run(scene.lab.dry_test(&options).args(["sh", "-c", &script])).has_status(0);
}
