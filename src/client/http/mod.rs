//! Stubs, expectations and the record of the HTTP sink.

mod request;
mod response;

use std::time::Duration;

use serde::Serialize;

pub use self::request::Request;
pub use self::response::Response;
use super::closures;
use super::rule::{Arrived, RuleHandle, address, caller, valid};
use crate::config::stubs::{Check, Condition, HttpReply, Json, Part, Rule, Times};
use crate::wire::sinks::{Answer, RuleCall, Selection, SinkCall};

/// The sink that every HTTP and HTTPS request reaches, whatever its host.
///
/// A pattern is a method and a URL, as in `"POST https://api.billing.test/v1/customers/*"`. `*`
/// stands for any text, a bare path matches any host, and query fields that the pattern leaves out
/// are ignored. A malformed pattern panics.
///
/// ```no_run
/// # let dry = dry_test::Dry::current();
/// # fn bill_customers() {}
/// dry.http().stub("GET /v1/plans").reply_json(["free", "pro"]);
/// dry.http().expect("POST https://api.billing.test/v1/customers/*").times(3).reply(200);
///
/// bill_customers();
///
/// assert_eq!(dry.http().requests()[1].form("plan").unwrap(), "pro");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Http(());

impl Http {
    pub(crate) fn new() -> Self {
        Self(())
    }

    /// Permits a GET, HEAD or OPTIONS request any number of times, or none.
    ///
    /// It also takes a POST or a WebSocket's `SEND`, and so declares it to be a read. A GraphQL mutation or
    /// a write to AWS is covered only if [`HttpRule::operation`] names it.
    #[track_caller]
    pub fn stub(&self, pattern: &str) -> HttpRule {
        HttpRule(RuleHandle::new(SinkCall::Http, valid(Rule::stub(pattern, caller()))))
    }

    /// Requires a request: once, once for each reply, or as [`HttpRule::times`] says.
    #[track_caller]
    pub fn expect(&self, pattern: &str) -> HttpRule {
        HttpRule(RuleHandle::new(SinkCall::Http, valid(Rule::expectation(pattern, caller()))))
    }

    /// Every request so far, expected or not, in order.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        Request::list(Selection::Accepted)
    }

    /// Every request, once there are `count`. It panics if that takes longer than `limit`.
    #[track_caller]
    pub fn wait_for(&self, count: usize, limit: Duration) -> Vec<Request> {
        Request::wait_for(Selection::Accepted, count, limit)
    }

    /// The sink's own address, as `http://127.0.0.1:PORT`, for a client that is told where to go.
    #[track_caller]
    pub fn url(&self) -> String {
        format!("http://{}", address(SinkCall::HttpAddress))
    }
}

/// A stub or an expectation. It comes into force when its chain of calls ends, and can be changed later.
///
/// Without a reply it answers 200 with `{}`, or with whatever the request's API takes for success.
/// Where several rules match, the narrowest that is not used up answers.
///
/// ```no_run
/// # let dry = dry_test::Dry::current();
/// // Two requests: the first is turned away, and the retry succeeds.
/// dry.http().expect("POST /v1/invoices").header("idempotency-key", "*").reply(503).reply(201);
/// ```
#[derive(Debug)]
pub struct HttpRule(RuleHandle<HttpReply>);

impl HttpRule {
    /// Matches only a GraphQL, JSON-RPC, AWS or gRPC call whose name is like `pattern`.
    ///
    /// Commas part several patterns. A batch matches only if each of its calls does.
    pub fn operation(self, pattern: &str) -> Self {
        self.narrow(Condition::operation(pattern))
    }

    /// Matches only if a query field of this name is like `pattern`.
    pub fn query(self, name: &str, pattern: &str) -> Self {
        self.narrow(Condition::like(Part::Query(name.into()), pattern))
    }

    /// Matches only if a header of this name is like `pattern`.
    #[track_caller]
    pub fn header(self, name: &str, pattern: &str) -> Self {
        self.narrow(valid(Condition::header(name, pattern)))
    }

