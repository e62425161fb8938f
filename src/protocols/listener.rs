//! A sink's own loopback address, for clients that are told where to go.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use super::connection::{Connection, Router};
use super::endpoint::Endpoint;
use crate::lock;
use crate::model::Actor;

/// The address of the sink that reports call `name`. It is bound on first use.
pub(super) fn address(router: Arc<dyn Router>, name: &str) -> io::Result<SocketAddr> {
    let context = router.context().clone();
    let mut listening = lock(&context.listening);
    if let Some(&(_, address)) = listening.iter().find(|(other, _)| **other == *name) {
        return Ok(address);
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    context.tasks.spawn(Box::pin(async move {
        if let Err(error) = listen(&router, listener, address).await {
            let problem = format!("the sink stopped listening: {error}");
            router.context().record_fault(address.to_string(), problem);
        }
    }))?;
    listening.push((name.into(), address));
    Ok(address)
}

async fn listen(router: &Arc<dyn Router>, listener: TcpListener, at: SocketAddr) -> io::Result<()> {
    let dialled = Endpoint::numeric(at.ip(), at.port());
    let serve = |stream| {
        Connection::new(router.clone(), dialled.clone(), Actor::default(), false).accept(stream);
    };
    let listener = tokio::net::TcpListener::from_std(listener)?;
    while let Some(accepted) = router.context().tasks.until_closing(listener.accept()).await {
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
