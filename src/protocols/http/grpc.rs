//! gRPC. Each message of a call is judged as a request of its own, as soon as it has arrived.
//!
//! Only the schema says which side of a method is a stream, and a client may wait for a reply before
//! it ends its own side. So the sink cannot wait for the whole call.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use super::body::{BadBody, decompress};
use super::exchange::Coverage;
use super::reply::{Frames, Replier, Streamed, header_map, send_streamed, send_whole};
use super::request::Received;
use super::{HttpSink, exchange};
use crate::config::stubs::{GRPC_STATUS, HttpResponse, Step};
use crate::protocols::connection::Connection;
use crate::protocols::tasks::Tasks;
use crate::wire::sinks::LARGEST_BODY;

/// A client that is silent for this long is taken to wait for the sink.
const PATIENCE: Duration = Duration::from_secs(1);
/// A flag, then the message's length.
const PREFIX: usize = 5;
const COMPRESSED: u8 = 1;
/// gRPC-Web puts the trailers into the body, under this flag.
const TRAILERS: u8 = 0x80;
const UNKNOWN: &str = "2";
const RESOURCE_EXHAUSTED: u8 = 8;
const INTERNAL: u8 = 13;

pub(super) async fn serve(
    sink: &HttpSink,
    connection: &Arc<Connection>,
    call: Received,
    mut body: Incoming,
    to: Replier,
) {
    // Other calls may share the connection, so this one keeps its own time limits.
    let (context, _replying) = (&connection.context, connection.replying());
    let (replies, queue) = unbounded_channel();
    let (frames, streamed) = Streamed::new();
    let content_type = call.request.media_type();
    let outlet = Outlet { unstarted: Some((to, streamed)), frames, content_type };
    let _ = context.tasks.spawn(Box::pin(outlet.play(queue, context.tasks.clone())));
    let encoding = call.request.header("grpc-encoding").unwrap_or_default();
    let (mut replies, mut input) = (Some(replies), BytesMut::new());
    // The call's headers began its first message.
    let (mut has_begun, mut coverage) = (true, Coverage::WithoutReply);
    let problem = loop {
        if !has_begun && !input.is_empty() {
            connection.begin_message();
            has_begun = true;
        }
        let message = match split_message(&mut input, encoding) {
            Err(problem) => break problem,
            Ok(Some(message)) => message,
            Ok(None) => {
                let limit = match (input.is_empty(), has_begun) {
                    (false, _) => context.shared.stall_limit,
                    (true, true) => context.shared.greeting_limit,
                    (true, false) => coverage.idle_limit(&context.shared),
                };
                match timeout(limit, body.frame()).await {
                    Ok(Some(Ok(frame))) => {
                        input.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                        continue;
                    }
                    _ if !input.is_empty() => break BadBody::Truncated,
                    // A call without any message counts too.
                    _ if has_begun => Bytes::new(),
                    Ok(_) => return,
                    // This ends the call, but the client may have sent more by then.
                    Err(_) => {
                        replies = None;
                        continue;
                    }
                }
            }
        };
        let decision = sink.decide(connection, call.with_body(message)).await;
        (has_begun, coverage) = (false, coverage.max(decision.coverage));
        replies.iter().for_each(|replies| drop(replies.send(decision.response.clone())));
    };
    exchange::refuse(connection, &call.with_body(input.freeze()), problem);
    let code = if matches!(problem, BadBody::TooLarge) { RESOURCE_EXHAUSTED } else { INTERNAL };
    if let Some(replies) = replies
        && let Ok(refusal) = HttpResponse::ok().with_grpc_status(code, &problem.to_string())
    {
        drop(replies.send(refusal));
    }
}

/// Takes the first message, if it is whole.
fn split_message(input: &mut BytesMut, encoding: &str) -> Result<Option<Bytes>, BadBody> {
    let Some(&[flag, length @ ..]) = input.first_chunk::<PREFIX>() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    match flag {
        0 | COMPRESSED if length > LARGEST_BODY => return Err(BadBody::TooLarge),
        0 | COMPRESSED if input.len() < PREFIX + length => return Ok(None),
        0 | COMPRESSED => input.advance(PREFIX),
        _ => return Err(BadBody::Frame("it has an unknown flag")),
    }
    let message = input.split_to(length).freeze();
    if flag == COMPRESSED { decompress(encoding, &message).map(Some) } else { Ok(Some(message)) }
}

