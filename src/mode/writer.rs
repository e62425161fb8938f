//! The live client's side of a gate.

use super::Record;

/// A live client that blocks. Only a [`Gate`](super::Gate) can call it, as only a gate has permits.
pub trait Writer {
    /// What it writes.
    type Record: Record;
    /// Why it could not be built, or could not write.
    type Error;

    /// Writes the permit's record. An error stops the run, so this is also the place to read a
    /// canary back and check it.
    fn write(&mut self, permit: Permit<'_, Self::Record>) -> Result<(), Self::Error>;
}

/// A [`Writer`] for async clients, on any runtime.
pub trait AsyncWriter {
    /// What it writes.
    type Record: Record;
    /// Why it could not be built, or could not write.
    type Error;

    /// As [`Writer::write`]. Implement it as an `async fn`.
    fn write(
        &mut self,
        permit: Permit<'_, Self::Record>,
    ) -> impl Future<Output = Result<(), Self::Error>>;
}

/// A live gate's permission to write one record.
///
/// Code cannot make one to call a client that it built itself:
///
/// ```compile_fail,E0451
/// let permit = dry_test::mode::Permit { record: &String::new(), canary: None };
/// ```
///
/// Nor can a client keep one for later:
///
/// ```compile_fail
/// # use dry_test::mode::{Permit, Writer};
/// struct Hoarder(Vec<Permit<'static, String>>);
///
/// impl Writer for Hoarder {
///     type Record = String;
///     type Error = ();
///
///     fn write(&mut self, permit: Permit<'_, String>) -> Result<(), ()> {
///         self.0.push(permit);
///         Ok(())
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Permit<'run, R> {
    pub(super) record: &'run R,
    pub(super) canary: Option<&'run str>,
}

impl<'run, R> Permit<'run, R> {
    /// What to write.
    pub fn record(&self) -> &'run R {
        self.record
    }

    /// The canary tag, on the first record of a run alone. Send it along, so that the record can
    /// be found where it lands.
    pub fn canary(&self) -> Option<&'run str> {
        self.canary
    }
}
