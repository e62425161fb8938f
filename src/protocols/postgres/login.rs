//! The supervisor's own login to a server, after which the connection is the client's.

use std::io;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, ChannelBinding, ScramSha256};
use ring::digest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use x509_cert::der::Decode;

use super::message::{Inbox, Message, malformed, send};
use crate::config::{ServerUrl, TlsMode};
use crate::protocols::connection::Transport;
use crate::protocols::database::Route;

pub(super) const PROTOCOL_3: u32 = 3 << 16;
pub(super) const CANCEL_REQUEST: u32 = 80_877_102;
pub(super) const TLS_REQUEST: u32 = 80_877_103;
pub(super) const GSS_REQUEST: u32 = 80_877_104;

/// Names and values, as a client's first message has them.
pub(super) type Parameters = Vec<(Vec<u8>, Vec<u8>)>;

/// A session that is ready for its first statement.
pub(super) struct Server {
    pub transport: Box<dyn Transport>,
    pub inbox: Inbox,
    /// The id of its process, then the secret that cancels its statements.
    pub key: Vec<u8>,
    /// All that the server has said since it accepted the login.
    pub greeting: Vec<u8>,
}

pub(super) async fn log_in(route: &Route, parameters: &Parameters) -> io::Result<Server> {
    let url = route.url();
    let attempt = async {
        let first = attempt(route, url.tls, parameters).await;
        match first {
            // pg_hba.conf may admit this login only without TLS.
            Err(error)
                if url.tls == TlsMode::Prefer && error.kind() == io::ErrorKind::InvalidData =>
            {
                attempt(route, TlsMode::Disable, parameters).await.or(Err(error))
            }
            outcome => outcome,
        }
    };
    tokio::time::timeout(url.connect_timeout * 3, attempt).await?
}

/// Asks the server to end the statement of the session with this key.
pub(super) async fn cancel(route: &Route, key: &[u8]) -> io::Result<()> {
    let (mut transport, _) = connect(route, route.url().tls).await?;
    send(&mut transport, &mut first_message(CANCEL_REQUEST, key)).await?;
    // It hangs up once it has acted.
    transport.read(&mut [0]).await.map(drop)
}

fn first_message(code: u32, rest: &[u8]) -> Vec<u8> {
    [&(8 + rest.len() as u32).to_be_bytes(), &code.to_be_bytes()[..], rest].concat()
}

/// With the server's certificate, if it speaks TLS.
async fn connect(route: &Route, tls: TlsMode) -> io::Result<(Box<dyn Transport>, Option<Vec<u8>>)> {
    let mut transport = route.dial().await?;
    if tls == TlsMode::Disable {
        return Ok((transport, None));
    }
    transport.write_all(&first_message(TLS_REQUEST, &[])).await?;
    match transport.read_u8().await? {
        b'S' => {
            let secured = route.url().start_tls(transport).await?;
            let chain = secured.get_ref().1.peer_certificates().unwrap_or_default();
            let certificate = chain.first().map(|own| own.to_vec());
            Ok((Box::new(secured), certificate))
        }
        _ if tls == TlsMode::Prefer => Ok((transport, None)),
        _ => Err(io::Error::other("it does not offer TLS")),
    }
}

async fn attempt(route: &Route, tls: TlsMode, parameters: &Parameters) -> io::Result<Server> {
    let url = route.url();
    let (mut transport, certificate) = connect(route, tls).await?;
    let user = url.user.clone().or_else(|| std::env::var("USER").ok()).unwrap_or_default();
    send(&mut transport, &mut first_message(PROTOCOL_3, &start_up(url, &user, parameters))).await?;
    let mut server = Server { transport, inbox: Inbox::default(), key: vec![], greeting: vec![] };
    let mut login = Login { url, user, certificate, scram: None, is_bound: false };
    loop {
        let message = server.inbox.next(&mut server.transport).await?;
        match (message.tag(), message.body()) {
            (b'E', _) => {
                let has_no_rule = message.field(b'C') == "28000";
                let kind =
                    if has_no_rule { io::ErrorKind::InvalidData } else { io::ErrorKind::Other };
                return Err(io::Error::new(kind, message.field(b'M')));
            }
            (b'R', [0, 0, 0, 0]) if url.requires_channel_binding && !login.is_bound => {
                return Err(io::Error::other("it did not use channel binding"));
            }
            (b'R', [0, 0, 0, step @ 1..=255, challenge @ ..]) => {
                if let Some(answer) = login.answer(*step, challenge)? {
                    let mut answer = Message::new(b'p', &[&answer]).whole().to_vec();
                    send(&mut server.transport, &mut answer).await?;
                }
                continue;
            }
            (b'K', key) => server.key = key.to_vec(),
            _ => {}
        }
        server.greeting.extend(message.whole());
        if message.tag() == b'Z' {
            return Ok(server);
        }
    }
}

