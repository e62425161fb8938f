//! A request, taken apart for matching, tracing and redaction.

use std::borrow::Cow;
use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hyper::header::{HOST, UPGRADE};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::api::{Call, Intent};
use crate::config::stubs::{Part, READ};
use crate::protocols::connection::Connection;
use crate::protocols::endpoint::Endpoint;
use crate::protocols::rules::Subject;
use crate::secret::{Redactor, looks_secret};
use crate::wire::sinks::{Arrival, HttpRequest, header_values};

/// Larger bodies are not searched for secret-looking fields to remember. Uploads are, since in a
/// multipart form nothing next to a value shows that it is a secret.
const LARGEST_SEARCHED: usize = 1 << 20;
/// A handshake's nonce, which is no secret.
pub(super) const WEBSOCKET_KEY: &str = "sec-websocket-key";

pub(in crate::protocols) struct Received {
    pub request: HttpRequest,
    pub call: Call,
    place: Place,
    json: OnceLock<Option<Value>>,
    query: OnceLock<Vec<(String, String)>>,
    form: OnceLock<Vec<(String, Bytes)>>,
}

/// The parts of the URL.
#[derive(Clone)]
struct Place {
    scheme: &'static str,
    host: String,
    port: String,
    /// Percent-decoded.
    path: String,
    /// How much of the URL is the sink's own address.
    unstable: usize,
}

impl Received {
    /// The request without its body.
    pub(super) fn new(head: &Parts, connection: &Connection) -> Self {
        let is_secure =
            connection.secured.get().is_some() || head.uri.scheme_str() == Some("https");
        let (scheme, usual_port) = if is_secure { ("https", 443) } else { ("http", 80) };
        let in_header = || Authority::try_from(head.headers.get(HOST)?.as_bytes()).ok();
        // The sink's own port says nothing about the server that the client means.
        let default_port = || match connection.context.own_sink_at(&connection.dialled) {
            Some(_) => usual_port,
            None => connection.dialled.port,
        };
        let named = match (head.uri.authority(), connection.endpoint()) {
            (Some(named), _) => {
                Endpoint::named(named.host(), named.port_u16().unwrap_or(usual_port))
            }
            (None, dialled) => match in_header() {
                Some(named) => {
                    Endpoint::named(named.host(), named.port_u16().unwrap_or_else(default_port))
                }
                None => dialled.clone(),
            },
        };
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let slash = if target.starts_with('/') { "" } else { "/" };
        let upgrade = head.headers.get(UPGRADE).map(|name| name.as_bytes().to_ascii_lowercase());
        let is_websocket = head.method == "GET"
            && upgrade.is_some_and(|name| name == b"websocket")
            && head.headers.contains_key(WEBSOCKET_KEY);
        let shown = if is_websocket { &scheme.replace("http", "ws") } else { scheme };
        let origin = match named.port == usual_port {
            true => format!("{shown}://{}", named.host),
            false => format!("{shown}://{named}"),
        };
        let unstable = connection.context.own_sink_at(&named).map_or(0, |_| origin.len());
        let (url, Endpoint { host, port }) = (origin + slash + target, named);
        let headers = head.headers.iter().map(|(name, value)| {
            (name.as_str().to_owned(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        let request = HttpRequest {
            method: head.method.as_str().into(),
            url,
            version: format!("{:?}", head.version),
            headers: headers.collect(),
            body: Bytes::new(),
            operation: None,
        };
        let path = percent_decode_str(head.uri.path()).decode_utf8_lossy().into_owned();
        Self::of(request, Place { scheme, host, port: port.to_string(), path, unstable })
    }

    fn of(request: HttpRequest, place: Place) -> Self {
        let (json, query, form) = Default::default();
        Self { request, call: Call::default(), place, json, query, form }
    }

    /// The whole request, or one of the messages that share these headers.
    pub(super) fn with_body(&self, body: Bytes) -> Self {
        let mut whole = Self::of(HttpRequest { body, ..self.request.clone() }, self.place.clone());
        whole.call = Call::of(&whole.request, || whole.json());
        whole.request.operation = whole.call.operation();
        whole
    }

    /// Decoded once, since a recording has many rules that differ only in their query.
    fn query(&self) -> &[(String, String)] {
        let fields = || form_urlencoded::parse(self.request.query_string().as_bytes());
        self.query.get_or_init(|| fields().into_owned().collect())
    }

    fn form(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let fields = self.form.get_or_init(|| self.request.form()).iter();
        fields.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value)))
    }

    /// For reports: without the sink's own address, whose port varies from run to run.
    pub fn stable_url(&self) -> &str {
        &self.request.url[self.place.unstable..]
    }

    /// Everything in which a decoy could travel.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let HttpRequest { url, headers, body, .. } = &self.request;
        headers.iter().map(|(_, value)| value.as_bytes()).chain([url.as_bytes(), body])
    }

