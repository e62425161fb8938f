//! A sink's own loopback address, for clients that are told where to go.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::{Sinks, lock};
use crate::model::{Action, Actor};

#[derive(Default)]
pub(super) struct Listener {
    address: OnceLock<SocketAddr>,
    binding: Mutex<()>,
}

impl Listener {
    pub fn port(&self) -> Option<u16> {
        self.address.get().map(SocketAddr::port)
    }

    /// Binds on first use.
    pub fn address(&self, sinks: &Sinks) -> io::Result<SocketAddr> {
        let _binding = lock(&self.binding);
        if let Some(&address) = self.address.get() {
            return Ok(address);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, listening) = (listener.local_addr()?, sinks.clone());
        sinks.tasks.spawn(Box::pin(async move {
            if let Err(error) = listen(&listening, listener, address).await {
                let problem = format!("the sink stopped listening: {error}");
                let action = Action::Connection { destination: address.to_string(), problem };
                listening.record(action, Actor::default(), false, Vec::new());
            }
        }))?;
        Ok(*self.address.get_or_init(|| address))
    }
}

async fn listen(sinks: &Sinks, listener: TcpListener, address: SocketAddr) -> io::Result<()> {
    let serve = |stream: TcpStream| sinks.serve_tcp(stream, address, Actor::default());
    let listener = tokio::net::TcpListener::from_std(listener)?;
    while let Some(accepted) = sinks.tasks.until_closing(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => serve(stream.into_std()?),
            // Descriptors have run out. The connection waits in the backlog.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
    // The runtime may not have noticed the last clients yet, but the kernel has.
    let listener = listener.into_std()?;
    loop {
        match listener.accept() {
            Ok((stream, _)) => serve(stream),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}
