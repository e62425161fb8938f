//! The server's side of a login. Every login is accepted, since the relay has one of its own.

use std::io;

use mysql_common::constants::CapabilityFlags as Flags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket};
use mysql_common::proto::MySerialize;

use super::packet::{EOF, Wire, malformed};
use crate::protocols::socket::Socket;

/// What the relay passes on. The rest would change the form of packets, and every client can do
/// without it.
pub(super) const RELAYED: Flags = Flags::CLIENT_LONG_PASSWORD
    .union(Flags::CLIENT_FOUND_ROWS)
    .union(Flags::CLIENT_LONG_FLAG)
    .union(Flags::CLIENT_LOCAL_FILES)
    .union(Flags::CLIENT_IGNORE_SPACE)
    .union(Flags::CLIENT_INTERACTIVE)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_MULTI_STATEMENTS)
    .union(Flags::CLIENT_MULTI_RESULTS)
    .union(Flags::CLIENT_PS_MULTI_RESULTS);
/// What the relay speaks on both sides.
pub(super) const SPOKEN: Flags = Flags::CLIENT_PROTOCOL_41
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_PLUGIN_AUTH);

pub(super) const LONGEST_LOGIN: usize = 128 << 10;
/// No password is checked against it, so it need not vary.
const NONCE: &[u8; 21] = b"any-login-is-welcome\0";
const FAST_LOGIN_SUCCEEDED: [u8; 2] = [1, 3];

/// What a client said of itself.
#[derive(Clone)]
pub(super) struct Login {
    pub capabilities: Flags,
    pub collation: u8,
    pub database: Option<Vec<u8>>,
    plugin: AuthPlugin<'static>,
    has_proof: bool,
}

/// The real server's greeting, less what the relay does not speak. Drivers choose their dialect by
/// the version, and cancel a statement by the connection's number.
pub(super) fn greeting(real: &HandshakePacket<'_>) -> Vec<u8> {
    let mut offered = real.capabilities() & RELAYED | SPOKEN | Flags::CLIENT_CONNECT_WITH_DB;
    offered |= Flags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA | Flags::CLIENT_CONNECT_ATTRS;
    offered.set(Flags::CLIENT_SSL, cfg!(feature = "tls"));
    let (start, rest) = NONCE.split_first_chunk().expect("the nonce is longer");
    let mut packet = Vec::new();
    HandshakePacket::new(
        real.protocol_version(),
        real.server_version_ref(),
        real.connection_id(),
        *start,
        Some(rest),
        offered,
        real.default_collation(),
        real.status_flags(),
        Some(real.auth_plugin_name_ref().unwrap_or(AuthPlugin::MysqlNativePassword.as_bytes())),
    )
    .serialize(&mut packet);
    packet
}

/// A client that wants TLS sends only the fixed start of its login.
pub(super) fn asks_for_tls(packet: &[u8]) -> bool {
    let flags = ParseBuf(packet).checked_eat_u32_le().map(Flags::from_bits_truncate);
    packet.len() == 32 && flags.is_some_and(|flags| flags.contains(Flags::CLIENT_SSL))
}

impl Login {
    /// For the relay's own errands.
    pub fn plain() -> Self {
        const UTF8MB4: u8 = 45;
        Self::new(SPOKEN, UTF8MB4, &[], &[], &[])
    }

    pub fn parse(packet: &[u8]) -> Option<Self> {
        let mut fields = ParseBuf(packet);
        let capabilities = Flags::from_bits_truncate(fields.checked_eat_u32_le()?);
        let collation = fields.checked_eat(28)?[4];
        let _user = fields.eat_null_str();
        let proof = if capabilities.contains(Flags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
            fields.checked_eat_lenenc_str()?
        } else {
            fields.checked_eat_u8_str()?
        };
        let has_database = capabilities.contains(Flags::CLIENT_CONNECT_WITH_DB);
        let database = if has_database { fields.eat_null_str() } else { &[] };
        let login = Self::new(capabilities, collation, proof, database, fields.eat_null_str());
        capabilities.contains(Flags::CLIENT_PROTOCOL_41).then_some(login)
    }

    /// The login that the arguments of `COM_CHANGE_USER` ask for.
    pub fn changed(&self, arguments: &[u8]) -> Option<Self> {
        let mut fields = ParseBuf(arguments);
        let _user = fields.eat_null_str();
        let (proof, database) = (fields.checked_eat_u8_str()?, fields.eat_null_str());
        let collation = fields.checked_eat_u16_le().and_then(|id| id.try_into().ok());
        let collation = collation.unwrap_or(self.collation);
        Some(Self::new(self.capabilities, collation, proof, database, fields.eat_null_str()))
    }

    fn new(flags: Flags, collation: u8, proof: &[u8], database: &[u8], plugin: &[u8]) -> Self {
        let is_named = flags.contains(Flags::CLIENT_PLUGIN_AUTH) && !plugin.is_empty();
        let named = is_named.then(|| AuthPlugin::from_bytes(plugin).into_owned());
        Self {
            capabilities: flags,
            collation,
            database: (!database.is_empty()).then(|| database.to_vec()),
            plugin: named.unwrap_or(AuthPlugin::MysqlNativePassword),
            has_proof: !proof.is_empty(),
        }
    }

    /// Plays the client's login method to the point where it waits for the verdict.
    pub async fn hear_out(&self, client: &mut Wire<Socket>) -> io::Result<()> {
        let is_sha2 = self.plugin == AuthPlugin::CachingSha2Password;
        let is_native = self.plugin == AuthPlugin::MysqlNativePassword;
        let mut has_proof = self.has_proof;
        // Other methods would ask for keys, and a client that sent no proof may be waiting to be
        // asked for one.
        if self.capabilities.contains(Flags::CLIENT_PLUGIN_AUTH)
            && !((is_native || is_sha2) && has_proof)
        {
            let plugin = if is_sha2 { &self.plugin } else { &AuthPlugin::MysqlNativePassword };
            client.send(&[&[EOF], plugin.as_bytes(), &[0], NONCE].concat()).await?;
            let proof = client.read(LONGEST_LOGIN).await?;
            has_proof = proof.ok_or_else(|| malformed("its login was cut off"))?.len() > 1;
        }
        if is_sha2 && has_proof {
            client.write(&FAST_LOGIN_SUCCEEDED).await?;
        }
        Ok(())
    }
}