    /// Matches only if the body is a form whose field of this name is like `pattern`.
    pub fn form(self, name: &str, pattern: &str) -> Self {
        self.narrow(Condition::like(Part::Form(name.into()), pattern))
    }

    /// Matches only if the body is exactly this text.
    pub fn body(self, text: &str) -> Self {
        self.narrow(Condition::new(Part::Body, Check::Equals(text.into())))
    }

    /// Matches only if the body holds this text.
    pub fn body_contains(self, text: &str) -> Self {
        self.narrow(Condition::new(Part::Body, Check::Contains(text.into())))
    }

    /// Matches only if the body is this JSON, in any layout and order of fields.
    #[track_caller]
    pub fn json(self, value: impl Serialize) -> Self {
        self.narrow(Condition::new(Part::Body, Check::Json(json_of(value))))
    }

    /// As [`Self::json`], but objects may have further fields, at any depth.
    #[track_caller]
    pub fn json_includes(self, value: impl Serialize) -> Self {
        self.narrow(Condition::new(Part::Body, Check::JsonIncludes(json_of(value))))
    }

    /// Matches only if the body is this protobuf message.
    #[cfg(feature = "prost")]
    #[track_caller]
    pub fn protobuf<M: prost::Message + Default + PartialEq + 'static>(self, message: M) -> Self {
        // Equal messages may differ as bytes, since a map has no order.
        self.matching(move |request| M::decode(request.body()).is_ok_and(|sent| sent == message))
    }

    /// Matches only if `accepts` returns true. It runs on another thread, and a panic fails the test.
    #[track_caller]
    pub fn matching(self, accepts: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.narrow(closures::condition(accepts))
    }

    /// Sets how often it must be matched: `3`, `1..=3`, `1..`, or `0` to forbid it.
    #[track_caller]
    pub fn times(self, times: impl Into<Times>) -> Self {
        self.0.set_times(times.into());
        self
    }

    /// Adds a reply: a status or a [`Response`]. Replies are given in turn, and the last repeats.
    #[track_caller]
    pub fn reply(self, response: impl Into<Response>) -> Self {
        self.0.change(RuleCall::AddReply, HttpReply::Fixed(response.into().0));
        self
    }

    /// Adds a reply of status 200 with this text.
    pub fn reply_text(self, text: impl Into<String>) -> Self {
        self.reply(Response::new(200).text(text))
    }

    /// Adds a reply of status 200 with this JSON.
    #[track_caller]
    pub fn reply_json(self, value: impl Serialize) -> Self {
        self.reply(Response::new(200).json(value))
    }

    /// Adds a reply that is this protobuf message.
    #[cfg(feature = "prost")]
    pub fn reply_protobuf(self, message: impl prost::Message) -> Self {
        self.reply(Response::new(200).protobuf(message))
    }

    /// Adds a reply that `make` computes. It runs on another thread, and a panic fails the test.
    #[track_caller]
    pub fn reply_with<R: Into<Response>>(
        self,
        make: impl Fn(&Request) -> R + Send + Sync + 'static,
    ) -> Self {
        let closure = closures::register(move |request| Answer::Response(make(request).into().0));
        self.0.change(RuleCall::AddReply, HttpReply::Computed(closure));
        self
    }

    /// The requests that it has answered, in order.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        Request::list(self.0.selection())
    }

    /// Its requests, once there are `count`. It panics if that takes longer than `limit`.
    #[track_caller]
    pub fn wait_for(&self, count: usize, limit: Duration) -> Vec<Request> {
        Request::wait_for(self.0.selection(), count, limit)
    }

    fn narrow(self, condition: Condition) -> Self {
        self.0.change(RuleCall::Narrow, condition);
        self
    }
}

#[track_caller]
fn json_of(value: impl Serialize) -> Json {
    Json(valid(serde_json::to_value(value).map_err(|error| format!("not JSON: {error}"))))
}
