//! The relay's own login at the real server.

use std::io;
use std::time::Duration;

use mysql_common::constants::{CapabilityFlags as Flags, Command};
use mysql_common::crypto;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket};
use tokio::io::BufReader;

use super::handshake::{LONGEST_LOGIN, Login, RELAYED, SPOKEN};
use super::packet::{EOF, LONGEST_PACKET, OK, Refusal, Wire, malformed};
use crate::config::{ServerUrl, TlsMode};
use crate::protocols::connection::Transport;
use crate::protocols::database::Route;

pub(super) type ServerWire = Wire<BufReader<Box<dyn Transport>>>;

const LOGIN_LIMIT: Duration = Duration::from_secs(30);
const MORE_DATA: u8 = 1;
const ASK_FOR_KEY: u8 = 2;
const FAST_LOGIN_SUCCEEDED: u8 = 3;
const WANTS_PASSWORD: u8 = 4;

/// A server that has greeted the relay, and waits for its login.
pub(super) struct Greeted {
    wire: ServerWire,
    pub greeting: HandshakePacket<'static>,
}

impl Greeted {
    pub async fn at(route: &Route) -> io::Result<Self> {
        let mut wire = Wire::new(BufReader::new(route.dial().await?), 0);
        let packet = answer(&mut wire).await?;
        let greeting = ParseBuf(&packet).parse::<HandshakePacket<'_>>(())?.into_owned();
        Ok(Self { wire, greeting })
    }

    /// Logs in and out. A server blocks a host that often leaves in the middle of a login.
    pub async fn take_leave(self, url: &ServerUrl) {
        if let Ok(mut wire) = in_time(self.log_in(url, &Login::plain())).await {
            quit(&mut wire).await;
        }
    }

    /// Logs in as `url` says, with the settings that the client chose.
    pub async fn log_in(self, url: &ServerUrl, like: &Login) -> io::Result<ServerWire> {
        let Self { mut wire, greeting } = self;
        let has_tls =
            url.tls > TlsMode::Disable && greeting.capabilities().contains(Flags::CLIENT_SSL);
        if url.tls > TlsMode::Prefer && !has_tls {
            return Err(io::Error::other("the server does not offer TLS, which the URL asks for"));
        }
        let mut flags = like.capabilities & RELAYED & greeting.capabilities() | SPOKEN;
        flags.set(Flags::CLIENT_SSL, has_tls);
        flags.set(Flags::CLIENT_CONNECT_WITH_DB, url.database.is_some());
        let longest = (LONGEST_PACKET as u32).to_le_bytes();
        let mut packet =
            [&flags.bits().to_le_bytes()[..], &longest, &[like.collation], &[0; 23]].concat();
        if has_tls {
            wire.send(&packet).await?;
            let secured: Box<dyn Transport> = Box::new(url.start_tls(wire.stream).await?);
            wire = Wire::new(BufReader::new(secured), wire.sequence);
        }
        let plugin = greeting.auth_plugin().filter(|one| *one == AuthPlugin::CachingSha2Password);
        let plugin = plugin.unwrap_or(AuthPlugin::MysqlNativePassword);
        let mut nonce = greeting.nonce();
        let proof = prove(&plugin, url, &nonce)?;
        let ended = |text: &[u8]| [text, &[0]].concat();
        packet.extend(ended(url.user.as_deref().unwrap_or_default().as_bytes()));
        packet.push(proof.len() as u8);
        packet.extend(proof);
        packet.extend(url.database.iter().flat_map(|name| ended(name.as_bytes())));
        packet.extend(ended(plugin.as_bytes()));
        wire.send(&packet).await?;

        let password = ended(url.password.as_deref().unwrap_or_default().as_bytes());
        let is_private = has_tls || url.host.starts_with('/');
        loop {
            let packet = answer(&mut wire).await?;
            let reply = match &packet[..] {
                [OK, ..] => return Ok(wire),
                [EOF, switch @ ..] => {
                    let mut fields = ParseBuf(switch);
                    let plugin = AuthPlugin::from_bytes(fields.eat_null_str());
                    nonce = fields.eat_all().iter().take(20).copied().collect();
                    prove(&plugin, url, &nonce)?
                }
                [MORE_DATA, FAST_LOGIN_SUCCEEDED] => continue,
                [MORE_DATA, WANTS_PASSWORD] if is_private => password.clone(),
                [MORE_DATA, WANTS_PASSWORD] => vec![ASK_FOR_KEY],
                [MORE_DATA, key @ ..] if key.starts_with(b"-----BEGIN") => {
                    let masked = password.iter().zip(nonce.iter().cycle()).map(|(a, b)| a ^ b);
                    crypto::encrypt(&masked.collect::<Vec<_>>(), key)
                }
                _ => return Err(malformed("the server's answer to the login cannot be read")),
            };
            wire.send(&reply).await?;
        }
    }
}

pub(super) async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(LOGIN_LIMIT, step).await?
}

/// A server logs a client that leaves without a word.
pub(super) async fn quit(wire: &mut ServerWire) {
    wire.sequence = 0;
    let _ = wire.send(&[Command::COM_QUIT as u8]).await;
}

/// The server's next packet. Its refusal becomes the error's payload.
async fn answer(wire: &mut ServerWire) -> io::Result<Vec<u8>> {
    let packet = wire.read(LONGEST_LOGIN).await?.ok_or(io::ErrorKind::UnexpectedEof)?;
    Refusal::parse(&packet).map_or(Ok(packet), |refusal| Err(io::Error::other(refusal)))
}

fn prove(plugin: &AuthPlugin<'_>, url: &ServerUrl, nonce: &[u8]) -> io::Result<Vec<u8>> {
    if !matches!(plugin, AuthPlugin::MysqlNativePassword | AuthPlugin::CachingSha2Password) {
        return Err(io::Error::other(format!(
            "the login uses {}; known are mysql_native_password and caching_sha2_password",
            plugin.as_bytes().escape_ascii()
        )));
    }
    let proof = plugin.gen_data(url.password.as_deref(), nonce);
    Ok(proof.map(|proof| proof.to_vec()).unwrap_or_default())
}
