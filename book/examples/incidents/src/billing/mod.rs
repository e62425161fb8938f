//! Moves customers to new plans, and tells them so.

mod api;
mod mail;
mod outbox;

pub use api::Api;
use dry_test::mode::{Gate, GateBuilder, Mode, Record};
pub use mail::Mailer;
pub use outbox::{Notice, Outbox};

use crate::{Result, deployment};

/// One customer's move to another plan.
pub struct Change {
    /// The customer's name in the billing service.
    pub customer: String,
    /// Where the notice goes.
    pub email: String,
    /// The new plan.
    pub plan: String,
}

impl Record for Change {
    fn describe(&self) -> String {
        let Self { customer, email, plan } = self;
        format!("move {customer} to {plan}, and tell {email}")
    }
}

/// The lines of `changes.csv`.
pub fn pending_changes() -> Result<Vec<Change>> {
    let parse = |line: &str| match line.split(',').collect::<Vec<_>>()[..] {
        [customer, email, plan] => {
            Ok(Change { customer: customer.into(), email: email.into(), plan: plan.into() })
        }
        _ => Err(format!("changes.csv: {line:?} is not customer,email,plan").into()),
    };
    deployment::read("changes.csv")?.lines().map(parse).collect()
}

/// The gate that the operator's variables describe.
// ANCHOR: gate
pub fn gate_from_env() -> Result<GateBuilder> {
    let reviewed = std::env::var("REVIEWED_PLAN").ok().map(|digest| digest.parse()).transpose()?;
    Ok(Gate::builder(Mode::from_env("AGENT_MODE")?)
        .canary(std::env::var("CANARY_TAG").unwrap_or_default())
        .reviewed(reviewed))
}
// ANCHOR_END: gate
