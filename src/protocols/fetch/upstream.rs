//! One request to a real host.

use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::{Response, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::protocols::connection::Transport;
use crate::protocols::tasks::Tasks;
use crate::wire::sinks::HttpRequest;

const CONNECT_LIMIT: Duration = Duration::from_secs(15);

/// Gives the reply's head. The request's headers are sent as they are, and a `Host` before them.
pub(super) async fn send(
    request: HttpRequest,
    tasks: &Arc<Tasks>,
) -> io::Result<Response<Incoming>> {
    let url: Uri = request.url.parse().map_err(with_causes)?;
    let transport = timeout(CONNECT_LIMIT, connect(&url)).await??;
    let mut builder = http1::Builder::new();
    let handshake =
        builder.title_case_headers(true).max_headers(1_000).handshake(TokioIo::new(transport));
    let (mut sender, connection) = handshake.await.map_err(with_causes)?;
    // Its errors reach whoever waits for the reply.
    tasks.spawn(Box::pin(async { drop(connection.await) }))?;
    let mut message = hyper::Request::builder()
        .method(&request.method[..])
        .uri(url.path_and_query().map_or("/", |target| target.as_str()))
        .header("host", url.authority().map_or("", |authority| authority.as_str()));
    for (name, value) in request.headers {
        message = message.header(name, value);
    }
    let message = message.body(Full::new(request.body)).map_err(with_causes)?;
    sender.send_request(message).await.map_err(with_causes)
}

async fn connect(url: &Uri) -> io::Result<Box<dyn Transport>> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_secure = url.scheme_str() == Some("https");
    let port = url.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    if !is_secure {
        return Ok(Box::new(stream));
    }
    let name = ServerName::try_from(host.to_owned()).map_err(with_causes)?;
    Ok(Box::new(TlsConnector::from(tls()?).connect(name, stream).await?))
}

/// Trusts the system's roots, or those of the supervisor's `SSL_CERT_FILE` and `SSL_CERT_DIR`.
fn tls() -> io::Result<Arc<ClientConfig>> {
    static CONFIG: OnceLock<Result<Arc<ClientConfig>, rustls::Error>> = OnceLock::new();
    let config = CONFIG.get_or_init(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(deprecated, reason = "the sinks' TLS is built on ring already")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
    });
    config.clone().map_err(with_causes)
}

fn with_causes(error: impl Error + 'static) -> io::Error {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    io::Error::other(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
