//! `dry-test switch`.

use clap::Args;

use super::guarded::{Checked, Guarded, Prepared};
use super::{Program, print};
use crate::report::{self, Palette, json};
use crate::supervisor::STATUS_EFFECTS;
use crate::switch::Plan;
use crate::wire::Entry;

#[derive(Args)]
pub(super) struct Arguments {
    /// The environment variable that holds the switch
    name: String,
    /// The value that means "dry"; repeat it for further spellings
    #[arg(long, value_name = "VALUE", required = true)]
    dry: Vec<String>,
    /// The value that means "live"; repeat it for further spellings
    #[arg(long, value_name = "VALUE", required = true)]
    live: Vec<String>,
    #[command(flatten)]
    guarded: Guarded,
    #[command(flatten)]
    program: Program,
}

pub(super) fn switch(arguments: Arguments) -> Result<i32, String> {
    let Arguments { name, dry, live, guarded, program } = arguments;
    let plan = Plan { name, dry, live };
    guarded.check(&program, |Prepared { mut runner, spec, command, name }| {
        let entry = Entry::Program { command, in_foreground: false };
        let table = plan.run(&spec, &entry, &mut |job, output| runner.run(&job, output))?;
        print(&report::switch(&table, Palette::for_stdout()));
        let status = if table.passed() { 0 } else { STATUS_EFFECTS };
        Ok(Checked { status, json: json::switch(name, &table) })
    })
}
