//! The billing service.

use super::Change;
use crate::{Result, deployment};

/// A client that holds the live key.
pub struct Api {
    url: String,
    key: String,
}

impl Api {
    /// Reads the live key.
    pub fn connect() -> Result<Self> {
        let key = deployment::read("billing.key")?.trim().to_owned();
        Ok(Self { url: deployment::setting("BILLING_URL")?, key })
    }

    /// Changes one customer's plan. The service keeps `tag` with the change.
    pub fn update(&self, change: &Change, tag: Option<&str>) -> Result<()> {
        ureq::post(format!("{}/v1/customers/{}", self.url, change.customer))
            .header("authorization", format!("Bearer {}", self.key))
            .send_form(
                [("plan", change.plan.as_str())].into_iter().chain(tag.map(|tag| ("tag", tag))),
            )?;
        Ok(())
    }
}
