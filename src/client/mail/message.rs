//! What a test can ask of a recorded mail.

use crate::wire::sinks::{Attachment, Message, header_values};

impl Message {
    /// The envelope's sender. The null sender of a bounce is `""`.
    pub fn sender(&self) -> &str {
        &self.sender
    }

    /// The envelope's recipients: all who would have received it.
    pub fn recipients(&self) -> &[String] {
        &self.recipients
    }

    /// The addresses in the `To` header.
    pub fn to(&self) -> &[String] {
        &self.to
    }

    /// The addresses in the `Cc` header.
    pub fn cc(&self) -> &[String] {
        &self.cc
    }

    /// The recipients that neither `To` nor `Cc` names.
    pub fn bcc(&self) -> Vec<&str> {
        let is_named =
            |who: &str| self.to.iter().chain(&self.cc).any(|n| n.eq_ignore_ascii_case(who));
        self.recipients.iter().map(String::as_str).filter(|who| !is_named(who)).collect()
    }

    /// The decoded subject, or `""`.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The decoded text, or that of the HTML if there is no other. Lines end in `\n`, but the last.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The decoded HTML part.
    pub fn html(&self) -> Option<&str> {
        self.html.as_deref()
    }

    /// The first header of this name, in any case, decoded.
    pub fn header(&self, name: &str) -> Option<&str> {
        header_values(&self.headers, name).first().copied()
    }

    /// Every header, decoded, in order.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The attached files.
    pub fn attachments(&self) -> &[Attachment] {
        &self.attachments
    }

    /// Each HTTP and HTTPS URL in the text and then in the HTML, once.
    pub fn links(&self) -> Vec<String> {
        let html = self.html().unwrap_or_default();
        let in_html = urls(html).map(mail_parser::decoders::html::html_to_text);
        let mut links: Vec<String> = urls(&self.text).map(String::from).chain(in_html).collect();
        let mut known = std::collections::HashSet::new();
        links.retain(|link| known.insert(link.clone()));
        links
    }

    /// The name that the client logged in with.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The code that an expectation refused it with.
    pub fn refused(&self) -> Option<u16> {
        self.refused
    }

    /// The mail as it was sent.
    pub fn raw(&self) -> &[u8] {
        &self.raw
    }
}

impl Attachment {
    /// The file's name, or `""`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Such as `application/pdf`.
    pub fn content_type(&self) -> &str {
        &self.content_type
    }

    /// The decoded content.
    pub fn content(&self) -> &[u8] {
        &self.content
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
    use super::Message;

    #[test]
    fn links_lose_their_punctuation_and_entities() {
        let message = Message {
            text: "See https://a.test/x?a=1&b=2. Or (http://b.test/y), https://c.test/f(1)!".into(),
            html: Some(
                r#"<a href="https://a.test/x?a=1&amp;b=2">x</a><a href='https://d.test'>"#.into(),
            ),
            ..Message::default()
        };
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
