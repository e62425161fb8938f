//! A TCP server that stands for production.

use std::io::Read;
use std::net::{SocketAddr, TcpListener};

pub struct Decoy(TcpListener);

impl Decoy {
    pub fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn on_free_port() -> Self {
        Self::at("127.0.0.1:0")
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    /// What the next client sent, if one came. That client must have closed its connection.
    pub fn heard(&self) -> Option<String> {
        let (mut stream, mut text) = (self.0.accept().ok()?.0, String::new());
        stream.read_to_string(&mut text).unwrap();
        Some(text)
    }
}
