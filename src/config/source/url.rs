//! A database server's URL. The seal, the audit and `query` share this one reading of it, so that
//! what is denied is what is audited. No error quotes the URL, whose every part might be a password.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::engine::Engine;

/// Parameters that tune an application's driver or pool. None changes which server answers or what
/// it holds: all schemas are read anyway, and the reader chooses its own encoding and time zone.
const IGNORED: &str = "allowpublickeyretrieval application_name applicationname autocommit \
    binary_prefix characterencoding charset client_encoding collation conn_max_age \
    connection_limit currentschema decode_responses fallback_application_name gssencmode \
    health_check_interval interpolateparams keepalives keepalives_count keepalives_idle \
    keepalives_interval loc max_connections multistatements parsetime pgbouncer pool \
    pool_max_conns pool_timeout preparethreshold protocol read_timeout readtimeout reconnect \
    retry_on_timeout schema search_path servertimezone socket_connect_timeout socket_keepalive \
    socket_timeout sslnegotiation statement_cache_capacity statement_cache_size \
    target_session_attrs tcp_user_timeout timeout timezone useunicode write_timeout writetimeout";

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Endpoint {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UrlError {
    #[error("the URL must start with {}://", .0.key())]
    Scheme(Engine),
    #[error("the URL has a stray `@`: percent-encode `/`, `?` and `@`")]
    StrayAtSign,
    #[error("the URL must name one host or socket")]
    Host,
    #[error("the URL's port is no number up to 65535")]
    Port,
    #[error("the URL is not UTF-8")]
    NotUtf8,
    #[error(
        "the URL has an unknown parameter{}; it might change what is read, so leave it out",
        .0.as_ref().map_or(String::new(), |name| format!(" {name:?}"))
    )]
    Parameter(Option<String>),
    #[error("sslmode {0:?} is none of disable, allow, prefer, require, verify-ca and verify-full")]
    TlsMode(String),
    #[error("the URL's {0} is no whole number")]
    Number(&'static str),
    #[error("the URL must give both `sslcert` and `sslkey`, or neither")]
    HalfAnIdentity,
}

/// How much to ask of TLS, by libpq's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TlsMode {
    Disable,
    /// Without TLS if the server has none, or refuses the login over it.
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Not `Debug`, because of the password.
#[derive(Clone)]
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) struct ServerUrl {
    pub engine: Engine,
    /// A name, an address, or the path of a socket (for PostgreSQL, of its folder).
    pub host: String,
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<String>,
    /// For Redis, a number.
    pub database: Option<String>,
    /// `Disable` on a Unix socket.
    pub tls: TlsMode,
    /// `None` stands for the system's.
    pub root_certificate: Option<PathBuf>,
    /// The files of the client's certificate and of its key.
    pub identity: Option<[PathBuf; 2]>,
    pub connect_timeout: Duration,
    /// PostgreSQL's start-up parameter of that name, by which some hosts choose the server.
    pub options: Option<String>,
    /// PostgreSQL's `channel_binding=require`.
    pub requires_channel_binding: bool,
}

