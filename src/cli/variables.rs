//! `--env`, for `run`, `switch` and `seal`.

use super::Program;
use super::error::Error;
use crate::config::syntax::{self, Unusual};
use crate::supervisor::Given;

/// Every brace but a placeholder's is text.
pub(super) fn given(text: &str) -> Result<Given, &'static str> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, it)| (name, Some(it)));
    syntax::variable_name(name, Unusual::Accept).or(Err("it is neither NAME=value nor NAME"))?;
    let template = value.map(|it| syntax::verbatim_but_for(&["http", "smtp", "workspace"], it));
    Ok(Given { name: name.to_owned(), template })
}

/// Looks for the program on the `PATH` that it will get.
pub(super) fn find(program: &Program, variables: &[Given]) -> Result<(), Error> {
    let paths = variables.iter().filter(|given| given.name == "PATH");
    match paths.filter_map(|given| given.template.as_ref()).next_back() {
        Some(path) => program.found_on(path.as_ref()).map(drop),
        None => program.found().map(drop),
    }
}
