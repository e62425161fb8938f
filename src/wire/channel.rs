//! Typed messages over a byte stream.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Each request begins with this, since the other messages differ from one version to the next.
const VERSION: &str = concat!("dry-test ", env!("CARGO_PKG_VERSION"));

/// An error as another process worded it. Every reply is a `Result` with this as its error, and
/// that never changes, so that any two versions can tell each other that they differ.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Trouble(String);

impl Trouble {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

pub(crate) trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

/// Each message is its length in four bytes, then its postcard encoding.
pub(crate) struct Channel<S = Box<dyn Stream>>(pub S);

/// What a channel carries for this message.
pub(crate) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    // Not `to_extend`, which copies a body byte by byte in a debug build.
    let mut frame = postcard::to_stdvec(&([0_u8; 4], message)).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

impl<S: Write> Channel<S> {
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&frame(message)?)
    }

    pub fn send_request(&mut self, request: &impl Serialize) -> io::Result<()> {
        self.send(&(VERSION, request))
    }
}

impl<S: Read> Channel<S> {
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        postcard::from_bytes(&self.receive_frame()?).map_err(io::Error::other)
    }

    fn receive_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_le_bytes(length) as usize];
        self.0.read_exact(&mut frame).map(|()| frame)
    }
}

impl<S: Read + Write> Channel<S> {
    /// A request of another version is not decoded. Its sender is told why, and this fails.
    pub fn receive_request<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let frame = self.receive_frame()?;
        let other = match postcard::take_from_bytes::<&str>(&frame) {
            Ok((VERSION, request)) => {
                return postcard::from_bytes(request).map_err(io::Error::other);
            }
            Ok((other, _)) if other.starts_with("dry-test ") => other,
            _ => "an older dry-test",
        };
        let trouble = Trouble(format!(
            "this process was built with {other}, but its supervisor with {VERSION}; \
             use one version for both, and run again"
        ));
        self.send(&Err::<(), _>(&trouble))?;
        Err(io::Error::other(trouble))
    }
}

#[cfg(all(test, unix))]
#[test]
fn a_request_of_another_version_is_refused_in_words() -> io::Result<()> {
    let (client, server) = std::os::unix::net::UnixStream::pair()?;
    let (mut client, mut server) = (Channel(client), Channel(server));
    client.send_request(&7u8)?;
    assert_eq!(server.receive_request::<u8>()?, 7);
    client.send(&("dry-test 99.0.0", 7u8))?;
    assert!(server.receive_request::<u8>().is_err());
    let Trouble(told) = client.receive::<Result<u64, Trouble>>()?.unwrap_err();
    assert!(told.contains("dry-test 99.0.0") && told.contains(VERSION), "{told}");
    Ok(())
}
