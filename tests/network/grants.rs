//! The verdict names each `connect` grant that was used.

use std::net::UdpSocket;
use std::os::unix::net::UnixListener;

use crate::grant;
use crate::support::Lab;
use crate::support::decoy::Decoy;
use crate::support::under::Under;

#[track_caller]
fn is_named(lab: &Lab, endpoint: &str, script: &str) -> bool {
    grant(lab, endpoint);
    Under::Run.python(lab, script).has_status(0).text.contains(endpoint)
}

#[test]
fn a_connection_uses_its_grant() {
    let (lab, server) = (Lab::new(), Decoy::on_free_port());
    let port = server.address().port();
    let script = format!("socket.create_connection(('localhost', {port}))");
    assert!(is_named(&lab, &format!("localhost:{port}"), &script));
    assert!(server.heard().is_some());

    let path = lab.path("production/app.sock");
    let _server = UnixListener::bind(&path).unwrap();
    let script = format!("socket.socket(socket.AF_UNIX).connect({path:?})");
    assert!(is_named(&lab, path.to_str().unwrap(), &script));
}

#[test]
fn a_udp_socket_uses_its_grant_only_by_sending() {
    let (lab, server) = (Lab::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port();
    for (script, sends) in [
        ("[socket.getaddrinfo('localhost', to[1]) for _ in range(40)]; s.connect(to)", false),
        ("s.connect(to); s.send(b'x'); s.close()", true),
        ("s.sendto(b'x', to)", true),
    ] {
        let script = format!(
            "s, to = socket.socket(type=socket.SOCK_DGRAM), ('127.0.0.1', {port})\n{script}"
        );
        assert_eq!(is_named(&lab, &format!("localhost:{port}"), &script), sends, "{script}");
        assert_eq!(server.recv(&mut [0]).is_ok(), sends);
    }
}
