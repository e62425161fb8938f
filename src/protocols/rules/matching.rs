//! Checks a request, mail or command against a condition.

use std::borrow::Cow;

use serde_json::Value;

use crate::config::stubs::{Check, Condition, Part, are_among, like};
use crate::model::Difference;
use crate::wire::sinks::Arrival;

/// A request, mail or command, as rules see it.
pub(in crate::protocols) trait Subject: Sync {
    /// Every value that `part` has.
    fn values(&self, part: &Part) -> Vec<Cow<'_, str>>;

    /// The value of a part that has exactly one. With many rules, a list for each is too slow.
    fn only_value(&self, _part: &Part) -> Option<&str> {
        None
    }

    fn json(&self) -> Option<&Value> {
        None
    }

    fn arrival(&self) -> Arrival;
}

/// Whether `subject` meets `condition`. A closure always passes here, since it is asked later.
pub(in crate::protocols) fn holds(condition: &Condition, subject: &dyn Subject) -> bool {
    let Condition { part, check } = condition;
    let any = |passes: &dyn Fn(&str) -> bool| match subject.only_value(part) {
        Some(value) => passes(value),
        None => subject.values(part).iter().any(|value| passes(value)),
    };
    match check {
        Check::Like(pattern) => any(&|value| like(pattern, value)),
        Check::Equals(text) => any(&|value| value == text),
        Check::Contains(text) => any(&|value| value.contains(text)),
        Check::AllAmong(patterns) => {
            let is_listed = |value: &Cow<str>| patterns.iter().any(|pattern| like(pattern, value));
            subject.values(part).iter().all(is_listed)
        }
        Check::InOrder(patterns) => {
            let values = subject.values(part);
            values.len() == patterns.len() && patterns.iter().zip(values).all(|(p, v)| like(p, &v))
        }
        Check::Operations(patterns) => are_among(patterns, &subject.values(part)),
        Check::Json(json) => subject.json().is_some_and(|sent| agrees(sent, &json.0, true)),
        Check::JsonIncludes(json) => {
            subject.json().is_some_and(|sent| agrees(sent, &json.0, false))
        }
        Check::Closure(_) => true,
    }
}

/// Whether `sent` has all that `wanted` has and, if `exactly`, no other fields.
fn agrees(sent: &Value, wanted: &Value, exactly: bool) -> bool {
    match (sent, wanted) {
        (Value::Object(sent), Value::Object(wanted)) => {
            (!exactly || sent.len() == wanted.len())
                && wanted.iter().all(|(name, wanted)| {
                    sent.get(name).is_some_and(|sent| agrees(sent, wanted, exactly))
                })
        }
        (Value::Array(sent), Value::Array(wanted)) => {
            sent.len() == wanted.len()
                && sent.iter().zip(wanted).all(|(sent, wanted)| agrees(sent, wanted, exactly))
        }
        // Languages differ on whether they write 1 or 1.0.
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => sent == wanted,
    }
}

/// How `subject` falls short of a condition that it does not meet. A missing part is empty.
pub(super) fn difference(condition: &Condition, subject: &dyn Subject) -> Difference {
    let Condition { part, check } = condition;
    let actual = match (check, subject.only_value(part)) {
        (Check::Closure(_), _) => "false".into(),
        (Check::InOrder(_), _) => format!("{:?}", subject.values(part)),
        (_, Some(value)) => value.into(),
        _ => subject.values(part).join(", "),
    };
    let actual = match (check, subject.json()) {
        (Check::Json(_), Some(sent)) => format!("{sent:#}"),
        (Check::JsonIncludes(wanted), Some(sent)) => format!("{:#}", trimmed(sent, &wanted.0)),
        _ => actual,
    };
    Difference { part: part.to_string(), expected: check.to_string(), actual }
}

/// `sent` without the fields that `wanted` does not mention, which would hide the difference.
fn trimmed(sent: &Value, wanted: &Value) -> Value {
    let (Value::Object(fields), Value::Object(wanted)) = (sent, wanted) else {
        return sent.clone();
    };
    let kept =
        wanted.iter().filter_map(|(name, w)| Some((name.clone(), trimmed(fields.get(name)?, w))));
    Value::Object(kept.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn partial_json_ignores_only_extra_fields() {
        let sent = json!({"plan": {"id": 1, "seats": 2.0}, "tags": [{"a": 1, "b": 2}], "n": null});
        for wanted in [json!({}), json!({"plan": {"seats": 2}}), json!({"tags": [{"a": 1}]})] {
            assert!(agrees(&sent, &wanted, false) && !agrees(&sent, &wanted, true), "{wanted}");
        }
        for wanted in [json!({"plan": {"id": "1"}}), json!({"tags": []}), json!({"gone": null})] {
            assert!(!agrees(&sent, &wanted, false), "{wanted}");
        }
        assert!(agrees(&sent, &sent, true));
    }

    #[test]
    fn large_integers_are_not_rounded() {
        assert!(!agrees(&json!(u64::MAX), &json!(u64::MAX - 1), true));
    }
}
