//! Small tools for reading and writing tokens.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Tokens for code that this crate wrote.
pub fn code(text: &str) -> TokenStream {
    text.parse().expect("generated code has balanced delimiters")
}

pub fn group(delimiter: Delimiter, parts: impl IntoIterator<Item = TokenStream>) -> TokenTree {
    Group::new(delimiter, parts.into_iter().collect()).into()
}

pub fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

/// The tokens of one level, without the invisible groups that `macro_rules!` puts around its
/// arguments.
pub fn flatten(stream: TokenStream) -> Vec<TokenTree> {
    let mut tokens = Vec::new();
    for token in stream {
        match token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
                tokens.extend(flatten(group.stream()));
            }
            token => tokens.push(token),
        }
    }
    tokens
}

/// The non-empty stretches between commas.
pub fn comma_separated(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    tokens.split(|token| is_punct(token, ',')).filter(|part| !part.is_empty())
}

pub fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident.to_string() == word)
}

pub fn as_group(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}
