//! Encodes a protobuf message that a stubs file gives by field number, since there is no schema.

use serde_json::Value;

use super::RuleError;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const WITH_LENGTH: u64 = 2;

pub(super) fn encode(message: &Value) -> Result<Vec<u8>, RuleError> {
    let bad = |what: &dyn ToString| RuleError::Protobuf(what.to_string());
    let mut bytes = Vec::new();
    for (key, value) in message.as_object().ok_or_else(|| bad(message))? {
        let number = key.parse::<u64>().ok().filter(|number| (1..1 << 29).contains(number));
        let number = number.ok_or_else(|| bad(key))?;
        // Parsers take a repeated field one value at a time, even where they would pack it.
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let sized = |content: &[u8]| [&varint(content.len() as u64), content].concat();
            let (wire_type, encoded) = match (value, value.as_i64(), value.as_f64()) {
                (Value::Bool(flag), ..) => (VARINT, varint((*flag).into())),
                (Value::String(text), ..) => (WITH_LENGTH, sized(text.as_bytes())),
                (_, Some(integer), _) => (VARINT, varint(integer.cast_unsigned())),
                (_, _, Some(double)) => (FIXED_64, double.to_le_bytes().into()),
                _ => (WITH_LENGTH, sized(&encode(value)?)),
            };
            bytes.extend([varint(number << 3 | wire_type), encoded].concat());
        }
    }
    Ok(bytes)
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    #[rstest]
    #[case(json!({"1": 150}), b"\x08\x96\x01")]
    #[case(json!({"1": -1}), b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")]
    #[case(json!({"2": ["a", "é"], "3": true}), b"\x12\x01a\x12\x02\xc3\xa9\x18\x01")]
    #[case(json!({"16": {"1": 1.0}}), b"\x82\x01\x09\x09\0\0\0\0\0\0\xf0\x3f")]
    fn fields_are_encoded_by_the_type_of_their_value(#[case] message: Value, #[case] wire: &[u8]) {
        assert_eq!(super::encode(&message).unwrap(), wire);
    }
}
