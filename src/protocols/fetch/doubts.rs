//! The ways in which a request can match a pattern, and yet mean something else to its server.

use percent_encoding::percent_decode_str;

use crate::config::stubs::{Check, Condition, Part, is_reading_method, like};
use crate::protocols::rules::Subject;
use crate::wire::sinks::HttpRequest;

/// Why a request stays with the sink although a pattern covers it.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(in crate::protocols) enum Doubt {
    #[error("a path that the server may read as another")]
    Path,
    #[error("a query field that is given twice")]
    Query,
    #[error("one that asks for another method or URL in a header or field")]
    Override,
    #[error("an upgrade or a stream")]
    Stream,
    #[error("a Host that is not the server that was dialled")]
    Host,
    #[error("an operation that the pattern does not name")]
    Operation,
    #[error("a write")]
    Write,
}

/// Frameworks and proxies obey these in place of the request line.
const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const METHOD_FIELDS: [&str; 4] =
    ["_method", "_HttpMethod", "$httpMethod", "x-http-method-override"];
const URL_HEADERS: [&str; 3] = ["x-original-url", "x-rewrite-url", "x-forwarded-host"];

/// For a request that meets all of `conditions`.
pub(super) fn check(
    conditions: &[Condition],
    request: &HttpRequest,
    subject: &dyn Subject,
) -> Result<(), Doubt> {
    for Condition { part, check } in conditions {
        match (part, check) {
            (Part::Path, Check::Like(pattern)) if !is_plainly_like(pattern, request.path()) => {
                return Err(Doubt::Path);
            }
            (Part::Query(_), _) if subject.values(part).len() > 1 => return Err(Doubt::Query),
            _ => {}
        }
    }
    let is_other = |method: &str| {
        let method = method.trim().to_ascii_uppercase();
        method != request.method && !is_reading_method(&method)
    };
    // Some servers do not tell `_` from `-` in a header's name.
    let by_header = request.headers.iter().any(|(name, value)| {
        let name = &name.replace('_', "-")[..];
        URL_HEADERS.contains(&name) || (METHOD_HEADERS.contains(&name) && is_other(value))
    });
    let by_field = METHOD_FIELDS.into_iter().any(|name| {
        let parts = [Part::Query(name.into()), Part::Form(name.into())];
        parts.iter().flat_map(|part| subject.values(part)).any(|method| is_other(&method))
            || subject.json().and_then(|json| json[name].as_str()).is_some_and(is_other)
    });
    if by_header || by_field { Err(Doubt::Override) } else { Ok(()) }
}

/// Servers differ in whether `%2F` parts a path, in how often they decode it, and in what they take
/// for `..`. The path must match however it is read.
fn is_plainly_like(pattern: &str, path: &str) -> bool {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let thrice = decode(&decode(&decode(path)));
    let climbs =
        |segment: &str| matches!(segment.split(';').next().map(str::trim), Some("." | ".."));
    let with_slashes_kept = decode(&path.replace("%2F", "%252F").replace("%2f", "%252F"));
    !thrice.split(['/', '\\']).any(climbs)
        && !thrice.contains(char::is_control)
        && decode(&thrice) == thrice
        && like(pattern, &with_slashes_kept)
}

#[cfg(test)]
mod tests {
    use super::is_plainly_like;

    #[test]
    fn a_path_cannot_leave_its_pattern() {
        for path in ["/v1/a", "/v1/a..b/.c", "/v1/group%2Fproject", "/v1/100%25"] {
            assert!(is_plainly_like("/v1/*", path), "{path}");
        }
        for path in ["/v1/../a", "/v1/%2e%2E/a", "/v1/..%2fa", "/v1/%252e%252e/a", "/v1/..;/a"] {
            assert!(!is_plainly_like("/v1/*", path), "{path}");
        }
        for path in ["/v1/..%5Ca", "/v1%2Fa", "/v1%2Fa/b", "/v1/a%00", "/v1/%2525252e"] {
            assert!(!is_plainly_like("/v1/*", path), "{path}");
        }
    }
}
