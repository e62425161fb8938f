//! Values as bytes that are equal exactly when type and content are. Written by hand because it
//! runs once a value in unoptimised builds.

use crate::model::audit::{Real, Value};

/// A borrowed value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell<'a> {
    Null,
    Integer(i64),
    Real(Real),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

impl<'a> Cell<'a> {
    pub fn encode(self, out: &mut Vec<u8>) {
        let (tag, word, content): (u8, u64, &[u8]) = match self {
            Self::Null => return out.push(b'n'),
            Self::Integer(number) => (b'i', number as u64, &[]),
            Self::Real(number) => (b'r', number.0.to_bits(), &[]),
            Self::Text(text) => (b't', text.len() as u64, text),
            Self::Bytes(bytes) => (b'b', bytes.len() as u64, bytes),
        };
        out.push(tag);
        out.extend_from_slice(&word.to_be_bytes());
        out.extend_from_slice(content);
    }

    /// The cells that `encode` wrote one after another.
    pub fn decode_all(mut bytes: &'a [u8]) -> Vec<Self> {
        std::iter::from_fn(|| Self::decode(&mut bytes)).collect()
    }

    fn decode(bytes: &mut &'a [u8]) -> Option<Self> {
        let tag = *bytes.split_off_first()?;
        if tag == b'n' {
            return Some(Self::Null);
        }
        let word = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
        Some(match tag {
            b'i' => Self::Integer(word as i64),
            b'r' => Self::Real(Real(f64::from_bits(word))),
            b't' => Self::Text(bytes.split_off(..word as usize)?),
            _ => Self::Bytes(bytes.split_off(..word as usize)?),
        })
    }

    pub fn to_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => number.into(),
            Self::Real(number) => Value::Real(number),
            Self::Text(text) => {
                str::from_utf8(text).map_or_else(|_| Value::Bytes(text.into()), Value::from)
            }
            Self::Bytes(bytes) => Value::Bytes(bytes.into()),
        }
    }
}
