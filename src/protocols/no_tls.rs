//! Takes the place of `tls` where that feature is off.

use super::connection::Connection;
use super::socket::Socket;

pub(super) async fn accept(_: Socket, connection: &Connection, _: Vec<&str>) -> Option<Socket> {
    connection.report("it began TLS, which needs the `tls` feature of dry-test");
    None
}
