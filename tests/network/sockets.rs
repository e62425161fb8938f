//! Sockets behave as they do unguarded.

use crate::support::Lab;
use crate::support::decoy::Decoy;
use crate::support::network::{in_private_network, on_other_machine};
use crate::support::under::Under;
use crate::without_pidfd_getfd;

#[track_caller]
fn works_as_unguarded(script: &str) {
    let lab = Lab::new();
    Under::Nothing.python(&lab, script).has_status(0);
    Under::Run.python(&lab, script).has_status(0).says("no side effects");
    Under::Seal.python(&lab, script).has_status(0).never_says("refused");
}

#[test]
fn a_closed_socket_leaves_its_epoll_set() {
    let script = |kind: &str| {
        format!(
            "import select
port = socket.create_server(('127.0.0.1', 0)).getsockname()
s, events = socket.socket(type=socket.{kind}), select.epoll()
events.register(s)
s.connect_ex(port)
assert events.poll(0)
s.close()
assert not events.poll(0)"
        )
    };
    in_private_network(&[], || {
        works_as_unguarded(&script("SOCK_STREAM"));
        works_as_unguarded(&script("SOCK_DGRAM").replace(
            "create_server(('127.0.0.1', 0)).getsockname()",
            "getaddrinfo('127.0.0.1', 1)[0][4]",
        ));
        without_pidfd_getfd(|| works_as_unguarded(&script("SOCK_STREAM")));
    });
}

#[test]
fn connected_tcp_ignores_the_address_of_a_send() {
    in_private_network(&[], || {
        works_as_unguarded(
            "server = socket.create_server(('127.0.0.1', 0))
client = socket.create_connection(server.getsockname())
client.sendto(b'a', server.getsockname())
client.sendmsg([b'b'], [], 0, ('192.0.2.2', 80))
assert server.accept()[0].recv(2, socket.MSG_WAITALL) == b'ab'",
        );
    });
}

const ON_DEVICE: &str = "
def on(device, kind=socket.SOCK_STREAM):
    s = socket.socket(type=kind)
    s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
    return s
";

#[test]
fn a_socket_on_a_device_reaches_the_sink_and_not_the_other_machine() {
    in_private_network(&[], || {
        let (lab, decoy) = (Lab::new(), on_other_machine(|| Decoy::at("192.0.2.2:80")));
        let script = format!(
            "{ON_DEVICE}
s = on(b'near'); s.connect(('192.0.2.2', 80)); s.send(b'POST /charge HTTP/1.0\\r\\n\\r\\n')
s = on(b'near', socket.SOCK_DGRAM); s.connect(('192.0.2.2', 8125)); s.send(b'x')"
        );
        Under::Nothing.python(&lab, &script).has_status(0);
        assert!(decoy.heard().is_some());
        Under::Run
            .python(&lab, &script)
            .says("POST http://192.0.2.2/charge")
            .says("UDP to 192.0.2.2:8125");
        assert_eq!(decoy.heard(), None);
    });
}

#[test]
fn a_server_on_a_device_is_the_test_s_own() {
    in_private_network(&[], || {
        works_as_unguarded(&format!(
            "{ON_DEVICE}
for device, host in [(b'lo', '127.0.0.1'), (b'near', '192.0.2.1')]:
    server = on(device); server.bind((host, 0)); server.listen()
    socket.create_connection(server.getsockname()).send(b'x')
    assert server.accept()[0].recv(1) == b'x'"
        ));
    });
}

#[test]
fn an_autobound_socket_is_the_test_s_own() {
    works_as_unguarded(
        "server, client = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in 'ab')
server.bind('')
client.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
client.sendto(b'ping', server.getsockname())
server.sendto(b'pong', server.recvfrom(4)[1])
assert client.recv(4) == b'pong'",
    );
}

#[test]
fn a_udp_server_may_answer_a_client_that_never_bound() {
    let script = "
server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in 'ab')
server.bind(('127.0.0.1', 0))
client.connect(server.getsockname())
client.send(b'ping')
server.sendto(b'pong', server.recvfrom(4)[1])
assert client.recv(4) == b'pong'";
    works_as_unguarded(script);
    without_pidfd_getfd(|| works_as_unguarded(script));
}

#[test]
fn a_refused_family_fails_as_on_a_kernel_without_it() {
    const SCRIPT: &str = "
import errno
AF_XDP = 44
for kind in [(AF_XDP, socket.SOCK_RAW), (socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_UDP)]:
    try: socket.socket(*kind)
    except OSError as error: print(errno.errorcode[error.errno], end=' ')";
    in_private_network(&[], || {
        Under::Run
            .python(&Lab::new(), SCRIPT)
            .says("EAFNOSUPPORT EPROTONOSUPPORT")
            .says("neither TCP nor UDP");
    });
}
