//! What a key holds, as text that is equal exactly when the content is, however the server stores
//! it: a string as it is, a collection like JSON, and anything large as its size and a digest.

use std::path::Path;

use super::distinct::Distinct;
use crate::audit::error::Result;
use crate::resp::{self, Client, Reply, Words, quoted};

const PAGE_ITEMS: usize = 500;
const PAGE_BYTES: usize = 64 << 10;
/// Longer content is kept as a digest. It is less than a page, which holds a piece of a string.
const LONGEST: usize = PAGE_BYTES - 1;

pub(super) struct Key {
    pub name: Vec<u8>,
    /// As `TYPE` says it.
    pub kind: Vec<u8>,
    /// In milliseconds since 1970, which stays the same while time passes.
    pub expires: Option<i64>,
}

/// Some of a key's items, and where the rest begin.
#[derive(Default)]
struct Page {
    items: Words,
    next: Option<String>,
}

impl Key {
    /// Whether the server gives its items in no fixed order, and some perhaps twice.
    fn is_scanned(&self) -> bool {
        matches!(&self.kind[..], b"hash" | b"set")
    }

    /// The first page starts at "0".
    pub fn ask_for_page(&self, client: &mut Client, start: &str) {
        let (mut last, mut count) = (itoa::Buffer::new(), itoa::Buffer::new());
        let size = if self.kind == b"string" { PAGE_BYTES } else { PAGE_ITEMS };
        let last = last.format(start.parse::<usize>().unwrap_or(0).saturating_add(size - 1));
        let [start, last, count] = [start, last, count.format(size)].map(str::as_bytes);
        let name = &self.name[..];
        let words: &[&[u8]] = match &self.kind[..] {
            b"string" => &[b"GETRANGE", name, start, last],
            b"list" => &[b"LRANGE", name, start, last],
            b"zset" => &[b"ZRANGE", name, start, last, b"WITHSCORES"],
            b"hash" => &[b"HSCAN", name, start, b"COUNT", count],
            b"set" => &[b"SSCAN", name, start, b"COUNT", count],
            b"stream" => &[b"XRANGE", name, start, b"+", b"COUNT", count],
            // A module's type.
            _ => &[b"DUMP", name],
        };
        client.send(words);
    }

    fn page(&self, start: &str, reply: Reply) -> Result<Page> {
        // Another client has replaced or deleted the key since its type was read.
        if matches!(&reply, Reply::Error(why) if why.starts_with("WRONGTYPE"))
            || reply == Reply::Nil
        {
            return Ok(Page::default());
        }
        let after = |count: usize, size: usize| {
            (count == size).then(|| (start.parse().unwrap_or(0) + size).to_string())
        };
        let (items, next) = match &self.kind[..] {
            b"string" => {
                let mut piece = reply.into_bytes()?;
                // A HyperLogLog caches its count here whenever it is read.
                if start == "0" && piece.starts_with(b"HYLL") && piece.len() >= 16 {
                    piece[8..16].fill(0);
                }
                let next = after(piece.len(), PAGE_BYTES);
                (vec![piece], next)
            }
            b"list" => {
                let items = members(&reply.into_strings()?);
                let next = after(items.len(), PAGE_ITEMS);
                (items, next)
            }
            b"zset" => {
                let items = pairs(&reply.into_strings()?, score);
                let next = after(items.len(), PAGE_ITEMS);
                (items, next)
            }
            b"hash" | b"set" => {
                let [cursor, items] = reply.into_array()?;
                let (cursor, items) = (text(&cursor.into_bytes()?), items.into_strings()?);
                let items =
                    if self.kind == b"set" { members(&items) } else { pairs(&items, quoted) };
                (items, (cursor != "0").then_some(cursor))
            }
            b"stream" => {
                let (mut items, mut last) = (Vec::new(), String::new());
                for entry in reply.into_list()? {
                    let [id, fields] = entry.into_array()?;
                    last = text(&id.into_bytes()?);
                    let fields = text(&pairs(&fields.into_strings()?, quoted).join(&b", "[..]));
                    items.push(format!("\"{last}\": {{{fields}}}").into());
                }
                let next = (items.len() == PAGE_ITEMS).then(|| format!("({last}"));
                (items, next)
            }
            _ => (vec![reply.into_bytes()?], None),
        };
        Ok(Page { items, next })
    }

