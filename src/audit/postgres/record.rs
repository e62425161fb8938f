//! A row in the server's binary form: a count of fields, then each field's type, length and bytes.

use std::io;

use crate::audit::catalog::quote;
use crate::audit::cell::Cell;
use crate::audit::error::{Error, ErrorKind, Result};
use crate::audit::rows::{RowDiffer, Side};
use crate::model::audit::Real;

const BOOL: i32 = 16;
const BYTEA: i32 = 17;
const INT8: i32 = 20;
const INT2: i32 = 21;
const INT4: i32 = 23;
const FLOAT8: i32 = 701;
const TIMESTAMP: i32 = 1114;
const TIMESTAMPTZ: i32 = 1184;
const UUID: i32 = 2950;

/// A field's type, and its bytes unless it is NULL.
type Field<'a> = (i32, Option<&'a [u8]>);

/// SQL for a row of these columns, given their types' output functions. What is none of the types
/// above, nor a domain over one, is sent as the text that a dump would hold.
pub(super) fn expression(columns: &[String], outputs: &[&str]) -> String {
    let field = |(column, output): (&String, &&str)| {
        let column = quote(column, '"');
        match output.trim_end_matches("out").trim_end_matches('_') {
            kind @ ("bool" | "bytea" | "int2" | "int4" | "int8" | "timestamp" | "timestamptz"
            | "uuid") => format!("{column}::{kind}"),
            "float4" | "float8" => format!("{column}::float8"),
            "text" | "varchar" => format!("{column}::text"),
            // `concat` prints any type for any role, but is slower, and takes NULL for nothing.
            "" => format!("CASE WHEN num_nulls({column}) = 0 THEN concat({column}) END"),
            // A cast to text may lose something, as it does the padding of a `char`.
            _ => format!("textin({output}({column}))"),
        }
    };
    let fields: Vec<String> = columns.iter().zip(outputs).map(field).collect();
    format!("record_send(ROW({}))", fields.join(", "))
}

/// The rows that the server joined.
pub(super) fn split(mut joined: &[u8]) -> impl Iterator<Item = Result<&[u8]>> {
    std::iter::from_fn(move || {
        let start = joined;
        let fields = take_number(&mut joined)?;
        for _ in 0..fields {
            if take_field(&mut joined).is_none() {
                return Some(Err(Error::new(ErrorKind::Other, "the server sent a broken row")));
            }
        }
        Some(Ok(&start[..start.len() - joined.len()]))
    })
}

pub(super) fn add(differ: &mut RowDiffer<'_>, side: Side, mut row: &[u8]) -> io::Result<()> {
    take_number(&mut row);
    let fields: Vec<Field<'_>> = std::iter::from_fn(|| take_field(&mut row)).collect();
    let printed: Vec<Option<String>> = fields.iter().map(print).collect();
    let cells = fields.iter().zip(&printed).map(|(field, printed)| match printed {
        Some(text) => Cell::Text(text.as_bytes()),
        None => cell(field),
    });
    differ.add(side, &cells.collect::<Vec<_>>())
}

fn cell<'a>(&(kind, content): &Field<'a>) -> Cell<'a> {
    let Some(bytes) = content else { return Cell::Null };
    match kind {
        INT2 | INT4 | INT8 => Cell::Integer(integer(bytes)),
        FLOAT8 => Cell::Real(Real(f64::from_bits(integer(bytes) as u64))),
        BOOL => Cell::Text(if bytes == [0] { b"false" } else { b"true" }),
        BYTEA => Cell::Bytes(bytes),
        _ => Cell::Text(bytes),
    }
}

/// Common types that the server is slow to print. Only rows that differ are printed here.
fn print(&(kind, content): &Field<'_>) -> Option<String> {
    let bytes = content?;
    match kind {
        TIMESTAMP => Some(timestamp(integer(bytes), "")),
        TIMESTAMPTZ => Some(timestamp(integer(bytes), "+00")),
        UUID => {
            let mut text = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
            [20, 16, 12, 8].into_iter().for_each(|place| text.insert(place, '-'));
            Some(text)
        }
        _ => None,
    }
}

/// Microseconds since 2000, as the server prints them in UTC.
fn timestamp(micros: i64, zone: &str) -> String {
    const DAY: i64 = 86_400_000_000;
    match micros {
        i64::MAX => return "infinity".to_owned(),
        i64::MIN => return "-infinity".to_owned(),
        _ => {}
    }
    let (year, month, day) = date(micros.div_euclid(DAY));
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    let seconds = micros.rem_euclid(DAY) / 1_000_000;
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = format!(".{:06}", micros.rem_euclid(1_000_000));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{fraction}{zone}{era}")
}

/// Year, month and day, from days since 2000.
fn date(days: i64) -> (i64, i64, i64) {
    // From 1 March, a leap day is the last day of each cycle, and only `min` has to know of it.
    let days = days - 31 - 29;
    let (mut year, mut day) = (2000 + 400 * days.div_euclid(146_097), days.rem_euclid(146_097));
    for (years, length, most) in [(100, 36_524, 3), (4, 1461, 24), (1, 365, 3)] {
        let cycles = (day / length).min(most);
        (year, day) = (year + years * cycles, day - length * cycles);
    }
    let mut month = 3;
    for length in [31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31] {
        if day < length {
            break;
        }
        (month, day) = (month + 1, day - length);
    }
    if month > 12 { (year + 1, month - 12, day + 1) } else { (year, month, day + 1) }
}

/// Signed and big-endian, of any width.
fn integer(bytes: &[u8]) -> i64 {
    let sign = -i64::from(bytes.first().is_some_and(|first| *first >= 0x80));
    bytes.iter().fold(sign, |number, byte| number << 8 | i64::from(*byte))
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<Field<'a>> {
    let (kind, length) = (take_number(bytes)?, take_number(bytes)?);
    if length < 0 {
        return Some((kind, None));
    }
    let (content, rest) = bytes.split_at_checked(length as usize)?;
    *bytes = rest;
    Some((kind, Some(content)))
}

fn take_number(bytes: &mut &[u8]) -> Option<i32> {
    let [a, b, c, d, rest @ ..] = *bytes else { return None };
    *bytes = rest;
    Some(i32::from_be_bytes([*a, *b, *c, *d]))
}
