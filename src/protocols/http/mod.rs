//! The HTTP sink: HTTP/1, HTTP/2, and enough of a proxy to be named in `HTTPS_PROXY`.

mod api;
mod body;
mod exchange;
mod fetched;
mod grpc;
mod http2;
mod origins;
mod reply;
mod request;
mod websocket;

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

use self::exchange::with_status;
use self::reply::{Replier, Reply};
use self::request::Received;
use super::connection::Connection;
use super::context::Context;
use super::endpoint::Endpoint;
use super::fetch::Fetcher;
use super::protocol::Protocol;
use super::rules::Rulebook;
use super::socket::Socket;
use super::tasks::Task;
use crate::config::stubs::{HttpReply, Stubs};
use crate::model::Unmet;

pub(super) struct HttpSink {
    pub rules: Rulebook<HttpReply>,
    pub fetcher: OnceLock<Arc<Fetcher>>,
}

impl HttpSink {
    pub const NAME: &str = "the HTTP sink";

    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { rules: Rulebook::new(context), fetcher: OnceLock::new() })
    }
}

impl Protocol for HttpSink {
    /// A method comes first, also in the preface of HTTP/2.
    fn takes_opening(&self, bytes: &[u8]) -> bool {
        bytes.trim_ascii_start().first().is_none_or(u8::is_ascii_alphabetic)
    }

    fn alpn(&self) -> &[&'static str] {
        &["h2", "http/1.1", "http/1.0"]
    }

    fn serve(self: Arc<Self>, socket: Socket, connection: Arc<Connection>) -> Task {
        Box::pin(serve(self, socket, connection))
    }

    fn claims_local_port(&self, port: u16) -> bool {
        self.names_port(port, origins::may_be_local)
    }

    fn is_pooled_at(&self, port: u16) -> bool {
        matches!(port, 80 | 443)
    }

    /// A bare path matches any host, but explains a silent connection only at the usual ports.
    fn expects(&self, endpoint: &Endpoint) -> bool {
        let is_usual = self.is_pooled_at(endpoint.port);
        self.permits(|origin| origin.map_or(is_usual, |origin| origins::covers(origin, endpoint)))
    }

    fn load(&self, stubs: &Stubs) {
        self.rules.load(&stubs.http);
    }

    fn finish(&self) -> Vec<Unmet> {
        self.rules.close()
    }
}

async fn serve(sink: Arc<HttpSink>, mut socket: Socket, connection: Arc<Connection>) {
    while socket.ahead().len() < http2::PREFACE.len()
        && http2::PREFACE.starts_with(socket.ahead())
        && socket.fill().await
    {}
    let opening = Bytes::copy_from_slice(socket.ahead());
    let outcome = if opening.starts_with(http2::PREFACE) {
        http2::serve(sink, socket, &connection).await
    } else {
        let served = connection.clone();
        let service = service_fn(move |request| {
            served.begin_message();
            handle(sink.clone(), served.clone(), request)
        });
        let mut builder = http1::Builder::new();
        builder.half_close(true).auto_date_header(false);
        builder.serve_connection(TokioIo::new(socket), service).with_upgrades().await
    };
    match outcome {
        // The sink's own refusal, or a rule that drops the connection.
        Err(error) if error.is_user() => connection.understood(),
        Err(error) => {
            connection.trace(&opening);
            connection.report(&format!("malformed or truncated HTTP: {error}"));
        }
        Ok(()) => connection.understood(),
    }
}

/// Answers in a task of its own, because hyper drops this future when the client cancels, and the
/// request must be recorded all the same.
fn handle(
    sink: Arc<HttpSink>,
    connection: Arc<Connection>,
    request: hyper::Request<Incoming>,
) -> impl Future<Output = io::Result<Reply>> {
    let (tasks, (to, reply)) = (connection.context.tasks.clone(), oneshot::channel());
    let answering = async move { answer(&sink, &connection, request, to).await };
    let spawned = tasks.spawn(Box::pin(answering));
    async move {
        spawned?;
        reply.await.map_err(|_| io::ErrorKind::ConnectionAborted.into())
    }
}

/// Records a request, and replies to it.
async fn answer(
    sink: &HttpSink,
    connection: &Arc<Connection>,
    mut request: hyper::Request<Incoming>,
    to: Replier,
) {
    if request.method() == Method::CONNECT {
        return reply::send_whole(to, with_status(tunnel(connection, request)));
    }
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, body) = request.into_parts();
    let head = Received::new(&head, connection);
    if head.request.is_grpc() {
        return grpc::serve(sink, connection, head, body, to).await;
    }
    let mut bytes = Bytes::new();
    let read = body::read(&head.request, body, &mut bytes).await;
    let received = head.with_body(bytes);
    if let Err(problem) = read {
        exchange::refuse(connection, &received, problem);
        return reply::send_whole(to, with_status(problem.status()));
    }
    let decision = sink.decide(connection, received).await;
    if head.request.is_websocket() {
        websocket::serve(sink, connection, head, decision, to, upgrade).await;
    } else {
        reply::send(connection, to, decision.response).await;
    }
}

/// Serves what comes through a `CONNECT` as if the client had dialled its target.
fn tunnel(outer: &Arc<Connection>, request: hyper::Request<Incoming>) -> StatusCode {
    let target = request.uri().host().zip(request.uri().port_u16());
    let Some((host, port)) = target.filter(|_| !outer.is_tunnel) else {
        outer.report(&format!("CONNECT {} has no port, or is inside a tunnel", request.uri()));
        return StatusCode::BAD_REQUEST;
    };
    let inner =
        Connection::new(outer.router.clone(), Endpoint::named(host, port), outer.by.clone(), true);
    request.headers().values().for_each(|value| inner.trace(value.as_bytes()));
    outer.served();
    let outer = outer.clone();
    let _ = inner.context.tasks.clone().spawn(Box::pin(async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
        outer.hand_over();
        inner.spawn(|| Ok(Box::new(TokioIo::new(upgraded))));
    }));
    StatusCode::OK
}
