//! Decodes a mail's headers, text and attachments.

use bytes::Bytes;
use mail_parser::parsers::MessageStream;
use mail_parser::{HeaderName, HeaderValue, MessageParser, MessagePart, MimeHeaders, PartType};

use crate::wire::sinks::{AttachedFile, ParsedMail};

/// The addresses in a mail's headers that [`ParsedMail`] has no field for.
#[derive(Default)]
pub(super) struct Addresses {
    pub from: Vec<String>,
    pub bcc: Vec<String>,
    /// Those of `Resent-To`, `Resent-Cc` and `Resent-Bcc`, if the mail is being sent on.
    pub resent_to: Option<Vec<String>>,
    pub resent_from: Vec<String>,
}

/// Fills in everything but the envelope. What cannot be parsed is all text.
pub(super) fn parse(raw: Bytes) -> (ParsedMail, Addresses) {
    let Some(parsed) = MessageParser::default().parse(&raw[..]) else {
        let text = tidy(&String::from_utf8_lossy(&raw));
        return (ParsedMail { text, raw, ..ParsedMail::default() }, Addresses::default());
    };
    let addresses = |name: HeaderName<'static>| -> Vec<String> {
        parsed.header_values(name).flat_map(addresses_in).collect()
    };
    let resent = [HeaderName::ResentTo, HeaderName::ResentCc, HeaderName::ResentBcc];
    let is_resent = parsed.headers().iter().any(|header| resent.contains(&header.name));
    let headers = parsed.headers().iter().map(|header| {
        let encoded = raw.get(header.offset_start as usize..header.offset_end as usize);
        let decoded = MessageStream::new(encoded.unwrap_or_default()).parse_unstructured();
        (header.name().to_owned(), decoded.as_text().unwrap_or_default().to_owned())
    });
    let texts: Vec<_> = (0..parsed.text_body_count()).filter_map(|n| parsed.body_text(n)).collect();
    let html = parsed.html_bodies().find_map(|part| match &part.body {
        PartType::Html(html) => Some(tidy(html)),
        _ => None,
    });
    let message = ParsedMail {
        to: addresses(HeaderName::To),
        cc: addresses(HeaderName::Cc),
        subject: parsed.subject().unwrap_or_default().into(),
        text: tidy(&texts.join("\n")),
        html,
        headers: headers.collect(),
        attachments: parsed.attachments().map(attachment).collect(),
        raw: raw.clone(),
        ..ParsedMail::default()
    };
    let addresses = Addresses {
        from: addresses(HeaderName::From),
        bcc: addresses(HeaderName::Bcc),
        resent_to: is_resent.then(|| resent.map(addresses).concat()),
        resent_from: addresses(HeaderName::ResentFrom),
    };
    (message, addresses)
}

/// The bare addresses in a list such as `"Doe, Ann" <ann@example.test>, root`.
pub(super) fn address_list(list: &str) -> Vec<String> {
    let line = format!("{}\n", list.replace(['\r', '\n'], " "));
    addresses_in(&MessageStream::new(line.as_bytes()).parse_address())
}

fn addresses_in(value: &HeaderValue) -> Vec<String> {
    let list = value.as_address().into_iter().flat_map(|list| list.iter());
    // The parser takes a local user, such as `root`, or a local part in quotes, for a name.
    list.filter_map(|one| match (one.name(), one.address()) {
        (Some(name), Some(domain)) if domain.starts_with('@') => {
            Some(format!("\"{name}\"{domain}"))
        }
        (name, address) => address.or(name).map(String::from),
    })
    .collect()
}

/// Undoes what transport does to text: it changes the line endings and adds a last one.
fn tidy(text: &str) -> String {
    let mut text = text.replace("\r\n", "\n");
    text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
    text
}

fn attachment(part: &MessagePart) -> AttachedFile {
    let content_type = part.content_type().map_or("text/plain".into(), |kind| {
        format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default())
    });
    let name = part.attachment_name().unwrap_or_default().into();
    AttachedFile { name, content_type, content: Bytes::copy_from_slice(part.contents()) }
}
