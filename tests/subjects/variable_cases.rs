//! Tests that a driver runs.