    /// `None` if the first page is not all of it.
    pub fn content_if_small(&self, first_page: Reply) -> Result<Option<Content>> {
        let page = self.page("0", first_page)?;
        Ok((page.next.is_none() && self.kind != b"stream").then(|| {
            let mut content = Content::new(self);
            page.items.into_iter().for_each(|item| content.add(item));
            content
        }))
    }

    pub fn content(&self, client: &mut Client, folder: &Path) -> Result<Content> {
        let (mut content, mut distinct) = (Content::new(self), Distinct::new(folder));
        let mut next = Some("0".to_owned());
        while let Some(start) = next {
            self.ask_for_page(client, &start);
            let page = self.page(&start, client.receive()?)?;
            for item in page.items {
                if self.is_scanned() { distinct.add(item)? } else { content.add(item) }
            }
            next = page.next;
        }
        distinct.for_each(|item, _| content.add(item.to_vec()))?;
        if self.kind == b"stream" {
            match self.positions(client) {
                Err(resp::Error::Refused(why)) if why.contains("no such key") => {}
                positions => positions?.into_iter().for_each(|item| content.add(item.into())),
            }
        }
        Ok(content)
    }

    /// How far a stream and its readers have come. Reading as a group changes only this.
    fn positions(&self, client: &mut Client) -> std::result::Result<Vec<String>, resp::Error> {
        let stream = client.call(&[&b"XINFO"[..], b"STREAM", &self.name])?;
        let mut items =
            vec![format!("\"last id\": {}", quoted(stream.field("last-generated-id")?))];
        for group in client.call(&[&b"XINFO"[..], b"GROUPS", &self.name])?.into_list()? {
            let (name, last) = (group.field("name")?, group.field("last-delivered-id")?);
            let mut parts = vec![format!("\"last id\": {}", quoted(last))];
            for reader in
                client.call(&[&b"XINFO"[..], b"CONSUMERS", &self.name, name])?.into_list()?
            {
                let label = [b"pending for ", reader.field("name")?].concat();
                parts.push(format!("{}: {}", quoted(&label), text(reader.field("pending")?)));
            }
            let label = [b"group ", name].concat();
            items.push(format!("{}: {{{}}}", quoted(&label), parts.join(", ")));
        }
        Ok(items)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn members(words: &[Vec<u8>]) -> Words {
    words.iter().map(|word| quoted(word).into()).collect()
}

fn pairs(words: &[Vec<u8>], value: fn(&[u8]) -> String) -> Words {
    let pairs = words.as_chunks().0.iter();
    pairs.map(|[name, item]| format!("{}: {}", quoted(name), value(item)).into()).collect()
}

/// Versions of the server print 0.1 differently.
fn score(printed: &[u8]) -> String {
    resp::number::<f64>(printed).map_or_else(|| text(printed), |score| score.to_string())
}

pub(super) struct Content {
    brackets: Option<[u8; 2]>,
    is_ordered: bool,
    /// Up to `LONGEST` bytes of them.
    items: Words,
    count: u64,
    length: usize,
    /// The sum of the digests of the items that were not kept, which no order changes.
    digest: u128,
}

impl Content {
    fn new(key: &Key) -> Self {
        let brackets = match &key.kind[..] {
            b"list" | b"set" => Some(*b"[]"),
            b"hash" | b"zset" | b"stream" => Some(*b"{}"),
            _ => None,
        };
        let is_ordered = !key.is_scanned();
        Self { brackets, is_ordered, items: Vec::new(), count: 0, length: 0, digest: 0 }
    }

    fn add(&mut self, item: Vec<u8>) {
        self.length += item.len();
        self.items.push(item);
        if self.length <= LONGEST {
            return;
        }
        for item in self.items.drain(..) {
            let place = if self.is_ordered { self.count } else { 0 };
            let mut digest = [0; 16];
            let mut hasher = blake3::Hasher::new();
            hasher.update(&place.to_le_bytes()).update(&item).finalize_xof().fill(&mut digest);
            self.digest = self.digest.wrapping_add(u128::from_le_bytes(digest));
            self.count += 1;
        }
    }

    pub fn into_text(mut self) -> Vec<u8> {
        let Self { count, length, digest, .. } = self;
        match self.brackets {
            None if count > 0 => format!("<{length} bytes, digest {digest:032x}>").into(),
            Some(_) if count > 0 => format!("<{count} items, digest {digest:032x}>").into(),
            None => self.items.concat(),
            Some([open, close]) => {
                if !self.is_ordered {
                    self.items.sort_unstable();
                }
                [&[open][..], &self.items.join(&b", "[..]), &[close]].concat()
            }
        }
    }
}
