//! Redacts an audit's findings. Real rows hold real secrets, even in their keys.

use super::{REDACTED, Redactor, looks_secret};
use crate::model::audit::{Diff, Value};

impl Redactor {
    /// Hides the values of columns that are named like secrets, and known secrets in all others.
    pub fn diff(&self, diff: &mut Diff) {
        for row in diff.tables.iter_mut().flat_map(|table| &mut table.rows) {
            row.key.iter_mut().for_each(|(name, value)| self.value(name, value));
            for column in &mut row.columns {
                let values = column.before.iter_mut().chain(&mut column.after);
                values.for_each(|value| self.value(&column.name, value));
            }
        }
        for change in &mut diff.schema {
            for definition in change.before.iter_mut().chain(&mut change.after) {
                *definition = if looks_secret(&change.name) {
                    REDACTED.into()
                } else {
                    self.text(definition)
                };
            }
        }
    }

    fn value(&self, column: &str, value: &mut Value) {
        match value {
            Value::Text(_) | Value::Bytes(_) if looks_secret(column) => *value = REDACTED.into(),
            Value::Text(text) => *text = self.text(text),
            _ => {}
        }
    }
}
