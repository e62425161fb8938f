//! Mistakes are compile errors, at the word that is wrong.

use std::fmt::Write;

use crate::project::Project;
use crate::support::run;

/// Pairs of lines: some code, then a caret under the error's place and the start of its message.
const MISTAKES: &str = include_str!("sources/errors.txt");

#[test]
fn each_mistake_is_named_in_its_place() {
    let lines: Vec<_> = MISTAKES.lines().collect();
    let (mut source, mut errors) = (String::new(), Vec::new());
    for (index, pair) in lines.chunks(2).enumerate() {
        let (indent, message) = pair[1].split_once("^ ").unwrap();
        writeln!(
            source,
            "mod m{index} {{ use dry_test::dry_test; use rstest::rstest;\n{} }}",
            pair[0]
        )
        .unwrap();
        errors.push(format!(
            "tests/errors.rs:{}:{}: error: {message}",
            2 * index + 2,
            indent.len() + 1
        ));
    }
    let project = Project::new();
    project.write("tests/errors.rs", &source);
    let ran = run(&mut project.cargo(&["test", "--no-run", "--message-format=short"]));
    errors.retain(|error| !ran.text.contains(error));
    assert!(errors.is_empty(), "{errors:#?} are missing from:\n{}", ran.text);
}
