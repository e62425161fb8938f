//! Loopback servers that stand in for production's, and count who calls.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub struct Server {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Server {
    pub fn web() -> io::Result<Self> {
        Self::start(TcpListener::bind("127.0.0.1:0")?, http)
    }

    /// Mail is known by its port, so it is the loopback address that varies.
    pub fn mail() -> io::Result<Self> {
        let on_port = |port| (1..255).map(move |host| SocketAddr::from(([127, 0, 25, host], port)));
        let addresses: Vec<_> = on_port(2525).chain(on_port(1025)).collect();
        Self::start(TcpListener::bind(&addresses[..])?, smtp)
    }

    fn start(listener: TcpListener, talk: fn(&TcpStream) -> io::Result<()>) -> io::Result<Self> {
        let server = Self { address: listener.local_addr()?, connections: Arc::default() };
        let connections = Arc::clone(&server.connections);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                // A client that hangs up has been counted all the same.
                let _ = talk(&client);
            }
        });
        Ok(server)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

/// Answers one request with 200.
fn http(mut client: &TcpStream) -> io::Result<()> {
    client.read_exact(&mut [0])?;
    client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}")?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Accepts any mail.
fn smtp(mut client: &TcpStream) -> io::Result<()> {
    client.write_all(b"220 ready\r\n")?;
    let mut in_message = false;
    for line in BufReader::new(client).lines() {
        match (in_message, line?.as_str()) {
            (false, "DATA") => {
                in_message = true;
                client.write_all(b"354 go on\r\n")?;
            }
            (false, _) | (true, ".") => {
                in_message = false;
                client.write_all(b"250 ok\r\n")?;
            }
            (true, _) => {}
        }
    }
    Ok(())
}
