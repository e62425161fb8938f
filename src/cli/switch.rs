//! `dry-test switch`.

use clap::Args;

use super::error::Error;
use super::guarded::{Guarded, Prepared};
use super::{Program, print};
use crate::model::Entry;
use crate::report::{self, Found, Palette};
use crate::switch::Plan;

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

pub(super) fn switch(arguments: Arguments) -> Result<i32, Error> {
    let Arguments { name, dry, live, guarded, program } = arguments;
    let plan = Plan { name, dry, live };
    guarded.check("switch", &program, |Prepared { mut runner, spec, command, .. }| {
        let entry = Entry::Program(command);
        let table = plan.run(None, &entry, &mut |job, printer| runner.run(&job, &spec, printer))?;
        let palette = Palette::for_stdout().with_verbose_flag(guarded.verbose);
        print(&report::inert(&report::switch(&table, palette)));
        Ok(Found::Switch(table))
    })
}
