//! Recognises the kinds of API whose calls share a URL, and knows what each takes for success.

mod aws;
mod graphql;
mod json_rpc;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::config::stubs::{GRPC_STATUS, HttpResponse};
use crate::wire::sinks::HttpRequest;

/// What a request asks of its API.
#[derive(Default)]
pub(in crate::protocols) struct Call {
    /// As reports show them. A batch has several, and a plain request none.
    pub operations: Vec<String>,
    pub intent: Intent,
    style: Style,
}

/// What the request itself says about its effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::protocols) enum Intent {
    Reads,
    #[default]
    Unknown,
    Writes,
}

#[derive(Default)]
enum Style {
    #[default]
    Plain,
    Aws(aws::Style),
    Grpc,
    /// With the result that stands for success.
    GraphQl(Value),
    JsonRpc(json_rpc::Ids),
    /// GraphQL over a WebSocket, with the messages that stand for success.
    GraphQlSocket(Vec<Value>),
}

impl Call {
    /// `json` gives the parsed body. It is asked only where that can help, since bodies may be huge.
    pub fn of<'a>(request: &HttpRequest, json: impl FnOnce() -> Option<&'a Value>) -> Self {
        if request.is_grpc() {
            let method = request.path().rsplit('/').next().unwrap_or_default();
            return Self::named(method, Intent::Unknown, Style::Grpc);
        }
        let text = match request.body.trim_ascii_start() {
            json @ [b'{' | b'[', ..] => str::from_utf8(json).unwrap_or_default(),
            _ => "",
        };
        let keys = [r#""jsonrpc""#, r#""query""#, r#""persistedQuery""#, r#""connection_init""#];
        let json = keys.iter().any(|key| text.contains(key)).then(json).flatten();
        // A GraphQL server may be behind AWS's signatures, so the body decides first.
        let call = json.and_then(json_rpc::call).or_else(|| graphql::call(request, json));
        call.or_else(|| aws::call(request).filter(|_| !request.is_websocket())).unwrap_or_default()
    }

    fn named(operation: &str, intent: Intent, style: Style) -> Self {
        Self { operations: vec![operation.into()], intent, style }
    }

    pub fn operation(&self) -> Option<String> {
        (!self.operations.is_empty()).then(|| self.operations.join(", "))
    }

    /// The reply after which most code goes on, and so shows the rest of its effects.
    pub fn success(&self, request: &HttpRequest) -> HttpResponse {
        let ok = HttpResponse::ok();
        match &self.style {
            Style::Aws(style) => aws::success(*style, &self.operations.concat(), request),
            // Every message type can be read from no bytes.
            Style::Grpc => ok.with_bytes(Bytes::new()),
            Style::GraphQl(result) => ok.with_json(result),
            Style::JsonRpc(ids) => json_rpc::answer(ids, &json!({"result": {}}), ok),
            Style::GraphQlSocket(messages) => ok.with_steps(
                messages.iter().flat_map(|one| HttpResponse::ok().with_json(one).steps()),
            ),
            Style::Plain if request.is_websocket() => ok,
            Style::Plain if request.header("accept") == Some(HttpResponse::EVENT_STREAM) => {
                ok.with_body(HttpResponse::EVENT_STREAM, Bytes::new())
            }
            Style::Plain => ok.with_json(&json!({})),
        }
    }

    /// Adds to a rule's reply what the API needs and the rule left out.
    pub fn complete(&self, reply: HttpResponse, request: &HttpRequest) -> HttpResponse {
        let is_bare = reply.content_type.is_none() && reply.stream.is_none();
        let fails = reply.trailers.iter().any(|(name, code)| name == GRPC_STATUS && code != "0");
        match &self.style {
            Style::Plain => reply,
            _ if is_bare && !fails && matches!(reply.status, Some(200..=203)) => {
                let mut success = self.success(request);
                success.headers.retain(|(name, _)| reply.header(name).is_none());
                success.headers.extend(reply.headers);
                let HttpResponse { status, delay, trailers, .. } = reply;
                HttpResponse { status, delay, trailers, ..success }
            }
            Style::JsonRpc(ids) => match serde_json::from_slice(&reply.body) {
                Ok(outcome) if json_rpc::lacks_id(&outcome) => {
                    json_rpc::answer(ids, &outcome, reply)
                }
                _ => reply,
            },
            _ => reply,
        }
    }
}

/// The calls of a batch, or the one call that is no batch.
fn batch(json: &Value) -> &[Value] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}
