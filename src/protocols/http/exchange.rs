//! Judges and records one request, however it arrived.

use std::collections::BTreeSet;
use std::time::Duration;

use hyper::StatusCode;

use super::HttpSink;
use super::api::Intent;
use super::body::BadBody;
use super::fetched;
use super::request::Received;
use crate::config::stubs::{HttpReply, HttpResponse, is_reading_method};
use crate::model::{Action, Content, Effect, Ledger, Omitted, Room};
use crate::protocols::connection::Connection;
use crate::protocols::context::Shared;
use crate::protocols::rules::Subject;
use crate::wire::sinks::{Answer, Arrival, HttpRequest};

pub(super) struct Decision {
    pub response: HttpResponse,
    pub coverage: Coverage,
}

/// What the rules say about a request or, at its greatest, about all messages of a stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coverage {
    WithoutReply,
    WithReply,
    Unexpected,
}

impl Coverage {
    /// How long a stream may be idle. Where no rule replies, its client may be waiting in vain.
    pub fn idle_limit(self, limits: &Shared) -> Duration {
        match self {
            Self::WithoutReply => limits.stall_limit,
            Self::WithReply => Duration::MAX,
            Self::Unexpected => limits.greeting_limit,
        }
    }
}

impl HttpSink {
    /// Records a whole request, which ends the message that began on `connection`.
    pub(super) async fn decide(&self, connection: &Connection, received: Received) -> Decision {
        let context = &connection.context;
        connection.understood();
        let _replying = connection.replying();
        let credentials = received.learn_secrets(&context.redactor);
        let (request, call) = (&received.request, &received.call);
        let (method, url) = (request.method.clone(), context.clip(received.stable_url()));
        let operation = request.operation.as_deref().map(|name| context.clip(name));

        let ruling = self.rules.judge(&received).await;
        let mut nearest = ruling.nearest;
        let fetcher = self.fetcher.get().filter(|_| !ruling.is_ruled);
        let fetched =
            fetcher.and_then(|it| fetched::admit(it, connection, &received, &mut nearest));
        let is_permitted = ruling.rule.is_some() || fetched.is_some();
        let is_read = match call.intent {
            _ if ruling.is_stub || fetched.as_ref().is_some_and(|it| !it.writes()) => true,
            Intent::Writes => false,
            Intent::Reads if !is_permitted => true,
            _ => is_reading_method(&method),
        };
        let mut decoys = BTreeSet::from_iter(connection.decoys());
        decoys.extend(context.decoys.found_in_any(received.parts()));
        let action = Action::Request { method, url, operation, is_read, credentials, nearest };
        let effect = Effect::new(action, connection.by.clone());
        let effect = Effect { permitted: is_permitted, decoys: Vec::from_iter(decoys), ..effect };
        context.ledger.record_with(Ledger::now(), effect, |room| content(request, room));
        self.rules.history.add(Arrival::Request(request.clone()), ruling.rule);
        connection.served();

        let coverage = match ruling.reply {
            Some(_) => Coverage::WithReply,
            None if is_permitted => Coverage::WithoutReply,
            None => Coverage::Unexpected,
        };
        let mut response = match ruling.reply {
            Some(HttpReply::Fixed(response)) => call.complete(response, request),
            Some(HttpReply::Computed(closure)) => {
                match context.closures.ask(closure, received.arrival()).await {
                    Some(Answer::Response(response)) => call.complete(response, request),
                    _ => with_status(StatusCode::INTERNAL_SERVER_ERROR),
                }
            }
            None => match fetched {
                Some(fetched) => fetched.forward(connection, request).await,
                None => call.success(request),
            },
        };
        // Headers copied from a real reply would contradict the body that is sent.
        if request.method != "HEAD" || !response.body.is_empty() {
            let framing = ["content-length", "transfer-encoding"];
            response.headers.retain(|(name, _)| !framing.contains(&name.as_str()));
        }
        Decision { response, coverage }
    }
}

/// Protobuf may happen to be valid text, but has no field names by which to know its secrets.
fn content(request: &HttpRequest, room: Room) -> Option<Content> {
    let mut content = Content::sent(&request.body, room)?;
    let media_type = request.media_type();
    if media_type.contains("proto") || (request.is_grpc() && !media_type.ends_with("json")) {
        content.data.text = Err(Omitted::Binary);
    }
    Some(content)
}

/// Records a request of which only a part could be read, which ends its message too.
pub(super) fn refuse(connection: &Connection, received: &Received, problem: BadBody) {
    let context = &connection.context;
    connection.understood();
    received.learn_secrets(&context.redactor);
    received.parts().for_each(|part| connection.trace(part));
    let (method, url) = (&received.request.method, context.clip(received.stable_url()));
    connection.report(&format!("{method} {url}: {problem}"));
    connection.served();
}

pub(super) fn with_status(status: StatusCode) -> HttpResponse {
    HttpResponse { status: Some(status.as_u16()), ..HttpResponse::ok() }
}
