//! The literals of an SQL statement that writes a secret.

use super::{REDACTED, looks_secret};
use crate::sql::{Dialect, Kind, Token, tokens};

/// Hides every string of a statement that names a secret, such as a column `password`. Only the
/// server could say which of them goes there.
pub(super) fn without_secret_literals(sql: &str, is_mysql: bool) -> String {
    let read = |backslashes| {
        let mysql = Dialect::Mysql { backslashes, ansi_quotes: false };
        tokens(sql.as_bytes(), if is_mysql { mysql } else { Dialect::Postgres { backslashes } })
    };
    // A session may have changed what a backslash means, so that reading counts too if it can be right.
    let (usual, other) = (read(is_mysql), read(!is_mysql));
    let is_possible = other.clone().all(|token| token.kind != Kind::Unclosed);
    let tokens = usual.chain(other.filter(move |_| is_possible));
    let is_secret = |token: Token| {
        // In one of MySQL's modes, double quotes hold a name.
        (matches!(token.kind, Kind::Word | Kind::Name) || token.text.starts_with(b"\""))
            && !token.is("key")
            && str::from_utf8(token.inner()).is_ok_and(looks_secret)
    };
    if !tokens.clone().any(is_secret) {
        return sql.to_owned();
    }
    let mut literals: Vec<_> =
        tokens.filter(|token| matches!(token.kind, Kind::Text | Kind::Unclosed)).collect();
    literals.sort_by_key(|literal| literal.start);
    let (mut shown, mut from) = (String::new(), 0);
    for literal in literals {
        if let Some(before) = sql.get(from..literal.start) {
            shown.extend([before, "'", REDACTED, "'"]);
        }
        from = from.max(literal.end());
    }
    shown + &sql[from..]
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case(
        true,
        r"INSERT t (n, `password`) VALUE (1, 'a\'é')",
        "INSERT t (n, `password`) VALUE (1, _)"
    )]
    #[case(true, r#"UPDATE t SET password = "a\"b", c = "d""#, "UPDATE t SET password = _, c = _")]
    #[case(true, r#"UPDATE t SET "password" = 'a'"#, "UPDATE t SET _ = _")]
    #[case(true, r"UPDATE t SET a = '\', password = 'b'", "UPDATE t SET a = _")]
    #[case(
        true,
        r#"INSERT t SET a = 'token', b = "c" ON DUPLICATE KEY"#,
        r#"INSERT t SET a = 'token', b = "c" ON DUPLICATE KEY"#
    )]
    #[case(
        false,
        r#"UPDATE t SET "api_key" = $$a$$, b = 'cut"#,
        r#"UPDATE t SET "api_key" = _, b = _"#
    )]
    #[case(false, r"UPDATE t SET a = '\', password = 'b'", "UPDATE t SET a = _, password = _")]
    fn strings_go_only_beside_a_secret_name(
        #[case] is_mysql: bool,
        #[case] sql: &str,
        #[case] shown: &str,
    ) {
        let hidden = super::without_secret_literals(sql, is_mysql);
        assert_eq!(hidden.replace("'<redacted>'", "_"), shown);
    }
}