/// What a URL says, by libpq's name for each part.
#[derive(Default)]
struct Parts(HashMap<&'static str, String>);

impl Parts {
    fn read(engine: Engine, text: &str) -> Result<Self, UrlError> {
        let text = text.trim();
        let text = text.strip_prefix("jdbc:").unwrap_or(text);
        let (scheme, rest) = text.split_once("://").ok_or(UrlError::Scheme(engine))?;
        let (scheme, driver) = scheme.split_once('+').unwrap_or((scheme, ""));
        // These "drivers" lead to a server that the rest of the URL does not name.
        if !engine.schemes().contains(&scheme) || ["sentinel", "cluster", "srv"].contains(&driver) {
            return Err(UrlError::Scheme(engine));
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if path.contains('@') || query.split('&').any(has_stray_at_sign) {
            return Err(UrlError::StrayAtSign);
        }
        let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = match server.rsplit_once(':') {
            Some(both) if !server.ends_with(']') => both,
            _ => (server, ""),
        };
        let mut parts = Self::default();
        parts.set("user", user)?;
        parts.set("password", password)?;
        parts.set("port", port)?;
        if engine == Engine::Redis && (scheme == "unix" || ["unix", "socket"].contains(&driver)) {
            parts.set("host", path)?;
        } else {
            parts.set("host", host.trim_matches(['[', ']']))?;
            parts.set("dbname", path.strip_prefix('/').unwrap_or(path))?;
        }
        if engine == Engine::Redis {
            let has_tls = ["rediss", "valkeys"].contains(&scheme);
            parts.set("sslmode", if has_tls { "verify-full" } else { "disable" })?;
        }
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            if !parts.set_parameter(engine, name, value)? {
                // After a password with a `&` in it, the name is the rest of the password.
                return Err(UrlError::Parameter((!query.contains("pass")).then(|| name.into())));
            }
        }
        Ok(parts)
    }

    /// False if the parameter is unknown.
    fn set_parameter(&mut self, engine: Engine, name: &str, value: &str) -> Result<bool, UrlError> {
        let name = name.to_ascii_lowercase().replace('-', "_");
        let (part, value) = match (name.as_str(), value.to_ascii_lowercase().as_str()) {
            ("host" | "socket" | "unix_socket", _) => ("host", value),
            ("port", _) => ("port", value),
            ("user" | "username", _) => ("user", value),
            ("password" | "pass", _) => ("password", value),
            ("dbname" | "database" | "db", _) => ("dbname", value),
            ("sslmode" | "ssl_mode", _) => ("sslmode", value),
            ("ssl" | "tls" | "usessl", "false" | "0") => ("ssl", "disable"),
            ("ssl" | "tls" | "usessl", "true" | "1") | ("sslaccept", "strict") => {
                ("ssl", "verify-full")
            }
            ("tls", "skip-verify") | ("sslaccept", "accept_invalid_certs") => ("ssl", "require"),
            ("ssl_cert_reqs", "none" | "cert_none") => ("sslmode", "require"),
            ("ssl_cert_reqs", "required" | "cert_required") => ("sslmode", "verify-full"),
            ("sslrootcert" | "ssl_ca" | "ssl_ca_certs", _) => ("sslrootcert", value),
            ("sslcert" | "ssl_cert" | "ssl_certfile", _) => ("sslcert", value),
            ("sslkey" | "ssl_key" | "ssl_keyfile", _) => ("sslkey", value),
            ("connect_timeout", _) => ("connect_timeout", value),
            ("options", _) if engine == Engine::Postgres => ("options", value),
            ("channel_binding", "disable" | "prefer" | "require") => ("channel_binding", value),
            (name, _) => return Ok(IGNORED.split(' ').any(|ignored| ignored == name)),
        };
        self.set(part, value).map(|()| true)
    }

    fn set(&mut self, part: &'static str, encoded: &str) -> Result<(), UrlError> {
        let text = percent_decode_str(encoded).decode_utf8().map_err(|_| UrlError::NotUtf8)?;
        self.0.extend((!text.is_empty()).then(|| (part, text.into_owned())));
        Ok(())
    }

    fn take(&mut self, part: &str) -> Option<String> {
        self.0.remove(part)
    }

    fn take_tls(&mut self) -> Result<(TlsMode, Option<PathBuf>), UrlError> {
        let named = self.take("sslmode").or(self.take("ssl"));
        let named = named.map(|mode| parse_tls_mode(&mode)).transpose()?;
        let root = self.take("sslrootcert");
        let mode = match (named, root.as_deref()) {
            (Some(TlsMode::Disable), _) => TlsMode::Disable,
            (mode, None) => mode.unwrap_or(TlsMode::Prefer),
            // Naming a root asks for it to be checked. Anybody can get a certificate from the
            // system's roots, so there only the name proves anything.
            (None, Some(_)) | (_, Some("system")) => TlsMode::VerifyFull,
            (Some(mode), Some(_)) => mode.max(TlsMode::VerifyCa),
        };
        Ok((mode, root.filter(|root| root != "system").map(PathBuf::from)))
    }
}

#[cfg_attr(not(feature = "cli"), allow(dead_code))]
impl ServerUrl {
    pub fn parse(engine: Engine, text: &str) -> Result<Self, UrlError> {
        Self::parse_with(engine, text, &|_| None)
    }

    /// Takes what the URL leaves out from variables such as `PGPASSWORD`.
    pub fn parse_with(
        engine: Engine,
        text: &str,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, UrlError> {
        let mut parts = Parts::read(engine, text)?;
        for (variable, part) in engine.variables() {
            if let Some(value) = env(variable).filter(|value| !value.is_empty()) {
                parts.0.entry(part).or_insert(value);
            }
        }
        let port = parts.take("port").map_or(Ok(engine.default_port()), |port| port.parse());
        let port = port.map_err(|_| UrlError::Port)?;
        let host = parts.take("host").or_else(|| default_host(engine, port));
        let host = host.filter(|host| !host.contains(',')).ok_or(UrlError::Host)?;
        let database = parts.take("dbname");
        if engine == Engine::Redis && database.as_ref().is_some_and(|n| n.parse::<u32>().is_err()) {
            return Err(UrlError::Number("database"));
        }
        let seconds = match parts.take("connect_timeout").map(|seconds| seconds.parse::<u32>()) {
            // To libpq 0 means for ever, but a run must end.
            None | Some(Ok(0)) => 10,
            Some(seconds) => seconds.map_err(|_| UrlError::Number("connect_timeout"))?,
        };
        let identity = match (parts.take("sslcert"), parts.take("sslkey")) {
            (Some(certificate), Some(key)) => Some([certificate.into(), key.into()]),
            (None, None) => None,
            _ => return Err(UrlError::HalfAnIdentity),
        };
        let (tls, root_certificate) = parts.take_tls()?;
        Ok(Self {
            engine,
            tls: if host.starts_with('/') { TlsMode::Disable } else { tls },
            host,
            port,
            user: parts.take("user"),
            password: parts.take("password"),
            database,
            root_certificate,
            identity,
            connect_timeout: Duration::from_secs(seconds.into()),
            options: parts.take("options"),
            requires_channel_binding: parts.take("channel_binding").as_deref() == Some("require"),
        })
    }

    /// Where the audit connects.
    pub fn endpoint(&self) -> Endpoint {
        match self.engine {
            _ if !self.host.starts_with('/') => self.tcp(&self.host),
            Engine::Postgres => self.postgres_socket(&self.host),
            Engine::Mysql | Engine::Redis => Endpoint::Unix(PathBuf::from(&self.host)),
        }
    }

    /// That, and for a server on this machine the other doors that it has by convention.
    pub fn every_endpoint(&self) -> Vec<Endpoint> {
        let named = self.endpoint();
        let mut usual = match self.engine {
            Engine::Postgres => {
                ["/run/postgresql", "/tmp"].map(|dir| self.postgres_socket(dir)).into()
            }
            Engine::Mysql if self.port == Engine::Mysql.default_port() => {
                ["/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock"]
                    .map(|path| Endpoint::Unix(path.into()))
                    .into()
            }
            Engine::Redis if self.port == Engine::Redis.default_port() => {
                ["/run/redis/redis-server.sock", "/run/redis/redis.sock", "/run/valkey/valkey.sock"]
                    .map(|path| Endpoint::Unix(path.into()))
                    .into()
            }
            Engine::Mysql | Engine::Redis => Vec::new(),
        };
        usual.push(self.tcp("localhost"));
        let is_loopback = self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        // On most systems this is another name for one of the usual folders.
        let is_alias = self.host.starts_with("/var/run/");
        if !is_loopback && !is_alias && !usual.contains(&named) {
            usual.clear();
        }
        usual.retain(|endpoint| *endpoint != named);
        usual.insert(0, named);
        usual
    }

    /// A login without TLS to a private server. `host` is as in the field of that name.
    pub fn of_socket(engine: Engine, host: &Path, user: &str) -> Self {
        Self {
            engine,
            host: host.to_string_lossy().into_owned(),
            port: engine.default_port(),
            user: Some(user.to_owned()),
            password: None,
            database: None,
            tls: TlsMode::Disable,
            root_certificate: None,
            identity: None,
            connect_timeout: Duration::from_secs(60),
            options: None,
            requires_channel_binding: false,
        }
    }

    /// Whether both lead to one server, by any of its names.
    pub fn shares_server(&self, other: &Self) -> bool {
        let addresses = |url: &Self| -> Vec<_> {
            let found = (url.host.as_str(), url.port).to_socket_addrs();
            found.into_iter().flatten().collect()
        };
        let (theirs, their_addresses) = (other.every_endpoint(), addresses(other));
        self.every_endpoint().iter().any(|endpoint| theirs.contains(endpoint))
            || addresses(self).iter().any(|address| their_addresses.contains(address))
    }

    fn tcp(&self, host: &str) -> Endpoint {
        Endpoint::Tcp { host: host.to_owned(), port: self.port }
    }

    fn postgres_socket(&self, folder: &str) -> Endpoint {
        Endpoint::Unix(Path::new(folder).join(format!(".s.PGSQL.{}", self.port)))
    }
}

/// Where the engine's own client goes when no host is named.
fn default_host(engine: Engine, port: u16) -> Option<String> {
    match engine {
        // Distributions build libpq with the first folder, and its makers with the second.
        Engine::Postgres => {
            let listens = |folder| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
            let is_in_tmp = !listens("/run/postgresql") && listens("/tmp");
            Some(if is_in_tmp { "/tmp" } else { "/run/postgresql" }.to_owned())
        }
        Engine::Mysql | Engine::Redis => None,
    }
}

/// A `?` in a password makes the rest of it look like a parameter.
fn has_stray_at_sign(parameter: &str) -> bool {
    let may_hold_one = ["user=", "username=", "password=", "pass=", "application_name="];
    parameter.contains('@') && !may_hold_one.iter().any(|name| parameter.starts_with(name))
}

fn parse_tls_mode(text: &str) -> Result<TlsMode, UrlError> {
    match text.to_ascii_lowercase().replace('_', "-").as_str() {
        "disable" | "disabled" => Ok(TlsMode::Disable),
        // `allow` tries the same two ways, in the other order.
        "allow" | "prefer" | "preferred" => Ok(TlsMode::Prefer),
        "require" | "required" | "no-verify" => Ok(TlsMode::Require),
        "verify-ca" => Ok(TlsMode::VerifyCa),
        "verify-full" | "verify-identity" => Ok(TlsMode::VerifyFull),
        _ => Err(UrlError::TlsMode(text.to_owned())),
    }
}
