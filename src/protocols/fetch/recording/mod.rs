//! Words what was fetched as the `[[http]]` tables of a stubs file.

mod scrub;
mod toml;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Map, Value};

use self::scrub::{HIDDEN, Scrubber};
use crate::config::stubs::{HttpResponse, is_reading_method};
use crate::secret::Redactor;
use crate::wire::sinks::HttpRequest;

/// The headers that code acts on. The others hold dates, request ids and cookies.
const KEPT_HEADERS: [&str; 8] = [
    "content-disposition",
    "content-range",
    "content-type",
    "etag",
    "last-modified",
    "link",
    "location",
    "retry-after",
];
/// A header with one of these in its name leads to the next page.
const PAGING_WORDS: [&str; 6] = ["continuation", "cursor", "next", "page", "pages", "total"];

/// Free of secrets, and the same whenever the servers say the same.
#[derive(Default)]
pub(crate) struct Recorded {
    pub text: String,
    /// The bodies that are not text, each by its file's name.
    pub bodies: BTreeMap<String, Bytes>,
    pub requests: usize,
}

impl Recorded {
    pub(super) fn of(
        exchanges: &[(HttpRequest, HttpResponse)],
        redactor: &Redactor,
        body_folder: &str,
    ) -> Self {
        let scrubber = Scrubber::new(redactor, exchanges.iter().map(|(_, response)| response));
        let mut recorded = Self { requests: exchanges.len(), ..Self::default() };
        // Sorted, since threads ask in any order. Of two rules that tie the first wins, so the one
        // that asks more of a body comes first.
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for (request, response) in exchanges {
            let (request, response) = &without_call_id(request, response);
            let (pattern, body) =
                (pattern(request, &scrubber), body_conditions(request, &scrubber));
            let reply = recorded.reply(request, response, &scrubber, body_folder);
            rules.entry((pattern, Reverse(body.len()), body)).or_default().push(reply);
        }
        for ((pattern, _, body), mut replies) in rules {
            // The last reply repeats by itself.
            while matches!(&replies[..], [.., one, next] if one == next) {
                replies.pop();
            }
            let heading = if replies.len() == 1 { "[http.reply]" } else { "[[http.replies]]" };
            recorded.text += &format!("\n[[http]]\n{pattern}{body}");
            recorded.text.extend(replies.iter().map(|reply| format!("{heading}\n{reply}")));
        }
        recorded
    }

    fn reply(
        &mut self,
        request: &HttpRequest,
        response: &HttpResponse,
        scrubber: &Scrubber,
        body_folder: &str,
    ) -> String {
        let mut text = format!("status = {}\n", response.status.unwrap_or_default());
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &response.headers {
            if KEPT_HEADERS.contains(&name.as_str())
                || name.split('-').any(|word| PAGING_WORDS.contains(&word))
                || (name == "content-length" && request.method == "HEAD")
            {
                headers.entry(name).or_default().push(scrubber.field(name, value));
            }
        }
        for (name, values) in headers {
            text += &toml::line("headers", name, &toml::string(&values.join(", ")));
        }
        match str::from_utf8(&response.body) {
            Ok("") => text,
            Ok(body) if !body.contains('\0') => {
                format!("{text}text = {}\n", toml::body(&scrubber.body(body)))
            }
            _ => {
                let body = scrubber.binary(&response.body);
                let name = format!("{}.bin", &blake3::hash(&body).to_hex()[..16]);
                text += &format!("file = {}\n", toml::string(&format!("{body_folder}/{name}")));
                self.bodies.insert(name, body.into());
                text
            }
        }
    }
}

/// A JSON-RPC call has another id in each run, and the sink addresses a reply that has none.
fn without_call_id(request: &HttpRequest, response: &HttpResponse) -> (HttpRequest, HttpResponse) {
    let (mut request, mut response) = (request.clone(), response.clone());
    let call = |body: &[u8]| {
        let fields: Map<_, _> = serde_json::from_slice(body).ok()?;
        (fields.contains_key("jsonrpc") && fields.contains_key("id")).then_some(fields)
    };
    if let Some(mut asked) = call(&request.body)
        && let Some(mut answered) = call(&response.body)
    {
        // A null is left out of the conditions.
        asked["id"] = Value::Null;
        answered.remove("id");
        request.body = Value::from(asked).to_string().into();
        response.body = Value::from(answered).to_string().into();
    }
    (request, response)
}

/// The lines that match the method, the URL and the operation. A secret matches any text.
fn pattern(request: &HttpRequest, scrubber: &Scrubber) -> String {
    let url = request.url.split('?').next().unwrap_or_default();
    let (origin, _) = url.split_at(url.len() - request.path().len());
    let scrubbed = scrubber.text(url);
    let mut pattern = format!("{} {origin}", request.method);
    pattern.extend(scrubbed.match_indices('/').nth(2).map(|(start, _)| &scrubbed[start..]));
    let (mut fields, mut is_exact) = (Vec::new(), true);
    for field in request.query_string().split('&') {
        let Some((name, value)) = form_urlencoded::parse(field.as_bytes()).next() else { continue };
        let written_name = field.split('=').next().unwrap_or_default();
        if name.contains('*') || scrubber.text(&name) != name {
            // A pattern cannot have a wildcard in a name.
            is_exact = false;
        } else if scrubber.field(&name, &value) == value {
            fields.push(field.to_owned());
        } else {
            fields.push(format!("{written_name}=*"));
        }
    }
    fields.sort();
    if !fields.is_empty() {
        pattern += &format!("?{}", fields.join("&"));
    }
    let pattern = toml::string(&pattern.replace(HIDDEN, "*"));
    let mut lines = match is_reading_method(&request.method) || request.method == "POST" {
        true => format!("stub = {pattern}\n"),
        false => format!("expect = {pattern}\ntimes = {{ at_least = 0 }}\n"),
    };
    lines.extend(is_exact.then_some("exact_query = true\n"));
    let operation =
        request.operation.as_deref().map(|name| scrubber.text(name).replace(HIDDEN, "*"));
    lines.extend(operation.map(|name| format!("operation = {}\n", toml::string(&name))));
    lines
}

/// The lines that tell this body from others. Requests that differ only in what cannot be written
/// down share a rule, and get their replies in order.
fn body_conditions(request: &HttpRequest, scrubber: &Scrubber) -> String {
    if request.body.is_empty() && is_reading_method(&request.method) {
        return String::new();
    }
    let text = str::from_utf8(&request.body).ok();
    let scrubbed = text.map(|text| scrubber.body(text));
    let json = scrubbed.as_ref().and_then(|text| serde_json::from_str(text).ok());
    if let Some(lines) = json.and_then(|json| toml::json_conditions(&json)) {
        return lines;
    }
    if request.media_type().contains("form") {
        let fields = request.form();
        let unique: BTreeMap<_, _> = fields.iter().map(|(name, value)| (name, value)).collect();
        let line = |(name, value): (&String, &Bytes)| {
            let value = str::from_utf8(value).map_or("*".into(), |it| scrubber.field(name, it));
            toml::line("form", name, &toml::string(&value.replace(HIDDEN, "*")))
        };
        if unique.len() == fields.len() && unique.keys().all(|name| scrubber.text(name) == **name) {
            return unique.into_iter().map(line).collect();
        }
    }
    let plain = text.filter(|&text| scrubbed.as_deref() == Some(text));
    plain.map(|text| format!("body = {}\n", toml::body(text))).unwrap_or_default()
}
