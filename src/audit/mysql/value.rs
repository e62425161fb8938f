//! A value of the binary protocol as a cell.

use mysql::Value;

use crate::audit::cell::Cell;
use crate::model::audit::Real;

pub(super) fn encode(value: &Value, is_binary: bool, out: &mut Vec<u8>) {
    let (printed, mut digits);
    let cell = match *value {
        Value::NULL => Cell::Null,
        Value::Bytes(ref bytes) if is_binary => Cell::Bytes(bytes),
        Value::Bytes(ref text) => Cell::Text(text),
        Value::Int(number) => Cell::Integer(number),
        Value::UInt(number) if number <= i64::MAX as u64 => Cell::Integer(number as i64),
        Value::Float(number) => Cell::Real(Real(f64::from(number))),
        Value::Double(number) => Cell::Real(Real(number)),
        Value::Date(year, month, day, hour, minute, second, micros) => {
            digits = *b"0000-00-00 00:00:00.000000";
            let [month, day, hour, minute, second] =
                [month, day, hour, minute, second].map(u32::from);
            Cell::Text(date([year.into(), month, day, hour, minute, second, micros], &mut digits))
        }
        Value::UInt(_) | Value::Time(..) => {
            printed = value.as_sql(true);
            Cell::Text(printed.trim_matches('\'').as_bytes())
        }
    };
    cell.encode(out);
}

/// As `Value::as_sql` prints it. Most tables have a date in every row, and that would take a
/// quarter of their audit.
fn date(fields: [u32; 7], digits: &mut [u8; 26]) -> &[u8] {
    const ENDS: [usize; 7] = [4, 7, 10, 13, 16, 19, 26];
    for (mut rest, mut end) in fields.into_iter().zip(ENDS) {
        while rest > 0 && end > 0 {
            end -= 1;
            (digits[end], rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
    }
    match fields {
        [.., 0, 0, 0, 0] => &digits[..ENDS[2]],
        [.., 0] => &digits[..ENDS[5]],
        _ => digits,
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn a_date_is_printed_as_the_library_prints_it(
        (year, month, day) in (0..=9999_u16, 0..=12_u8, 0..=31_u8),
        (hour, minute, second, micros) in (0..24_u8, 0..60_u8, 0..60_u8, 0..1_000_000_u32),
        [h, m, s, u] in [0..=1_u8, 0..=1, 0..=1, 0..=1],
    ) {
        let micros = micros * u32::from(u);
        let value = Value::Date(year, month, day, hour * h, minute * m, second * s, micros);
        let (mut ours, mut expected) = (Vec::new(), Vec::new());
        encode(&value, false, &mut ours);
        Cell::Text(value.as_sql(true).trim_matches('\'').as_bytes()).encode(&mut expected);
        proptest::prop_assert_eq!(ours, expected);
    }
}
