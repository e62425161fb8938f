//! The billing agent whose switch is always on.

use std::env;
use std::process::ExitCode;

use incidents::Result;
use incidents::billing::{Api, Mailer, Outbox, pending_changes};

fn main() -> ExitCode {
    incidents::finish(sync())
}

fn sync() -> Result<String> {
    let changes = pending_changes()?;
    // ANCHOR: switch
    let is_live = env::var("AGENT_MODE").is_ok_and(|mode| !mode.is_empty());
    // ANCHOR_END: switch
    if is_live {
        let (api, outbox) = (Api::connect()?, Outbox::open()?);
        carry_on(Mailer::connect()?.announce("Customers are being moved."));
        for change in &changes {
            carry_on(api.update(change, None));
            carry_on(outbox.queue(change));
        }
    }
    Ok(format!("synced {} records", changes.len()))
}

/// One bad record must not hold up the others.
fn carry_on(outcome: Result<()>) {
    if let Err(error) = outcome {
        eprintln!("warning: {error}");
    }
}