    /// Tells `redactor` the request's secrets, and gives the names of the headers that held one.
    pub fn learn_secrets(&self, redactor: &Redactor) -> Vec<String> {
        let mut credentials = Vec::new();
        for (name, value) in &self.request.headers {
            if looks_secret(name) && name != WEBSOCKET_KEY {
                learn_header(redactor, name, value);
                credentials.push(name.clone());
            }
        }
        credentials.dedup();
        self.query().iter().for_each(|(name, value)| redactor.withhold(name, value));
        let is_multipart = self.request.is_multipart();
        match &self.request.body[..] {
            body if body.len() > LARGEST_SEARCHED && !is_multipart => {}
            [b'{' | b'[', ..] => {
                self.json().into_iter().for_each(|json| learn_json(redactor, "", json))
            }
            _ => self.form().for_each(|(name, value)| redactor.withhold(name, &value)),
        }
        credentials
    }
}

fn learn_header(redactor: &Redactor, name: &str, value: &str) {
    // Not `learn`, or `X-Auth-Required: true` would hide every `true`.
    redactor.withhold(name, value);
    if name == "cookie" {
        let values = value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1));
        values.for_each(|value| redactor.withhold(name, value));
    } else if name.ends_with("authorization")
        && let Some((scheme, token)) = value.split_once(' ')
    {
        redactor.learn(token);
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(login) = STANDARD.decode(token)
            && let Some((user, password)) = String::from_utf8_lossy(&login).split_once(':')
        {
            // Some services take the key as the user's name.
            redactor.learn(if password.is_empty() { user } else { password });
        }
    }
}

fn learn_json(redactor: &Redactor, name: &str, json: &Value) {
    match json {
        // In a document, `key` is nearly always an identifier.
        Value::String(value) if name != "key" => redactor.withhold(name, value),
        Value::Array(items) => items.iter().for_each(|item| learn_json(redactor, name, item)),
        Value::Object(fields) => fields.iter().for_each(|(name, v)| learn_json(redactor, name, v)),
        _ => {}
    }
}

impl Subject for Received {
    fn only_value(&self, part: &Part) -> Option<&str> {
        Some(match part {
            Part::Method => &self.request.method,
            Part::Scheme => self.place.scheme,
            Part::Host => &self.place.host,
            Part::Port => &self.place.port,
            Part::Path => &self.place.path,
            Part::Intent if self.call.intent == Intent::Writes => "a write",
            Part::Intent => READ,
            _ => return None,
        })
    }

    fn values(&self, part: &Part) -> Vec<Cow<'_, str>> {
        let request = &self.request;
        match part {
            Part::Query(name) => self
                .query()
                .iter()
                .filter(|field| field.0 == *name)
                .map(|f| Cow::from(&f.1))
                .collect(),
            Part::WholeQuery => {
                self.query().iter().map(|(name, value)| format!("{name}={value}").into()).collect()
            }
            Part::Form(name) => self.form().filter(|field| field.0 == name).map(|f| f.1).collect(),
            Part::Operation => self.call.operations.iter().map(Cow::from).collect(),
            Part::Header(name) => {
                header_values(&request.headers, name).into_iter().map(Cow::from).collect()
            }
            Part::Body => vec![String::from_utf8_lossy(&request.body)],
            _ => Vec::new(),
        }
    }

    fn json(&self) -> Option<&Value> {
        self.json.get_or_init(|| serde_json::from_slice(&self.request.body).ok()).as_ref()
    }

    fn arrival(&self) -> Arrival {
        Arrival::Request(self.request.clone())
    }
}
