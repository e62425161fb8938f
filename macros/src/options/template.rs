//! Placeholders in the values of `env`.

use super::values::is_identifier;

const PLACEHOLDERS: [&str; 4] = ["http", "smtp", "workspace", "manifest_dir"];

/// Checks the placeholders, and doubles every other brace, so that expanding is unambiguous.
///
/// `}}` is an escape only where no single brace is open: nested JSON ends in it too.
pub fn normalise(mut rest: &str) -> Result<String, String> {
    let mut normal = String::new();
    let mut open = 0_usize;
    while let Some(brace) = rest.find(['{', '}']) {
        normal.push_str(&rest[..brace]);
        rest = &rest[brace..];
        let (written, read) = if rest.starts_with("{{") {
            ("{{", 2)
        } else if let Some(placeholder) = placeholder(rest)? {
            (placeholder, placeholder.len())
        } else if rest.starts_with('{') {
            open += 1;
            ("{{", 1)
        } else if open == 0 && rest.starts_with("}}") {
            ("}}", 2)
        } else {
            open = open.saturating_sub(1);
            ("}}", 1)
        };
        normal.push_str(written);
        rest = &rest[read..];
    }
    Ok(normal + rest)
}

/// The placeholder at the start of `text`, with its braces.
fn placeholder(text: &str) -> Result<Option<&str>, String> {
    match text.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
        Some((name, _)) if PLACEHOLDERS.contains(&name) => Ok(Some(&text[..name.len() + 2])),
        Some((name, _)) if is_identifier(name) => Err(format!(
            "has the unknown placeholder {{{name}}}; the placeholders are {}, and {{{{{name}}}}} \
             is plain text",
            PLACEHOLDERS.map(|known| format!("{{{known}}}")).join(", ")
        )),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::normalise;

    #[test]
    fn placeholders_and_escapes_are_kept() {
        for value in ["", "{http}/v1", "{smtp}{workspace}{manifest_dir}", "{{home}}", "{{{http}}}"]
        {
            assert_eq!(normalise(value).unwrap(), value);
        }
    }

    #[test]
    fn other_braces_are_text() {
        assert_eq!(normalise(r#"{"a":{"b":1}}"#).unwrap(), r#"{{"a":{{"b":1}}}}"#);
        assert_eq!(normalise(r#"{"url":"{http}"}"#).unwrap(), r#"{{"url":"{http}"}}"#);
        assert_eq!(normalise("} {} a{2,3} {").unwrap(), "}} {{}} a{{2,3}} {{");
    }

    #[test]
    fn an_unknown_placeholder_is_named_beside_the_known_ones() {
        let problem = normalise("{htpp}/v1").unwrap_err();
        assert!(problem.contains("{htpp}") && problem.contains("{http}, {smtp}"), "{problem}");
    }
}
