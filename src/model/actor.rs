//! Who did something.

use serde::{Deserialize, Serialize};

/// The program that caused an effect, then the programs that started it. Empty for the test itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Actor(pub Vec<String>);
