//! Each feature beside its peer, interleaved in one run, as ratios of medians.
//!
//! ```sh
//! cargo test --test bench              # every row
//! cargo test --test bench -- POST      # the rows whose names hold one of these words
//! ```
//!
//! Tests are built as users get them, in the debug profile, and the command in release.

mod audit;
mod builds;
mod databases;
mod programs;
mod project;
mod suites;
#[path = "../support/mod.rs"]
mod support;
mod table;

fn main() {
    let table = table::Table::begin();
    suites::measure(&table);
    programs::measure(&table);
    databases::measure(&table);
    audit::measure(&table);
    builds::measure(&table);
}
