//! Findings as text and as JSON.

pub(crate) mod audit;
