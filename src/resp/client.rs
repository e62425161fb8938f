//! A blocking client that pipelines: commands wait in a buffer until a reply is asked for.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};

use super::{Error, Reply, Words, encode, number};
use crate::config::{Endpoint, ServerUrl, TlsMode};

/// How long a server may be silent before it counts as gone.
const SILENCE_LIMIT: Option<Duration> = Some(Duration::from_secs(60));

/// The command that logs in as the URL says, if it says anything.
pub(crate) fn login(url: &ServerUrl) -> Option<Words> {
    url.user.as_ref().or(url.password.as_ref())?;
    let password = url.password.as_deref().unwrap_or_default();
    Some(["AUTH"].into_iter().chain(url.user.as_deref()).chain([password]).map(Vec::from).collect())
}

pub(crate) fn named_database(url: &ServerUrl) -> Option<u32> {
    url.database.as_ref()?.parse().ok()
}

trait Stream: Read + Write + Send + Sync {}
impl<T: Read + Write + Send + Sync> Stream for T {}

pub(crate) struct Client {
    stream: BufReader<Box<dyn Stream>>,
    unsent: Vec<u8>,
}

impl Client {
    /// Logs in. The database is 0, whatever the URL says.
    pub fn connect(url: &ServerUrl) -> Result<Self, Error> {
        let stream = BufReader::with_capacity(64 << 10, dial(url)?);
        let mut client = Self { stream, unsent: Vec::new() };
        if let Some(login) = login(url) {
            client.call(&login).map_err(|error| match error {
                Error::Refused(message) => Error::LoginRefused(message),
                other => other,
            })?;
        }
        Ok(client)
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) {
        encode(words, &mut self.unsent);
    }

    /// Lets the server begin with the commands that wait.
    pub fn flush(&mut self) -> Result<(), Error> {
        if !self.unsent.is_empty() {
            self.stream.get_mut().write_all(&self.unsent)?;
            self.stream.get_mut().flush()?;
            self.unsent.clear();
        }
        Ok(())
    }

    fn flushed(&mut self) -> Result<&mut BufReader<Box<dyn Stream>>, Error> {
        self.flush().map(|()| &mut self.stream)
    }

    /// The next reply, which may be the server's error.
    pub fn receive(&mut self) -> Result<Reply, Error> {
        Reply::read(self.flushed()?)
    }

    /// The length of the next reply, whose items are then received one by one.
    pub fn receive_list_length(&mut self) -> Result<u64, Error> {
        Reply::read_list_length(self.flushed()?)
    }

    /// Drops the next reply, however large, and gives its message if it is an error.
    pub fn skip(&mut self) -> Result<Option<String>, Error> {
        Reply::skip(self.flushed()?)
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Reply, Error> {
        self.send(words);
        self.receive()?.checked()
    }

    /// The database that `url` names, or else all that hold keys.
    pub fn databases(&mut self, url: &ServerUrl) -> Result<Vec<u32>, Error> {
        let all = self.info()?.databases();
        Ok(named_database(url).map_or(all, |number| vec![number]))
    }

    /// `INFO`, of a server that can be worked with.
    pub fn info(&mut self) -> Result<Info, Error> {
        let info = Info::new(self.call(&["INFO"])?)?;
        let version = info.get("redis_version").unwrap_or("unknown");
        let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        // Valkey has the second name.
        let mode = info.get("redis_mode").or(info.get("server_mode"));
        if major < Some(7) {
            Err(Error::TooOld(version.to_owned()))
        } else if mode.is_some_and(|mode| mode != "standalone") {
            Err(Error::NotStandalone)
        } else {
            Ok(info)
        }
    }
}

fn dial(url: &ServerUrl) -> io::Result<Box<dyn Stream>> {
    let (host, port) = match url.endpoint() {
        Endpoint::Tcp { host, port } => (host, port),
        #[cfg(unix)]
        Endpoint::Unix(path) => {
            let stream = std::os::unix::net::UnixStream::connect(path)?;
            stream.set_read_timeout(SILENCE_LIMIT)?;
            stream.set_write_timeout(SILENCE_LIMIT)?;
            return Ok(Box::new(stream));
        }
        #[cfg(not(unix))]
        Endpoint::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
    };
    let mut stream = Err(io::ErrorKind::NotFound.into());
    for address in (host.as_str(), port).to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, url.connect_timeout));
    }
    let stream = stream?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(SILENCE_LIMIT)?;
    stream.set_write_timeout(SILENCE_LIMIT)?;
    if url.tls == TlsMode::Disable {
        return Ok(Box::new(stream));
    }
    let name = host.try_into().map_err(io::Error::other)?;
    let tls = ClientConnection::new(Arc::new(url.tls_config()?), name).map_err(io::Error::other)?;
    Ok(Box::new(StreamOwned::new(tls, stream)))
}

/// The lines of an `INFO` reply.
pub(crate) struct Info(String);

impl Info {
    pub fn new(reply: Reply) -> Result<Self, Error> {
        Ok(Self(String::from_utf8_lossy(&reply.into_bytes()?).into_owned()))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.entries().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// The numbers of the databases that hold keys.
    pub fn databases(&self) -> Vec<u32> {
        self.entries().filter_map(|(name, _)| name.strip_prefix("db")?.parse().ok()).collect()
    }

    /// The server's clock, in milliseconds since 1970.
    pub fn time(&self) -> Result<i64, Error> {
        let time = self.get("server_time_usec").and_then(|time| number::<i64>(time.as_bytes()));
        Ok(time.ok_or(Error::Malformed)? / 1000)
    }
}
