//! Finds the lists of attributes in Rust source, skipping comments and literals.

use std::ops::Range;

/// Counted from one, in characters, as the compiler does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

pub struct Written {
    /// Empty for `#[$meta]`.
    pub path: String,
    pub place: Range<Position>,
}

/// One or more attributes in a row, and the function that they are on.
pub struct List {
    pub attributes: Vec<Written>,
    pub function_name: Option<Position>,
    pub takes_dry: bool,
}

struct Token<'a> {
    text: &'a str,
    position: Position,
}

pub fn lists(source: &str) -> Vec<List> {
    let tokens = tokens(source.trim_start_matches('\u{feff}'));
    let mut rest = &tokens[..];
    let mut lists = Vec::new();
    while !rest.is_empty() {
        let attributes = take_attributes(&mut rest);
        if attributes.is_empty() {
            rest = rest.get(1..).unwrap_or_default();
            continue;
        }
        let length = rest.iter().position(|token| matches!(token.text, "{" | ";" | "#"));
        let signature = &rest[..length.unwrap_or(rest.len())];
        let name = signature.iter().skip_while(|token| token.text != "fn").nth(1);
        let takes_dry = signature.iter().any(|token| token.text == "Dry");
        lists.push(List { attributes, function_name: name.map(|name| name.position), takes_dry });
    }
    lists
}

fn take_attributes(rest: &mut &[Token]) -> Vec<Written> {
    let mut attributes = Vec::new();
    loop {
        let length = match rest {
            [hash, Token { text: "[", .. }, content @ ..] if hash.text == "#" => {
                let Some(close) = closing_bracket(content) else { return attributes };
                let in_path = |text: &&str| *text == ":" || text.starts_with(is_in_word);
                let path = content.iter().map(|token| token.text).take_while(in_path).collect();
                attributes.push(Written { path, place: hash.position..content[close].position });
                close + 3
            }
            // A repetition in `macro_rules!` does not end the list.
            [Token { text: "$", .. }, Token { text: "(", .. }, ..]
            | [Token { text: ")", .. }, Token { text: "*" | "+" | "?", .. }, ..] => 2,
            _ => return attributes,
        };
        *rest = &rest[length..];
    }
}

fn closing_bracket(content: &[Token]) -> Option<usize> {
    let mut depth = 1;
    content.iter().position(|token| {
        depth += i32::from(token.text == "[") - i32::from(token.text == "]");
        depth == 0
    })
}

fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut position = Position { line: 1, column: 1 };
    while let Some(first) = rest.chars().next() {
        let (text, after) = rest.split_at(token_length(first, rest).unwrap_or(rest.len()));
        let is_comment = first == '/' && text.len() > 1;
        if !first.is_whitespace() && !is_comment {
            tokens.push(Token { text, position });
        }
        for character in text.chars() {
            position = match character {
                '\n' => Position { line: position.line + 1, column: 1 },
                _ => Position { column: position.column + 1, ..position },
            };
        }
        rest = after;
    }
    tokens
}

/// `None` if it runs to the end of the text.
fn token_length(first: char, text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'/', b'/', ..] => text.find('\n'),
        [b'/', b'*', ..] => block_comment_length(text.as_bytes()),
        [b'"', ..] | [b'\'', b'\\', ..] => quoted_length(text.as_bytes()),
        // Without the closing quote it is a lifetime.
        [b'\'', ..] if text.chars().nth(2) == Some('\'') => quoted_length(text.as_bytes()),
        _ if is_in_word(first) => word_or_raw_string_length(text),
        _ => Some(first.len_utf8()),
    }
}

fn is_in_word(character: char) -> bool {
    character == '_' || character.is_alphanumeric()
}

fn word_or_raw_string_length(text: &str) -> Option<usize> {
    let (word, after) = text.split_at(text.find(|character| !is_in_word(character))?);
    if !matches!(word, "r" | "br" | "cr") {
        return Some(word.len());
    }
    let (hashes, after) = after.split_at(after.find(|character| character != '#')?);
    let Some(content) = after.strip_prefix('"') else { return Some(word.len() + hashes.len()) };
    let (_, after) = content.split_once(&format!("\"{hashes}"))?;
    Some(text.len() - after.len())
}

fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut index = 1;
    while *text.get(index)? != text[0] {
        index += if text[index] == b'\\' { 2 } else { 1 };
    }
    Some(index + 1)
}

fn block_comment_length(text: &[u8]) -> Option<usize> {
    let (mut index, mut depth) = (2, 1);
    while depth > 0 {
        (index, depth) = match text.get(index..index + 2)? {
            b"/*" => (index + 2, depth + 1),
            b"*/" => (index + 2, depth - 1),
            _ => (index + 1, depth),
        };
    }
    Some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(source: &str) -> Vec<String> {
        let paths = |list: List| list.attributes.into_iter().map(|written| written.path);
        lists(source).into_iter().map(|list| paths(list).collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn a_list_ends_at_its_item() {
        let source =
            "#[a] /// doc\n#[b::c(x = [1], y = \"]\")] fn f(#[case] x: u8) {} #[$m] fn g() {}";
        assert_eq!(paths(source), ["a b::c", "case", ""]);
    }

    #[test]
    fn comments_and_literals_hold_no_attributes() {
        let source = r####"
            // #[no]
            /* /* #[no] */ #[no] */
            const A: (&'static str, char, char, char) = ("\" #[no]", '"', '\'', 'é');
            const B: &[u8] = br##"\"# #[no] \"##;
            #[yes] fn r#loop<'a>() {}
        "####;
        assert_eq!(paths(source), ["yes"]);
    }

    #[test]
    fn positions_count_characters_from_one() {
        let list = &lists("\n/* é */ #[a]\npub fn name(dry: Dry) {}")[0];
        assert_eq!(list.attributes[0].place.start, Position { line: 2, column: 9 });
        assert_eq!(list.function_name, Some(Position { line: 3, column: 8 }));
        assert!(list.takes_dry);
    }

    #[test]
    fn a_file_cut_off_anywhere_keeps_its_whole_attributes() {
        let source = "#[a] fn f() { r#\"é\"#; '\\n'; /* x */ \"\\\"\" } $(#[b(";
        for (end, _) in source.char_indices().skip(4) {
            assert_eq!(paths(&source[..end]), ["a"]);
        }
    }
}
