//! Redis as a source. Each test starts a server of its own.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use dry_test::audit::{Edit, ErrorKind, Snapshot, Value};
use rstest::rstest;

use crate::support::redis::{PASSWORD, Redis, free_port};
use crate::support::{Lab, eventually, has_programs, run};
use crate::{NOTHING, assert_fails, findings};

const EVERY_TYPE: &str = "SET s:1 a; RPUSH l:1 a b; HSET h:1 a 1 b 2; SADD set:1 a b; \
    ZADD z:1 1 a 0.1 b; XADD x:1 1-1 a 1; XGROUP CREATE x:1 g 0; PFADD p:1 a; SET t:1 a EX 9999";

fn changes(server: &Redis, commands: &str) -> Vec<String> {
    let snapshot = Snapshot::redis(&server.url()).unwrap();
    server.run(commands);
    findings(&snapshot.diff().unwrap())
}

#[test]
fn every_type_is_compared_by_its_content() {
    let Some(server) = Redis::start() else { return };
    server.run(EVERY_TYPE);
    for (command, expected) in [
        ("APPEND s:1 b", "s s:1 Changed value"),
        ("LMOVE l:1 l:1 LEFT RIGHT", "l l:1 Changed value"),
        ("HSET h:1 b 3", "h h:1 Changed value"),
        ("SREM set:1 a", "set set:1 Changed value"),
        ("ZINCRBY z:1 0.000001 b", "z z:1 Changed value"),
        ("XADD x:1 2-1 a 1; XDEL x:1 2-1", "x x:1 Changed value"),
        ("XREADGROUP GROUP g ann STREAMS x:1 >", "x x:1 Changed value"),
        ("XACK x:1 g 1-1", "x x:1 Changed value"),
        ("PFADD p:1 b", "p p:1 Changed value"),
        ("EXPIRE t:1 99999", "t t:1 Changed expires"),
        ("PERSIST t:1", "t t:1 Changed expires"),
        ("DEL l:1; SADD l:1 a", "l l:1 Changed type value"),
        ("DEL s:1", "s s:1 Removed"),
        ("SET plain 1", "plain plain Added"),
        ("SELECT 3; SET s:1 a", "db3.s s:1 Added"),
    ] {
        assert_eq!(changes(&server, command), [expected], "{command}");
    }
}

#[test]
fn values_read_as_json_and_a_library_is_a_definition() {
    let Some(server) = Redis::start() else { return };
    let snapshot = Snapshot::redis(&server.url()).unwrap();
    server.run("HSET user:1 name \"Ann\" age 7");
    let library = "#!lua name=shop\nredis.register_function('one', function() return 1 end)";
    server.ask::<()>(&["FUNCTION", "LOAD", library]);
    let diff = snapshot.diff().unwrap();
    assert_eq!(findings(&diff), ["user user:1 Added", "library shop Added"]);
    let json = r#"{"age": "7", "name": "\"Ann\""}"#;
    assert_eq!(diff.rows("user")[0].after("value"), Some(&Value::from(json)));
    assert!(diff.rows("session").is_empty());
    assert!(diff.to_string().starts_with("changed (1 key)"), "{diff}");
}

#[test]
fn reading_storing_otherwise_and_time_passing_change_nothing() {
    let Some(server) = Redis::start() else { return };
    server.run(EVERY_TYPE);
    server.run("SET brief:1 a PX 3000");
    let snapshot = Snapshot::redis(&server.url()).unwrap();
    server.run("PFCOUNT p:1; DEL h:1; HSET h:1 b 2 a 1; CONFIG SET zset-max-listpack-entries 0");
    server.run("DEBUG RELOAD");
    eventually("the key expires", || !server.ask::<bool>(&["EXISTS", "brief:1"]));
    assert_eq!(findings(&snapshot.diff().unwrap()), NOTHING);
    // These would not have gone by themselves.
    assert_eq!(changes(&server, "DEL t:1; PEXPIRE s:1 1"), ["s s:1 Removed", "t t:1 Removed"]);
}

