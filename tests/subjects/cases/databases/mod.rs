//! The cases of `tests/databases`, by engine.

mod redis;
