//! An HTTP request, as both the sink and the test read it.

use bytes::Bytes;
use mail_parser::{MessageParser, MimeHeaders};
use serde::{Deserialize, Serialize};

use crate::config::stubs::SEND;

/// A request, one message of a gRPC call, or a message that was sent over a WebSocket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HttpRequest {
    pub method: String,
    pub url: String,
    pub version: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// As reports show it.
    pub operation: Option<String>,
}

impl HttpRequest {
    pub fn host(&self) -> &str {
        let authority = self.url.split('/').nth(2).unwrap_or_default();
        authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(authority, |a| a.0)
    }

    /// Still percent-encoded.
    pub fn path(&self) -> &str {
        let url = self.url.split('?').next().unwrap_or_default();
        url.match_indices('/').nth(2).map_or("/", |(start, _)| &url[start..])
    }

    pub fn query_string(&self) -> &str {
        self.url.split_once('?').map_or("", |(_, query)| query)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The content type in lower case, without its parameters.
    pub fn media_type(&self) -> String {
        let content_type = self.header("content-type").unwrap_or_default();
        content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
    }

    pub fn is_multipart(&self) -> bool {
        self.media_type() == "multipart/form-data"
    }

    pub fn is_grpc(&self) -> bool {
        let media_type = self.media_type();
        matches!(media_type.split('+').next(), Some("application/grpc" | "application/grpc-web"))
    }

    /// Whether it opens a WebSocket, or was sent over one.
    pub fn is_websocket(&self) -> bool {
        self.url.starts_with("ws")
    }

    /// Whether it was sent over a WebSocket.
    pub fn is_message(&self) -> bool {
        self.is_websocket() && self.method == SEND
    }

    /// The name and value of each field of a multipart or URL-encoded form.
    pub fn form(&self) -> Vec<(String, Bytes)> {
        if !self.is_multipart() {
            let fields = form_urlencoded::parse(&self.body).into_owned();
            return fields.map(|(name, value)| (name, value.into())).collect();
        }
        // Such a form is a MIME message, but for the header that gives its boundary.
        let head = format!("Content-Type: {}\r\n\r\n", self.header("content-type").unwrap_or(""));
        let whole = Bytes::from([head.as_bytes(), &self.body].concat());
        let parts = MessageParser::new().parse(&whole[..]).map(|parsed| parsed.parts);
        let fields = parts.iter().flatten().filter_map(|part| {
            let name = part.content_disposition()?.attribute("name")?;
            let value = whole.get(part.offset_body as usize..part.offset_end as usize)?;
            Some((name.to_owned(), whole.slice_ref(value)))
        });
        fields.collect()
    }

    pub fn form_value(&self, name: &str) -> Option<Bytes> {
        self.form().into_iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn a_multipart_form_gives_back_each_value(
            values in vec(vec(proptest::sample::select(&b"a-\r\n\xff ="[..]), 0..8), 1..4),
            kind in "(Content-Type: (text/plain|image/png)\r\n)?",
        ) {
            let mut body = Vec::new();
            for (number, value) in values.iter().enumerate() {
                let head = format!("Content-Disposition: form-data; name=\"f{number}\"\r\n{kind}");
                body.extend([b"--edge\r\n", head.as_bytes(), b"\r\n", value, b"\r\n"].concat());
            }
            body.extend(b"--edge--\r\n");
            let request = HttpRequest {
                method: "POST".into(),
                url: "http://api.test/".into(),
                version: "HTTP/1.1".into(),
                headers: vec![("content-type".into(), "multipart/form-data; boundary=edge".into())],
                body: body.into(),
                operation: None,
            };
            let sent = values.into_iter().enumerate().map(|(n, v)| (format!("f{n}"), v.into()));
            prop_assert_eq!(request.form(), sent.collect::<Vec<_>>());
        }
    }
}
