//! SMTP logins. Any password is right, and is remembered only to be redacted.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use crate::protocols::connection::Connection;

/// A login that waits for the client's next line.
pub(super) enum Login {
    Plain,
    Bearer,
    User,
    Password { user: String },
}

pub(super) enum Step {
    Next(Login),
    LoggedIn { user: String },
    Malformed,
}

impl Login {
    pub const MECHANISMS: &str = "PLAIN LOGIN XOAUTH2";

    pub fn start(mechanism: &str) -> Option<Self> {
        match mechanism.to_ascii_uppercase().as_str() {
            "PLAIN" => Some(Self::Plain),
            "LOGIN" => Some(Self::User),
            "XOAUTH2" => Some(Self::Bearer),
            _ => None,
        }
    }

    pub fn prompt(&self) -> &'static str {
        match self {
            Self::Plain | Self::Bearer => "334 ",
            Self::User => "334 VXNlcm5hbWU6",
            Self::Password { .. } => "334 UGFzc3dvcmQ6",
        }
    }

    pub fn take(self, encoded: &[u8], connection: &Connection) -> Step {
        let Ok(decoded) = STANDARD_PAD_INDIFFERENT.decode(encoded) else { return Step::Malformed };
        connection.trace(&decoded);
        let text = String::from_utf8_lossy(&decoded);
        let login = match &self {
            Self::User => return Step::Next(Self::Password { user: text.into() }),
            Self::Password { user } => Some((user.as_str(), &*text)),
            Self::Plain => {
                text.split_once('\0').and_then(|(_acting_as, rest)| rest.split_once('\0'))
            }
            Self::Bearer => text.trim_start_matches("user=").split_once("\x01auth=Bearer "),
        };
        let Some((user, password)) = login else { return Step::Malformed };
        let redactor = &connection.context.redactor;
        redactor.learn(password.trim_end_matches('\x01'));
        redactor.learn(&String::from_utf8_lossy(encoded));
        Step::LoggedIn { user: user.into() }
    }
}
