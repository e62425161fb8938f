//! `fetch` grants: which requests go to their real host, and with which keys.
//!
//! The supervisor makes each such request itself, so the test holds neither a real key nor a
//! connection on which it could send something else.

mod doubts;
mod keys;
mod recording;
#[cfg_attr(not(feature = "fetch"), path = "no_upstream.rs")]
mod upstream;

use std::io;
use std::sync::{Arc, Mutex};

use hyper::Response;
use hyper::body::Incoming;

pub(super) use self::doubts::Doubt;
use self::keys::Key;
pub(super) use self::keys::Swaps;
pub(crate) use self::recording::Recorded;
use super::rules::{Subject, holds};
use super::tasks::Tasks;
use crate::config::Fetch;
use crate::config::stubs::{HttpReply, HttpResponse, Rule, is_reading_method};
use crate::lock;
use crate::secret::Redactor;
use crate::wire::sinks::HttpRequest;

/// These are about one connection, or about how a body was framed on it.
pub(super) const HOP_HEADERS: [&str; 9] = [
    "connection",
    "content-encoding",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// The `fetch` grants of one test.
pub(crate) struct Fetcher {
    routes: Vec<Route>,
    /// `None` unless the test is being recorded.
    exchanges: Option<Mutex<Vec<(HttpRequest, HttpResponse)>>>,
}

pub(super) struct Route {
    pub fetch: Fetch,
    keys: Vec<Key>,
}

impl Fetcher {
    /// `real_key` gives the value of a variable.
    pub fn new<E>(
        fetches: impl Iterator<Item = Fetch>,
        real_key: impl Fn(&str) -> Result<String, E>,
        records: bool,
    ) -> Result<Self, E> {
        let route = |fetch: Fetch| {
            let keys = fetch.keys.0.iter();
            let keys = keys.map(|(name, variable)| Ok(Key::new(name, &real_key(variable)?)));
            Ok(Route { keys: keys.collect::<Result<_, E>>()?, fetch })
        };
        let routes = fetches.map(route).collect::<Result<_, E>>()?;
        Ok(Self { routes, exchanges: records.then(Mutex::default) })
    }

    /// What was fetched so far, as a stubs file has it.
    pub fn recorded(&self, redactor: &Arc<Redactor>, body_folder: &str) -> Recorded {
        if !cfg!(feature = "fetch") {
            // Nothing can have been fetched. Saying so here keeps the recorder out of the build.
            return Recorded::default();
        }
        let redactor = redactor.child();
        // A decoy's value may change with the compiler, so a recording must not depend on it.
        self.keys().for_each(|key| redactor.learn(&key.decoy));
        let exchanges = self.exchanges.as_ref().map(lock);
        Recorded::of(exchanges.as_deref().map_or(&[], Vec::as_slice), &redactor, body_folder)
    }

    fn keys(&self) -> impl Iterator<Item = &Key> {
        self.routes.iter().flat_map(|route| &route.keys)
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule<HttpReply>> {
        self.routes.iter().map(|route| &route.fetch.rule)
    }

    /// The patterns that cover a request, each with what speaks against sending it.
    pub(super) fn routes_for<'a>(
        &'a self,
        request: &HttpRequest,
        subject: &dyn Subject,
    ) -> impl Iterator<Item = (&'a Route, Result<(), Doubt>)> {
        self.routes.iter().filter_map(move |route| {
            let conditions = &route.fetch.rule.conditions;
            let is_covered = conditions.iter().all(|condition| holds(condition, subject));
            is_covered.then(|| (route, doubts::check(conditions, request, subject)))
        })
    }

    /// Gives the head of the real reply, and the swaps that take the real keys out of all of it.
    pub(super) async fn send(
        &self,
        route: &Route,
        request: &HttpRequest,
        tasks: &Arc<Tasks>,
    ) -> io::Result<(Response<Incoming>, Swaps)> {
        let mut inward = Swaps::inward(self.keys());
        let mut real = keys::with_real_keys(request, &route.keys, &mut inward);
        let replaced = ["host", "content-length", "accept-encoding", "expect", "http2-settings"];
        let is_passed_on = |name: &str| !HOP_HEADERS.contains(&name) && !replaced.contains(&name);
        // HTTP/2 sends each cookie by itself, which HTTP/1 forbids.
        let cookies = real.headers.extract_if(.., |(name, _)| name == "cookie");
        let cookies = cookies.reduce(|(name, first), (_, next)| (name, format!("{first}; {next}")));
        real.headers.retain(|(name, _)| is_passed_on(name));
        real.headers.extend(cookies);
        // A reply must be searched for keys, so it may come only in an encoding that we can undo.
        real.headers.push(("accept-encoding".into(), "identity".into()));
        if !real.body.is_empty() || !is_reading_method(&real.method) {
            real.headers.push(("content-length".into(), real.body.len().to_string()));
        }
        Ok((upstream::send(real, tasks).await?, inward))
    }

    pub(super) fn note(&self, request: &HttpRequest, response: &HttpResponse) {
        if let Some(exchanges) = &self.exchanges {
            lock(exchanges).push((request.clone(), response.clone()));
        }
    }
}
