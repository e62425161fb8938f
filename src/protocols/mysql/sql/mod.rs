//! The little that is read of MySQL's SQL. All of it is pure.

mod change;
mod dialect;
mod names;
pub(super) mod reads;
#[cfg(test)]
mod tests;

pub(crate) use change::{Change, may_hold_statements};
pub(crate) use dialect::{Dialect, Words};
pub(crate) use names::Renamer;

pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// It reads the same in every SQL mode and character set.
pub(crate) fn literal(bytes: &[u8]) -> String {
    format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// The first statement of a message, and the rest if that holds another.
///
/// Only a parser can tell where a stored program ends, so it takes the rest with it.
pub(super) fn split(text: &[u8], dialect: Dialect) -> (&[u8], Option<&[u8]>) {
    let end = || dialect.tokens(text).find(|token| token.is(";"));
    match (text.contains(&b';') && !may_hold_statements(text, dialect)).then(end).flatten() {
        Some(end) if dialect.tokens(&text[end.end()..]).any(|token| !token.is(";")) => {
            (&text[..end.start], Some(&text[end.end()..]))
        }
        _ => (text, None),
    }
}