#[test]
fn one_item_of_a_large_key_is_seen() {
    let Some(server) = Redis::start() else { return };
    let fill = "for i = 1, 1500 do local item = string.rep('x', 50) .. i
        redis.call('RPUSH', 'l', item) redis.call('SADD', 'set', item) redis.call('HSET', 'h', i, item)
        redis.call('ZADD', 'z', i, item) redis.call('XADD', 'x', i, 'a', item) end";
    server.ask::<()>(&["EVAL", fill, "0"]);
    server.run("SETRANGE s 300000 a; DEBUG POPULATE 3000");
    assert_eq!(changes(&server, "DEBUG RELOAD"), NOTHING);
    let edits = "HSET h 1400 a; LMOVE l l LEFT RIGHT; SETRANGE s 299999 a; SPOP set; \
        XDEL x 1400; ZPOPMAX z";
    let expected = ["h", "l", "s", "set", "x", "z"].map(|key| format!("{key} {key} Changed value"));
    assert_eq!(changes(&server, edits), expected);
}

/// Relays two connections. The first one's scan starts over once, as if the table had shrunk.
fn relay_with_repeats(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        let mut scans = 0;
        for client in listener.incoming().take(2).flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let [mut from, mut to] = [&server, &client].map(|it| it.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            let mut lines = BufReader::new(client).lines().map_while(Result::ok);
            while let Some(mut line) = lines.next() {
                scans += usize::from(line == "SCAN");
                if line == "SCAN" && scans == 3 {
                    lines.nth(1);
                    line += "\r\n$1\r\n0";
                }
                server.write_all(format!("{line}\r\n").as_bytes()).unwrap();
            }
        }
    });
    own_port
}

#[test]
fn a_key_that_the_server_lists_twice_counts_once() {
    let Some(server) = Redis::start() else { return };
    server.run("DEBUG POPULATE 2000 k");
    let relay = relay_with_repeats(server.port);
    let url = server.url().replace(&format!(":{}", server.port), &format!(":{relay}"));
    let snapshot = Snapshot::redis(&url).unwrap();
    let reads = server.ask::<String>(&["INFO", "commandstats"]);
    assert!(reads.contains("cmdstat_type:calls=3"), "about a thousand are read again: {reads}");
    server.run("SET k:7 b");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["k k:7 Changed value"]);
}

#[test]
fn a_url_with_a_number_covers_that_database_alone() {
    let Some(server) = Redis::start() else { return };
    let url = format!("unix://:{PASSWORD}@{}?db=2", server.socket().display());
    let snapshot = Snapshot::redis(&url).unwrap();
    server.run("SET a:1 1; SELECT 2; SET b:1 1");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["b b:1 Added"]);
}

#[test]
fn random_edits_come_back_exactly() {
    let Some(server) = Redis::start() else { return };
    let (mut rng, mut connection) = (fastrand::Rng::with_seed(16), server.connect());
    let mut model = BTreeMap::<Vec<u8>, BTreeMap<Vec<u8>, Vec<u8>>>::new();
    let mut word = |most: usize| -> Vec<u8> {
        (0..rng.usize(..=most)).map(|_| rng.choice(*b"a:\"\\, \xff").unwrap()).collect()
    };
    for _ in 0..30 {
        let (before, snapshot) = (model.clone(), Snapshot::redis(&server.url()).unwrap());
        for _ in 0..12 {
            let (key, field, value) = (word(2), word(1), word(3));
            if value.is_empty() {
                redis::cmd("DEL").arg(&key).exec(&mut connection).unwrap();
                model.remove(&key);
            } else {
                redis::cmd("HSET").arg(&key).arg(&field).arg(&value).exec(&mut connection).unwrap();
                model.entry(key).or_default().insert(field, value);
            }
        }
        let edit = |key: &Vec<u8>| match (before.get(key), model.get(key)) {
            (old, new) if old == new => None,
            (None, _) => Some((key.clone(), Edit::Added)),
            (_, None) => Some((key.clone(), Edit::Removed)),
            _ => Some((key.clone(), Edit::Changed)),
        };
        let expected: BTreeMap<_, _> = before.keys().chain(model.keys()).filter_map(edit).collect();
        let rows = snapshot.diff().unwrap().tables.into_iter().flat_map(|table| table.rows);
        let found = rows.map(|row| match row.key[0].1.clone() {
            Value::Text(name) => (name.into_bytes(), row.edit),
            Value::Bytes(name) => (name, row.edit),
            other => panic!("{other}"),
        });
        assert_eq!(found.collect::<BTreeMap<_, _>>(), expected);
    }
}