/// The client's settings, with our login.
fn start_up(url: &ServerUrl, user: &str, parameters: &Parameters) -> Vec<u8> {
    let is_passed_on = |name: &[u8]| !matches!(name, b"user" | b"database" | b"options");
    let mut all: Vec<(&[u8], &[u8])> = vec![(b"user", user.as_bytes())];
    all.extend(url.database.iter().map(|name| (&b"database"[..], name.as_bytes())));
    let theirs = parameters.iter().filter(|(name, _)| name == b"options").map(|(_, it)| &it[..]);
    let options =
        url.options.iter().map(String::as_bytes).chain(theirs).collect::<Vec<_>>().join(&b' ');
    all.extend((!options.is_empty()).then_some((&b"options"[..], &options[..])));
    all.extend(
        parameters.iter().map(|(name, it)| (&name[..], &it[..])).filter(|it| is_passed_on(it.0)),
    );
    let texts = all.into_iter().flat_map(|(name, value)| [name, b"\0", value, b"\0"]);
    texts.flatten().copied().chain([0]).collect()
}

struct Login<'a> {
    url: &'a ServerUrl,
    user: String,
    certificate: Option<Vec<u8>>,
    scram: Option<ScramSha256>,
    /// The server has proved that this TLS connection ends at it.
    is_bound: bool,
}

impl Login<'_> {
    fn answer(&mut self, step: u8, challenge: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let password = self.url.password.as_deref();
        let password = password.ok_or_else(|| io::Error::other("it wants a password"))?.as_bytes();
        let binds = self.url.requires_channel_binding;
        Ok(Some(match (step, &mut self.scram) {
            (3, _) if !binds => [password, b"\0"].concat(),
            (5, _) if !binds => {
                let salt = challenge.try_into().map_err(|_| malformed())?;
                (md5_hash(self.user.as_bytes(), password, salt) + "\0").into_bytes()
            }
            (10, scram) => {
                let (name, binding) = match self.certificate.as_deref().filter(|_| binds) {
                    Some(certificate) => (sasl::SCRAM_SHA_256_PLUS, end_point(certificate)?),
                    None => (sasl::SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                let first = scram.insert(ScramSha256::new(password, binding)).message();
                [name.as_bytes(), b"\0", &(first.len() as u32).to_be_bytes(), first].concat()
            }
            (11, Some(scram)) => scram.update(challenge).map(|()| scram.message().to_vec())?,
            (12, Some(scram)) => {
                scram.finish(challenge)?;
                self.is_bound = binds && self.certificate.is_some();
                return Ok(None);
            }
            _ => return Err(io::Error::other("it asks for a kind of login that cannot be given")),
        }))
    }
}

/// The certificate's hash, by the function that signed it, and by SHA-256 at least.
fn end_point(certificate: &[u8]) -> io::Result<ChannelBinding> {
    let parsed = x509_cert::Certificate::from_der(certificate).map_err(io::Error::other)?;
    let function = match parsed.signature_algorithm.oid.to_string().as_str() {
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &digest::SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &digest::SHA512,
        _ => &digest::SHA256,
    };
    Ok(ChannelBinding::tls_server_end_point(
        digest::digest(function, certificate).as_ref().to_vec(),
    ))
}
