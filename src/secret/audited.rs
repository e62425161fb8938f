//! Redacts an audit's findings. Real rows hold real secrets, even in their keys.

use super::{REDACTED, Redactor, looks_secret};
use crate::model::audit::{Diff, RowChange, Value};
use crate::model::{DatabaseChange, DatabaseEffect, Statement};

impl Redactor {
    /// Hides the values of columns that are named like secrets, and known secrets in all others.
    pub fn diff(&self, diff: &mut Diff) {
        diff.tables.iter_mut().flat_map(|table| &mut table.rows).for_each(|row| self.row(row));
        // Redis's tables are named by its keys.
        diff.tables.iter_mut().for_each(|table| table.name = self.text(&table.name));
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

    pub(super) fn database_effect(&self, effect: &mut DatabaseEffect) {
        let hide = |text: &mut String| *text = self.text(text);
        for Statement { text, by } in &mut effect.statements {
            #[cfg(any(feature = "postgres", feature = "mysql"))]
            {
                *text = super::statement::without_secret_literals(text, effect.is_mysql);
            }
            by.0.iter_mut().chain([text]).for_each(hide);
        }
        match &mut effect.change {
            DatabaseChange::Rows { table, first, .. } => {
                hide(table);
                first.iter_mut().for_each(|row| self.row(row));
            }
            DatabaseChange::Notified { channel, payload } => {
                [channel, payload].into_iter().for_each(hide)
            }
            DatabaseChange::Schema { name: text, .. }
            | DatabaseChange::Undone { name: text }
            | DatabaseChange::Unread { reason: text }
            | DatabaseChange::Stopped { reason: text } => hide(text),
        }
    }

    fn row(&self, row: &mut RowChange) {
        // In Redis, as in a table of settings, it is the key that names the value.
        let label = match &row.key[..] {
            [(_, Value::Text(key))] if looks_secret(key) => key.clone(),
            _ => "value".to_owned(),
        };
        row.key.iter_mut().for_each(|(name, value)| self.value(name, value));
        for column in &mut row.columns {
            let name = if column.name == "value" { &label } else { &column.name };
            let values = column.before.iter_mut().chain(&mut column.after);
            values.for_each(|value| self.value(name, value));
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
