//! The HTTP sink: HTTP/1, HTTP/2, and enough of a proxy to be named in `HTTPS_PROXY`.

mod body;
mod http2;
mod origins;
mod request;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

use self::request::Received;
use super::connection::Connection;
use super::context::Context;
use super::endpoint::Endpoint;
use super::protocol::Protocol;
use super::rules::{Rulebook, Subject};
use super::socket::Socket;
use super::tasks::Task;
use crate::config::stubs::{HttpReply, HttpResponse, Stubs};
use crate::model::{Action, Unmet};
use crate::wire::sinks::{Answer, Arrival};

type Reply = hyper::Response<Full<Bytes>>;

pub(super) struct HttpSink {
    pub rules: Rulebook<HttpReply>,
}

impl HttpSink {
    pub const NAME: &str = "the HTTP sink";

    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { rules: Rulebook::new(context) })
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
    let (tasks, (sender, reply)) = (connection.context.tasks.clone(), oneshot::channel());
    let answering = async move { drop(sender.send(answer(&sink, &connection, request).await)) };
    let spawned = tasks.spawn(Box::pin(answering));
    async move {
        spawned?;
        reply.await.ok().flatten().ok_or_else(|| io::ErrorKind::ConnectionAborted.into())
    }
}

/// Records a request. With no reply, the connection is dropped.
async fn answer(
    sink: &HttpSink,
    connection: &Arc<Connection>,
    request: hyper::Request<Incoming>,
) -> Option<Reply> {
    if request.method() == Method::CONNECT {
        return Some(empty_reply(tunnel(connection, request)));
    }
    let context = &connection.context;
    let (head, body) = request.into_parts();
    let mut received = Received::new(&head, connection);
    let problem = body::read(&head.headers, body, &mut received.request.body).await.err();
    connection.understood();
    let _replying = connection.replying();
    let credentials = received.learn_secrets(&context.redactor);
    let (method, url) = (received.request.method.clone(), context.clip(received.stable_url()));
    if let Some(problem) = problem {
        received.parts().for_each(|part| connection.trace(part));
        connection.report(&format!("{method} {url}: {problem}"));
        connection.served();
        return Some(empty_reply(problem.status()));
    }

    let ruling = sink.rules.judge(&received).await;
    let decoys = [connection.decoys(), context.decoys.found_in_any(received.parts())].concat();
    let is_read = crate::config::stubs::is_reading_method(&method);
    let action = Action::Request {
        method,
        url,
        operation: None,
        is_read,
        credentials,
        nearest: ruling.nearest,
    };
    let body = &received.request.body;
    context.record_with(action, connection.by.clone(), ruling.rule.is_some(), decoys, body);
    let asked = matches!(ruling.reply, Some(HttpReply::Computed(_))).then(|| received.arrival());
    sink.rules.history.add(Arrival::Request(received.request), ruling.rule);
    connection.served();

    let response = match ruling.reply {
        Some(HttpReply::Fixed(response)) => response,
        Some(HttpReply::Computed(closure)) => match context.closures.ask(closure, asked?).await {
            Some(Answer::Response(response)) => response,
            _ => return Some(empty_reply(StatusCode::INTERNAL_SERVER_ERROR)),
        },
        // Most code goes on after this, and so shows the rest of its effects.
        None => HttpResponse::with_status(200).ok()?.with_json(&serde_json::json!({})),
    };
    if !response.delay.is_zero() {
        context.tasks.delay(response.delay).await;
    }
    encode(response, head.method == Method::HEAD)
}

fn empty_reply(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

fn encode(response: HttpResponse, is_head: bool) -> Option<Reply> {
    let mut reply = hyper::Response::builder().status(response.status?);
    if let Some(content_type) = response.content_type
        && response.headers.iter().all(|(name, _)| name != CONTENT_TYPE.as_str())
    {
        reply = reply.header(CONTENT_TYPE, content_type);
    }
    for (name, value) in response.headers {
        // Headers copied from a real reply would contradict the body that is sent.
        let is_framing = name == TRANSFER_ENCODING.as_str() || name == CONTENT_LENGTH.as_str();
        if !is_framing || (is_head && response.body.is_empty()) {
            reply = reply.header(name, value);
        }
    }
    reply.body(Full::new(response.body)).ok()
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
