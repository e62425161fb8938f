//! A function, split only as far as the attribute needs.

use proc_macro::{Delimiter, Group, Ident, TokenStream, TokenTree};

use crate::attribute::{Attribute, Role};
use crate::error::{Error, Result};
use crate::tokens::{as_group, code, comma_separated, flatten, group, is_punct, is_word, stream};

pub struct Function {
    pub attributes: Vec<Attribute>,
    /// From the visibility up to and including `fn`.
    pub qualifiers: Vec<TokenTree>,
    pub name: Ident,
    generics: Vec<TokenTree>,
    pub parameters: Group,
    /// The return type and the `where` clause.
    output: Vec<TokenTree>,
    pub body: Group,
}

impl Function {
    pub fn parse(item: TokenStream) -> Result<Self> {
        Self::split(&flatten(item))
            .ok_or_else(|| Error::at_attribute("#[dry_test] goes on a function with a body"))
    }

    fn split(mut tokens: &[TokenTree]) -> Option<Self> {
        let mut attributes = Vec::new();
        while let Some(attribute) = Attribute::parse(tokens) {
            attributes.push(attribute);
            tokens = &tokens[2..];
        }
        let keyword = tokens.iter().position(|token| is_word(token, "fn"))?;
        let (qualifiers, rest) = tokens.split_at(keyword + 1);
        let [TokenTree::Ident(name), signature @ .., body] = rest else { return None };
        let (generics, rest) = signature.split_at(length_of_generics(signature));
        let (parameters, output) = rest.split_first()?;
        Some(Self {
            attributes,
            qualifiers: qualifiers.to_vec(),
            name: name.clone(),
            generics: generics.to_vec(),
            parameters: as_group(parameters, Delimiter::Parenthesis)?.clone(),
            output: output.to_vec(),
            body: as_group(body, Delimiter::Brace)?.clone(),
        })
    }

    pub fn has(&self, role: Role) -> bool {
        self.attributes.iter().any(|attribute| attribute.role == role)
    }

    /// Removes and returns the attributes whose role is `wanted`.
    pub fn take(&mut self, wanted: impl Fn(Role) -> bool) -> Vec<Attribute> {
        self.attributes.extract_if(.., |attribute| wanted(attribute.role)).collect()
    }

    pub fn asyncness(&self) -> Option<&TokenTree> {
        self.qualifiers.iter().find(|token| is_word(token, "async"))
    }

    /// Turns each `Dry` parameter into a `let`, as other test attributes refuse parameters.
    /// Under rstest they are left to the `dry` fixture.
    pub fn bind_dry_parameters(&mut self) {
        if self.parameters.stream().is_empty() || self.has(Role::Rstest) {
            return;
        }
        let parameters = flatten(self.parameters.stream());
        let (mut bindings, mut others) = (Vec::new(), Vec::new());
        for parameter in comma_separated(&parameters) {
            if parameter.last().is_some_and(|last| is_word(last, "Dry")) && is_plain(parameter) {
                bindings.extend([code("let"), stream(parameter)]);
                bindings.push(code("= ::dry_test::Dry::current();"));
            } else {
                others.extend([stream(parameter), code(",")]);
            }
        }
        if bindings.is_empty() {
            return;
        }
        self.begin_with(bindings);
        self.parameters = with_content(&self.parameters, others.into_iter().collect());
    }

    /// Makes the body panic outside the guard. Another macro is about to be trusted with this
    /// attribute, and if it drops it, no code of ours is left to raise a compile error.
    pub fn require_guard(&mut self) {
        self.begin_with(vec![code("let _ = ::dry_test::Dry::current();")]);
    }

    fn begin_with(&mut self, mut statements: Vec<TokenStream>) {
        // A block of its own keeps the body's inner attributes first in their block.
        statements.push(group(Delimiter::Brace, [self.body.stream()]).into());
        self.body = with_content(&self.body, statements.into_iter().collect());
    }

    pub fn into_tokens(self) -> TokenStream {
        let mut tokens: Vec<_> =
            self.attributes.into_iter().flat_map(Attribute::into_tokens).collect();
        tokens.extend(self.qualifiers);
        tokens.push(self.name.into());
        tokens.extend(self.generics);
        tokens.push(self.parameters.into());
        tokens.extend(self.output);
        tokens.push(self.body.into());
        tokens.into_iter().collect()
    }
}

/// A group in the place of `original`, so that messages still point at the user's code.
pub fn with_content(original: &Group, content: TokenStream) -> Group {
    let mut group = Group::new(original.delimiter(), content);
    group.set_span(original.span());
    group
}

/// Whether a parameter is a name and a path, with no attribute, reference or type argument.
fn is_plain(parameter: &[TokenTree]) -> bool {
    parameter.iter().all(|token| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':'))
}

/// How many tokens precede the parameters. Bounds such as `F: Fn() -> u8` hold parentheses too.
fn length_of_generics(signature: &[TokenTree]) -> usize {
    let mut depth = 0;
    for (index, token) in signature.iter().enumerate() {
        if is_punct(token, '<') {
            depth += 1;
        } else if depth == 0 {
            return index;
        } else if is_punct(token, '>') && !is_punct(&signature[index - 1], '-') {
            depth -= 1;
        }
    }
    signature.len()
}
