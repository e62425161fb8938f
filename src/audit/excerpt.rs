//! Cuts long values down to what a report can show, before they are copied.

use super::cell::Cell;
use crate::model::audit::Value;

/// Far more than a report prints, so that a secret in the printed part is whole and is recognised.
const KEPT: usize = 16 << 10;

/// The start of a value. Of a text, also the part around its first difference from `other`.
pub(super) fn excerpt(cell: Cell<'_>, other: Option<Cell<'_>>) -> Value {
    let (Cell::Text(bytes) | Cell::Bytes(bytes)) = cell else { return cell.to_value() };
    let (Cell::Text(_), Ok(text)) = (cell, str::from_utf8(bytes)) else {
        return Value::Bytes(bytes[..bytes.len().min(KEPT)].into());
    };
    let same = match other {
        Some(Cell::Text(other)) => {
            let chunks = bytes.chunks(KEPT).zip(other.chunks(KEPT));
            KEPT * chunks.take_while(|(own, other)| own == other).count()
        }
        _ => 0,
    };
    let part = |start, end| &text[text.floor_char_boundary(start)..text.floor_char_boundary(end)];
    Value::Text(match same.checked_sub(KEPT).filter(|&start| start > KEPT) {
        Some(start) => format!("{}...{}", part(0, KEPT), part(start, same + 2 * KEPT)),
        None => part(0, same + 2 * KEPT).to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_difference_is_kept_and_the_rest_is_not() {
        let long = |middle: &str| format!("a{0}{middle}{0}", "é,".repeat(1 << 20));
        let [before, after] = [long("old"), long("new")];
        let [before, after] = [&before, &after].map(|text| Cell::Text(text.as_bytes()));
        let Value::Text(kept) = excerpt(before, Some(after)) else { panic!() };
        assert!(kept.starts_with("aé,") && kept.contains("old") && kept.len() < 5 * KEPT);
        assert_eq!(excerpt(Cell::Bytes(&[7; 2 * KEPT]), None), Value::Bytes(vec![7; KEPT]));
    }
}
