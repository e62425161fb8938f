//! TOML that reads well in a diff. A serialiser would put a whole body on one line.

use serde_json::Value;

use super::scrub::HIDDEN;
use crate::formats::{is_json_document, json_tokens, toml_escaped, toml_string};
use crate::printable::is_unprintable;

/// A longer body is spread over lines.
const LONGEST_LINE: usize = 80;

/// `table.name = value`
pub(super) fn line(table: &str, name: &str, value: &str) -> String {
    format!("{table}.{} = {value}\n", key(name))
}

fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_bare && !name.is_empty() { name.into() } else { string(name) }
}

pub(super) fn string(text: &str) -> String {
    match text.contains('"') && !text.contains('\'') && !text.contains(is_unprintable) {
        true => format!("'{text}'"),
        false => toml_string(text),
    }
}

/// A string that gives `text` back byte for byte. JSON on one line is laid out with `\` at the end
/// of each line, which makes TOML skip the break and the indentation.
pub(super) fn body(text: &str) -> String {
    let is_one_line = !text.trim_end().contains('\n');
    let lines = if is_one_line && text.len() <= LONGEST_LINE {
        return string(text);
    } else if is_one_line && is_json_document(text) {
        laid_out(json_tokens(text))
    } else {
        // No line may look like one of the comments that bound a recording.
        text.split('\n')
            .map(toml_escaped)
            .collect::<Vec<_>>()
            .join("\n")
            .replace("\n#", "\n\\u0023")
    };
    let lines = lines.strip_prefix('#').map_or(lines.clone(), |rest| format!("\\u0023{rest}"));
    format!("\"\"\"\n{}\"\"\"", lines.replace("\"\"\"", "\"\"\\\""))
}

fn laid_out<'a>(tokens: impl Iterator<Item = &'a str>) -> String {
    const DEEPEST_INDENT: usize = 20;
    let (mut text, mut depth, mut last) = (String::new(), 0, "");
    for token in tokens {
        // Blanks stay before the break, or they would be skipped with it.
        let (blank, token) = token.split_at(token.len() - token.trim_start().len());
        text += &toml_escaped(blank);
        if token.is_empty() {
            continue;
        }
        let (opened, closes) = (matches!(last, "{" | "["), matches!(token, "}" | "]"));
        depth = depth + usize::from(opened) - usize::from(closes);
        if last == "," || opened != closes {
            text.extend(["\\\n", &"  ".repeat(depth.min(DEEPEST_INDENT))]);
        }
        text += &toml_escaped(token);
        last = token;
    }
    text
}

/// `json = ..`, or `json_includes = ..` where a field had to be left out.
pub(super) fn json_conditions(json: &Value) -> Option<String> {
    let mut is_whole = true;
    let fields: Vec<_> = match json {
        Value::Object(fields) if !fields.is_empty() => {
            let written = |(name, field): (&String, &Value)| {
                let written = match field {
                    Value::String(text) if !text.contains(HIDDEN) => Some(body(text)),
                    _ => value(field, &mut is_whole),
                };
                let written = written.filter(|_| !name.contains(HIDDEN));
                is_whole &= written.is_some();
                Some((format!(".{}", key(name)), written?))
            };
            fields.iter().filter_map(written).collect()
        }
        _ => vec![(String::new(), value(json, &mut is_whole)?)],
    };
    let table = if is_whole { "json" } else { "json_includes" };
    Some(fields.iter().map(|(key, value)| format!("{table}{key} = {value}\n")).collect())
}

/// `None` for a secret, and for what TOML lacks. An object leaves such fields out.
fn value(json: &Value, is_whole: &mut bool) -> Option<String> {
    let written = match json {
        Value::Null => None,
        Value::Number(number) if number.is_u64() && !number.is_i64() => None,
        Value::Bool(_) | Value::Number(_) => Some(json.to_string()),
        Value::String(text) => (!text.contains(HIDDEN)).then(|| string(text)),
        Value::Array(items) => {
            let items: Option<Vec<_>> = items.iter().map(|item| value(item, is_whole)).collect();
            items.map(|items| format!("[{}]", items.join(", ")))
        }
        Value::Object(fields) => {
            let fields = fields.iter().filter_map(|(name, field)| {
                let field = if name.contains(HIDDEN) { &Value::Null } else { field };
                Some(format!("{} = {}", key(name), value(field, is_whole)?))
            });
            Some(format!("{{ {} }}", fields.collect::<Vec<_>>().join(", ")))
        }
    };
    *is_whole &= written.is_some();
    written
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn a_body_reads_back_byte_for_byte(text in r##"[a "'\\#{,\n\r\t\x7f\u{202e}é]{0,120}"##) {
        let document = serde_json::json!({"a": [text, {}, [1, text]], text.clone(): "", "b": null});
        let spaced = format!("[ {document} , 1 ,\t{document}]\n");
        for text in [text, document.to_string(), spaced] {
            let written = format!("text = {}", body(&text));
            proptest::prop_assert!(!written.contains("\n#") && !written.contains('\u{202e}'), "{}", written);
            let table: ::toml::Table = ::toml::from_str(&written).unwrap();
            proptest::prop_assert_eq!(table["text"].as_str(), Some(&*text));
        }
    }
}
