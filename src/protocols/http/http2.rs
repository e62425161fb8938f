//! HTTP/2, where the library may refuse or drop a request without ever handing it over.

use std::future::Future;
use std::sync::Arc;

use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::{HttpSink, handle};
use crate::protocols::connection::Connection;
use crate::protocols::socket::Socket;
use crate::protocols::tasks::Tasks;

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADERS_FRAME: u8 = 1;

pub(super) async fn serve(
    sink: Arc<HttpSink>,
    mut socket: Socket,
    connection: &Arc<Connection>,
) -> hyper::Result<()> {
    let (mut frames, counted) = (Frames::new(), connection.clone());
    socket.watch(Box::new(move |bytes| frames.read(bytes, &mut || counted.begin_message())));
    // When input ends, the library drops the requests that it has not handed over.
    socket.delay_end();
    let served = connection.clone();
    let service = service_fn(move |request| handle(sink.clone(), served.clone(), request));
    let mut builder = Builder::new(Executor(connection.context.tasks.clone()));
    builder.auto_date_header(false).max_concurrent_streams(None).max_header_list_size(400 << 10);
    builder.serve_connection(TokioIo::new(socket), service).await
}

#[derive(Clone)]
struct Executor(Arc<Tasks>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        // It fails only once the test is over, and then the connection records itself.
        let _ = self.0.spawn(Box::pin(stream));
    }
}

/// Follows a client's frames just far enough to see each request begin.
struct Frames {
    to_skip: usize,
    header: Vec<u8>,
    latest_stream: u32,
}

impl Frames {
    fn new() -> Self {
        Self { to_skip: PREFACE.len(), header: Vec::new(), latest_stream: 0 }
    }

    fn read(&mut self, mut bytes: &[u8], request_began: &mut dyn FnMut()) {
        loop {
            let skipped = self.to_skip.min(bytes.len());
            self.to_skip -= skipped;
            let [next, rest @ ..] = &bytes[skipped..] else { return };
            self.header.push(*next);
            bytes = rest;
            let [l0, l1, l2, kind, _flags, s0, s1, s2, s3] = self.header[..] else { continue };
            self.header.clear();
            self.to_skip = u32::from_be_bytes([0, l0, l1, l2]) as usize;
            let stream = u32::from_be_bytes([s0 & 0x7f, s1, s2, s3]);
            if kind == HEADERS_FRAME && stream > self.latest_stream {
                self.latest_stream = stream;
                request_began();
            }
        }
    }
}
