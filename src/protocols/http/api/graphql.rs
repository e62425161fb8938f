//! GraphQL, read just far enough to know each operation's kind, name and top-level fields.

use std::iter;

use serde_json::{Map, Value, json};

use super::{Call, Intent, Style, batch};
use crate::wire::sinks::{HttpRequest, field_values};

pub(super) fn call(request: &HttpRequest, json: Option<&Value>) -> Option<Call> {
    match json {
        Some(envelope) if request.is_message() => over_socket(envelope),
        Some(json) => in_json(json),
        None if request.is_websocket() => None,
        None => in_json(&outside_json(request)?),
    }
}

/// Both `graphql-transport-ws` and the older `graphql-ws` put each request in an envelope.
fn over_socket(envelope: &Value) -> Option<Call> {
    let kind = match envelope["type"].as_str()? {
        name @ "connection_init" => {
            let style = Style::GraphQlSocket(vec![json!({"type": "connection_ack"})]);
            return Some(Call::named(name, Intent::Reads, style));
        }
        "start" => "data",
        _ => "next",
    };
    let (call, id) = (in_json(&envelope["payload"])?, &envelope["id"]);
    let Style::GraphQl(result) = call.style else { return None };
    let messages = vec![
        json!({"id": id, "type": kind, "payload": result}),
        json!({"id": id, "type": "complete"}),
    ];
    Some(Call { style: Style::GraphQlSocket(messages), ..call })
}

fn in_json(json: &Value) -> Option<Call> {
    let (mut operations, mut intent, mut results) = (Vec::new(), Intent::Reads, Vec::new());
    let requests: Vec<_> = batch(json).iter().map(chosen).collect();
    requests.iter().find(|request| request.is_some())?;
    for request in requests {
        // A server runs the rest of a batch in spite of a request that it cannot read.
        let unreadable = || vec![Operation { kind: UNKNOWN, name: Some("?"), fields: vec![] }];
        let mut data = Map::new();
        for Operation { kind, name, fields } in request.unwrap_or_else(unreadable) {
            let shown = |name: &str| format!("{kind} {name}").trim_start().to_owned();
            match name {
                Some(name) => operations.push(shown(name)),
                None => operations.extend(fields.iter().map(|field| shown(field.name))),
            }
            intent = intent.max(match kind {
                "mutation" => Intent::Writes,
                UNKNOWN => Intent::Unknown,
                _ => Intent::Reads,
            });
            // Only the schema knows which fields are lists. Most code can also loop over `{}`.
            let empty = |field: &Field| if field.has_fields { json!({}) } else { Value::Null };
            let named = fields.iter().filter(|field| field.key != SPREAD);
            data.extend(named.map(|field| (field.key.into(), empty(field))));
        }
        results.push(json!({ "data": data }));
    }
    let result = if json.is_array() { Value::Array(results) } else { results.pop()? };
    (!operations.is_empty()).then_some(Call { operations, intent, style: Style::GraphQl(result) })
}

/// A request that came in another form than a JSON body, as that body.
fn outside_json(request: &HttpRequest) -> Option<Value> {
    let fields = match request.media_type().as_str() {
        "application/graphql" => {
            return Some(json!({"query": str::from_utf8(&request.body).ok()?}));
        }
        // Other APIs have a field called `query` too, and some put braces in it.
        _ if !request.path().contains("graphql") => return None,
        "multipart/form-data" => {
            return serde_json::from_slice(&request.form_value("operations")?).ok();
        }
        "application/x-www-form-urlencoded" => &request.body,
        _ => request.query_string().as_bytes(),
    };
    let field = |name| field_values(fields, name).into_iter().next();
    Some(json!({"query": field("query")?, "operationName": field("operationName")}))
}

/// The kind of an operation whose text is not at hand, such as a persisted one.
const UNKNOWN: &str = "";
const SPREAD: &str = "...";

struct Operation<'a> {
    kind: &'a str,
    name: Option<&'a str>,
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    /// Its alias, or else its name.
    key: &'a str,
    name: &'a str,
    has_fields: bool,
}

/// The operation that the server would run or, where that is unclear, every one.
fn chosen(request: &Value) -> Option<Vec<Operation<'_>>> {
    let name = request["operationName"].as_str();
    let Some(document) = request["query"].as_str() else {
        let hash = request["extensions"].get("persistedQuery")?["sha256Hash"].as_str();
        return Some(vec![Operation { kind: UNKNOWN, name: name.or(hash), fields: vec![] }]);
    };
    let mut operations = parse(document)?;
    if name.is_some() && operations.iter().any(|operation| operation.name == name) {
        operations.retain(|operation| operation.name == name);
    }
    Some(operations)
}

