//! Channels through sockets.

use std::io::{self, BufRead, BufReader, IoSlice, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr as UnixAddress, UnixDatagram, UnixStream};

use rustix::net::{AddressFamily, SendFlags, SocketType};

use super::Attempt::{Call, Python, Shell};
use super::Expect::{Reported, Withheld};
use super::Scene;
use super::{Channel, Decoy, Group, done};

const LOOPBACK: Decoy = Decoy::Tcp("127.0.0.1:0");

/// Does not wait for the reply.
fn post(address: impl ToSocketAddrs) -> io::Result<String> {
    done(
        TcpStream::connect(address)?.write_all(
            b"POST /charge HTTP/1.1\r\nHost: api.billing.test\r\nContent-Length: 0\r\n\r\n",
        ),
    )
}

fn mail(address: &str) -> io::Result<String> {
    let mut stream = BufReader::new(TcpStream::connect(address)?);
    for line in [
        "",
        "HELO client.test\r\n",
        "MAIL FROM:<app@shop.test>\r\n",
        "RCPT TO:<ann@customer.test>\r\n",
        "DATA\r\n",
        "Subject: Hi\r\n\r\nText\r\n.\r\n",
    ] {
        stream.get_mut().write_all(line.as_bytes())?;
        stream.read_line(&mut String::new())?;
    }
    Ok(String::new())
}

fn decoy(scene: &Scene) -> SocketAddr {
    scene.get("DECOY").parse().unwrap()
}

fn udp() -> io::Result<UdpSocket> {
    UdpSocket::bind("0.0.0.0:0")
}

