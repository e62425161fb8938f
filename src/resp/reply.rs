//! A server's replies in RESP2, which is what our own client speaks.

use std::io::{self, BufRead, Read};

use super::Error;

/// No reply to a command of ours comes near this.
const DEEPEST: usize = 32;

#[derive(Debug, PartialEq)]
pub(crate) enum Reply {
    Nil,
    /// A string, a status, or a number in decimal.
    Bytes(Vec<u8>),
    List(Vec<Reply>),
    Error(String),
}

pub(crate) fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The line that every reply starts with.
enum Head {
    Whole(Reply),
    Bytes(u64),
    List(u64),
}

impl Head {
    fn read(input: &mut impl BufRead) -> Result<Self, Error> {
        let mut line = Vec::new();
        if input.read_until(b'\n', &mut line)? == 0 {
            return Err(Error::Closed);
        }
        let [mark, text @ .., b'\r', b'\n'] = &line[..] else { return Err(Error::Malformed) };
        Ok(match mark {
            b'+' | b':' => Self::Whole(Reply::Bytes(text.to_vec())),
            b'-' => Self::Whole(Reply::Error(String::from_utf8_lossy(text).into_owned())),
            b'$' | b'*' if text == b"-1" => Self::Whole(Reply::Nil),
            b'$' => Self::Bytes(number(text).ok_or(Error::Malformed)?),
            b'*' => Self::List(number(text).ok_or(Error::Malformed)?),
            _ => return Err(Error::Malformed),
        })
    }
}

fn copy_bytes(input: &mut impl BufRead, length: u64, to: &mut impl io::Write) -> Result<(), Error> {
    io::copy(&mut input.take(length), to)?;
    input.read_exact(&mut [0; 2]).map_err(Error::from)
}

impl Reply {
    pub fn read(input: &mut impl BufRead) -> Result<Self, Error> {
        Self::read_nested(input, 0)
    }

    fn read_nested(input: &mut impl BufRead, depth: usize) -> Result<Self, Error> {
        match Head::read(input)? {
            Head::Whole(reply) => Ok(reply),
            Head::Bytes(length) => {
                let mut bytes = Vec::new();
                copy_bytes(input, length, &mut bytes).map(|()| Self::Bytes(bytes))
            }
            Head::List(_) if depth == DEEPEST => Err(Error::Malformed),
            Head::List(count) => {
                let items = (0..count).map(|_| Self::read_nested(input, depth + 1));
                items.collect::<Result<_, _>>().map(Self::List)
            }
        }
    }

    /// Reads the start of a list, whose items are then read as replies of their own.
    pub(super) fn read_list_length(input: &mut impl BufRead) -> Result<u64, Error> {
        match Head::read(input)? {
            Head::List(count) => Ok(count),
            Head::Whole(reply) => reply.checked().and(Err(Error::Malformed)),
            Head::Bytes(_) => Err(Error::Malformed),
        }
    }

    /// Reads a reply of any size in constant memory, and keeps it only if it is an error.
    pub fn skip(input: &mut impl BufRead) -> Result<Option<String>, Error> {
        let mut head = Head::read(input)?;
        if let Head::Whole(Self::Error(message)) = head {
            return Ok(Some(message));
        }
        let mut left = 0_u64;
        loop {
            match head {
                Head::Whole(_) => {}
                Head::Bytes(length) => copy_bytes(input, length, &mut io::sink())?,
                Head::List(count) => left = left.saturating_add(count),
            }
            let Some(fewer) = left.checked_sub(1) else { return Ok(None) };
            (left, head) = (fewer, Head::read(input)?);
        }
    }

    pub fn checked(self) -> Result<Self, Error> {
        match self {
            Self::Error(message) => Err(Error::refused(&message)),
            reply => Ok(reply),
        }
    }

    pub fn into_bytes(self) -> Result<Vec<u8>, Error> {
        let Self::Bytes(bytes) = self.checked()? else { return Err(Error::Malformed) };
        Ok(bytes)
    }

    pub fn into_list(self) -> Result<Vec<Self>, Error> {
        let Self::List(items) = self.checked()? else { return Err(Error::Malformed) };
        Ok(items)
    }

    pub fn into_strings(self) -> Result<Vec<Vec<u8>>, Error> {
        self.into_list()?.into_iter().map(Self::into_bytes).collect()
    }

    pub fn into_array<const N: usize>(self) -> Result<[Self; N], Error> {
        self.into_list()?.try_into().map_err(|_| Error::Malformed)
    }

    pub fn into_number<T: std::str::FromStr>(self) -> Result<T, Error> {
        number(&self.into_bytes()?).ok_or(Error::Malformed)
    }

    /// One value of a list in which names and values take turns.
    pub fn field(&self, name: &str) -> Result<&[u8], Error> {
        let Self::List(items) = self else { return Err(Error::Malformed) };
        let value = items.chunks(2).find_map(|pair| match pair {
            [Self::Bytes(key), Self::Bytes(value)] if key == name.as_bytes() => Some(&value[..]),
            _ => None,
        });
        value.ok_or(Error::Malformed)
    }
}
