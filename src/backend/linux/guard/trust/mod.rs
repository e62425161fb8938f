//! Makes TLS clients that ignore `SSL_CERT_FILE` trust the sinks. Nothing on disk changes.

mod built_in;
mod bundles;

use super::Guard;
use crate::config::Endpoint;

impl Guard<'_> {
    /// Whether a grant lets the job meet a real certificate, for which it needs every real root.
    fn may_meet_real_certificate(&self) -> bool {
        self.policy.granted.connect.iter().any(|to| matches!(to, Endpoint::Tcp { .. }))
    }
}