fn framed(flag: u8, message: &[u8]) -> Frame<Bytes> {
    Frame::data([&[flag][..], &(message.len() as u32).to_be_bytes(), message].concat().into())
}

/// The server's side of a call.
struct Outlet {
    /// With the body that will follow, until the headers are sent.
    unstarted: Option<(Replier, Streamed)>,
    frames: Frames,
    content_type: String,
}

impl Outlet {
    /// Sends the reply to each message, and ends the call after the last.
    async fn play(mut self, mut queue: UnboundedReceiver<HttpResponse>, tasks: Arc<Tasks>) {
        let (mut last, mut due) = (None::<HttpResponse>, Vec::new());
        let (mut headers, mut trailers) = (Vec::new(), Vec::new());
        loop {
            match timeout(PATIENCE, queue.recv()).await {
                Ok(None) => return self.end(headers, trailers),
                // A client that uploads a stream takes just one reply. One that wants more will wait.
                Ok(Some(reply)) if reply.stream.is_none() && last.as_ref() == Some(&reply) => {
                    due.push(reply);
                    continue;
                }
                Ok(Some(reply)) => due.push(last.insert(reply).clone()),
                Err(_) => self.start(&mut headers),
            }
            for mut reply in due.drain(..) {
                if !reply.delay.is_zero() {
                    tasks.delay(reply.delay).await;
                }
                if reply.status.is_none_or(|status| status >= 300) {
                    return self.fail(reply);
                }
                let steps = reply.steps();
                headers.append(&mut reply.headers);
                trailers = reply.trailers;
                for step in steps {
                    match step {
                        Step::Send(message) => {
                            self.start(&mut headers);
                            drop(self.frames.send(Ok(framed(0, &message.body))));
                        }
                        Step::Pause(length) => tasks.delay(length).await,
                        Step::Close(_) => return self.end(headers, trailers),
                    }
                }
                if trailers.iter().any(|(name, _)| name == GRPC_STATUS) {
                    return self.end(headers, trailers);
                }
            }
        }
    }

    fn head(&self, headers: Vec<(String, String)>) -> HttpResponse {
        HttpResponse { headers, ..HttpResponse::ok() }.with_body(&self.content_type, Bytes::new())
    }

    /// Takes `headers`, unless it is too late for them. Then they go out with the trailers.
    fn start(&mut self, headers: &mut Vec<(String, String)>) {
        if let Some((to, body)) = self.unstarted.take() {
            send_streamed(to, &self.head(std::mem::take(headers)), body);
        }
    }

    fn end(mut self, mut fields: Vec<(String, String)>, trailers: Vec<(String, String)>) {
        fields.extend(trailers);
        if fields.iter().all(|(name, _)| name != GRPC_STATUS) {
            fields.push((GRPC_STATUS.into(), "0".into()));
        }
        // Clients retry only a call whose status came without headers before it.
        if let Some((to, _)) = self.unstarted.take() {
            return send_whole(to, self.head(fields));
        }
        let last = if self.content_type.starts_with("application/grpc-web") {
            let lines = fields.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
            framed(TRAILERS, lines.collect::<String>().as_bytes())
        } else {
            Frame::trailers(header_map(&fields))
        };
        drop(self.frames.send(Ok(last)));
    }

    /// Answers as a proxy would: with an HTTP status, or by resetting the stream.
    fn fail(mut self, reply: HttpResponse) {
        match (self.unstarted.take(), reply.status) {
            (Some((to, _)), _) => send_whole(to, reply),
            (None, Some(_)) => self.end(reply.headers, vec![(GRPC_STATUS.into(), UNKNOWN.into())]),
            (None, None) => drop(self.frames.send(Err(io::ErrorKind::ConnectionAborted.into()))),
        }
    }
}
