//! What an effect wrote or sent.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Of anything larger, only the size is kept.
const LARGEST: usize = 1 << 20;

/// A file's new content, a request's body, a mail's text or a program's input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Content {
    /// What a changed file held.
    pub before: Option<Data>,
    pub data: Data,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Data {
    /// In bytes, before any redaction.
    pub size: u64,
    pub text: Result<String, Omitted>,
}

/// Why only the size is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Omitted {
    Binary,
    TooLarge,
    /// Earlier effects have used up the memory for content.
    NoRoom,
}

/// How many more bytes of content may be kept.
#[derive(Clone, Copy)]
pub(crate) struct Room(usize);

impl Default for Room {
    fn default() -> Self {
        Self(8 * LARGEST)
    }
}

impl Room {
    pub fn is_used_up(self) -> bool {
        self.0 == 0
    }

    /// Even what is known only by its size takes some memory.
    pub fn take(&mut self, data: &Data) {
        let length = data.text.as_ref().map_or(0, String::len);
        self.0 = self.0.saturating_sub(size_of::<Content>() + length);
    }

    /// Nothing gets over half of what is left, so that large files do not crowd out small ones.
    fn admits(self, size: u64) -> Result<(), Omitted> {
        match size {
            _ if size > LARGEST as u64 => Err(Omitted::TooLarge),
            _ if size > self.0 as u64 / 2 => Err(Omitted::NoRoom),
            _ => Ok(()),
        }
    }
}

impl Content {
    /// `None` if nothing was sent.
    pub fn sent(bytes: &[u8], room: Room) -> Option<Self> {
        (!bytes.is_empty()).then(|| Self { before: None, data: Data::of(bytes, room) })
    }
}

impl Data {
    pub fn of(bytes: &[u8], room: Room) -> Self {
        let size = bytes.len() as u64;
        let text = room.admits(size).and_then(|()| {
            let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
            text.map(str::to_owned).ok_or(Omitted::Binary)
        });
        Self { size, text }
    }

    /// `None` unless it is a plain file that can be read.
    pub fn of_file(path: &Path, room: Room) -> Option<Self> {
        let size = path.symlink_metadata().ok().filter(|file| file.is_file())?.len();
        if let Err(omitted) = room.admits(size) {
            return Some(Self { size, text: Err(omitted) });
        }
        let mut options = File::options();
        // The test may have put a link or a FIFO in its place by now.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            &mut options,
            (rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK).bits() as i32,
        );
        let mut bytes = Vec::with_capacity(size as usize);
        options.read(true).open(path).ok()?.take(size).read_to_end(&mut bytes).ok()?;
        Some(Self::of(&bytes, room))
    }
}
