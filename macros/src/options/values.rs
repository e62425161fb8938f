//! What each option's strings may say.

/// Gives the value, or the rest of a sentence that starts with the quoted string.
pub type Rule<T> = fn(&str) -> Result<T, String>;

const UNITS: [(&str, u64); 4] = [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000)];

pub fn timeout(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let milliseconds = || {
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        number.parse::<u64>().ok()?.checked_mul(*scale).filter(|&limit| limit > 0)
    };
    milliseconds().ok_or_else(|| {
        r#"is no time limit: write a whole number above zero and ms, s, m or h, as in "30s""#.into()
    })
}

pub fn variable_name(text: &str) -> Result<String, String> {
    let valid = !text.is_empty() && !text.contains(|c: char| c == '=' || c.is_whitespace());
    accept(text, valid, "is no variable name")
}

pub fn decoy(text: &str) -> Result<String, String> {
    let valid = match text.strip_prefix("~/") {
        Some(path) => path.split('/').all(|part| !matches!(part, "" | "." | "..")),
        None => is_identifier(text) || is_dotenv_name(text),
    };
    accept(
        text,
        valid,
        r#"is neither a variable's name nor a file in the home, like "~/.netrc", nor a dotenv file, like ".env""#,
    )
}

fn is_dotenv_name(name: &str) -> bool {
    !name.contains(['/', '\\'])
        && (name.ends_with(".env") || name.starts_with(".env.") || name == ".dev.vars")
}

pub fn fixture(text: &str) -> Result<String, String> {
    accept(text, !text.is_empty(), "names no folder")
}

pub fn source_name(text: &str) -> Result<String, String> {
    accept(text, !text.trim().is_empty(), "names no audited source")
}

pub fn glob(text: &str) -> Result<String, String> {
    let below_root =
        ["~/", "$TMPDIR/", "/tmp/"].into_iter().find_map(|root| text.strip_prefix(root));
    let pattern = below_root.unwrap_or(text);
    let mut parts = pattern.split('/');
    let problem = if pattern.is_empty() {
        "matches nothing"
    } else if is_absolute(pattern) || pattern.split(['/', '\\']).any(|part| part == "..") {
        "is outside the scratch area; only a [[grant]] in dry-test.toml opens other paths"
    } else if below_root.is_none() && (text == "~" || text.starts_with('$')) {
        "has an unknown root: a pattern is relative to the workspace, or starts with ~/ or $TMPDIR/"
    } else if parts.clone().any(|part| part.contains("**") && part != "**") {
        "is no pattern: ** must stand alone between slashes"
    } else if parts.any(has_open_class) {
        "is no pattern: a [ is never closed"
    } else {
        return Ok(text.to_owned());
    };
    Err(problem.to_owned())
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn accept(text: &str, valid: bool, problem: &str) -> Result<String, String> {
    if valid { Ok(text.to_owned()) } else { Err(problem.to_owned()) }
}

fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}

/// A class holds at least one character, which may itself be `]`.
fn has_open_class(part: &str) -> bool {
    let Some((_, class)) = part.split_once('[') else { return false };
    let mut members = class.strip_prefix('!').unwrap_or(class).chars();
    members.next();
    members.as_str().split_once(']').is_none_or(|(_, rest)| has_open_class(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorts<T>(rule: Rule<T>, good: &[&str], bad: &[&str]) {
        good.iter().for_each(|text| assert!(rule(text).is_ok(), "{text:?} was refused"));
        bad.iter().for_each(|text| assert!(rule(text).is_err(), "{text:?} was accepted"));
    }

    #[test]
    fn timeouts() {
        let limits = ["250ms", "30s", "2m", "1h"].map(|text| timeout(text).unwrap());
        assert_eq!(limits, [250, 30_000, 120_000, 3_600_000]);
        sorts(timeout, &[], &["", "30", "s", "0s", "-1s", "1.5s", "3 s", "9999999999999999h"]);
    }

    #[test]
    fn globs() {
        sorts(
            glob,
            &["**", "out/**", "~/.cache/**", "$TMPDIR/*.log", "a..b", "[]]", "[!a-c]x", "~lock"],
            &["", "~", "~/", "/tmp/../x", "~//x", "C:\\x", "..", "a/../../b", "~/../x", "$HOME/x"],
        );
        sorts(
            glob,
            &["/tmp/plan.*"],
            &["/tmp", "/tmpx/y", "$TMPDIR", "out**", "***", "[a", "[]", "[a]["],
        );
    }

    #[test]
    fn decoys() {
        sorts(
            decoy,
            &["KEY", "_k2", "~/.aws/credentials", ".env", ".env.local", "prod.env", ".dev.vars"],
            &["", "2K", "A=b", "/k", "~/", "~/../k", "../.env", ".envrc"],
        );
    }

    #[test]
    fn variable_names() {
        sorts(variable_name, &["A", "app.mode", "CARGO_BIN_EXE_a-b"], &["", "A=B", "A B"]);
    }
}
