//! The other attributes on a test, and what each means to this one.

use proc_macro::{Delimiter, Span, TokenStream, TokenTree};

use crate::error::{Error, Result};
use crate::options::Text;
use crate::tokens::{as_group, code, flatten, group, is_punct, is_word};

/// What an attribute does, as far as its path tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `#[dry_test]`, under any of its names.
    Guard,
    /// `#[test]`: the built-in one, unless an import shadows it.
    BareTest,
    /// The built-in `#[test]` by its full path.
    BuiltInTest,
    /// Another crate's, such as `#[tokio::test]`. It adds the built-in one, above or below ours.
    OtherTest,
    ShouldPanic,
    /// One of serial_test's, which has to run in the process that all tests share.
    Lock,
    /// rstest, or rstest_reuse's stand-in for it.
    Rstest,
    /// One case of rstest.
    Case,
    /// test-case, which makes a function for each case.
    TestCase,
    /// Known to leave the function as it is.
    Inert,
    /// `#[$meta]` in the source of a `macro_rules!`.
    MacroArgument,
    Unknown,
}

impl Role {
    pub fn of(path: &str) -> Self {
        let segments: Vec<&str> = path.trim_start_matches(':').split("::").collect();
        match segments[..] {
            ["test"] => Self::BareTest,
            ["core" | "std", "prelude", _, "test"] => Self::BuiltInTest,
            ["should_panic"] => Self::ShouldPanic,
            ["dry_test", ..] => Self::Guard,
            [.., "test"] => Self::OtherTest,
            [""] => Self::MacroArgument,
            ["case", ..] => Self::Case,
            [.., "test_case" | "test_matrix"] => Self::TestCase,
            [.., "rstest" | "apply"] => Self::Rstest,
            [.., "serial" | "parallel" | "file_serial" | "file_parallel"] => Self::Lock,
            ["doc" | "ignore" | "cfg" | "allow" | "expect" | "warn" | "deny" | "forbid"]
            | ["rustfmt" | "clippy", _] => Self::Inert,
            _ => Self::Unknown,
        }
    }

    pub fn registers(self) -> bool {
        matches!(self, Self::BareTest | Self::BuiltInTest)
    }

    /// Whether it may add code to the function, or make several functions of it.
    pub fn may_rewrite(self) -> bool {
        matches!(self, Self::OtherTest | Self::Rstest | Self::Case | Self::TestCase | Self::Unknown)
    }
}

pub struct Attribute {
    pub path: String,
    pub role: Role,
    arguments: Vec<TokenTree>,
    tokens: [TokenTree; 2],
}

impl Attribute {
    /// The attribute at the start of `tokens`, which is two tokens long.
    pub fn parse(tokens: &[TokenTree]) -> Option<Self> {
        let [hash, brackets, ..] = tokens else { return None };
        let content = as_group(brackets, Delimiter::Bracket).filter(|_| is_punct(hash, '#'))?;
        let mut path = flatten(content.stream());
        let in_path =
            |token: &&TokenTree| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':');
        let arguments = path.split_off(path.iter().take_while(in_path).count());
        let path: String = path.iter().map(TokenTree::to_string).collect();
        Some(Self {
            role: Role::of(&path),
            path,
            arguments,
            tokens: [hash.clone(), brackets.clone()],
        })
    }

    pub fn new(path: &str, arguments: TokenStream) -> Self {
        let brackets = group(Delimiter::Bracket, [code(path), arguments]);
        let tokens: Vec<_> = code("#").into_iter().chain([brackets]).collect();
        Self::parse(&tokens).expect("a hash and brackets are an attribute")
    }

    pub fn built_in_test() -> Self {
        Self::new("::core::prelude::v1::test", TokenStream::new())
    }

    pub fn span(&self) -> Span {
        self.tokens[1].span()
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.arguments.iter().any(|token| token.to_string().contains(word))
    }

    /// The text that this `#[should_panic]` expects, which is empty if any will do.
    pub fn expected_panic(&self) -> Result<String> {
        let list = match &self.arguments[..] {
            [] => return Ok(String::new()),
            [equals, text] if is_punct(equals, '=') => return Ok(Text::parse(text)?.value),
            [TokenTree::Group(list)] => flatten(list.stream()),
            _ => Vec::new(),
        };
        match &list[..] {
            [key, equals, text, rest @ ..]
                if is_word(key, "expected")
                    && is_punct(equals, '=')
                    && rest.iter().all(|token| is_punct(token, ',')) =>
            {
                Ok(Text::parse(text)?.value)
            }
            _ => Err(Error::new(
                self.span(),
                "expected `#[should_panic]` or `#[should_panic(expected = \"text\")]`",
            )),
        }
    }

    pub fn into_tokens(self) -> [TokenTree; 2] {
        self.tokens
    }
}
