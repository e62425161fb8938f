//! Statements by number, for an engine whose log can hold a number but cannot see the statement.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{Actor, Ledger, Statement};
use crate::lock;

const MOST_BYTES: usize = 64 << 20;
/// Roughly what an entry takes beside its text.
const ENTRY_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Announced(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    numbers: HashMap<Arc<Statement>, u64>,
    /// Each with its place in the order of the test's effects.
    in_order: Vec<(Arc<Statement>, u64)>,
    bytes: usize,
}

impl Announced {
    /// Zero stands for a statement that found no room.
    pub fn number(&self, text: &str, by: &Actor) -> u64 {
        let statement = Arc::new(Statement { text: text.to_owned(), by: by.clone() });
        let Entries { numbers, in_order, bytes } = &mut *lock(&self.0);
        if let Some(&number) = numbers.get(&statement) {
            return number;
        }
        *bytes += text.len() + ENTRY_BYTES;
        if *bytes > MOST_BYTES {
            return 0;
        }
        in_order.push((statement.clone(), Ledger::now()));
        *numbers.entry(statement).or_insert(in_order.len() as u64)
    }

    /// With its place in the order of the test's effects.
    pub fn get(&self, number: u64) -> Option<(Arc<Statement>, u64)> {
        lock(&self.0).in_order.get(number.checked_sub(1)? as usize).cloned()
    }
}
