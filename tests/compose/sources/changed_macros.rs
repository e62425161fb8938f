//! Other crates' attributes, as a later version might write them.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

fn code(text: &str) -> TokenStream {
    text.parse().unwrap()
}

/// Holds a lock for the rest of the body, instead of passing the body to a function.
#[proc_macro_attribute]
pub fn serial(_: TokenStream, item: TokenStream) -> TokenStream {
    with_lock(item)
}

fn with_lock(item: TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = item.into_iter().collect();
    let Some(TokenTree::Group(body)) = tokens.pop() else { panic!() };
    let content = if tokens.iter().any(|token| token.to_string() == "mod") {
        with_lock(body.stream())
    } else {
        [code("let _lock = crate::serial_test::acquire();"), body.stream()].into_iter().collect()
    };
    tokens.push(Group::new(Delimiter::Brace, content).into());
    tokens.into_iter().collect()
}

/// Registers the test out of sight, and leaves no other sign.
#[proc_macro_attribute]
pub fn test_case(_: TokenStream, item: TokenStream) -> TokenStream {
    [code("#[test]"), item].into_iter().collect()
}

/// Passes the function on.
#[proc_macro_attribute]
pub fn wrapper(_: TokenStream, item: TokenStream) -> TokenStream {
    item
}

/// Drops the other attributes.
#[proc_macro_attribute]
pub fn forgetful(_: TokenStream, item: TokenStream) -> TokenStream {
    let function = item.into_iter().skip_while(|token| token.to_string() != "fn");
    code("#[test]").into_iter().chain(function).collect()
}
