//! The `sendmail` program's command line.

use bytes::Bytes;

use super::parse::{address_list, parse};
use super::{MailSink, Origin};
use crate::config::stubs::Output;
use crate::model::Actor;
use crate::wire::sinks::{Input, ParsedMail};

// From sysexits.h.
const EX_USAGE: u8 = 64;
const EX_UNAVAILABLE: u8 = 69;
const EX_TEMPFAIL: u8 = 75;

/// The options whose value may be the next argument.
const WITH_VALUE: &str = "BCFLNORVXfhopr";

/// A command line that sends one mail.
#[derive(Debug, Default, PartialEq)]
pub(in crate::protocols) struct Sendmail {
    sender: Option<String>,
    recipients: Vec<String>,
    reads_recipients: bool,
    ignores_dots: bool,
}

impl Sendmail {
    /// Gives nothing for the modes that do something else, such as `-bp` and `-q`.
    pub fn parse(args: &[String]) -> Option<Self> {
        let (mut sendmail, mut args) = (Self::default(), args.iter().map(String::as_str));
        while let Some(arg) = args.next() {
            match arg.strip_prefix('-') {
                Some("-") => args.by_ref().for_each(|arg| sendmail.add_recipients(arg)),
                Some(letters) => sendmail.options(letters, &mut args)?,
                None => sendmail.add_recipients(arg),
            }
        }
        Some(sendmail)
    }

    fn options<'a>(
        &mut self,
        letters: &'a str,
        args: &mut dyn Iterator<Item = &'a str>,
    ) -> Option<()> {
        for (at, letter) in letters.char_indices() {
            let rest = &letters[at + letter.len_utf8()..];
            match letter {
                't' => self.reads_recipients = true,
                'i' => self.ignores_dots = true,
                'b' => return (rest == "m").then_some(()),
                'q' | 'I' => return None,
                // These take a value, but never as the next argument.
                'A' | 'd' | 'e' | '-' => break,
                _ if WITH_VALUE.contains(letter) => {
                    match (letter, if rest.is_empty() { args.next()? } else { rest }) {
                        ('f' | 'r', sender) => {
                            self.sender = Some(address_list(sender).pop().unwrap_or_default());
                        }
                        ('o', "i") => self.ignores_dots = true,
                        _ => {}
                    }
                    break;
                }
                _ => {}
            }
        }
        Some(())
    }

    fn add_recipients(&mut self, list: &str) {
        self.recipients.extend(address_list(list));
    }

    pub fn input(&self) -> Input {
        if self.ignores_dots { Input::All } else { Input::UpToDot }
    }

    pub async fn send(self, sink: &MailSink, raw: Bytes, by: &Actor) -> Output {
        let (mut message, addresses) = parse(raw);
        let author = addresses.resent_from.into_iter().chain(addresses.from).next();
        message.sender = self.sender.or(author).unwrap_or_default();
        message.recipients = self.recipients;
        if self.reads_recipients {
            // A mail that is sent on does not go to its first recipients again.
            let first = || [&message.to[..], &message.cc, &addresses.bcc].concat();
            message.recipients.extend(addresses.resent_to.unwrap_or_else(first));
        }
        let mut known = std::collections::HashSet::new();
        message.recipients.retain(|address| known.insert(address.clone()));
        let has_recipients = !message.recipients.is_empty();
        let origin = || Origin { by, decoys: Vec::new() };
        let mut refusal = None;
        let mut accepted = Vec::new();
        for address in &message.recipients {
            let alone = ParsedMail {
                recipients: vec![address.clone()],
                sender: message.sender.clone(),
                ..ParsedMail::default()
            };
            match sink.refuse_recipient(alone, origin()) {
                Some(code) => refusal = Some(code),
                None => accepted.push(address.clone()),
            }
        }
        if refusal.is_none() || !accepted.is_empty() {
            refusal = sink
                .deliver(ParsedMail { recipients: accepted, ..message }, origin())
                .await
                .or(refusal);
        }
        match refusal {
            None if has_recipients => Output::default(),
            None => failure(EX_USAGE, "no recipients"),
            Some(code @ ..500) => failure(EX_TEMPFAIL, &format!("{code} refused for now")),
            Some(code) => failure(EX_UNAVAILABLE, &format!("{code} refused")),
        }
    }
}

fn failure(status: u8, why: &str) -> Output {
    Output { status, stderr: format!("sendmail: {why}\n").into(), ..Output::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Sendmail> {
        Sendmail::parse(&line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_usual_spellings_mean_the_same() {
        let expected = Sendmail {
            sender: Some("me@a".into()),
            recipients: vec!["x@b".into(), "y@b".into()],
            reads_recipients: true,
            ignores_dots: true,
        };
        for line in [
            "-t -i -f me@a -- x@b y@b",
            "-ti -fme@a x@b,y@b",
            "-oi -oem -odi -bm -F Cron -B8BITMIME -r <me@a> -t <x@b> y@b",
        ] {
            assert_eq!(parse(line).as_ref(), Some(&expected), "{line}");
        }
    }

    #[rstest::rstest]
    #[case(r#""Doe, Ann" <ann@b.test>"#, &["ann@b.test"])]
    #[case(r#""Doe, \"A\" <x>" <ann@b.test>, Bo <bo@b.test>"#, &["ann@b.test", "bo@b.test"])]
    #[case("ann@b.test (Doe, Ann),root", &["ann@b.test", "root"])]
    #[case("root (Doe, Ann)", &["root"])]
    #[case("team: ann@b.test, bo@b.test;", &["ann@b.test", "bo@b.test"])]
    #[case("o'b+tag@[127.0.0.1], <root>, jörg@bücher.test", &["o'b+tag@[127.0.0.1]", "root", "jörg@bücher.test"])]
    #[case(r#""a,b"@b.test"#, &[r#""a,b"@b.test"#])]
    #[case("<>", &[])]
    fn an_argument_is_a_list_of_addresses(#[case] argument: &str, #[case] expected: &[&str]) {
        assert_eq!(Sendmail::parse(&[argument.into()]).unwrap().recipients, expected);
    }

    #[test]
    fn other_modes_send_nothing() {
        for line in ["-bp", "-bs", "-q30m", "-f"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
