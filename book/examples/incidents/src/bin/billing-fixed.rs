//! The billing agent, with every write behind a gate.

use std::process::ExitCode;

use dry_test::mode::{Mode, Permit, Summary, Writer};
use incidents::billing::{Api, Change, Mailer, Outbox, gate_from_env, pending_changes};
use incidents::{Error, Result};

fn main() -> ExitCode {
    incidents::finish(sync())
}

// ANCHOR: run
fn sync() -> Result<Summary> {
    let gate = gate_from_env()?.build(Live::connect)?;
    let summary = gate.run(&pending_changes()?)?;
    if summary.mode() == Mode::Dry {
        print!("{}", summary.plan());
    }
    Ok(summary)
}
// ANCHOR_END: run

// ANCHOR: writer
struct Live {
    api: Api,
    mailer: Mailer,
    outbox: Outbox,
}

impl Live {
    fn connect() -> Result<Self> {
        Ok(Self { api: Api::connect()?, mailer: Mailer::connect()?, outbox: Outbox::open()? })
    }
}

impl Writer for Live {
    type Record = Change;
    type Error = Error;

    fn write(&mut self, permit: Permit<'_, Change>) -> Result<()> {
        self.api.update(permit.record(), permit.canary())?;
        if let Some(tag) = permit.canary() {
            self.mailer.announce(&format!("The first change is tagged {tag}."))?;
        }
        self.outbox.queue(permit.record())
    }
}
// ANCHOR_END: writer
