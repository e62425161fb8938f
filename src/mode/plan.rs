//! What a run would write, in a form that a person can review and a machine can recognise.

use std::fmt;
use std::str::FromStr;

use crate::printable::is_unprintable;

/// One write: a row, a mail, a call.
pub trait Record {
    /// Everything that the write would change, as text for review.
    ///
    /// The plan's [`Digest`] covers this text and nothing else. Leave out secrets, and whatever
    /// differs between two runs of the same plan, such as the time.
    fn describe(&self) -> String;
}

impl Record for String {
    fn describe(&self) -> String {
        self.clone()
    }
}

/// The records of one run, in order. It prints as one line for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan(Vec<String>);

impl Plan {
    /// The plan that writes these records.
    pub fn of(records: &[impl Record]) -> Self {
        Self(records.iter().map(Record::describe).collect())
    }

    /// Each record's description.
    pub fn records(&self) -> &[String] {
        &self.0
    }

    /// Changes when a record is added, removed, edited or moved.
    pub fn digest(&self) -> Digest {
        // 64-bit FNV-1a. std's hashers may change from one Rust version to the next.
        const OFFSET: u64 = 0xcbf2_9ce4_8422_2325;
        const PRIME: u64 = 0x0100_0000_01b3;
        // No text holds the byte 0xff, so records cannot run into each other.
        let bytes = self.0.iter().flat_map(|record| record.bytes().chain([0xff]));
        Digest(bytes.fold(OFFSET, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME)))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for record in &self.0 {
            for character in record.chars() {
                if character == '\\' || is_unprintable(character) {
                    write!(formatter, "{}", character.escape_default())?;
                } else {
                    write!(formatter, "{character}")?;
                }
            }
            writeln!(formatter)?;
        }
        Ok(())
    }
}

/// Identifies a [`Plan`] in 16 hexadecimal digits, the same on every machine and Rust version.
///
/// It detects accidents. It is no signature, and can be forged.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(u64);

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Digest({self})")
    }
}

impl FromStr for Digest {
    type Err = DigestError;

    fn from_str(text: &str) -> Result<Self, DigestError> {
        let digest = u64::from_str_radix(text, 16).ok().map(Self);
        digest.filter(|digest| digest.to_string() == text).ok_or_else(|| DigestError(text.into()))
    }
}

/// The text is not a [`Digest`] as a dry run prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DigestError(String);

impl fmt::Display for DigestError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} is no plan digest: a dry run prints one, in 16 digits", self.0)
    }
}

impl std::error::Error for DigestError {}
