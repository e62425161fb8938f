//! The examples of the book's chapter on databases.

#[path = "../../../../book/examples/databases/with_diesel.rs"]
mod with_diesel;
#[path = "../../../../book/examples/databases/with_sqlx.rs"]
mod with_sqlx;
