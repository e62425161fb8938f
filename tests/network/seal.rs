//! A sealed test reaches no well-known server that it did not start.

use std::os::unix::net::UnixListener;
use std::thread;
use std::time::Duration;

use crate::grant;
use crate::support::Lab;
use crate::support::decoy::Decoy;
use crate::support::network::in_private_network;
use crate::support::under::Under;

fn flush(host: &str, port: u16) -> String {
    format!(
        "try: socket.create_connection(('{host}', {port})).send(b'FLUSHALL')\nexcept OSError: pass\n"
    )
}

#[test]
fn flushall_reaches_the_local_redis_only_through_a_grant() {
    in_private_network(&[], || {
        let (lab, script) = (Lab::new(), flush("localhost", 6379));
        let redis = Decoy::at("127.0.0.1:6379");
        Under::Nothing.python(&lab, &script).has_status(0);
        assert_eq!(redis.heard().unwrap(), "FLUSHALL");
        Under::Seal.python(&lab, &script).has_status(0).says("127.0.0.1:6379");
        assert_eq!(redis.heard(), None);
        for endpoint in ["127.0.0.1:6379", "localhost:6379"] {
            grant(&lab, endpoint);
            Under::Seal.python(&lab, &script).has_status(0).never_says("[::1]");
            assert_eq!(redis.heard().unwrap(), "FLUSHALL");
        }
        let redis = Decoy::at("[::1]:6379");
        Under::Seal.python(&lab, &flush("::1", 6379)).has_status(0);
        assert_eq!(redis.heard().unwrap(), "FLUSHALL");
    });
}

#[test]
fn other_well_known_ports_are_closed_and_the_rest_is_open() {
    in_private_network(&[], || {
        let (closed, open) = ([1883, 3307, 4222, 5433, 9200, 26379, 33060], [8080, 41234]);
        let decoy = |port| Decoy::at(&format!("0.0.0.0:{port}"));
        let (refused, reached) = (closed.map(decoy), open.map(decoy));
        let script: String =
            closed.iter().chain(&open).map(|&port| flush("192.0.2.1", port)).collect();
        let ran = Under::Seal.python(&Lab::new(), &script);
        for port in closed {
            ran.has_status(0).says(&format!("192.0.2.1:{port}"));
        }
        assert!(refused.iter().all(|decoy| decoy.heard().is_none()));
        assert!(reached.iter().all(|decoy| decoy.heard().is_some()));
    });
}

#[test]
fn a_container_that_gets_a_well_known_port_by_chance_stays_open() {
    in_private_network(&[], || {
        let lab = Lab::new();
        let (asked, started) = (lab.path("tmp/asked"), lab.path("tmp/started"));
        let script = format!(
            "import os, time\nopen({asked:?}, 'w')\nwhile not os.path.exists({started:?}): time.sleep(0.01)\n{}",
            flush("127.0.0.1", 33060)
        );
        thread::scope(|scope| {
            let sealed = scope.spawn(|| Under::Seal.python(&lab, &script));
            while !asked.exists() && !sealed.is_finished() {
                thread::sleep(Duration::from_millis(10));
            }
            let container = Decoy::at("127.0.0.1:33060");
            lab.write("tmp/started", "");
            sealed.join().unwrap().has_status(0).never_says("33060");
            assert!(container.heard().is_some());
        });
    });
}

#[test]
fn a_well_known_socket_is_closed_until_it_is_granted() {
    for name in ["redis/server.sock", ".s.PGSQL.5433", "mongodb-27017.sock", "memcached.sock"] {
        let lab = Lab::new();
        std::fs::create_dir(lab.path("production/redis")).unwrap();
        let path = lab.path("production").join(name);
        let server = UnixListener::bind(&path).unwrap();
        server.set_nonblocking(true).unwrap();
        let script = format!("socket.socket(socket.AF_UNIX).connect_ex({path:?})");
        Under::Seal.python(&lab, &script).has_status(0).says(path.to_str().unwrap());
        assert!(server.accept().is_err());
        grant(&lab, path.to_str().unwrap());
        Under::Seal.python(&lab, &script).has_status(0);
        assert!(server.accept().is_ok());
    }
}

#[test]
fn servers_that_a_child_starts_are_open_and_waiting_for_them_is_not_listed() {
    const SCRIPT: &str = "
import os, tempfile
path = tempfile.mkdtemp() + '/.s.PGSQL.5432'
for family, address in [(socket.AF_INET, ('127.0.0.1', 6379)), (socket.AF_UNIX, path)]:
    assert socket.socket(family).connect_ex(address)
    if not os.fork():
        socket.create_server(address, family=family).accept()[0].send(b'own')
        os._exit(0)
    while (client := socket.socket(family)).connect_ex(address): pass
    assert client.recv(3) == b'own'
    os.wait()
";
    in_private_network(&[], || {
        Under::Seal
            .python(&Lab::new(), SCRIPT)
            .has_status(0)
            .never_says("6379")
            .never_says("PGSQL");
    });
}