#[rstest]
#[case("~* +@read +@connection +info +function|list", None)]
#[case("~open:* +@read +@connection +info +function|list", Some(ErrorKind::Denied))]
#[case("~* +@read +@connection", Some(ErrorKind::Denied))]
#[case("off", Some(ErrorKind::LoginRefused))]
fn a_login_must_be_able_to_read_all(#[case] rules: &str, #[case] failure: Option<ErrorKind>) {
    let Some(server) = Redis::start() else { return };
    server.run(&format!("{EVERY_TYPE}; ACL SETUSER audit on >{PASSWORD} {rules}"));
    let outcome = Snapshot::redis(&server.url().replace("//:", "//audit:"));
    match failure {
        None => assert!(outcome.unwrap().diff().unwrap().is_unchanged()),
        Some(kind) => assert!(!assert_fails(outcome, kind, "").contains(PASSWORD)),
    }
}

#[test]
fn a_server_that_cannot_be_read_whole_is_a_failure() {
    let Some(mut server) = Redis::start() else { return };
    let nameless = format!("redis://127.0.0.1:{}", server.port);
    assert_fails(Snapshot::redis(&nameless), ErrorKind::LoginRefused, "NOAUTH");
    assert_fails(Snapshot::redis(&format!("{}/99", server.url())), ErrorKind::Missing, "DB index");
    let snapshot = Snapshot::redis(&server.url()).unwrap();
    server.stop();
    assert_fails(snapshot.diff(), ErrorKind::Unreachable, "refused");

    let options = ["--cluster-enabled", "yes", "--cluster-port", &free_port().to_string()];
    let node = Redis::start_with(free_port(), &options).unwrap();
    assert_fails(Snapshot::redis(&node.url()), ErrorKind::Configuration, "cluster");
}

#[test]
fn tls_is_verified() {
    let (lab, port) = (Lab::new(), free_port());
    let [certificate, key] = ["tmp/certificate.pem", "tmp/key.pem"].map(|it| lab.path_text(it));
    if !has_programs(&["openssl"]) {
        return;
    }
    let make = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=redis.test \
        -addext subjectAltName=IP:127.0.0.1 -out";
    run(lab.command("openssl").args(make.split(' ')).args([&certificate, "-keyout", &key]))
        .has_status(0);
    let options = format!(
        "--tls-port {port} --tls-auth-clients no --tls-cert-file {certificate} --tls-key-file {key}"
    );
    let Some(server) = Redis::start_with(0, &options.split(' ').collect::<Vec<_>>()) else {
        return;
    };
    let url = format!("rediss://:{PASSWORD}@127.0.0.1:{port}");
    assert_fails(Snapshot::redis(&url), ErrorKind::Unreachable, "certificate");
    let snapshot = Snapshot::redis(&format!("{url}?ssl_ca_certs={certificate}")).unwrap();
    server.run("SET a 1");
    assert_eq!(findings(&snapshot.diff().unwrap()), ["a a Added"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_command_reports_keys_and_leaves_out_what_it_is_told() {
    let Some(server) = Redis::start() else { return };
    let lab = Lab::new();
    let config = "[[audit]]\nname = 'cache'\nredis = 'env:CACHE'\nleave_out = { hits = 'busy' }";
    lab.write("package/dry-test.toml", config);
    let mut command = lab.dry_test(&["audit", "--", "redis-cli", "-p", &server.port.to_string()]);
    command.args(["MSET", "session:ann", "private", "hits:1", "1"]);
    run(command.env("CACHE", server.url()).env("REDISCLI_AUTH", PASSWORD))
        .has_status(1)
        .says("cache changed (1 key; left out: hits)")
        .says("added    name = \"session:ann\"")
        .never_says("private");
}

#[cfg(target_os = "linux")]
#[test]
fn secrets_stay_hidden_where_values_are_shown() {
    let Some(server) = Redis::start() else { return };
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "[[audit]]\nname = 'cache'\nredis = 'env:CACHE'");
    let script = format!(
        "cli='redis-cli -p {}'; $cli MSET app:api_token hunter22 $REDISCLI_AUTH 1; \
         $cli HSET user:1 name Ann password hunter33",
        server.port
    );
    let mut command = lab.dry_test(&["audit", "--show-values", "--", "sh", "-c", &script]);
    run(command.env("CACHE", server.url()).env("REDISCLI_AUTH", PASSWORD))
        .says("Ann")
        .never_says("hunter")
        .never_says(PASSWORD);
}
