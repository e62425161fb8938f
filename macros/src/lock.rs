//! Moves serial_test's locks out of a body that it has already wrapped.
//!
//! The body runs in a process of its own, where a lock excludes nothing. Reordering attributes
//! cannot always help: `#[serial]` on a module expands before anything inside it.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

use crate::function::with_content;
use crate::tokens::{as_group, code, group, is_punct, is_word, stream};

const CRATE: &str = "serial_test";

/// A call such as `serial_test::local_serial_core(keys, path, ..)`, less its last argument.
pub struct Lock {
    function: TokenStream,
    keys_and_path: TokenStream,
}

impl Lock {
    /// Runs `expression` while the lock is held.
    pub fn around(self, expression: TokenStream) -> TokenStream {
        let arguments = group(Delimiter::Parenthesis, [self.keys_and_path, code("||"), expression]);
        [self.function, arguments.into()].into_iter().collect()
    }
}

/// Removes the locks from `body` and returns them, outermost first.
pub fn lift(body: &mut Group) -> Vec<Lock> {
    let mut locks = Vec::new();
    // Printing is done by the compiler, and is far quicker than walking the tokens here.
    let text = body.to_string();
    if text.contains("_serial_core") || text.contains("_parallel_core") {
        *body = with_content(body, without_locks(body.stream(), &mut locks));
    }
    locks
}

/// Whether serial_test wrote anything into `body` that [`lift`] did not recognise.
pub fn remains_in(body: &Group) -> bool {
    fn search(tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Group(inner) => search(inner.stream()),
            // A word that a macro made up points at that macro's attribute.
            word => {
                is_word(&word, CRATE) && word.span().source_text().is_some_and(|text| text != CRATE)
            }
        })
    }
    body.to_string().contains(CRATE) && search(body.stream())
}

fn without_locks(tokens: TokenStream, locks: &mut Vec<Lock>) -> TokenStream {
    let mut kept: Vec<TokenTree> = Vec::new();
    for token in tokens {
        let TokenTree::Group(inner) = &token else {
            kept.push(token);
            continue;
        };
        let replacement = match take_call(&mut kept, &token) {
            Some((lock, locked)) => {
                locks.push(lock);
                group(Delimiter::Parenthesis, [without_locks(locked, locks)])
            }
            None => with_content(inner, without_locks(inner.stream(), locks)).into(),
        };
        kept.push(replacement);
    }
    kept.into_iter().collect()
}

/// If `before` ends in a locking function and `arguments` are its own, removes its path and
/// returns the lock with the expression that it protected.
fn take_call(before: &mut Vec<TokenTree>, arguments: &TokenTree) -> Option<(Lock, TokenStream)> {
    let arguments = as_group(arguments, Delimiter::Parenthesis)?;
    let TokenTree::Ident(name) = before.last()? else { return None };
    let blocking = blocking_form(&name.to_string())?;
    let arguments: Vec<_> = arguments.stream().into_iter().collect();
    let (second_comma, _) =
        arguments.iter().enumerate().filter(|(_, token)| is_punct(token, ',')).nth(1)?;
    let (keys_and_path, closure_or_future) = arguments.split_at(second_comma + 1);
    let locked = closure_or_future.iter().skip_while(|token| is_punct(token, '|')).cloned();

    before.pop();
    let in_path = |token: &&TokenTree| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':');
    let module = before.split_off(before.len() - before.iter().rev().take_while(in_path).count());
    let function = [stream(&module), code(&blocking)].into_iter().collect();
    Some((Lock { function, keys_and_path: stream(keys_and_path) }, locked.collect()))
}

/// The variant of one of serial_test's locking functions that takes a plain `fn()`.
fn blocking_form(name: &str) -> Option<String> {
    let name = name.strip_suffix("_with_return").unwrap_or(name).replacen("_async", "", 1);
    let kind = name.strip_prefix("local_").or_else(|| name.strip_prefix("fs_"))?;
    matches!(kind, "serial_core" | "parallel_core").then_some(name)
}

#[cfg(test)]
mod tests {
    use super::blocking_form;

    #[test]
    fn every_variant_has_a_blocking_form() {
        assert_eq!(blocking_form("local_serial_core").unwrap(), "local_serial_core");
        assert_eq!(
            blocking_form("fs_async_parallel_core_with_return").unwrap(),
            "fs_parallel_core"
        );
        assert_eq!(blocking_form("open_serial_core"), None);
    }
}
