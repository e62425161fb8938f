//! Real clients against the sinks. `tests/sinks.rs` runs these in a private network: those in a
//! module called `fails` one by one, and all the others together.

mod book {
    mod commands;
    mod http;
    mod mail;
    mod secrets;
}
mod clients;
mod commands;
mod http;
mod mail;
mod resolvers;
