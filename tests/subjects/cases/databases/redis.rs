//! Unmodified redis-rs, which dials production. `tests/databases/redis` runs these.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use dry_test::audit::{Edit, Value};
use dry_test::{Dry, dry_test};
use redis::{Commands, Connection, Script};
use rstest::rstest;

use crate::package;

fn url() -> String {
    fs::read_to_string(package("production-url")).unwrap()
}

fn connect(protocol: u8) -> Connection {
    let client = redis::Client::open(format!("{}/?protocol=resp{protocol}", url()));
    client.unwrap().get_connection().unwrap()
}

#[rstest]
#[dry_test(database = "cache")]
fn clean_reads(#[values(2, 3)] protocol: u8) {
    let mut cache = connect(protocol);
    let (name, jobs): (String, u32) =
        redis::pipe().atomic().hget("user:1", "name").llen("jobs").query(&mut cache).unwrap();
    assert_eq!((&*name, jobs), ("Ann Lee", 2));
    assert_eq!(Script::new("return redis.call('LLEN', 'jobs')").invoke(&mut cache), Ok(2));
    cache.as_pubsub().subscribe("news").unwrap();
}

#[dry_test(database = "cache", allow_write = "cache:session")]
fn clean_after_arranging(dry: Dry) {
    dry.arrange(|| connect(2).set::<_, _, ()>("plan:1", vec![b'x'; 3_000_000]).unwrap());
    connect(3).set_ex::<_, _, ()>("session:1", "ann", 9999).unwrap();
    let changes = dry.database("cache").changes();
    assert_eq!(changes.added("session")[0].after("value"), Some(&"ann".into()));
    assert!(changes.added("plan").is_empty());
}

#[dry_test(database = "cache")]
fn clean_when_a_watched_key_has_changed(dry: Dry) {
    let mut cache = connect(2);
    redis::cmd("WATCH").arg("jobs").exec(&mut cache).unwrap();
    dry.arrange(|| connect(2).del::<_, ()>("jobs").unwrap());
    assert_eq!(redis::pipe().atomic().set("a", 1).query(&mut cache), Ok(None::<()>));
}

#[dry_test(database = "cache", allow_write = "cache:t?")]
fn clean_random_transactions_give_exactly_their_committed_changes(dry: Dry) {
    let (mut rng, mut cache) = (fastrand::Rng::with_seed(16), connect(2));
    let mut committed = BTreeMap::new();
    for _ in 0..25 {
        dry.arrange(|| {});
        let before = committed.clone();
        for _ in 0..rng.usize(..6) {
            let (mut draft, mut commands) = (committed.clone(), redis::pipe());
            commands.cmd("MULTI");
            for _ in 0..rng.usize(..5) {
                let (key, value) = (format!("t{}:{}", rng.u8(..3), rng.u8(..4)), rng.u8(..3));
                if value == 0 {
                    commands.del(&key);
                    draft.remove(&key);
                } else {
                    commands.set(&key, value);
                    draft.insert(key, value);
                }
            }
            let commits = rng.bool();
            commands.cmd(if commits { "EXEC" } else { "DISCARD" }).exec(&mut cache).unwrap();
            committed = if commits { draft } else { committed };
        }
        let edit = |key: &String| match (before.get(key), committed.get(key)) {
            (old, new) if old == new => None,
            (None, _) => Some((Value::from(&**key), Edit::Added)),
            (_, None) => Some((Value::from(&**key), Edit::Removed)),
            _ => Some((Value::from(&**key), Edit::Changed)),
        };
        let expected: BTreeMap<_, _> =
            before.keys().chain(committed.keys()).filter_map(edit).collect();
        let rows = dry.database("cache").changes().tables.into_iter().flat_map(|table| table.rows);
        let found: BTreeMap<_, _> = rows.map(|row| (row.key[0].1.clone(), row.edit)).collect();
        assert_eq!(found, expected);
    }
}

#[dry_test(database = "cache")]
fn leaks_in_a_pipeline_a_transaction_and_a_script() {
    let (mut cache, mut pipeline) = (connect(3), redis::pipe());
    for number in 0..2000 {
        pipeline.set(format!("piped:{number}"), number);
    }
    pipeline.exec(&mut cache).unwrap();
    redis::pipe().atomic().incr("atomic:1", 1).exec(&mut cache).unwrap();
    Script::new("redis.call('SET', 'scripted:1', 1)").invoke::<()>(&mut cache).unwrap();
}

/// Some only read, so that their copy serves another test.
#[rstest]
#[dry_test(database = "cache", allow_write = "cache:*")]
fn alone(#[values(0, 1, 2, 3, 4, 5, 6, 7)] number: u8, #[values(0, 1, 2)] writes: u8) {
    let mut cache = connect(2);
    assert_eq!(redis::cmd("DBSIZE").query(&mut cache), Ok(2));
    for _ in 0..writes {
        redis::pipe().cmd("FLUSHALL").set("own", number).exec(&mut cache).unwrap();
        assert_eq!(cache.get("own"), Ok(number));
    }
}

fn send(bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(url().rsplit('@').next().unwrap()).unwrap();
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

#[dry_test(database = "cache")]
fn misbehaves_by_nonsense() {
    let mut replies = String::new();
    send("PING\r\n*1\r\n:4\r\n").read_to_string(&mut replies).unwrap();
    assert_eq!(replies, "+PONG\r\n-ERR Protocol error\r\n");
}

#[dry_test(database = "cache")]
fn misbehaves_by_stalling() {
    std::mem::forget(send("*3\r\n$3\r\nSET\r\n"));
}

#[dry_test(database = "cache")]
fn misbehaves_by_not_waiting_for_the_reply() {
    send("SET inline:1 'a b'\n");
}

#[rstest]
#[dry_test]
fn real_is_read(#[values(2, 3)] protocol: u8) {
    let (mut real, mut pipeline) = (connect(protocol), redis::pipe());
    // More than any buffer holds, in both directions.
    for _ in 0..2000 {
        pipeline.get("s").cmd("ECHO").arg("x".repeat(5000)).ignore();
    }
    assert_eq!(pipeline.query(&mut real), Ok(vec!["real-text".to_owned(); 2000]));
    assert_eq!(Script::new("return redis.call('LLEN', 'l')").invoke(&mut real), Ok(2));
}

#[dry_test]
fn real_refuses_a_write_that_is_swallowed() {
    let mut real = connect(3);
    let refusal = real.incr::<_, _, ()>("hits", 1).unwrap_err();
    assert_eq!(refusal.code(), Some("READONLY"));
    assert!(Script::new("redis.pcall('DEL', 's')").invoke::<()>(&mut real).is_err());
    assert_eq!(real.get("s"), Ok("real-text".to_owned()));
}
