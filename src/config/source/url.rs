//! A database server's URL. The seal and the audit share this one reading of it, so that what is
//! denied is what is audited. No error quotes the URL, whose every part might be a password.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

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
        "the URL has an unknown parameter{}; known are \
         host, socket, port, user, password, dbname, sslmode and sslrootcert",
        .0.as_ref().map_or(String::new(), |name| format!(" {name:?}"))
    )]
    Parameter(Option<String>),
    #[error("sslmode {0:?} is none of disable, prefer, require and verify-full")]
    TlsMode(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Postgres,
    Mysql,
}

impl Engine {
    /// Its key in `dry-test.toml`, which is also its cargo feature.
    pub fn key(self) -> &'static str {
        self.schemes()[0]
    }

    fn schemes(self) -> [&'static str; 2] {
        match self {
            Self::Postgres => ["postgres", "postgresql"],
            Self::Mysql => ["mysql", "mariadb"],
        }
    }

    fn default_port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Mysql => 3306,
        }
    }
}

/// How much to ask of TLS, by libpq's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyFull,
}

/// Not `Debug`, because of the password.
#[derive(Clone)]
#[cfg_attr(not(any(feature = "postgres", feature = "mysql")), allow(dead_code))]
pub(crate) struct ServerUrl {
    engine: Engine,
    /// A name, an address, or the path of a socket (for PostgreSQL, of its folder).
    pub host: String,
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: Option<String>,
    pub tls: TlsMode,
    pub root_certificate: Option<PathBuf>,
}

impl ServerUrl {
    pub fn parse(engine: Engine, text: &str) -> Result<Self, UrlError> {
        let (_, rest) = text
            .split_once("://")
            .filter(|(scheme, _)| engine.schemes().contains(scheme))
            .ok_or(UrlError::Scheme(engine))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains('@') || query.split('&').any(has_stray_at_sign) {
            return Err(UrlError::StrayAtSign);
        }
        let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = match server.rsplit_once(':') {
            Some((host, port)) if !server.ends_with(']') => (host, parse_port(port)?),
            _ => (server, engine.default_port()),
        };
        let mut url = Self {
            engine,
            host: decode(host.trim_matches(['[', ']']))?.unwrap_or_default(),
            port,
            user: decode(user)?,
            password: decode(password)?,
            database: decode(database)?,
            tls: TlsMode::Prefer,
            root_certificate: None,
        };
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            url.set(parameter, query.contains("password="))?;
        }
        if url.host.is_empty() || url.host.contains(',') {
            return Err(UrlError::Host);
        }
        // Naming a root certificate asks for it to be checked.
        if url.root_certificate.is_some() && url.tls != TlsMode::Disable {
            url.tls = TlsMode::VerifyFull;
        }
        Ok(url)
    }

    fn set(&mut self, parameter: &str, follows_password: bool) -> Result<(), UrlError> {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        let value = decode(value)?;
        match name {
            "host" | "socket" => self.host = value.unwrap_or_default(),
            "port" => self.port = parse_port(&value.unwrap_or_default())?,
            "user" => self.user = value,
            "password" => self.password = value,
            "dbname" => self.database = value,
            "sslmode" | "ssl-mode" => self.tls = parse_tls_mode(&value.unwrap_or_default())?,
            "sslrootcert" | "ssl-ca" => self.root_certificate = value.map(PathBuf::from),
            // After a password with a `&` in it, the name is the rest of the password.
            _ => return Err(UrlError::Parameter((!follows_password).then(|| name.to_owned()))),
        }
        Ok(())
    }

    /// Where the audit connects.
    pub fn endpoint(&self) -> Endpoint {
        match self.engine {
            _ if !self.host.starts_with('/') => self.tcp(&self.host),
            Engine::Postgres => self.postgres_socket(&self.host),
            Engine::Mysql => Endpoint::Unix(PathBuf::from(&self.host)),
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
            Engine::Mysql => Vec::new(),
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

    fn tcp(&self, host: &str) -> Endpoint {
        Endpoint::Tcp { host: host.to_owned(), port: self.port }
    }

    fn postgres_socket(&self, folder: &str) -> Endpoint {
        Endpoint::Unix(Path::new(folder).join(format!(".s.PGSQL.{}", self.port)))
    }
}

/// A `?` in a password makes the rest of it look like a parameter.
fn has_stray_at_sign(parameter: &str) -> bool {
    parameter.contains('@')
        && !parameter.starts_with("user=")
        && !parameter.starts_with("password=")
}

fn decode(part: &str) -> Result<Option<String>, UrlError> {
    let text = percent_decode_str(part).decode_utf8().map_err(|_| UrlError::NotUtf8)?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

fn parse_port(text: &str) -> Result<u16, UrlError> {
    text.parse().map_err(|_| UrlError::Port)
}

fn parse_tls_mode(text: &str) -> Result<TlsMode, UrlError> {
    match text.to_ascii_lowercase().as_str() {
        "disable" | "disabled" => Ok(TlsMode::Disable),
        "prefer" | "preferred" => Ok(TlsMode::Prefer),
        "require" | "required" => Ok(TlsMode::Require),
        "verify-full" | "verify_identity" => Ok(TlsMode::VerifyFull),
        _ => Err(UrlError::TlsMode(text.to_owned())),
    }
}
