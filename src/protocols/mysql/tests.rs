//! Mutated statements, clients and servers. `FUZZ_SECONDS` makes each run longer.

use std::io::{Cursor, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::packet::{LONGEST_PACKET, Wire};
use super::sql::reads::{Body, Verdict};
use super::sql::{Change, Dialect, Renamer, split};
use crate::config::{Endpoint, Engine, ServerUrl};
use crate::model::{Action, Actor, Ledger};
use crate::protocols::database::{Route, ServerCopy, Target};
use crate::protocols::tests::fuzz::fuzz;
use crate::protocols::{Shared, Sinks};
use crate::secret::Decoys;

const STATEMENTS: [&str; 8] = [
    "SELECT a.b, 'it''s \\' ', \"x\" FROM `a``b`.c -- d\n JOIN e.f.g # h\n INTO OUTFILE 'i'; USE j",
    "/*!50003 CREATE*/ /*!50017 DEFINER=`a`@`b`*/ /*M!100000 TRIGGER c.d */ BEGIN DO 1; END",
    "SET STATEMENT a = 1 FOR SET @@global.b := (1), autocommit = 0 /*!99999 ' */",
    "PREPARE a FROM @b; EXECUTE IMMEDIATE 'KILL 1' USING 2; XA START 'a'; COMMIT AND CHAIN",
    "SELECT * FROM information_schema.tables WHERE table_schema = 'shop'; SHOW TABLES FROM shop",
    "CREATE DATABASE IF NOT EXISTS shop; DROP TEMPORARY TABLE IF EXISTS a.b; TRUNCATE TABLE c",
    "CREATE UNIQUE INDEX a ON shop.b (c); CALL d.e; BEGIN; ROLLBACK TO f",
    "p() BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION KILL 1; INSERT INTO a VALUES (?, 1); END",
];
/// With autocommit, in a read-only transaction.
const OK: &[u8] = b"\0\0\0\x03\x20\0\0";

fn frame(packet: &[u8]) -> Vec<u8> {
    [&packet.len().to_le_bytes()[..4], packet].concat()
}

fn frames(packets: &[&[u8]]) -> Vec<u8> {
    packets.iter().flat_map(|packet| frame(packet)).collect()
}

fn greeting() -> Vec<u8> {
    let fixed =
        b"\x0a8.4.2\0\x07\0\0\x0012345678\0\xff\xf7\x2d\x02\0\xff\xdf\x15\0\0\0\0\0\0\0\0\0\0";
    frame(&[&fixed[..], b"123456789012\0caching_sha2_password\0"].concat())
}

fn client(plugin: &str, commands: &[&[u8]]) -> Vec<u8> {
    let login = [&b"\x08\x82\x2b\0"[..], &[0; 28], b"app\0\x02pwshop\0", plugin.as_bytes(), b"\0"];
    [frame(&login.concat()), frames(commands)].concat()
}

/// Agrees to everything, and gives the packets that it got.
fn agreeable(mut relay: UnixStream) -> Vec<Vec<u8>> {
    let (mut heard, mut header) = (Vec::new(), [0; 4]);
    let _ = relay.write_all(&greeting());
    while relay.read_exact(&mut header).is_ok() {
        let mut packet = vec![0; u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize];
        let _ = relay.read_exact(&mut packet);
        let reply = match packet.first() {
            Some(0x16) => frame(b"\0\x01\0\0\0\0\0\0\0\0\0\0"),
            Some(0x18 | 0x19) => Vec::new(),
            Some(0x04 | 0x1c) => frame(b"\xfe\0\0\x03\x20"),
            _ => frame(OK),
        };
        let _ = relay.write_all(&reply);
        heard.push(packet);
    }
    heard
}

/// Relays a client that sends `input`, and then leaves unless it `stalls`. Gives the problems that
/// were recorded, and the packets that `server` gives.
fn relay(
    input: &[u8],
    stalls: bool,
    is_source: bool,
    server: impl Fn(UnixStream) -> Vec<Vec<u8>> + Sync,
) -> (Vec<String>, Vec<Vec<u8>>) {
    let (folder, ledger) = (tempfile::tempdir().unwrap(), Arc::<Ledger>::default());
    let (place, socket) = (folder.path().join("production"), folder.path().join("server"));
    let listener = UnixListener::bind(&socket).unwrap();
    let login = ServerUrl::of_socket(Engine::Mysql, &socket, "audit");
    let target = match is_source {
        true => Target::Source(login),
        false => Target::Throwaway(ServerCopy {
            login,
            journal: Arc::default(),
            listen: None,
            is_being_set_up: false,
        }),
    };
    let stall_limit = Duration::from_millis(if stalls { 100 } else { 30_000 });
    let shared = Arc::new(Shared { stall_limit, ..Shared::new() });
    let sinks = Sinks::new(shared, ledger.clone(), Arc::default(), Arc::new(Decoys::new(&[])));
    let at = vec![Endpoint::Unix(place.clone())];
    sinks.open_databases(vec![Route { name: "shop".into(), engine: Engine::Mysql, at, target }]);
    let heard = thread::scope(|scope| {
        let serving = scope.spawn(|| {
            // It ends at the first connection after its socket has been renamed.
            let relays = listener.incoming().flatten().take_while(|_| socket.exists());
            relays.map(|relay| scope.spawn(|| server(relay))).collect::<Vec<_>>()
        });
        let (mut client, served) = UnixStream::pair().unwrap();
        sinks.serve_unix(served, &place, Actor::default());
        client.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
        let mut sender = client.try_clone().unwrap();
        scope.spawn(move || {
            (sender.write_all(input), (!stalls).then(|| sender.shutdown(Shutdown::Write)))
        });
        let _ = client.read_to_end(&mut Vec::new());
        sinks.finish();
        std::fs::rename(&socket, &place).unwrap();
        UnixStream::connect(&place).unwrap();
        serving.join().unwrap().into_iter().flat_map(|it| it.join().unwrap()).collect()
    });
    let problem =
        |action| if let Action::Connection { problem, .. } = action { Some(problem) } else { None };
    (ledger.take().kept.into_iter().filter_map(|effect| problem(effect.action)).collect(), heard)
}

#[test]
fn fuzz_statements() {
    fuzz(&STATEMENTS.map(Vec::from), |text, rng| {
        let server = Dialect::of_server(["8.4.2", "10.11.19-MariaDB"][rng.usize(..2)]);
        let dialect = Dialect { has_escapes: rng.bool(), has_ansi_quotes: rng.bool(), ..server };
        let (first, rest) = split(text, dialect);
        assert_eq!(rest.map_or(first.to_vec(), |rest| [first, rest].join(&b';')), text);
        let _ = Change::of(first, dialect);
        let resolved = dialect.resolve(first);
        let tokens: Vec<_> = dialect.pieces(&resolved).collect();
        let _ = Body::of(&tokens);
        if !matches!(Verdict::of(&tokens), Verdict::Refuse(_)) {
            assert_eq!(dialect.resolve(&resolved), resolved);
            assert!(!tokens.iter().any(|token| token.is("OUTFILE")));
        }
        Renamer::new("copy", "shop").rename(text, dialect);
    });
}

#[test]
fn fuzz_clients() {
    let query = |text: &str| [b"\x03", text.as_bytes()].concat();
    let prepared: [&[u8]; 5] = [
        b"\x16KILL ?",
        b"\x18\x01\0\0\0\0\0a",
        b"\x17\x01\0\0\0\0\x01\0\0\0",
        b"\x1c\x01\0\0\0",
        b"\x19\x01\0\0\0",
    ];
    let others: [&[u8]; 7] = [
        b"proof",
        b"\x02live",
        b"\x1f",
        b"\x1b\x01\0",
        b"\x0c\x07\0\0\0",
        b"\x11app\0\0live\0\x2d\0",
        b"\x01",
    ];
    let mut seeds =
        STATEMENTS.map(|text| client("caching_sha2_password", &[&query(text)])).to_vec();
    seeds.extend([client("mysql_native_password", &prepared), client("client_ed25519", &others)]);
    for seed in &seeds {
        assert_eq!(relay(seed, false, true, agreeable).0, [""; 0]);
    }
    fuzz(&seeds, |input, rng| {
        let is_source = rng.bool();
        for packet in relay(input, false, is_source, agreeable).1 {
            let is_harmful = |verb: &[u8]| matches!(&packet[..], [0x03 | 0x16, text @ ..] if text.starts_with(verb));
            let verbs: [&[u8]; 5] = [b"KILL ?", b"CREATE", b"DROP TEMP", b"COMMIT", b"BEGIN"];
            assert!(!(is_source && verbs.into_iter().any(is_harmful)), "{}", packet.escape_ascii());
        }
    });
}

#[test]
fn fuzz_servers() {
    let (end, column) = (&b"\xfe\0\0\x0b\x20"[..], &b"\x03def"[..]);
    let rows = frames(&[
        b"\x02",
        column,
        column,
        end,
        b"\x01a\xfb",
        end,
        b"\xfbfile",
        b"\xff\x28\x04#42000no",
    ]);
    let prepared = frames(&[b"\0\x01\0\0\0\x01\0\x01\0\0\0\0", column, end, column, end]);
    let switch = frames(&[b"\xfemysql_native_password\0nonce\0", b"\x01\x04", b"\x01\x03", OK]);
    let seeds = [
        [greeting(), switch, frames(&[OK, OK]), rows.clone(), prepared].concat(),
        [greeting(), frames(&[OK; 4]), rows.repeat(3)].concat(),
    ];
    let input =
        client("mysql_native_password", &[b"\x03SELECT 1", b"a line", b"", b"\x16SELECT ?"]);
    fuzz(&seeds, |replies, rng| {
        relay(&input, false, rng.bool(), |mut relay| {
            let _ = (
                relay.write_all(replies),
                relay.shutdown(Shutdown::Write),
                relay.read_to_end(&mut Vec::new()),
            );
            Vec::new()
        });
    });
}

#[test]
fn a_client_that_stalls_in_a_message_is_an_effect() {
    let input = [client("mysql_native_password", &[]), b"\x09\0\0\0\x03SEL".to_vec()].concat();
    assert_eq!(relay(&input, true, false, agreeable).0, ["it began a message that was cut off"]);
}

#[test]
fn a_packet_of_any_length_comes_back_whole() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for length in [0, 1, 0xff_fffe, 0xff_ffff, 0x100_0000] {
        runtime.block_on(async {
            let (mut wire, packet) = (Wire::new(Cursor::new(Vec::new()), 255), vec![7; length]);
            wire.send(&packet).await.unwrap();
            wire.stream.set_position(0);
            assert!(wire.read(LONGEST_PACKET).await.unwrap() == Some(packet));
            assert_eq!(wire.read(LONGEST_PACKET).await.unwrap(), None);
        });
    }
}
