//! The attributes that are written around this one.
//!
//! Those above have expanded already, and some leave no trace in the tokens: `#[test]` none at all,
//! and rstest none of whether it gave this attribute to every case. Only the source file tells.

mod scan;

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use proc_macro::Span;

use self::scan::{List, Position};
use crate::attribute::Role;

#[derive(Debug, Default)]
pub struct Neighbours {
    pub above: Vec<Role>,
    below: Vec<Role>,
    /// Whether the function, as written, has a `Dry` parameter.
    pub takes_dry: bool,
}

impl Neighbours {
    fn in_list(list: &List, own: usize) -> Self {
        let roles = || list.attributes.iter().map(|written| Role::of(&written.path));
        // rstest writes the content of `#[test_attr(..)]` on every case, in its own name.
        let (above, below) = match roles().nth(own) {
            Some(Role::Rstest) => (vec![Role::Rstest], Vec::new()),
            _ => (roles().take(own).collect(), roles().skip(own + 1).collect()),
        };
        Self { above, below, takes_dry: list.takes_dry }
    }

    /// Those above that have expanded on this very function, rather than on one case of it.
    pub fn directly_above(&self) -> impl Iterator<Item = Role> {
        self.above.iter().rev().copied().take_while(|&role| role != Role::Case)
    }

    /// Whether it belongs to one case, while some case has no `#[dry_test]` of its own. A single
    /// case counts too: the next one to be added would be unguarded.
    pub fn leaves_a_case_out(&self) -> bool {
        let all = [&self.above[..], &[Role::Guard], &self.below[..]].concat();
        let cases: Vec<_> = all.split(|&role| role == Role::Case).rev().skip(1).collect();
        let is_partial = cases.len() == 1 || cases.iter().any(|own| !own.contains(&Role::Guard));
        let may_precede_cases =
            self.above.contains(&Role::Rstest) && self.below.contains(&Role::MacroArgument);
        may_precede_cases || (self.below.contains(&Role::Case) && is_partial)
    }
}

/// `None` where there is no source to read, as for code that another procedural macro made up.
pub fn neighbours(function_name: Span) -> Option<Neighbours> {
    let Some((written, is_macro_argument)) = around_attribute(Span::call_site()) else {
        return before_function(function_name);
    };
    // Some of them are then in the macro's definition, and some where it is called.
    Some(match is_macro_argument.then(|| before_function(function_name)).flatten() {
        None => written,
        Some(passed) => Neighbours {
            above: [written.above, passed.above].concat(),
            below: [passed.below, written.below].concat(),
            takes_dry: written.takes_dry || passed.takes_dry,
        },
    })
}

/// Also says whether it is written as `#[$meta]`.
fn around_attribute(attribute: Span) -> Option<(Neighbours, bool)> {
    with_list_at(attribute, |list, position| {
        let own = list.attributes.iter().position(|written| written.place.contains(&position))?;
        Some((Neighbours::in_list(list, own), list.attributes[own].path.is_empty()))
    })
}

/// An attribute that went through `#[$meta]`, as in `proptest!`, has lost its place. The
/// function's name has not.
fn before_function(name: Span) -> Option<Neighbours> {
    with_list_at(name, |list, position| {
        let is_guard = |written: &scan::Written| Role::of(&written.path) == Role::Guard;
        let own = list.attributes.iter().position(is_guard)?;
        (list.function_name == Some(position)).then(|| Neighbours::in_list(list, own))
    })
}

struct Scanned {
    version: (PathBuf, Option<SystemTime>, u64),
    lists: Vec<List>,
}

thread_local! {
    /// One file may hold thousands of tests.
    static LAST_FILE: RefCell<Option<Scanned>> = const { RefCell::new(None) };
}

/// Looks at the last list of attributes that starts at or before `span`.
fn with_list_at<T>(span: Span, look: impl FnOnce(&List, Position) -> Option<T>) -> Option<T> {
    let path = span.local_file()?;
    let metadata = fs::metadata(&path).ok()?;
    let version = (path, metadata.modified().ok(), metadata.len());
    let position = Position { line: span.line(), column: span.column() };
    LAST_FILE.with_borrow_mut(|last| {
        if last.as_ref().is_none_or(|scanned| scanned.version != version) {
            let lists = scan::lists(&fs::read_to_string(&version.0).ok()?);
            *last = Some(Scanned { version, lists });
        }
        let lists = &last.as_ref()?.lists;
        let started = lists.partition_point(|list| list.attributes[0].place.start <= position);
        look(lists[..started].last()?, position)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves_a_case_out(attributes: &str) -> bool {
        let list = &scan::lists(attributes)[0];
        let own = list.attributes.iter().position(|written| written.path.contains('_')).unwrap();
        Neighbours::in_list(list, own).leaves_a_case_out()
    }

    #[test]
    fn a_place_among_the_cases_leaves_some_out() {
        assert!(leaves_a_case_out("#[rstest] #[dry_test] #[case(1)] #[case(2)]"));
        assert!(leaves_a_case_out("#[rstest] #[case(1)] #[dry_test] #[case::two(2)]"));
        assert!(leaves_a_case_out("#[rstest] #[dry_test] $(#[$attribute])*"));
        assert!(leaves_a_case_out("#[rstest] #[dry_test] $(#[case($value)])*"));
        assert!(leaves_a_case_out("#[rstest] #[cfg_attr(unix, dry_test)] #[case(1)] #[case(2)]"));
    }

    #[test]
    fn other_places_cover_every_case() {
        assert!(!leaves_a_case_out("#[rstest] #[case(1)] #[case(2)] #[dry_test]"));
        assert!(!leaves_a_case_out("#[rstest] #[dry_test] #[case(1)] #[dry_test] #[case(2)]"));
    }
}
