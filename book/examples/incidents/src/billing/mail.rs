//! The mail relay.

use lettre::{Message, SmtpTransport, Transport};

use crate::{Result, deployment};

/// A client of the relay.
pub struct Mailer(SmtpTransport);

impl Mailer {
    /// Uses the relay of the deployment.
    pub fn connect() -> Result<Self> {
        let relay = deployment::setting("MAIL_RELAY")?;
        let (host, port) = relay.rsplit_once(':').ok_or("MAIL_RELAY is not host:port")?;
        Ok(Self(SmtpTransport::builder_dangerous(host).port(port.parse()?).build()))
    }

    /// Sends one mail at once.
    pub fn send(&self, to: &str, subject: &str, text: &str) -> Result<()> {
        let message = Message::builder().from("billing@acme.test".parse()?).to(to.parse()?);
        self.0.send(&message.subject(subject).body(text.to_owned())?)?;
        Ok(())
    }

    /// Tells the operators that customers are being changed.
    pub fn announce(&self, text: &str) -> Result<()> {
        self.send("ops@acme.test", "Billing run started", text)
    }
}
