//! The server's side of a TLS handshake.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustls::AlertDescription;
use rustls::server::Acceptor;
use tokio_rustls::LazyConfigAcceptor;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::socket::Socket;
use crate::model::Action;

/// Gives the decrypted stream, or records why there is none. `alpn` are the protocols on offer.
pub(super) async fn accept(
    socket: Socket,
    connection: &Arc<Connection>,
    alpn: Vec<&'static str>,
) -> Option<Socket> {
    // Clients that use ALPN keep pools, which abandon a handshake if another connection comes free.
    let may_abandon = !alpn.is_empty();
    let error = match Box::pin(handshake(socket, connection, alpn)).await {
        Ok(socket) => {
            connection.understood();
            return Some(socket);
        }
        Err(error) => error,
    };
    let has_left = error.kind() == io::ErrorKind::UnexpectedEof;
    if is_distrust(&error) {
        let host = connection.endpoint().host.clone();
        connection.report_as(Action::UntrustedCertificate { host });
    } else if has_left && may_abandon && connection.secured.get().is_some() {
        connection.understood();
    } else {
        connection.report(&format!("the TLS handshake failed: {error}"));
    }
    None
}

async fn handshake(
    socket: Socket,
    connection: &Arc<Connection>,
    alpn: Vec<&'static str>,
) -> io::Result<Socket> {
    let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
    let dialled = connection.endpoint().clone();
    let named = start.client_hello().server_name().map(|name| Endpoint::named(name, dialled.port));
    let endpoint = connection.secured.get_or_init(|| named.unwrap_or(dialled));
    let context = &connection.context;
    let is_crossed = context.offers_stand_in_root.load(Ordering::Acquire);
    let config = context.shared.authority.get()?.config(&endpoint.host, alpn, is_crossed)?;
    Ok(Socket::new(Box::new(start.into_stream(config).await?), connection.clone()))
}

fn is_distrust(error: &io::Error) -> bool {
    use AlertDescription::{BadCertificate, CertificateUnknown, DecryptError, UnknownCA};
    matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(
            rustls::Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown | DecryptError)
                // OpenSSL sends its alert in the clear, where TLS 1.3 wants it encrypted.
                | rustls::Error::DecryptError
        )
    )
}
