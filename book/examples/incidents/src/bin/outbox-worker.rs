//! Sends the mails that the billing agent queued, unless it is paused.

use std::process::ExitCode;

use dry_test::mode::{Flow, Permit, Summary, Writer};
use incidents::billing::{Mailer, Notice, Outbox, gate_from_env};
use incidents::{Error, Result};

fn main() -> ExitCode {
    incidents::finish(drain())
}

// ANCHOR: drain
fn drain() -> Result<Summary> {
    let gate = gate_from_env()?
        .pause_switch(|| Flow::from_env("OUTBOX"))
        .reader(Outbox::open_read_only()?)
        .build(|| Ok(Live { mailer: Mailer::connect()?, outbox: Outbox::open()? }))?;
    let notices = gate.reader().waiting()?;
    Ok(gate.run(&notices)?)
}
// ANCHOR_END: drain

struct Live {
    mailer: Mailer,
    outbox: Outbox,
}

impl Writer for Live {
    type Record = Notice;
    type Error = Error;

    fn write(&mut self, permit: Permit<'_, Notice>) -> Result<()> {
        let notice = permit.record();
        let reference =
            permit.canary().map(|tag| format!("\nReference: {tag}")).unwrap_or_default();
        self.mailer.send(
            &notice.to,
            "Your plan changed",
            &format!("{}{reference}", notice.text),
        )?;
        self.outbox.remove(notice)
    }
}
