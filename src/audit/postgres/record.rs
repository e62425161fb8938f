//! A row in the server's binary form: a count of fields, then each field's type, length and bytes.

use crate::audit::catalog::quote;
use crate::audit::cell::Cell;
use crate::audit::error::{Error, ErrorKind, Result};

const BOOL: i32 = 16;
const BYTEA: i32 = 17;
const INT8: i32 = 20;
const FLOAT8: i32 = 701;

/// SQL for a row of these columns, given their types' output functions. Only five types go over
/// the wire: what is none of the first four is sent as the text that a dump would hold.
pub(super) fn expression(columns: &[String], outputs: &[&str]) -> String {
    let field = |(column, output): (&String, &&str)| {
        let column = quote(column, '"');
        match *output {
            "boolout" => format!("{column}::bool"),
            "byteaout" => format!("{column}::bytea"),
            "int2out" | "int4out" | "int8out" => format!("{column}::int8"),
            "float4out" | "float8out" => format!("{column}::float8"),
            "textout" | "varcharout" => format!("{column}::text"),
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

pub(super) fn cells(mut row: &[u8]) -> Vec<Cell<'_>> {
    take_number(&mut row);
    let cell = |(kind, content)| {
        let Some(bytes): Option<&[u8]> = content else { return Cell::Null };
        match (kind, bytes.try_into()) {
            (INT8, Ok(number)) => Cell::Integer(i64::from_be_bytes(number)),
            (FLOAT8, Ok(number)) => Cell::Real(f64::from_be_bytes(number)),
            (BOOL, _) => Cell::Text(if bytes == [0] { b"false" } else { b"true" }),
            (BYTEA, _) => Cell::Bytes(bytes),
            _ => Cell::Text(bytes),
        }
    };
    std::iter::from_fn(|| take_field(&mut row)).map(cell).collect()
}

/// A field's type, and its bytes unless it is NULL.
fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<(i32, Option<&'a [u8]>)> {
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
