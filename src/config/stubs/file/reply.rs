//! An HTTP reply in a stubs file.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::{Fields, Source, Span, StubsError};
use crate::config::stubs::{HttpResponse, Step, protobuf};

const BODY_KEYS: &str = "`text`, `json`, `protobuf` and `file`";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { status = 200 }")]
pub(super) struct ReplyEntry {
    status: Option<Spanned<u16>>,
    headers: Fields,
    trailers: Fields,
    text: Option<String>,
    json: Option<Value>,
    protobuf: Option<Value>,
    file: Option<Spanned<String>>,
    stream: Option<Vec<Spanned<MessageEntry>>>,
    close: Option<Spanned<u16>>,
    grpc_status: Option<Spanned<u8>>,
    grpc_message: Option<String>,
    delay_ms: u64,
    drop_connection: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { text = \"hello\" }")]
struct MessageEntry {
    text: Option<String>,
    json: Option<Value>,
    protobuf: Option<Value>,
    file: Option<Spanned<String>>,
    event: Option<String>,
    delay_ms: u64,
}

impl Source<'_> {
    pub(super) fn response(
        &self,
        span: Span,
        entry: ReplyEntry,
    ) -> Result<HttpResponse, StubsError> {
        let ReplyEntry { text, json, protobuf, file, .. } = entry;
        let body = MessageEntry { text, json, protobuf, file, ..MessageEntry::default() };
        let mut response = self.body(&span, &body)?;
        if let Some(status) = &entry.status {
            let checked = HttpResponse::with_status(*status.get_ref());
            response.status = checked.map_err(|why| self.error(status.span(), why))?.status;
        }
        for (name, value) in &entry.headers {
            let changed = response.with_header(name.get_ref(), value);
            response = changed.map_err(|why| self.error(name.span(), why))?;
        }
        for (name, value) in &entry.trailers {
            let changed = response.with_trailer(name.get_ref(), value);
            response = changed.map_err(|why| self.error(name.span(), why))?;
        }
        response.stream = entry.stream.as_ref().map(|_| Vec::new());
        for message in entry.stream.iter().flatten() {
            response = self.add_message(response, message.span(), message.get_ref())?;
        }
        if let Some(code) = entry.close {
            let changed = response.with_close(*code.get_ref());
            response = changed.map_err(|why| self.error(code.span(), why))?;
        }
        if let Some(code) = entry.grpc_status {
            let message = entry.grpc_message.unwrap_or_default();
            let changed = response.with_grpc_status(*code.get_ref(), &message);
            response = changed.map_err(|why| self.error(code.span(), why))?;
        } else if entry.grpc_message.is_some() {
            return Err(self.error(span, "`grpc_message` needs a `grpc_status`"));
        }
        if entry.drop_connection {
            if entry.status.is_some() || !response.steps().is_empty() {
                return Err(self.error(span, "a dropped connection has no status or body"));
            }
            response = HttpResponse::DROPPED;
        }
        Ok(HttpResponse { delay: Duration::from_millis(entry.delay_ms), ..response })
    }

    fn add_message(
        &self,
        response: HttpResponse,
        span: Span,
        entry: &MessageEntry,
    ) -> Result<HttpResponse, StubsError> {
        let content = self.body(&span, entry)?;
        if content.content_type.is_none() {
            return Err(self.error(span, format!("give one of {BODY_KEYS}")));
        }
        let pause =
            (entry.delay_ms > 0).then(|| Step::Pause(Duration::from_millis(entry.delay_ms)));
        let response = response.with_steps(pause);
        match &entry.event {
            Some(name) => response.with_event(name, &content).map_err(|why| self.error(span, why)),
            None => Ok(response.with_steps(content.steps())),
        }
    }

    /// A reply that has only the entry's body, if any.
    fn body(&self, span: &Span, entry: &MessageEntry) -> Result<HttpResponse, StubsError> {
        let ok = HttpResponse::ok();
        Ok(match (&entry.text, &entry.json, &entry.protobuf, &entry.file) {
            (None, None, None, None) => ok,
            (Some(text), None, None, None) => ok.with_text(text.clone()),
            (None, Some(json), None, None) => ok.with_json(json),
            (None, None, Some(fields), None) => {
                let encoded = protobuf::encode(fields);
                ok.with_bytes(encoded.map_err(|why| self.error(span.clone(), why))?.into())
            }
            (None, None, None, Some(file)) => ok
                .with_file(&self.path.with_file_name("").join(file.get_ref()))
                .map_err(|why| self.error(file.span(), why))?,
            _ => return Err(self.error(span.clone(), format!("give only one of {BODY_KEYS}"))),
        })
    }
}
