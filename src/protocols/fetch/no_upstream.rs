//! Stands in for the client where the cargo feature `fetch` is off.

use std::io;
use std::sync::Arc;

use hyper::Response;
use hyper::body::Incoming;

use crate::protocols::tasks::Tasks;
use crate::wire::sinks::HttpRequest;

pub(super) async fn send(_: HttpRequest, _: &Arc<Tasks>) -> io::Result<Response<Incoming>> {
    Err(io::ErrorKind::Unsupported.into())
}
