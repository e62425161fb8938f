//! Answers a request from its real host, where a `fetch` grant covers it.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use hyper::StatusCode;
use hyper::http::uri::Authority;
use tokio::time::timeout;

use super::api::Intent;
use super::body;
use super::request::Received;
use crate::config::stubs::{HttpResponse, Part, is_reading_method};
use crate::model::{Action, Difference, FETCH_FAILED, GrantUse, Nearest, Read};
use crate::protocols::connection::Connection;
use crate::protocols::endpoint::Endpoint;
use crate::protocols::fetch::{Doubt, Fetcher, HOP_HEADERS, Route};
use crate::protocols::rules::Subject;
use crate::wire::sinks::HttpRequest;

/// For the whole reply, since none of it is passed on before all has been searched for keys.
const REPLY_LIMIT: Duration = Duration::from_secs(120);

/// A request that may go to its real host.
pub(super) struct Admitted<'a> {
    fetcher: &'a Fetcher,
    route: &'a Route,
}

/// Where a pattern covers a request that must stay here all the same, `nearest` is made to say why.
pub(super) fn admit<'a>(
    fetcher: &'a Fetcher,
    connection: &Connection,
    received: &Received,
    nearest: &mut Option<Nearest>,
) -> Option<Admitted<'a>> {
    for (route, checked) in fetcher.routes_for(&received.request, received) {
        let Err(doubt) = checked.and_then(|()| check(route, connection, received)) else {
            *nearest = None;
            return Some(Admitted { fetcher, route });
        };
        let (expected, actual) = ("a plain read".into(), doubt.to_string());
        let differences = vec![Difference { part: "request".into(), expected, actual }];
        *nearest = Some(Nearest { rule: format!("fetch {}", route.fetch.rule.title), differences });
    }
    None
}

fn check(route: &Route, connection: &Connection, received: &Received) -> Result<(), Doubt> {
    let Received { request, call, .. } = received;
    // Clients offer `h2c` unasked, and do without it.
    let upgrades = request.header("upgrade").is_some_and(|protocol| protocol != "h2c");
    let is_unnamed = match call.operations[..] {
        // A document that was not understood may hold a mutation.
        [] => request.path().contains("graphql") && !is_reading_method(&request.method),
        _ => call.intent != Intent::Reads && !route.fetch.names_operation,
    };
    // A server may prefer these to the body, from which the operation was read.
    let names_another = ["query", "operationName", "Action"].into_iter().any(|name| {
        let in_url = received.values(&Part::Query(name.into())).len();
        in_url + received.values(&Part::Form(name.into())).len() > 1
            || (in_url > 0 && !request.body.is_empty())
    });
    let doubts = [
        (call.intent == Intent::Writes, Doubt::Write),
        (upgrades || request.is_grpc(), Doubt::Stream),
        (is_unnamed, Doubt::Operation),
        (names_another && !call.operations.is_empty(), Doubt::Override),
        (!names_its_server(connection, received), Doubt::Host),
    ];
    doubts.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, doubt)| Err(doubt))
}

/// Whether the URL, each `Host` header and the connection all mean one server.
fn names_its_server(connection: &Connection, received: &Received) -> bool {
    let port = received.only_value(&Part::Port).and_then(|port| port.parse().ok());
    let named = Endpoint::named(received.request.host(), port.unwrap_or_default());
    let is_named = |other: &Endpoint| {
        *other == named || (other.port == named.port && other.is_local() && named.is_local())
    };
    let in_headers = received.values(&Part::Header("host".into())).into_iter().all(|host| {
        let Ok(host) = host.parse::<Authority>() else { return false };
        is_named(&Endpoint::named(host.host(), host.port_u16().unwrap_or(named.port)))
    });
    let is_our_proxy = connection.context.own_sink_at(&connection.dialled).is_some();
    // A name from `/etc/hosts` is never looked up, so only its address is known here.
    let Endpoint { host, port } = &connection.dialled;
    let is_by_address = *port == named.port
        && host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        && named.host.trim_matches(['[', ']']).parse::<IpAddr>().is_err()
        && connection.secured.get().is_none_or(is_named);
    in_headers && (is_our_proxy || is_by_address || is_named(&connection.dialled))
}

impl Admitted<'_> {
    pub fn writes(&self) -> bool {
        self.route.fetch.writes
    }

    /// A request that gets no real reply fails the test, whatever the client makes of the 502.
    pub async fn forward(self, connection: &Connection, request: &HttpRequest) -> HttpResponse {
        let context = &connection.context;
        if self.writes() {
            context.ledger.note_grant_use(GrantUse::Fetch(self.route.fetch.rule.title.clone()));
        } else {
            context.ledger.note_read(Read::Fetch(request.host().into()));
        }
        let _awaited = context.tasks.awaiting();
        let exchange = async { timeout(REPLY_LIMIT, self.exchange(connection, request)).await? };
        match context.tasks.until_closing(exchange).await {
            None => HttpResponse::DROPPED,
            Some(Ok(response)) => {
                self.fetcher.note(request, &response);
                response
            }
            Some(Err(error)) => {
                let destination = request.url.split('/').nth(2).unwrap_or_default().to_owned();
                let problem = context.clip(&format!("{FETCH_FAILED}: {error}"));
                let action = Action::Connection { destination, problem };
                context.record(action, connection.by.clone(), false, Vec::new());
                HttpResponse { status: Some(StatusCode::BAD_GATEWAY.into()), ..HttpResponse::ok() }
            }
        }
    }

    async fn exchange(
        &self,
        connection: &Connection,
        request: &HttpRequest,
    ) -> io::Result<HttpResponse> {
        let (reply, swaps) =
            self.fetcher.send(self.route, request, &connection.context.tasks).await?;
        let (head, incoming) = reply.into_parts();
        let unreadable = |problem| io::Error::other(format!("the reply was refused: {problem}"));
        let mut response =
            HttpResponse::with_status(head.status.into()).map_err(io::Error::other)?;
        let mut bytes = Vec::new();
        body::collect(incoming, &mut bytes).await.map_err(unreadable)?;
        response.body = bytes.into();
        let codings = ["content-encoding", "transfer-encoding"].map(|it| head.headers.get_all(it));
        let codings = codings.iter().flatten().map(|value| value.to_str().unwrap_or("unknown"));
        let codings: Vec<_> = codings.flat_map(|value| value.split(',')).collect();
        for coding in codings.into_iter().rev().map(|coding| coding.trim().to_ascii_lowercase()) {
            let is_known =
                ["gzip", "x-gzip", "deflate", "identity", "chunked", ""].contains(&&*coding);
            if !is_known && !response.body.is_empty() {
                let problem = format!("the reply is in the encoding {coding:?}, unasked");
                return Err(io::Error::other(problem));
            }
            response.body = body::decompress(&coding, &response.body).map_err(unreadable)?;
        }
        response.body = swaps.apply(&response.body).into();
        for (name, value) in &head.headers {
            // `alt-svc` would send the client to HTTP/3, which no sink speaks.
            if !HOP_HEADERS.contains(&name.as_str()) && name != "alt-svc" {
                let value = swaps.text(&String::from_utf8_lossy(value.as_bytes()));
                response.headers.push((swaps.text(name.as_str()), value));
            }
        }
        Ok(response)
    }
}
