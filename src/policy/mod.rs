//! What a test may do: its attribute and `dry-test.toml`, resolved once.
