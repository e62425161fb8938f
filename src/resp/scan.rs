//! Lists the keys of the selected database, a page at a time.

use super::{Client, Error, Words};

/// It repeats some keys if the server shrinks its table meanwhile, as it does when keys expire.
pub(crate) struct Scan {
    /// `None` after the last page.
    cursor: Option<Vec<u8>>,
    count: String,
}

impl Scan {
    /// A page has about `count` names.
    pub fn new(count: usize) -> Self {
        Self { cursor: Some(b"0".to_vec()), count: count.to_string() }
    }

    pub fn is_over(&self) -> bool {
        self.cursor.is_none()
    }

    /// Asks for the next page, if there is one.
    pub fn send(&self, client: &mut Client) {
        if let Some(cursor) = &self.cursor {
            client.send(&[&b"SCAN"[..], cursor, b"COUNT", self.count.as_bytes()]);
        }
    }

    /// The page that was asked for. Any page may be empty.
    pub fn receive(&mut self, client: &mut Client) -> Result<Words, Error> {
        if self.is_over() {
            return Ok(Words::new());
        }
        let [cursor, names] = client.receive()?.into_array()?;
        self.cursor = Some(cursor.into_bytes()?).filter(|cursor| cursor != b"0");
        names.into_strings()
    }
}
