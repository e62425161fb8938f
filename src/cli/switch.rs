//! `dry-test switch`.

use clap::{Args, ValueEnum};

use super::error::Error;
use super::guarded::{Guarded, Prepared};
use super::{Program, print};
use crate::model::Entry;
use crate::report::{self, Found, Palette};
use crate::switch::{self, Leeway, Plan};

/// What a flag cannot have.
const OF_VALUES: [&str; 6] = ["name", "dry", "live", "preset", "any_case", "fail_safe"];

#[derive(Args)]
#[command(
    allow_missing_positional = true,
    override_usage = "dry-test switch NAME --dry VALUE --live VALUE [OPTIONS] -- CMD...\n       \
                      dry-test switch NAME --preset bool --dry true [OPTIONS] -- CMD...\n       \
                      dry-test switch --flag=--dry-run [OPTIONS] -- CMD..."
)]
pub(super) struct Arguments {
    #[command(flatten)]
    switch: Switch,
    #[command(flatten)]
    guarded: Guarded,
    #[command(flatten)]
    program: Program,
}

#[derive(Args)]
struct Switch {
    /// The environment variable that holds the switch. Where CMD holds {value}, the value goes there
    #[arg(allow_hyphen_values = true, value_parser = no_flag)]
    name: Option<String>,
    /// The value that means "dry"; repeat it for further spellings
    #[arg(long, value_name = "VALUE")]
    dry: Vec<String>,
    /// The value that means "live"; repeat it for further spellings
    #[arg(long, value_name = "VALUE")]
    live: Vec<String>,
    /// Try the usual words for true and false; --dry true or --live true says which is which
    #[arg(long, value_name = "KIND")]
    preset: Option<Preset>,
    /// A value may mean the same in another letter case, or with stray spaces
    #[arg(long)]
    any_case: bool,
    /// A value need not be refused, as long as it has no effects
    #[arg(long)]
    fail_safe: bool,
    /// CMD is live when the variable is unset, and may be when it is empty
    #[arg(long)]
    live_by_default: bool,
    /// Compare CMD with and without this flag, which makes it dry. It goes last, or at {flag}
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, conflicts_with_all = OF_VALUES)]
    flag: Vec<String>,
    /// The same for a flag that makes CMD live, such as --apply
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, conflicts_with_all = OF_VALUES)]
    live_flag: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Preset {
    Bool,
}

/// Left to clap, a flag in the place of NAME would only be an unknown option.
fn no_flag(name: &str) -> Result<String, switch::Error> {
    if name.starts_with('-') {
        Err(switch::Error::FlagAsName(name.into()))
    } else {
        Ok(name.into())
    }
}

impl Switch {
    fn plan(self) -> Plan {
        let is_flag = !(self.flag.is_empty() && self.live_flag.is_empty());
        let (dry, live) = if is_flag { (self.flag, self.live_flag) } else { (self.dry, self.live) };
        let leeway = [
            (self.preset == Some(Preset::Bool)).then_some(Leeway::Bool),
            self.any_case.then_some(Leeway::AnyCase),
            self.fail_safe.then_some(Leeway::FailSafe),
            self.live_by_default.then_some(Leeway::LiveByDefault),
        ];
        let leeway = leeway.into_iter().flatten().collect();
        Plan { name: self.name, is_flag, dry, live, leeway }
    }
}

pub(super) fn switch(arguments: Arguments) -> Result<i32, Error> {
    let Arguments { switch, guarded, program } = arguments;
    guarded.check("switch", &program, |Prepared { mut runner, spec, command, .. }| {
        let mut execute = |job, printer| runner.run(&job, &spec, printer);
        let table = switch::check(&switch.plan(), None, &Entry::Program(command), &mut execute)?;
        let palette = Palette::for_stdout().with_verbose_flag(guarded.verbose);
        print(&report::inert(&report::switch(&table, palette)));
        Ok(Found::Switch(table))
    })
}
