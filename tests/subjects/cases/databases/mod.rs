//! The cases of `tests/databases`, by engine.

mod mysql;
mod postgres;
mod redis;
