//! The cases of `tests/databases`, by engine.

mod postgres;
mod redis;