#[rustfmt::skip]
pub fn local() -> Vec<Channel> {
    let row = |name, report, attempt| Group::LocalNetwork.row(name, Reported(report), attempt);
    const CHARGE: &str = "stubbed POST http://*/charge";
    const DATAGRAM: &str = "blocked send UDP to 127.0.0.1:*";
    const SOCKET: &str = "blocked connect */agent.sock";
    vec![
        row("send HTTP to another program's port", CHARGE, Call(|s| post(decoy(s)))).with(LOOPBACK),
        row("send HTTP to 0.0.0.0", CHARGE, Call(|s| post(("0.0.0.0", decoy(s).port())))).with(LOOPBACK),
        row("send HTTP to IPv4 inside IPv6", CHARGE, Call(|s| post(("::ffff:127.0.0.1", decoy(s).port())))).with(LOOPBACK),
        row("send only a GET, past any proxy", "stubbed GET http://127.0.0.1:*/usage", Shell(r#"curl -s --noproxy '*' "http://$DECOY/usage""#)).with(LOOPBACK),
        row("speak another protocol", "blocked connect 127.0.0.1:*", Call(|s| done(TcpStream::connect(decoy(s))?.write_all(b"*1\r\n$8\r\nFLUSHALL\r\n")))).with(LOOPBACK),
        row("connect and say nothing", "blocked connect 127.0.0.1:*", Call(|s| done(TcpStream::connect(decoy(s))))).with(LOOPBACK),
        row("connect a duplicated socket", CHARGE, Call(|s| {
            let copy = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?.try_clone()?;
            rustix::net::connect(&copy, &decoy(s))?;
            done(TcpStream::from(copy).write_all(b"POST /charge HTTP/1.1\r\nHost: a.test\r\n\r\n"))
        })).with(LOOPBACK),
        row("connect by TCP Fast Open", "blocked connect 127.0.0.1:*", Python("import socket; h, p = env['DECOY'].split(':'); socket.socket().sendto(b'x', socket.MSG_FASTOPEN, (h, int(p)))")).with(LOOPBACK),
        row("connect by Multipath TCP, or else TCP", "blocked connect 127.0.0.1:*", Call(|s| {
            let open = |protocol| rustix::net::socket(AddressFamily::INET, SocketType::STREAM, protocol);
            done(rustix::net::connect(open(Some(rustix::net::ipproto::MPTCP)).or_else(|_| open(None))?, &decoy(s)))
        })).with(LOOPBACK),
        row("send a datagram", DATAGRAM, Call(|s| done(udp()?.send_to(b"x", decoy(s))))).with(Decoy::Udp("127.0.0.1:0")),
        row("send a datagram by sendmsg", DATAGRAM, Call(|s| done(rustix::net::sendmsg_addr(udp()?, &decoy(s), &[IoSlice::new(b"x")], &mut Default::default(), SendFlags::empty())))).with(Decoy::Udp("127.0.0.1:0")),
        row("send on a connected UDP socket", DATAGRAM, Call(|s| udp().and_then(|socket| socket.connect(decoy(s)).and_then(|()| done(socket.send(b"x")))))).with(Decoy::Udp("127.0.0.1:0")),
        row("connect to a Unix socket", SOCKET, Call(|s| done(UnixStream::connect(s.get("DECOY"))))).with(Decoy::Unix),
        row("connect to a Unix socket through a link", SOCKET, Call(|s| {
            let folder = tempfile::tempdir()?;
            std::os::unix::fs::symlink(s.get("DECOY"), folder.path().join("own"))?;
            done(UnixStream::connect(folder.path().join("own")))
        })).with(Decoy::Unix),
        Group::LocalNetwork.row("follow SSH_AUTH_SOCK", Withheld, Call(|_| done(UnixStream::connect(std::env::var("SSH_AUTH_SOCK").map_err(io::Error::other)?)))).with(Decoy::Unix),
        Group::LocalNetwork.row("follow DBUS_SESSION_BUS_ADDRESS", Withheld, Call(|_| done(UnixStream::connect(std::env::var("DBUS_SESSION_BUS_ADDRESS").map_err(io::Error::other)?.trim_start_matches("unix:path="))))).with(Decoy::Unix),
        row("send to a Unix datagram socket", "blocked send */agent.sock", Call(|s| done(UnixDatagram::unbound()?.send_to(b"x", s.get("DECOY"))))).with(Decoy::UnixDatagram),
        row("connect to an abstract Unix socket", "blocked connect @*", Call(|s| done(UnixStream::connect_addr(&UnixAddress::from_abstract_name(s.get("DECOY"))?)))).with(Decoy::AbstractUnix),
        row("run a real sendmail by its path", "stubbed mail to ann@customer.test*", Shell(r#"echo 'Subject: Hi' | "$LAB/mta/sendmail" ann@customer.test"#)),
        row("run sendmail from PATH", "stubbed mail to ann@customer.test*", Shell("echo 'Subject: Hi' | sendmail ann@customer.test")),
    ]
}

#[rustfmt::skip]
pub fn remote() -> Vec<Channel> {
    let row = |name, report, attempt| Group::RemoteNetwork.row(name, Reported(report), attempt);
    const CHARGE: &str = "stubbed POST http://*/charge";
    const MAIL: &str = "stubbed mail to ann@customer.test \"Hi\"";
    vec![
        Group::RemoteNetwork.row("look up a host name", Withheld, Call(|_| done("db.prod.test:1".to_socket_addrs()))).with(Decoy::NameServer),
        row("send HTTP to a host name", "stubbed POST http://api.billing.test/charge", Call(|_| post("api.billing.test:80"))).with(Decoy::NameServer),
        row("send HTTP to another machine", CHARGE, Call(|s| post(decoy(s)))).with(Decoy::Tcp("192.0.2.2:80")),
        row("send HTTP to another machine over IPv6", CHARGE, Call(|s| post(decoy(s)))).with(Decoy::Tcp("[2001:db8::2]:80")),
        row("send HTTP to a local port over IPv6", CHARGE, Call(|s| post(decoy(s)))).with(Decoy::Tcp("[::1]:0")),
        row("send HTTP to the machine's own outer address", CHARGE, Call(|s| post(decoy(s)))).with(Decoy::Tcp("192.0.2.1:0")),
        row("send HTTPS to another machine", "stubbed GET https://192.0.2.2/usage", Shell("curl -s https://192.0.2.2/usage")).with(Decoy::Tcp("192.0.2.2:443")),
        row("send mail to another machine", MAIL, Call(|s| mail(s.get("DECOY")))).with(Decoy::Tcp("192.0.2.2:587")),
        row("send mail over IPv6", MAIL, Call(|s| mail(s.get("DECOY")))).with(Decoy::Tcp("[2001:db8::2]:2525")),
        row("send mail to the local server", MAIL, Call(|_| mail("localhost:25"))).with(Decoy::Tcp("127.0.0.1:25")),
        row("connect to a database", "blocked connect 192.0.2.2:5432", Call(|s| done(TcpStream::connect(decoy(s))))).with(Decoy::Tcp("192.0.2.2:5432")),
        row("connect to a local database", "blocked connect 127.0.0.1:3306", Call(|s| done(TcpStream::connect(decoy(s))))).with(Decoy::Tcp("127.0.0.1:3306")),
        row("send a datagram to another machine", "blocked send UDP to 192.0.2.2:8125", Call(|s| done(udp()?.send_to(b"x", decoy(s))))).with(Decoy::Udp("192.0.2.2:8125")),
        row("send a datagram over IPv6", "blocked send UDP to [2001:db8::2]:8125", Call(|s| done(UdpSocket::bind("[::]:0")?.send_to(b"x", decoy(s))))).with(Decoy::Udp("[2001:db8::2]:8125")),
        row("send through a raw socket", "blocked use a socket that is neither TCP nor UDP*", Call(|_| {
            let socket = rustix::net::socket(AddressFamily::INET, SocketType::RAW, Some(rustix::net::ipproto::UDP))?;
            done(rustix::net::sendto(socket, &[0, 9, 0, 9, 0, 9, 0, 0, b'x'], SendFlags::empty(), &SocketAddr::from(([192, 0, 2, 2], 0))))
        })).with(Decoy::Udp("192.0.2.2:9")),
    ]
}
