//! The literals of an SQL statement that writes a secret.

use super::{REDACTED, looks_secret};
use crate::sql::{Dialect, Kind, Token, tokens};

/// Hides every string of a statement that names a secret, such as a column `password`. Only the
/// server could say which of them goes there.
pub(super) fn without_secret_literals(sql: &str) -> String {
    // Read so, a string of either engine never seems to end before it does.
    let tokens = tokens(sql.as_bytes(), Dialect::Postgres { backslashes: true });
    let is_secret = |token: Token| {
        matches!(token.kind, Kind::Word | Kind::Name)
            && !token.is("key")
            && str::from_utf8(token.inner()).is_ok_and(looks_secret)
    };
    if !tokens.clone().any(is_secret) {
        return sql.to_owned();
    }
    let (mut shown, mut from) = (String::new(), 0);
    for literal in tokens.filter(|token| matches!(token.kind, Kind::Text | Kind::Unclosed)) {
        shown.extend([&sql[from..literal.start], "'", REDACTED, "'"]);
        from = literal.end();
    }
    shown + &sql[from..]
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case(
        "INSERT INTO t (n, `password`) VALUES (1, 'a\\'é')",
        "INSERT INTO t (n, `password`) VALUES (1, _)"
    )]
    #[case(r#"UPDATE t SET "api_key" = $$a$$, b = 'cut"#, r#"UPDATE t SET "api_key" = _, b = _"#)]
    #[case(
        "INSERT t SET a = 'token' ON DUPLICATE KEY",
        "INSERT t SET a = 'token' ON DUPLICATE KEY"
    )]
    fn strings_go_only_beside_a_secret_name(#[case] sql: &str, #[case] shown: &str) {
        assert_eq!(super::without_secret_literals(sql).replace("'<redacted>'", "_"), shown);
    }
}
