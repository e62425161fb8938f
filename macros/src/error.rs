//! A compile error that points at a token.

use proc_macro::{Delimiter, Group, Literal, Span, TokenStream, TokenTree};

use crate::tokens::code;

pub type Result<T> = std::result::Result<T, Error>;

pub struct Error {
    span: Span,
    message: String,
}

impl Error {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into() }
    }

    /// Points at `#[dry_test]` itself.
    pub fn at_attribute(message: impl Into<String>) -> Self {
        Self::new(Span::call_site(), message)
    }

    pub fn into_tokens(self) -> TokenStream {
        let message = TokenTree::from(Literal::string(&self.message));
        let arguments = Group::new(Delimiter::Brace, message.into());
        let call = code("::core::compile_error!").into_iter().chain([arguments.into()]);
        call.map(|mut token| {
            token.set_span(self.span);
            token
        })
        .collect()
    }
}
