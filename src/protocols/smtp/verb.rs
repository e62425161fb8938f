//! Parses one SMTP command, as leniently as real servers do.
//!
//! A strict parser refuses `<root>` and `MAIL FROM:ann@example.test`, which mail servers accept, and
//! so would fail code that works.

#[derive(Debug, PartialEq)]
pub(super) enum Verb<'a> {
    Ehlo,
    /// `HELO` or `RSET`.
    Reset,
    StartTls,
    Auth {
        mechanism: &'a str,
        response: &'a str,
    },
    Mail {
        sender: &'a str,
        size: Option<u64>,
    },
    Rcpt {
        recipient: &'a str,
    },
    Data,
    /// `NOOP`, `HELP` or `VRFY`.
    Harmless,
    Quit,
}

impl<'a> Verb<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (verb, rest) = first_word(line);
        Some(match verb.to_ascii_uppercase().as_str() {
            "EHLO" => Self::Ehlo,
            "HELO" | "RSET" => Self::Reset,
            "STARTTLS" => Self::StartTls,
            "AUTH" => {
                let (mechanism, response) = first_word(rest);
                Self::Auth { mechanism, response }
            }
            "MAIL" => {
                let (sender, parameters) = path("FROM:", rest)?;
                let size = parameters.split(' ').find_map(|one| after("SIZE=", one)?.parse().ok());
                Self::Mail { sender, size }
            }
            "RCPT" => Self::Rcpt { recipient: path("TO:", rest).filter(|to| !to.0.is_empty())?.0 },
            "DATA" => Self::Data,
            "NOOP" | "HELP" | "VRFY" => Self::Harmless,
            "QUIT" => Self::Quit,
            _ => return None,
        })
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii();
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_ascii()))
}

fn after<'a>(keyword: &str, text: &'a str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(keyword.len())?;
    start.eq_ignore_ascii_case(keyword).then_some(rest)
}

/// The address after `keyword`, and the parameters after that.
fn path<'a>(keyword: &str, text: &'a str) -> Option<(&'a str, &'a str)> {
    let text = after(keyword, text)?.trim_ascii();
    let Some(bracketed) = text.strip_prefix('<') else { return Some(first_word(text)) };
    // A quoted name may hold a `>`.
    let past_quotes = bracketed.rfind("\"@").unwrap_or(0);
    let end = past_quotes + bracketed[past_quotes..].find('>')?;
    Some((&bracketed[..end], &bracketed[end + 1..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Verb;

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn an_address_is_read_back_as_it_was_written(
            verb in "(?i-u:mail from): ?",
            sender in "(([a-zö+.']{1,8}|\"[a> ]{1,4}\")@[a-z.]{1,8}|root|)",
            size: u64,
        ) {
            let line = format!("{verb}<{sender}> AUTH=<> SIZE={size}\r\n");
            prop_assert_eq!(Verb::parse(&line), Some(Verb::Mail { sender: &sender, size: Some(size) }));
        }
    }

    #[test]
    fn malformed_commands_are_refused() {
        for line in ["", "MAIL", "MAIL TO:<a>", "RCPT TO:<>", "RCPT TO:<a", "BDAT 1", "MAIL FRöö"]
        {
            assert_eq!(Verb::parse(line), None, "{line}");
        }
    }
}
