//! Real clients against the sinks. `tests/sinks.rs` runs these in a private network: those in a
//! module called `fails` one by one, and all the others together.

#[path = "../../../../book/examples/sinks"]
mod book {
    mod commands;
    mod http;
    mod mail;
    mod secrets;
}
mod building;
mod commands;
mod http;
mod mail;
mod resolvers;
