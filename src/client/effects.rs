//! [`Effects`].

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::model::{Effect, Entries};

/// What [`Dry::capture`](super::Dry::capture) saw, in order, with repeats folded and secrets redacted.
///
/// It prints one line for each effect, the same on every run, which suits snapshots:
///
/// ```
/// # use dry_test::{Dry, dry_test};
/// #[dry_test]
/// fn the_launcher_writes_its_cache(dry: Dry) {
///     let effects = dry.capture(|| std::fs::write("usage.json", "{}"));
///     assert_eq!(effects.lines(), ["created usage.json"]);
/// }
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Effects {
    effects: Vec<Effect>,
    /// How many more there were than are kept.
    #[serde(default, skip_serializing_if = "is_zero")]
    omitted: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Effects {
    pub(crate) fn new(entries: Entries) -> Self {
        Self { effects: entries.kept, omitted: entries.dropped }
    }

    /// One line for each effect.
    pub fn lines(&self) -> Vec<String> {
        let omitted = (self.omitted > 0).then(|| format!("and {} more", self.omitted));
        self.effects.iter().map(crate::report::one_line).chain(omitted).collect()
    }
}

impl Deref for Effects {
    type Target = [Effect];

    fn deref(&self) -> &[Effect] {
        &self.effects
    }
}

impl fmt::Display for Effects {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.lines().join("\n"))
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self.lines()).finish()
    }
}
