//! Sends a reply, whole or as a stream of server-sent events.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::{Body, Frame};
use hyper::header::{CONTENT_TYPE, HeaderName};
use hyper::{HeaderMap, StatusCode};
use tokio::sync::{mpsc, oneshot};

use crate::config::stubs::{HttpResponse, Message, Step};
use crate::protocols::connection::Connection;

pub(super) type Reply = hyper::Response<Either<Full<Bytes>, Streamed>>;
/// Dropping it unused drops the connection or, in HTTP/2, resets the stream.
pub(super) type Replier = oneshot::Sender<Reply>;
/// Dropping it ends the body.
pub(super) type Frames = mpsc::UnboundedSender<io::Result<Frame<Bytes>>>;

pub(super) struct Streamed(mpsc::UnboundedReceiver<io::Result<Frame<Bytes>>>);

impl Streamed {
    pub fn new() -> (Frames, Self) {
        let (frames, body) = mpsc::unbounded_channel();
        (frames, Self(body))
    }
}

impl Body for Streamed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context)
    }
}

/// Sends the reply to a plain request.
pub(super) async fn send(connection: &Connection, to: Replier, mut response: HttpResponse) {
    let (tasks, _replying) = (&connection.context.tasks, connection.replying());
    if !response.delay.is_zero() {
        tasks.delay(response.delay).await;
    }
    if response.stream.is_none() && response.trailers.is_empty() {
        return send_whole(to, response);
    }
    let steps = response.steps();
    if response.stream.is_some() {
        response.content_type = Some(HttpResponse::EVENT_STREAM.into());
    }
    let content_type = response.header("content-type").or(response.content_type.as_deref());
    let has_events = content_type.is_some_and(|one| one.starts_with(HttpResponse::EVENT_STREAM));
    // In HTTP/1, only the trailers that were announced are sent.
    let announced = response.trailers.iter().map(|(name, _)| ("trailer".into(), name.clone()));
    response.headers.extend(announced);
    let (frames, body) = Streamed::new();
    send_streamed(to, &response, body);
    for step in steps {
        match step {
            Step::Send(message) if has_events => drop(frames.send(Ok(event(&message)))),
            Step::Send(message) => drop(frames.send(Ok(Frame::data(message.body)))),
            Step::Pause(length) => tasks.delay(length).await,
            Step::Close(_) => break,
        }
    }
    if !response.trailers.is_empty() {
        drop(frames.send(Ok(Frame::trailers(header_map(&response.trailers)))));
    }
}

pub(super) fn send_whole(to: Replier, response: HttpResponse) {
    send_with(to, &response, Either::Left(Full::new(response.body.clone())));
}

/// Sends only the status and headers of `response`.
pub(super) fn send_streamed(to: Replier, response: &HttpResponse, body: Streamed) {
    send_with(to, response, Either::Right(body));
}

fn send_with(to: Replier, response: &HttpResponse, body: Either<Full<Bytes>, Streamed>) {
    let Some(Ok(status)) = response.status.map(StatusCode::from_u16) else { return };
    let mut reply = Reply::new(body);
    (*reply.status_mut(), *reply.headers_mut()) = (status, header_map(&response.headers));
    if let Some(Ok(content_type)) = response.content_type.as_deref().map(str::parse) {
        reply.headers_mut().entry(CONTENT_TYPE).or_insert(content_type);
    }
    drop(to.send(reply));
}

/// The headers were checked when their rule was declared.
pub(super) fn header_map(headers: &[(String, String)]) -> HeaderMap {
    let parsed = headers
        .iter()
        .filter_map(|(name, value)| name.parse::<HeaderName>().ok().zip(value.parse().ok()));
    parsed.collect()
}

fn event(message: &Message) -> Frame<Bytes> {
    let name = message.event.iter().map(|name| format!("event: {name}\n"));
    let data = String::from_utf8_lossy(&message.body).replace("\r\n", "\n");
    let lines = data.split(['\r', '\n']).map(|line| format!("data: {line}\n"));
    Frame::data((name.chain(lines).collect::<String>() + "\n").into())
}
