//! Swaps decoys for real keys on the way out, and back again on the way in.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::secret::decoy_for;
use crate::wire::sinks::HttpRequest;

/// Not `Debug`, because of the real key.
#[derive(Clone)]
pub(super) struct Key {
    pub decoy: String,
    real: String,
}

/// How a key must be written in some part of a request.
type Encoding = fn(&str) -> String;

fn in_url(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn in_strict_url(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

impl Key {
    pub fn new(name: &str, real: &str) -> Self {
        Self { decoy: decoy_for(name), real: real.to_owned() }
    }
}

/// Byte strings, each with what replaces it.
#[derive(Default)]
pub(in crate::protocols) struct Swaps(Vec<(String, String)>);

impl Swaps {
    fn outward(keys: &[Key], encode: Encoding) -> Self {
        let forms = |key: &Key| {
            [key.decoy.clone(), in_strict_url(&key.decoy)].map(|decoy| (decoy, encode(&key.real)))
        };
        Self(keys.iter().flat_map(forms).collect())
    }

    /// For a reply, which may hold a key in any of the ways that servers write one.
    pub(super) fn inward<'a>(keys: impl Iterator<Item = &'a Key>) -> Self {
        let mut swaps = Self::default();
        for Key { decoy, real } in keys {
            let mut forms = vec![real.clone(), in_json(real), in_json(real).replace('/', "\\/")];
            let in_form = form_urlencoded::byte_serialize(real.as_bytes()).collect();
            let in_path = in_url(real).replace("%2F", "/");
            for encoded in [in_url(real), in_strict_url(real), in_form, in_path] {
                forms.extend([with_small_escapes(&encoded), encoded]);
            }
            forms.into_iter().for_each(|form| swaps.add(form, decoy.clone()));
            swaps.add(STANDARD.encode(real), STANDARD.encode(decoy));
        }
        swaps
    }

    fn add(&mut self, from: String, to: String) {
        if self.0.iter().all(|(known, _)| *known != from) {
            // The longest come first, since one key may be the start of another.
            self.0
                .insert(self.0.partition_point(|(known, _)| known.len() > from.len()), (from, to));
        }
    }

    /// It takes one pass, so what was put in is never replaced again.
    pub fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut is_start = [false; 256];
        self.0.iter().filter_map(|(from, _)| from.bytes().next()).for_each(|first| {
            is_start[usize::from(first)] = true;
        });
        let (mut swapped, mut copied, mut at) = (Vec::with_capacity(bytes.len()), 0, 0);
        while at < bytes.len() {
            if is_start[bytes[at] as usize]
                && let Some((from, to)) =
                    self.0.iter().find(|(from, _)| bytes[at..].starts_with(from.as_bytes()))
            {
                swapped.extend_from_slice(&bytes[copied..at]);
                swapped.extend_from_slice(to.as_bytes());
                at += from.len();
                copied = at;
            } else {
                at += 1;
            }
        }
        swapped.extend_from_slice(&bytes[copied..]);
        swapped
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.apply(text.as_bytes())).into_owned()
    }
}

fn with_small_escapes(encoded: &str) -> String {
    let mut text = encoded.to_owned();
    encoded.match_indices('%').for_each(|(at, _)| text[at..at + 3].make_ascii_lowercase());
    text
}

/// `request` with the real keys in it. `inward` learns each login that had to be encoded anew.
pub(super) fn with_real_keys(
    request: &HttpRequest,
    keys: &[Key],
    inward: &mut Swaps,
) -> HttpRequest {
    let (mut request, plain) = (request.clone(), Swaps::outward(keys, str::to_owned));
    // The host is left alone: a key there would go to a name server.
    let path = request.url.match_indices('/').nth(2).map_or(request.url.len(), |(at, _)| at);
    let target = Swaps::outward(keys, in_url).text(&request.url[path..]);
    request.url.replace_range(path.., &target);
    for (_, value) in &mut request.headers {
        *value = match value.split_once(' ').map(|(kind, token)| (kind, token.trim())) {
            Some((kind, token)) if kind.eq_ignore_ascii_case("basic") => {
                let login =
                    STANDARD.decode(token).map(|login| STANDARD.encode(plain.apply(&login)));
                let real = login.unwrap_or_else(|_| plain.text(token));
                if real != token {
                    inward
                        .add(real.trim_end_matches('=').into(), token.trim_end_matches('=').into());
                }
                format!("{kind} {real}")
            }
            _ => plain.text(value),
        };
    }
    let in_body: Encoding = match request.header("content-type").unwrap_or_default() {
        _ if matches!(request.body.first(), Some(b'{' | b'[')) => in_json,
        kind if kind.contains("json") => in_json,
        kind if kind.contains("x-www-form-urlencoded") => in_url,
        _ => str::to_owned,
    };
    request.body = Swaps::outward(keys, in_body).apply(&request.body).into();
    request
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn what_goes_out_comes_back_as_it_was(real in "K[a-z /+=%\"é]{6,12}Z", around in "[a-z&=]{0,8}") {
        let keys = [Key::new("KEY", &real)];
        let text = format!("{around}{}{around}", keys[0].decoy);
        for encode in [in_url as Encoding, in_strict_url, in_json, str::to_owned] {
            let sent = Swaps::outward(&keys, encode).text(&text);
            proptest::prop_assert_eq!(&sent, &format!("{around}{}{around}", encode(&real)));
            proptest::prop_assert_eq!(&Swaps::inward(keys.iter()).text(&sent), &text);
        }
    }
}
