//! The attribute's options, parsed and checked.

#[cfg(test)]
mod tests;
mod text;

use proc_macro::{Delimiter, TokenStream, TokenTree};
use text::Rule;
pub use text::Text;

use crate::error::{Error, Result};
use crate::syntax::{self, Unusual::Refuse};
use crate::tokens::{as_group, comma_separated, flatten, is_punct};

/// Each option, with an example of its use.
const USAGE: [(&str, &str); 9] = [
    ("env", r#"env(NAME = "value")"#),
    ("decoy", r#"decoy = "API_KEY""#),
    ("fixture", r#"fixture = "tests/site""#),
    ("files", r#"files = "tests/data""#),
    ("stubs", r#"stubs = "tests/api.toml""#),
    ("allow_write", r#"allow_write = "out/**""#),
    ("database", r#"database = "shop""#),
    ("audit", r#"audit = "name""#),
    ("timeout", r#"timeout = "30s""#),
];

#[derive(Default)]
pub struct Options {
    /// The values may hold placeholders.
    pub env: Vec<(String, String)>,
    pub decoy: Vec<String>,
    pub fixture: Option<String>,
    pub files: Vec<String>,
    pub stubs: Option<String>,
    pub allow_write: Vec<String>,
    pub database: Vec<String>,
    pub audit: Vec<String>,
    pub timeout_ms: Option<u64>,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let mut given = Vec::new();
        for option in comma_separated(&flatten(tokens)) {
            let word = &option[0];
            let name = word.to_string();
            if given.contains(&name) {
                return Err(Error::new(word.span(), format!("option `{name}` is given twice")));
            }
            options.set(&name, option)?;
            if let Some((both, _)) = options.env.iter().find(|(key, _)| options.decoy.contains(key))
            {
                let message = format!("`{both}` is both set by `env` and a decoy");
                return Err(Error::new(word.span(), message));
            }
            given.push(name);
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, option: &[TokenTree]) -> Result<()> {
        match (name, option) {
            ("env", [_, TokenTree::Group(list)]) if list.delimiter() == Delimiter::Parenthesis => {
                self.env = variables(list.stream())?;
            }
            (_, [word, equals, value]) if is_punct(equals, '=') => match name {
                "decoy" => self.decoy = one_or_more(value, |text| syntax::decoy(text, Refuse))?,
                "allow_write" => {
                    self.allow_write = one_or_more(value, |text| syntax::glob(text, Refuse))?
                }
                "database" => self.database = one_or_more(value, syntax::database_name)?,
                "audit" => self.audit = one_or_more(value, syntax::source_name)?,
                "fixture" => self.fixture = Some(Text::parse(value)?.check(syntax::fixture)?),
                "files" => self.files = one_or_more(value, |text| syntax::files(text, Refuse))?,
                "stubs" => self.stubs = Some(Text::parse(value)?.check(syntax::stubs_file)?),
                "timeout" => {
                    let limit = Text::parse(value)?.read(syntax::time_limit)?;
                    self.timeout_ms =
                        Some(limit.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX));
                }
                _ => return Err(misused(word)),
            },
            _ => return Err(misused(&option[0])),
        }
        Ok(())
    }
}

fn misused(word: &TokenTree) -> Error {
    let name = word.to_string();
    let message = match USAGE.iter().find(|(known, _)| *known == name) {
        Some((_, usage)) => format!("`{name}` is written like this: {usage}"),
        None => {
            let known = USAGE.map(|(known, _)| format!("`{known}`")).join(", ");
            format!("unknown option `{name}`; the options are {known}")
        }
    };
    Error::new(word.span(), message)
}

fn one_or_more(value: &TokenTree, rule: Rule<()>) -> Result<Vec<String>> {
    let Some(list) = as_group(value, Delimiter::Bracket) else {
        return Ok(vec![Text::parse(value)?.check(rule)?]);
    };
    let mut items = Vec::new();
    for item in comma_separated(&flatten(list.stream())) {
        items.push(Text::parse(&item[0])?.check(rule)?);
        if let Some(extra) = item.get(1) {
            return Err(Error::new(extra.span(), "expected a comma"));
        }
    }
    match items.is_empty() {
        true => Err(Error::new(list.span(), "the list is empty")),
        false => Ok(items),
    }
}

fn variables(list: TokenStream) -> Result<Vec<(String, String)>> {
    let mut variables: Vec<(String, String)> = Vec::new();
    for entry in comma_separated(&flatten(list)) {
        let (key, value) = match entry {
            [key, equals, value] if is_punct(equals, '=') => (key, value),
            _ => return Err(Error::new(entry[0].span(), r#"expected NAME = "value""#)),
        };
        let name = match key {
            TokenTree::Ident(word) => word.to_string().trim_start_matches("r#").to_owned(),
            quoted => Text::parse(quoted)?.check(|text| syntax::variable_name(text, Refuse))?,
        };
        if variables.iter().any(|(earlier, _)| *earlier == name) {
            return Err(Error::new(key.span(), format!("variable `{name}` is set twice")));
        }
        variables.push((name, Text::parse(value)?.check(syntax::template)?));
    }
    Ok(variables)
}
