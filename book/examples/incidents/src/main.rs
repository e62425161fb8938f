//! Shows `#[dry_test]` catching the three incidents, and passing their fixes.

use std::process::ExitCode;

use incidents::Result;
use incidents::demo::{INCIDENTS, Outcome, Subjects};

fn main() -> ExitCode {
    incidents::finish(show())
}

fn show() -> Result<&'static str> {
    let subjects = Subjects::build(&["incidents"])?;
    for (incident, title) in INCIDENTS {
        println!("\n== {title} ==\n");
        let plain = subjects.unguarded(incident)?;
        require(plain.passed && !plain.damage.is_empty(), "a plain test to pass and leak", &plain)?;
        println!("With #[test] it passes. In production: {}.", plain.damage.join("; "));

        let caught = subjects.broken(incident)?;
        let is_caught = !caught.passed && caught.report.is_some() && caught.damage.is_empty();
        require(is_caught, "the leak to be stopped and reported", &caught)?;
        println!("With #[dry_test] it fails, and production is untouched:\n");
        println!("{}", caught.report.unwrap_or_default());
    }

    println!("\n== The fixed programs, under the same tests ==\n");
    for (incident, _) in INCIDENTS {
        let fixed = subjects.fixed(incident)?;
        require(fixed.passed && fixed.damage.is_empty(), "the fix to pass", &fixed)?;
        println!("fixed_{incident} passed, and production is untouched");
    }
    Ok("\nAll three were caught, and all three fixes pass.")
}

fn require(holds: bool, expected: &str, outcome: &Outcome) -> Result<()> {
    let Outcome { output, damage, .. } = outcome;
    match holds {
        true => Ok(()),
        false => Err(format!("expected {expected}. In production: {damage:?}\n{output}").into()),
    }
}
