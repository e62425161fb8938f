//! Turns `POST https://api.test/v1/*?force=1` into conditions.

use percent_encoding::percent_decode_str;

use super::error::PatternError;
use super::{Condition, Part};

pub(super) fn parse(pattern: &str) -> Result<Vec<Condition>, PatternError> {
    let [method, url] = pattern.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(PatternError::Shape);
    };
    if method != "*" && !method.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-') {
        return Err(PatternError::Method(method.into()));
    }
    if url.contains('#') {
        return Err(PatternError::Fragment);
    }
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let mut conditions = Vec::new();
    let path = if url.starts_with('/') || url == "*" {
        url
    } else {
        let (scheme, rest) = url.split_once("://").ok_or(PatternError::Shape)?;
        let (authority, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        conditions = origin(scheme, authority)?;
        path
    };
    // The path comes first because it rules out the most.
    conditions
        .insert(0, Condition::like(Part::Path, &percent_decode_str(path).decode_utf8_lossy()));
    conditions.insert(1, Condition::like(Part::Method, method));
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if name.contains('*') {
            return Err(PatternError::WildcardField);
        }
        conditions.push(Condition::like(Part::Query(name.into()), &value));
    }
    Ok(conditions)
}

/// Kept apart from the path, so that a `*` in the host cannot reach into it.
fn origin(scheme: &str, authority: &str) -> Result<Vec<Condition>, PatternError> {
    let (scheme, usual_port) = match scheme {
        "http" | "ws" => ("http", "80"),
        "https" | "wss" => ("https", "443"),
        "*" => ("*", "*"),
        _ => return Err(PatternError::Scheme(scheme.into())),
    };
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port),
        _ => (authority, usual_port),
    };
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._*".contains(&byte)),
    };
    if host.is_empty() || !is_host {
        return Err(PatternError::Host(host.into()));
    }
    let port = match port.parse::<u16>() {
        Ok(number) => number.to_string(),
        Err(_) if port == "*" => port.into(),
        Err(_) => return Err(PatternError::Port(port.into())),
    };
    Ok(vec![
        Condition::like(Part::Host, host.trim_end_matches('.')),
        Condition::like(Part::Port, &port),
        Condition::like(Part::Scheme, scheme),
    ])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rstest::rstest;

    use super::parse;

    #[rstest]
    #[case("GET /a%20b?x=1", "path /a b; method GET; query x 1")]
    #[case("* https://API.test", "path /; method *; host api.test; port 443; scheme https")]
    #[case("PUT http://[::1]/*", "path /*; method PUT; host [::1]; port 80; scheme http")]
    #[case("GET http://*.test:*/", "path /; method GET; host *.test; port *; scheme http")]
    fn a_pattern_becomes_conditions(#[case] pattern: &str, #[case] expected: &str) {
        let conditions = parse(pattern).unwrap();
        let shown: Vec<_> = conditions.iter().map(|c| format!("{} {}", c.part, c.check)).collect();
        assert_eq!(shown.join("; "), expected);
    }

    #[rstest]
    #[case("/a", "write a method")]
    #[case("GET api.test/a", "write a method")]
    #[case("get /a", "\"get\"")]
    #[case("GET ftp://a/", "\"ftp\"")]
    #[case("GET http:///a", "host name")]
    #[case("GET http://a:99999/", "\"99999\"")]
    #[case("GET /a#top", "`#`")]
    #[case("GET /a?*", "name each")]
    fn a_malformed_pattern_says_what_is_wrong(#[case] pattern: &str, #[case] hint: &str) {
        let problem = parse(pattern).unwrap_err().to_string();
        assert!(problem.contains(hint), "{problem}");
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn whatever_parses_checks_path_and_method(pattern in "GET (https?://)?[aé/:*?=%\\[\\]1]{0,12}") {
            if let Ok(conditions) = parse(&pattern) {
                prop_assert_eq!(format!("{} {}", conditions[0].part, conditions[1].part), "path method");
            }
        }
    }
}
