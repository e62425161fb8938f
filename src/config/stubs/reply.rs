//! What the sinks answer.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

/// The answer to an HTTP request. A bare status converts into one.
///
/// ```no_run
/// # let dry = dry_test::Dry::current();
/// let busy = dry_test::Response::new(429).header("retry-after", "1").text("slow down");
/// dry.http().stub("GET /usage").reply(busy).reply(200);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Response {
    /// With none, the connection is dropped.
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(String, String)>,
    /// Sent unless `headers` names another.
    pub(crate) content_type: Option<String>,
    pub(crate) body: Bytes,
    pub(crate) delay: Duration,
}

impl Response {
    pub(crate) const DROPPED: Self = Self {
        status: None,
        headers: Vec::new(),
        content_type: None,
        body: Bytes::new(),
        delay: Duration::ZERO,
    };

    pub(crate) fn with_status(status: u16) -> Result<Self, String> {
        if !(200..600).contains(&status) {
            return Err(format!("the status {status} is not from 200 to 599"));
        }
        Ok(Self { status: Some(status), ..Self::DROPPED })
    }

    pub(crate) fn with_header(mut self, name: &str, value: &str) -> Result<Self, String> {
        HeaderValue::from_str(value)
            .map_err(|_| format!("the header {name:?} has a control character in its value"))?;
        self.headers.push((header_name(name)?, value.into()));
        Ok(self)
    }

    pub(crate) fn with_body(self, content_type: &str, body: Bytes) -> Self {
        Self { content_type: Some(content_type.into()), body, ..self }
    }

    pub(crate) fn with_text(self, text: String) -> Self {
        self.with_body("text/plain; charset=utf-8", text.into())
    }

    pub(crate) fn with_json(self, json: &serde_json::Value) -> Self {
        self.with_body("application/json", json.to_string().into())
    }

    pub(crate) fn with_file(self, path: &std::path::Path) -> Result<Self, String> {
        let body = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
        let content_type = match path.extension().and_then(|extension| extension.to_str()) {
            Some("json") => "application/json",
            Some("xml") => "application/xml",
            Some("html") => "text/html; charset=utf-8",
            Some("txt") => "text/plain; charset=utf-8",
            _ => "application/octet-stream",
        };
        Ok(self.with_body(content_type, body.into()))
    }
}

/// The name in lower case, if it is valid.
pub(super) fn header_name(name: &str) -> Result<String, String> {
    match HeaderName::from_bytes(name.as_bytes()) {
        Ok(name) => Ok(name.as_str().into()),
        Err(_) => Err(format!("{name:?} is not a header name")),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum HttpReply {
    Fixed(Response),
    /// The test's closure of this number makes it.
    Computed(usize),
}

/// An SMTP reply that accepts or refuses a mail.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub(crate) struct SmtpCode(u16);

impl SmtpCode {
    pub fn refusal(self) -> Option<u16> {
        (self.0 != 250).then_some(self.0)
    }
}

impl TryFrom<u16> for SmtpCode {
    type Error = String;

    fn try_from(code: u16) -> Result<Self, String> {
        match code {
            250 | 400..600 => Ok(Self(code)),
            _ => Err(format!("the reply {code} is neither 250 nor from 400 to 599")),
        }
    }
}

/// What a stub program prints, and how it exits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Output {
    pub stdout: Bytes,
    pub stderr: Bytes,
    pub status: u8,
    /// It reads no input, which so is left for its caller.
    pub leaves_input: bool,
}
