//! What a test can ask of a recorded mail.

use std::mem;

use crate::client::rule::{Arrived, Sink};
use crate::config::stubs::SmtpCode;
use crate::wire::sinks::{Arrival, AttachedFile, ParsedMail, SinkCall, header_values};

/// A mail that reached the sink.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    mail: ParsedMail,
    attachments: Vec<Attachment>,
}

/// A file attached to a [`Message`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment(AttachedFile);

impl Arrived for Message {
    type Reply = SmtpCode;
    const SINK: Sink<SmtpCode> = SinkCall::Mail;
    const PLURAL: &str = "mails";

    fn of(arrival: Arrival) -> Option<Self> {
        if let Arrival::Message(mail) = arrival { Some(Self::new(*mail)) } else { None }
    }
}

impl Message {
    pub(crate) fn new(mut mail: ParsedMail) -> Self {
        let attachments = mem::take(&mut mail.attachments).into_iter().map(Attachment).collect();
        Self { mail, attachments }
    }

    /// The envelope's sender. The null sender of a bounce is `""`.
    pub fn sender(&self) -> &str {
        &self.mail.sender
    }

    /// The envelope's recipients: all who would have received it.
    pub fn recipients(&self) -> &[String] {
        &self.mail.recipients
    }

    /// The addresses in the `To` header.
    pub fn to(&self) -> &[String] {
        &self.mail.to
    }

    /// The addresses in the `Cc` header.
    pub fn cc(&self) -> &[String] {
        &self.mail.cc
    }

    /// The recipients that neither `To` nor `Cc` names.
    pub fn bcc(&self) -> Vec<&str> {
        let is_named = |who: &str| {
            self.mail.to.iter().chain(&self.mail.cc).any(|n| n.eq_ignore_ascii_case(who))
        };
        self.mail.recipients.iter().map(String::as_str).filter(|who| !is_named(who)).collect()
    }

    /// The decoded subject, or `""`.
    pub fn subject(&self) -> &str {
        &self.mail.subject
    }

    /// The decoded text, or that of the HTML if there is no other. Lines end in `\n`, but the last.
    pub fn text(&self) -> &str {
        &self.mail.text
    }

    /// The decoded HTML part.
    pub fn html(&self) -> Option<&str> {
        self.mail.html.as_deref()
    }

    /// The first header of this name, in any case, decoded.
    pub fn header(&self, name: &str) -> Option<&str> {
        header_values(&self.mail.headers, name).first().copied()
    }

    /// Every header, decoded, in order.
    pub fn headers(&self) -> &[(String, String)] {
        &self.mail.headers
    }

    /// The attached files.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    /// Each HTTP and HTTPS URL in the text and then in the HTML, once.
    pub fn links(&self) -> Vec<String> {
        let html = self.html().unwrap_or_default();
        let in_html = urls(html).map(mail_parser::decoders::html::html_to_text);
        let mut links: Vec<String> =
            urls(&self.mail.text).map(String::from).chain(in_html).collect();
        let mut known = std::collections::HashSet::new();
        links.retain(|link| known.insert(link.clone()));
        links
    }

    /// The name that the client logged in with.
    pub fn user(&self) -> Option<&str> {
        self.mail.user.as_deref()
    }

    /// The code that an expectation refused it with.
    pub fn refused(&self) -> Option<u16> {
        self.mail.refused
    }

    /// The mail as it was sent.
    pub fn raw(&self) -> &[u8] {
        &self.mail.raw
    }
}

impl Attachment {
    /// The file's name, or `""`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Such as `application/pdf`.
    pub fn content_type(&self) -> &str {
        &self.0.content_type
    }

    /// The decoded content.
    pub fn content(&self) -> &[u8] {
        &self.0.content
    }
}

fn urls(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "<>\"'".contains(c)).filter_map(|word| {
        let start = ["http://", "https://"].iter().filter_map(|scheme| word.find(scheme)).min()?;
        let url = word[start..].trim_end_matches(['.', ',', ';', ':', '!', '?']);
        Some(if url.contains(['(', '[']) { url } else { url.trim_end_matches([')', ']']) })
    })
}

#[cfg(test)]
mod tests {
    use super::{Message, ParsedMail};

    #[test]
    fn links_lose_their_punctuation_and_entities() {
        let message = Message::new(ParsedMail {
            text: "See https://a.test/x?a=1&b=2. Or (http://b.test/y), https://c.test/f(1)!".into(),
            html: Some(
                r#"<a href="https://a.test/x?a=1&amp;b=2">x</a><a href='https://d.test'>"#.into(),
            ),
            ..ParsedMail::default()
        });
        assert_eq!(
            message.links(),
            [
                "https://a.test/x?a=1&b=2",
                "http://b.test/y",
                "https://c.test/f(1)",
                "https://d.test"
            ]
        );
    }
}