/// `None` for a text that is no GraphQL document.
fn parse(document: &str) -> Option<Vec<Operation<'_>>> {
    let (mut operations, mut heading, mut depth) = (Vec::new(), Vec::new(), 0_usize);
    let mut tokens = outline(document).peekable();
    while let Some(token) = tokens.next() {
        let fields = operations.last_mut().map(|last: &mut Operation| &mut last.fields);
        match (depth, token) {
            (0, "{") => {
                let (kind, name) = match heading[..] {
                    [] => ("query", None),
                    [kind @ ("query" | "mutation" | "subscription"), ref name @ ..] => {
                        (kind, name.first().copied())
                    }
                    ["fragment", _, "on", _] => ("fragment", None),
                    _ => return None,
                };
                operations.push(Operation { kind, name, fields: Vec::new() });
                heading.clear();
            }
            (0, _) => heading.push(token),
            (1, "{") => fields?.last_mut()?.has_fields = true,
            (1, ":") => fields?.last_mut()?.name = tokens.next_if(|next| is_name(next))?,
            (1, _) if token == SPREAD || is_name(token) => {
                if token == SPREAD {
                    tokens.next_if_eq(&"on");
                    tokens.next_if(|next| is_name(next));
                }
                fields?.push(Field { key: token, name: token, has_fields: false });
            }
            (2.., _) | (_, "}") => {}
            _ => return None,
        }
        depth = (depth + usize::from(token == "{")).checked_sub(usize::from(token == "}"))?;
    }
    operations.retain(|operation| operation.kind != "fragment");
    (depth == 0 && heading.is_empty()).then_some(operations)
}

fn is_name(token: &str) -> bool {
    token.starts_with(is_name_letter)
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The tokens, without arguments, variables, directives, strings and comments.
fn outline(mut text: &str) -> impl Iterator<Item = &str> {
    let (mut parentheses, mut is_directive) = (0_usize, false);
    let tokens = iter::from_fn(move || {
        text = text.trim_start_matches([' ', '\t', '\r', '\n', ',', '\u{feff}']);
        let token;
        (token, text) = text.split_at(token_length(text)?);
        Some(token)
    });
    tokens.filter(move |&token| {
        match token {
            "(" => parentheses += 1,
            ")" => parentheses = parentheses.saturating_sub(1),
            _ if parentheses > 0 || token.starts_with(['"', '#']) => {}
            "@" => is_directive = true,
            _ => return !std::mem::take(&mut is_directive),
        }
        false
    })
}

fn token_length(text: &str) -> Option<usize> {
    let string = |quote: &str, escapes: &[&str]| {
        let (bytes, mut at) = (text.as_bytes(), quote.len());
        while at < bytes.len() && !bytes[at..].starts_with(quote.as_bytes()) {
            let escape = escapes.iter().find(|escape| bytes[at..].starts_with(escape.as_bytes()));
            at += escape.map_or(1, |escape| escape.len());
        }
        text.len().min(at + quote.len())
    };
    Some(match text.chars().next()? {
        '"' if text.starts_with(r#"""""#) => string(r#"""""#, &[r#"\""""#]),
        '"' => string("\"", &[r"\\", r#"\""#]),
        '#' => text.find(['\r', '\n']).unwrap_or(text.len()),
        '.' if text.starts_with(SPREAD) => SPREAD.len(),
        _ if is_name(text) => text.find(|letter| !is_name_letter(letter)).unwrap_or(text.len()),
        other => other.len_utf8(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::parse;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn no_string_or_comment_hides_a_mutation(text in r##"[a"\\#{}()@é\n]{0,12}"##) {
            let (quoted, comment) = (serde_json::json!(text), text.replace('\n', ""));
            let block = text.replace(r#"""""#, r#"\""""#);
            let document = format!(
                r#"query A {{ a(x: {quoted}, y: """{block} """) }} #{comment}
                   mutation B($v: In = {{ z: {quoted} }}) @live {{ b }}"#
            );
            let found: Vec<_> = parse(&document).unwrap().iter().map(|o| (o.kind, o.name)).collect();
            prop_assert_eq!(found, [("query", Some("A")), ("mutation", Some("B"))]);
        }

        #[test]
        fn whatever_parses_has_a_body(text in r##"(query|on|\.\.\.|[ a:"\\#{}()@é\n]){0,12}"##) {
            prop_assert!(parse(&text).is_none_or(|all| all.is_empty() || text.contains('}')), "no body");
        }
    }
}
